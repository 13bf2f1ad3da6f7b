//! Where the next question comes from. No question is handed to two people.

use std::collections::{HashSet, VecDeque};

use cctop_tables::pairs::{Action, AnswerRow, Reply};

use super::answer_log::{AnswerLog, Ends};
use crate::active::audit::Drawn;
use crate::active::classes::Choice;
use crate::active::round::Round;

/// At least this many new questions come between two that are asked again.
const BETWEEN_RECHECKS: usize = 3;
/// A new question comes after this many checks of a language model, since it may have missed a topic.
const CHECKS_IN_A_ROW: usize = 3;

#[derive(Default)]
pub struct QuestionQueue {
    source: Option<QuestionSource>,
    handed_out: HashSet<Ends>,
    /// Questions of people who have left.
    returned: VecDeque<AnswerRow>,
    /// Answers that contradict the rest.
    contradictions: Vec<AnswerRow>,
    /// Those of them that were handed out again.
    rechecking: HashSet<Ends>,
    since_recheck: usize,
    /// Questions that a language model has answered, for people to answer too.
    checks: VecDeque<AnswerRow>,
    since_new_question: usize,
    /// What the query strategy was told since the refitter last looked at the rows.
    unseen: Vec<(AnswerRow, Option<Reply>)>,
}

enum QuestionSource {
    Chosen(Box<Round>),
    /// With the topics that an audit's picks choose from.
    Drawn(Drawn, Vec<Choice>),
}

impl QuestionQueue {
    pub fn is_ready(&self) -> bool {
        self.source.is_some()
    }

    pub fn draw_from(&mut self, questions: Drawn, choices: Vec<Choice>) {
        self.source = Some(QuestionSource::Drawn(questions, choices));
    }

    /// The next round will start from the rows as they are now.
    pub fn mark_seen(&mut self) {
        self.unseen.clear();
    }

    /// Takes over from the present round, which is returned so that nobody waits while it is freed.
    pub fn choose_from(&mut self, mut round: Round) -> impl Sized + use<> {
        for (answer, earlier) in &self.unseen {
            round.record(answer, earlier.as_ref());
        }
        self.source.replace(QuestionSource::Chosen(round.into()))
    }

    pub fn set_contradictions(&mut self, answers: Vec<AnswerRow>) {
        self.contradictions = answers;
    }

    pub fn set_checks(&mut self, questions: Vec<AnswerRow>) {
        self.checks = questions.into();
    }

    pub fn take_back(&mut self, questions: impl IntoIterator<Item = AnswerRow>) {
        self.returned.extend(questions);
    }

    /// Takes an answer in place of that person's `earlier` one. A row without a reply only withdraws that.
    pub fn record(&mut self, answer: AnswerRow, earlier: Option<Reply>) {
        if let Some(QuestionSource::Chosen(round)) = &mut self.source {
            round.record(&answer, earlier.as_ref());
        }
        self.unseen.push((answer, earlier));
    }

    /// The topics that a pick for this text chooses from.
    pub fn choices(&self, text: usize) -> Vec<Choice> {
        match &self.source {
            Some(QuestionSource::Chosen(round)) => round.choices(text),
            Some(QuestionSource::Drawn(_, choices)) => choices.clone(),
            None => Vec::new(),
        }
    }

    /// `is_for_another` tells whether a contradicted answer is better checked by someone else.
    pub fn next(
        &mut self,
        log: &AnswerLog,
        is_for_another: impl Fn(&AnswerRow) -> bool,
    ) -> Option<AnswerRow> {
        if let Some(question) = self.returned.pop_front() {
            return Some(question);
        }
        if self.since_recheck >= BETWEEN_RECHECKS
            && let Some(question) = self.next_recheck(log, &is_for_another)
        {
            return Some(question);
        }
        if self.since_new_question < CHECKS_IN_A_ROW
            && let Some(question) = self.next_check(log)
        {
            self.since_new_question += 1;
            return Some(question);
        }
        let source = self.source.as_mut()?;
        self.since_new_question = 0;
        self.since_recheck += 1;
        let mut candidates = std::iter::from_fn(|| match source {
            QuestionSource::Chosen(round) => round.next(1).pop(),
            QuestionSource::Drawn(questions, _) => questions.next(),
        });
        candidates
            .find(|pair| !log.knows(pair) && self.handed_out.insert(pair.ends()))
            .or_else(|| self.next_recheck(log, &is_for_another))
            .or_else(|| self.next_check(log))
    }

    fn next_check(&mut self, log: &AnswerLog) -> Option<AnswerRow> {
        let is_open = |question: &AnswerRow| {
            !log.was_put_to_people(question) && self.handed_out.insert(question.ends())
        };
        std::iter::from_fn(|| self.checks.pop_front()).find(is_open)
    }

    fn next_recheck(
        &mut self,
        log: &AnswerLog,
        is_for_another: &dyn Fn(&AnswerRow) -> bool,
    ) -> Option<AnswerRow> {
        let (asked_again, still_stands) = (
            |answer: &AnswerRow| {
                self.rechecking.contains(&answer.ends()) || log.was_revisited(answer)
            },
            |answer: &AnswerRow| log.answer_of(answer) == answer.reply,
        );
        let answer = (self.contradictions.iter()).find(|answer| {
            still_stands(answer) && !asked_again(answer) && !is_for_another(answer)
        })?;
        // The other way round, so that it is read afresh.
        let question = AnswerRow {
            action: Some(Action::Again),
            is_chosen: true,
            ..AnswerRow::pair(answer.b, answer.a, None)
        };
        self.rechecking.insert(question.ends());
        self.since_recheck = 0;
        Some(question)
    }
}
