//! The page on which people answer questions: an HTTP server in front of a [`LiveSession`].

mod access;
mod editing;
mod files;
mod next_steps;
mod options;
mod server;

use anyhow::Result;
use cctop::active::{AskOptions, LiveSession};
use cctop::{Client, Context, TopicEditor};
use cctop_common::cancel::Cleanup;
use tokio::runtime::Runtime;

pub use options::{PageOptions, Step};
use server::Server;

/// A page that is being served. It stops when this is dropped.
pub struct AnnotationPage {
    /// The link for anyone who is to answer.
    pub link: String,
    /// The link for whoever started the page, which holds their name if they gave one.
    pub own_link: String,
    /// Whether other machines can reach the page.
    pub is_shared: bool,
    port: u16,
    session: LiveSession,
    _server: Runtime,
    _summary: Cleanup,
}

impl AnnotationPage {
    /// Reads the texts and the answers, and starts to serve. There are no questions until it is [run](Self::run).
    pub fn open(
        client: &Client,
        options: AskOptions,
        page: &PageOptions,
        context: &Context,
    ) -> Result<Self> {
        let answers = options.answers.clone();
        let (session, server) =
            LiveSession::open(client, options, || Server::bind(page, &answers), context)?;
        let steps = match session.max_tokens() {
            _ if !page.steps.is_empty() => page.steps.clone(),
            Some(max_tokens) => next_steps::after_asking(session.options(), max_tokens),
            None => next_steps::after_audit(session.options()),
        };
        let (state, observer, next) = (
            session.state.clone(),
            context.clone(),
            steps[0].command.clone(),
        );
        let summary = context
            .cancel
            .defer(move || observer.info(format!("\n{}", state.lock().summary(&next))))?;
        let (address, runtime) = (server.address, Runtime::new()?);
        let options = session.options();
        // An audit measures the topics as they are.
        let model = options.model.clone().filter(|_| options.audit.is_none());
        let editor =
            model.map(|model| TopicEditor::new(client, model, options.texts.clone(), context));
        let link = server.serve(session.state.clone(), editor, steps, &runtime)?;
        let mut own_link = link.clone();
        if let Some(by) = &page.by {
            own_link += "&by=";
            own_link.extend(url::form_urlencoded::byte_serialize(by.as_bytes()));
        }
        Ok(Self {
            link,
            own_link,
            is_shared: !address.ip().is_loopback(),
            port: address.port(),
            session,
            _server: runtime,
            _summary: summary,
        })
    }

    /// Opens the starter's own link in their browser.
    pub fn open_in_browser(&self) -> Result<()> {
        access::open_in_browser(&self.own_link, self.port)
    }

    /// Keeps the questions and the topics fresh. It returns only on an error or a cancellation.
    pub fn run(self) -> Result<()> {
        self.session.run()
    }
}
