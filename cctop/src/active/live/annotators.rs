//! Who is answering. Each open page is a session, which holds a question until it falls silent.

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use cctop_common::names::normalize_label;
use cctop_tables::pairs::{AnswerRow, Reply};

/// A browser lets a hidden tab call only once a minute.
const ABSENCE: Duration = Duration::from_secs(180);
const MAX_SESSIONS: usize = 500;
const MAX_NAME_LENGTH: usize = 80;

/// Returns a name as it goes beside answers, or what is wrong with it.
pub fn check_name(typed: &str) -> Result<String, String> {
    let name = typed.trim();
    if name.is_empty() || name.chars().count() > MAX_NAME_LENGTH || name.contains(char::is_control)
    {
        return Err(format!(
            "a name is one line of 1 to {MAX_NAME_LENGTH} characters"
        ));
    }
    Ok(name.into())
}

pub struct AnnotatorSession {
    pub by: String,
    /// Changes with every action, so that a request which comes twice, or late, does nothing.
    pub turn: u32,
    /// The last is on show. An undo puts its question on top.
    pub questions: Vec<AnswerRow>,
    pub done: Vec<Done>,
    seen: Instant,
}

/// A question that was answered or skipped, and can be undone.
pub struct Done {
    pub question: AnswerRow,
    pub row: AnswerRow,
    /// The person's answer before this row.
    pub earlier: Option<Reply>,
}

#[derive(Default)]
pub struct AnnotatorSessions(HashMap<String, AnnotatorSession>);

impl AnnotatorSessions {
    /// The session leaves the others until it is [`put`](Self::put) back.
    pub fn take(&mut self, id: &str, by: String) -> Result<AnnotatorSession> {
        let seen = Instant::now();
        if let Some(annotator) = self.0.remove(id) {
            return Ok(AnnotatorSession {
                by,
                seen,
                ..annotator
            });
        }
        ensure!(
            self.0.len() < MAX_SESSIONS,
            "{MAX_SESSIONS} pages are open already"
        );
        Ok(AnnotatorSession {
            by,
            turn: rand::random(),
            questions: Vec::new(),
            done: Vec::new(),
            seen,
        })
    }

    pub fn put(&mut self, id: String, annotator: AnnotatorSession) {
        self.0.insert(id, annotator);
    }

    /// Returns the questions that the session held.
    pub fn leave(&mut self, id: &str) -> Vec<AnswerRow> {
        self.0
            .remove(id)
            .map_or(Vec::new(), |annotator| annotator.questions)
    }

    /// Returns the questions that the absent held.
    pub fn dismiss_absent(&mut self) -> Vec<AnswerRow> {
        let absent = self
            .0
            .extract_if(|_, annotator| annotator.seen.elapsed() > ABSENCE);
        absent
            .flat_map(|(_, annotator)| annotator.questions)
            .collect()
    }

    pub fn held(&self) -> usize {
        self.0
            .values()
            .map(|annotator| annotator.questions.len())
            .sum()
    }

    /// The people other than `by`, in order.
    pub fn others(&self, by: &str) -> Vec<String> {
        let people = self
            .0
            .values()
            .map(|annotator| (normalize_label(&annotator.by), &annotator.by));
        let mut people = BTreeMap::from_iter(people);
        people.remove(&normalize_label(by));
        people.into_values().cloned().collect()
    }
}
