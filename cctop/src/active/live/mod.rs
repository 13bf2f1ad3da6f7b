//! A session in which several people answer at once.
//!
//! Their turns are served from the [`AnnotationState`] in milliseconds. Meanwhile [`LiveSession::run`] embeds
//! texts and refits the query strategy, and hands its results to that state.

mod annotators;
mod answer_log;
mod audit_result;
mod checks;
mod overview;
mod queue;
mod refit;
mod shown;
mod state;

use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Result;
use cctop_common::Context;
use cctop_common::options::Questions;
use cctop_tables::pairs::Layout;
use cctop_tables::texts::Corpus;

use super::audit::Audit;
use super::request::{AskOptions, AskRequest};
use super::session::ActiveSession;
use crate::client::Client;
pub use annotators::check_name;
use answer_log::AnswerLog;
use audit_result::AuditScorer;
pub use overview::Overview;
pub use state::{AnnotationState, SharedState, UserAction, View};

/// How often the file is looked at while nobody answers.
const WATCH_INTERVAL: Duration = Duration::from_millis(500);

/// Hands questions to people, and appends their answers to the answers file, which it holds locked.
pub struct LiveSession {
    /// Where people take their turns, from any thread.
    pub state: SharedState,
    request: AskRequest,
    corpus: Arc<Corpus>,
    work: Work,
}

enum Work {
    Audit(Box<Audit>),
    Active(Box<ActiveSession>),
}

impl LiveSession {
    /// Reads the texts and the answers. It also returns what `on_locked` gives, which is called as soon as the
    /// answers file exists and is locked, and before anything slow.
    pub fn open<T>(
        client: &Client,
        mut options: AskOptions,
        on_locked: impl FnOnce() -> Result<T>,
        context: &Context,
    ) -> Result<(Self, T)> {
        options.questions.get_or_insert(Questions::Auto);
        let (request, mut corpus) = AskRequest::read(client, options, None, context)?;
        let file = request.open_answers(Layout::Log)?;
        let locked = on_locked()?;
        let answers = request.answers_so_far(&mut corpus)?;
        let audit = Audit::prepare(&request, &mut corpus, &answers)?;
        let (scorer, goal) = audit
            .as_ref()
            .map(|audit| (AuditScorer::new(audit), audit.goal))
            .unzip();
        let corpus = Arc::new(corpus);
        let work = match audit {
            Some(audit) => Work::Audit(audit.into()),
            None => Work::Active(ActiveSession::prepare(&request, corpus.clone(), answers)?.into()),
        };
        let log = AnswerLog::open(&request, request.widen(file)?, corpus.clone(), scorer)?;
        let cleaner = match &work {
            Work::Audit(audit) => audit.cleaner()?.into(),
            Work::Active(session) => session.cleaner.clone(),
        };
        let state = SharedState(Arc::new(Mutex::new(AnnotationState::new(
            log,
            goal,
            cleaner,
            request.is_closed && goal.is_none(),
        ))));
        Ok((
            Self {
                state,
                request,
                corpus,
                work,
            },
            locked,
        ))
    }

    /// The options, with the columns that were taken from the model.
    pub fn options(&self) -> &AskOptions {
        &self.request.options
    }

    /// The number of tokens at which texts are truncated, unless this is an audit.
    pub fn max_tokens(&self) -> Option<usize> {
        match &self.work {
            Work::Audit(_) => None,
            Work::Active(session) => Some(session.encoder.max_tokens),
        }
    }

    /// Keeps the questions and the topics fresh. It returns only on an error or a cancellation.
    pub fn run(self) -> Result<()> {
        let Self {
            state,
            request,
            corpus,
            work,
        } = self;
        let (_running, stopped) = mpsc::channel::<()>();
        let watched = state.clone();
        std::thread::spawn(move || {
            while stopped.recv_timeout(WATCH_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                watched.lock().refresh();
            }
        });
        match work {
            Work::Active(session) => refit::run(*session, &state),
            Work::Audit(mut audit) => {
                state.lock().show(Overview::of_model(&audit.model));
                let questions = audit.questions(&request, &corpus)?;
                state.lock().queue.draw_from(questions, audit.choices());
                if audit.by_picks {
                    let topics = audit.topics(&request, &corpus)?;
                    state
                        .lock()
                        .log
                        .audited
                        .as_mut()
                        .expect("this is an audit")
                        .topics = topics;
                }
                loop {
                    request.context.cancel.check()?;
                    std::thread::sleep(WATCH_INTERVAL);
                }
            }
        }
    }
}
