//! One turn of one person: write what they did, and show them the next question.

use std::sync::{Arc, Mutex, MutexGuard};

use anyhow::{Context, Result, ensure};
use cctop_common::cleaning::Cleaner;
use cctop_common::names;
use cctop_tables::pairs::{Action, AnswerRow, Reply, is_no_answer};
use serde::{Deserialize, Serialize};

use super::annotators::{AnnotatorSession, AnnotatorSessions, Done};
use super::answer_log::AnswerLog;
use super::overview::Overview;
use super::queue::QuestionQueue;
use super::shown::Shown;
use crate::active::classes::Choice;

const MAX_TOPIC_CHARACTERS: usize = 200;

/// What a person does with the question on show.
#[derive(Clone, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum UserAction {
    Same,
    Different,
    /// Picks the topics of these names, which may be new. The main one comes first.
    Picks(Vec<String>),
    Skip,
    Undo,
}

/// What a page shows, apart from the topics.
#[derive(Serialize)]
pub struct View {
    turn: u32,
    by: String,
    others: Vec<String>,
    question: Option<Question>,
    /// Whether questions are being handed out. If so, and there is none, the work is done.
    ready: bool,
    answered: usize,
    /// The size of the audit, if this is one.
    goal: Option<usize>,
    /// The audit's result, once it has ended. Seen earlier, it would sway the answers.
    result: Option<String>,
    /// What an undo would take back.
    last: Option<String>,
    file: String,
    /// Why nothing can be saved.
    paused: Option<String>,
    /// Why this action was not.
    failure: Option<String>,
    notice: Option<(u32, String)>,
    /// Changes when the topics should be fetched again.
    overview: u32,
}

#[derive(Serialize)]
struct Question {
    /// Two for a pair, and one for a pick.
    texts: Vec<Shown>,
    /// A pick's topics.
    choices: Option<Vec<Choice>>,
    /// Whether it can name no new one.
    closed: bool,
    again: bool,
}

/// The [`AnnotationState`] behind its lock. Clones share it.
#[derive(Clone)]
pub struct SharedState(pub(super) Arc<Mutex<AnnotationState>>);

impl SharedState {
    pub fn lock(&self) -> MutexGuard<'_, AnnotationState> {
        self.0.lock().expect("no holder panics")
    }
}

/// Everything that a person's turn needs. Each call returns within milliseconds, though it waits for the disk.
pub struct AnnotationState {
    pub(super) log: AnswerLog,
    pub(super) queue: QuestionQueue,
    overview: (u32, Option<Arc<Overview>>),
    annotators: AnnotatorSessions,
    cleaner: Arc<Cleaner>,
    is_closed: bool,
    goal: Option<usize>,
    notice: Option<(u32, String)>,
}

impl AnnotationState {
    pub(super) fn new(
        log: AnswerLog,
        goal: Option<usize>,
        cleaner: Arc<Cleaner>,
        is_closed: bool,
    ) -> Self {
        Self {
            log,
            queue: QuestionQueue::default(),
            overview: (0, None),
            annotators: AnnotatorSessions::default(),
            cleaner,
            is_closed,
            goal,
            notice: None,
        }
    }

    /// Returns the topics as they stand, once they have been found.
    pub fn overview(&self) -> Option<Arc<Overview>> {
        self.overview.1.clone()
    }

    pub(super) fn show(&mut self, overview: Overview) {
        self.overview = (rand::random(), Some(overview.into()));
    }

    pub(super) fn refresh(&mut self) {
        if let Some(notice) = self.log.refresh() {
            self.log.context.info(&notice);
            self.notice = Some((rand::random(), notice));
        }
        self.queue.take_back(self.annotators.dismiss_absent());
    }

    /// Ends a session, whose question goes to somebody else.
    pub fn leave(&mut self, id: &str) {
        self.queue.take_back(self.annotators.leave(id));
    }

    /// Records what the person `by` did in the session `id`, and returns what to show them next.
    /// An action counts only if it names the session's present turn.
    pub fn turn(
        &mut self,
        id: String,
        by: String,
        user_action: Option<(u32, UserAction)>,
    ) -> Result<View> {
        self.refresh();
        let mut annotator = self.annotators.take(&id, by)?;
        let mut failure = None;
        if let (Some((turn, user_action)), None) = (user_action, &self.log.pause_reason)
            && turn == annotator.turn
        {
            match self.apply(user_action, &mut annotator) {
                Ok(()) => annotator.turn = annotator.turn.wrapping_add(1),
                Err(error) => failure = Some(format!("That was not saved: {error:#}.")),
            }
            // The row may have gone into a file that was replaced at that very moment.
            self.refresh();
        }
        let others = self.annotators.others(&annotator.by);
        let is_wanted = |goal| self.log.answered + self.annotators.held() < goal;
        if annotator.questions.is_empty() && self.goal.is_none_or(is_wanted) {
            let is_for_another =
                |answer: &AnswerRow| names::same(&answer.by, &annotator.by) && !others.is_empty();
            annotator.questions = Vec::from_iter(self.queue.next(&self.log, is_for_another));
        }
        let view = self.view(&annotator, others, failure);
        self.annotators.put(id, annotator);
        Ok(view)
    }

    /// Says what has been saved, and that `next_command` is the next step.
    pub fn summary(&self, next_command: &str) -> String {
        let (count, path) = (self.log.answered, self.log.path.display());
        match (&self.log.pause_reason, count) {
            (Some(pause_reason), _) => pause_reason.clone(),
            (None, 0) => format!("`{path}` has no answers for this yet."),
            (None, _) => {
                let result = self.log.result().filter(|_| self.is_complete());
                let result = result.map_or(String::new(), |result| result + "\n");
                format!("{result}{count} answers are saved. Next: {next_command}")
            }
        }
    }

    fn is_complete(&self) -> bool {
        self.goal.is_some_and(|goal| self.log.answered >= goal)
    }

    fn apply(&mut self, user_action: UserAction, annotator: &mut AnnotatorSession) -> Result<()> {
        let reply = match user_action {
            UserAction::Same => Some(Reply::Same(true)),
            UserAction::Different => Some(Reply::Same(false)),
            UserAction::Picks(names) => Some(self.pick(&names, annotator)?),
            UserAction::Skip => None,
            UserAction::Undo => return self.undo(annotator),
        };
        let question = annotator.questions.last().context("there is no question")?;
        let fits = |reply: &Reply| matches!(reply, Reply::Topics(_)) == question.is_pick();
        ensure!(
            reply.as_ref().is_none_or(fits),
            "the question is of another kind"
        );
        let row = AnswerRow {
            action: reply
                .as_ref()
                .map_or(Some(Action::Skip), |_| question.action),
            reply,
            by: annotator.by.clone(),
            ..question.clone()
        };
        let earlier = self.log.answer_of(&row);
        self.write(row.clone())?;
        let done = annotator.questions.pop().map(|question| Done {
            question,
            row,
            earlier,
        });
        annotator.done.extend(done);
        Ok(())
    }

    fn pick(&self, typed: &[String], annotator: &AnnotatorSession) -> Result<Reply> {
        let mut names = names::Names::default();
        for name in typed {
            names.number(&check_topic(name)?);
        }
        ensure!(!names.names.is_empty(), "no topic was picked");
        if let Some(question) = annotator.questions.last().filter(|_| self.is_closed) {
            let choices = self.queue.choices(question.a);
            let is_listed =
                |name: &String| choices.iter().any(|choice| names::same(&choice.name, name));
            ensure!(
                names.names.iter().all(is_listed),
                "the list of topics is closed"
            );
        }
        Ok(Reply::Topics(names.names))
    }

    fn undo(&mut self, annotator: &mut AnnotatorSession) -> Result<()> {
        let Done { row, earlier, .. } =
            annotator.done.last().context("there is nothing to undo")?;
        let row_with = |reply, action| AnswerRow {
            reply,
            action,
            ..row.clone()
        };
        self.write(row_with(None, Some(Action::Undo)))?;
        // An undo withdraws whatever the person said to the question.
        if earlier.is_some() {
            self.write(row_with(earlier.clone(), None))?;
        }
        (annotator.questions).extend(annotator.done.pop().map(|done| done.question));
        Ok(())
    }

    fn write(&mut self, row: AnswerRow) -> Result<()> {
        let earlier = self.log.answer_of(&row);
        self.log.write(row.clone())?;
        let now = self.log.answer_of(&row);
        if now != earlier {
            self.queue.record(AnswerRow { reply: now, ..row }, earlier);
        }
        Ok(())
    }

    fn view(
        &self,
        annotator: &AnnotatorSession,
        others: Vec<String>,
        failure: Option<String>,
    ) -> View {
        let shown = |&text: &usize| Shown::new(&self.log.corpus.texts[text], &self.cleaner);
        let question = annotator.questions.last().map(|pair| Question {
            texts: [pair.a, pair.b][usize::from(pair.is_pick())..]
                .iter()
                .map(shown)
                .collect(),
            choices: pair.is_pick().then(|| self.queue.choices(pair.a)),
            closed: self.is_closed,
            again: pair.action == Some(Action::Again),
        });
        let is_exhausted = self.queue.is_ready() && self.annotators.held() == 0;
        let has_ended = question.is_none() && (self.is_complete() || is_exhausted);
        View {
            turn: annotator.turn,
            by: annotator.by.clone(),
            others,
            question,
            ready: self.queue.is_ready(),
            answered: self.log.answered,
            goal: self.goal,
            result: has_ended.then(|| self.log.result()).flatten(),
            last: annotator.done.last().map(|done| match &done.row.reply {
                Some(Reply::Same(true)) => "same".into(),
                Some(Reply::Same(false)) => "different".into(),
                Some(Reply::Topics(names)) => names.join(", "),
                None => "skip".into(),
            }),
            file: self.log.path.display().to_string(),
            paused: self.log.pause_reason.clone(),
            failure,
            notice: self.notice.clone(),
            overview: self.overview.0,
        }
    }
}

/// Returns a topic's name as it is saved.
fn check_topic(typed: &str) -> Result<String> {
    let name = Vec::from_iter(typed.split_whitespace()).join(" ");
    ensure!(
        name.chars().count() <= MAX_TOPIC_CHARACTERS && !name.contains(char::is_control),
        "a topic's name is one line of up to {MAX_TOPIC_CHARACTERS} characters"
    );
    ensure!(
        !is_no_answer(&name),
        "`{name}` stands for no answer, so it cannot name a topic"
    );
    Ok(name)
}
