//! Several calls at once, whose results are taken as they come.

use cctop_common::cancel::Cleanup;
use std::sync::mpsc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use cctop_common::Context;
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use serde_json::Value;
use tokio::runtime::{Builder, Runtime};

use super::endpoint::{Completion, Endpoint, Prompt};
use super::options::LlmOptions;

/// So many replies in a row without an answer mean that the fault is not in the texts.
const MAX_UNUSABLE: usize = 5;
const MAX_REFUSALS: usize = 20;
/// How long a cancellation waits for the replies that have been paid for.
const GRACE: Duration = Duration::from_secs(30);

/// What came of one prompt.
pub enum Outcome<T> {
    Answer(T),
    Refusal,
    Unusable,
}

/// While this lives, a cancellation waits for it to be dropped, so that what has been paid for can be saved.
pub struct Grace {
    // It is dropped first, so that the guard has nothing to wait for.
    _running: mpsc::Sender<()>,
    _guard: Cleanup,
}

impl Grace {
    pub fn new(context: &Context) -> Result<Self> {
        let (running, ended) = mpsc::channel();
        Ok(Self {
            _running: running,
            _guard: context
                .cancel
                .defer(move || _ = ended.recv_timeout(GRACE))?,
        })
    }
}

/// Calls one language model, and counts what that costs.
pub struct Caller {
    endpoint: Endpoint,
    runtime: Runtime,
    context: Context,
    /// The calls that may have been paid for.
    pub calls: usize,
    unusable: usize,
    refusals: usize,
}

impl Caller {
    pub fn new(options: &LlmOptions, context: &Context) -> Result<Self> {
        let runtime = Builder::new_current_thread().enable_all().build()?;
        Ok(Self {
            endpoint: Endpoint::new(options, context)?,
            runtime,
            context: context.clone(),
            calls: 0,
            unusable: 0,
            refusals: 0,
        })
    }

    /// Says where the texts go and how much that is, before any is sent.
    pub fn announce(
        &self,
        options: &LlmOptions,
        calls: usize,
        tokens_each: usize,
        is_dry_run: bool,
    ) {
        let (place, tokens) = (
            self.endpoint.place(),
            (calls * tokens_each).next_multiple_of(100),
        );
        let masking = if options.mask {
            "E-mail addresses, and phone and card numbers, are masked"
        } else {
            "Nothing is masked"
        };
        let verb = if is_dry_run { "would go" } else { "go" };
        self.context.info(format!("Texts {verb} to `{}` at {place}: up to {calls} calls, of about {tokens} tokens in all. {masking}.", options.name));
    }

    /// Sends the `prompts` together. `check` turns a reply into an answer if it is one that the prompt at that place
    /// allows, and `take` gets each outcome at once. Every call ends before an error is returned, so none is lost.
    pub fn call<T>(
        &mut self,
        prompts: &[Prompt],
        check: impl Fn(usize, &Value) -> Option<T>,
        mut take: impl FnMut(usize, Outcome<T>) -> Result<()>,
    ) -> Result<()> {
        let (endpoint, context) = (&self.endpoint, &self.context);
        context.cancel.check()?;
        let call = async |place: usize| (place, endpoint.complete(&prompts[place], context).await);
        let (mut calls, mut failure) = (
            FuturesUnordered::from_iter((0..prompts.len()).map(call)),
            None,
        );
        while let Some((place, completion)) = self.runtime.block_on(calls.next()) {
            let (outcome, cause) = match completion {
                Ok(Completion::Object(reply)) => match check(place, &reply) {
                    Some(answer) => (Outcome::Answer(answer), String::new()),
                    None => (
                        Outcome::Unusable,
                        format!(
                            "it is none of the choices: {}",
                            endpoint.quoted(&reply.to_string())
                        ),
                    ),
                },
                Ok(Completion::Refusal) => (Outcome::Refusal, String::new()),
                Ok(Completion::Unusable(cause)) => (Outcome::Unusable, cause),
                Err(error) => {
                    failure.get_or_insert(error);
                    continue;
                }
            };
            self.calls += 1;
            (self.unusable, self.refusals) = match outcome {
                Outcome::Answer(_) => (0, 0),
                Outcome::Refusal => (self.unusable, self.refusals + 1),
                Outcome::Unusable => (self.unusable + 1, self.refusals),
            };
            if self.unusable >= MAX_UNUSABLE {
                failure.get_or_insert(anyhow!("{MAX_UNUSABLE} replies in a row were unusable, and are not saved. Of the last, {cause}"));
            } else if self.refusals >= MAX_REFUSALS {
                failure.get_or_insert(anyhow!("the language model refused {MAX_REFUSALS} texts in a row, or found them too long"));
            }
            take(place, outcome)?;
        }
        failure.map_or(Ok(()), Err)
    }
}
