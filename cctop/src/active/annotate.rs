//! Has an [`Annotator`] answer the chosen questions, or those of an audit.

use cctop_common::options::Questions;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use cctop_common::Context;
use cctop_common::duration::format_duration;
use cctop_common::options::{SHARE, check_range};
use cctop_tables::pairs::{AnswerRow, Layout, Reply, is_no_answer};
use cctop_tables::table::TableAppender;
use cctop_tables::texts::Corpus;

use super::annotator::{Annotator, Oracle, Question};
use super::audit::Audit;
use super::classes::Choice;
use super::request::{AskOptions, AskRequest, audit_needs_people};
use super::session::ActiveSession;
use crate::client::Client;

const MAX_PASSES: usize = 1000;
const REPORT_INTERVAL: Duration = Duration::from_secs(5);

/// How to answer from labels.
#[derive(Clone, Debug)]
pub struct SimulateOptions {
    /// The column of labels, which the choice of questions never sees.
    pub column: String,
    /// The share of the answers that are wrong: a pair's is flipped, and a pick's is any other label.
    pub wrong: f64,
    /// The name beside the answers. The default is `simulated`.
    pub by: Option<String>,
    /// Marks the answers as a language model's.
    pub as_llm: bool,
}

/// How many answers there are now, and how many of them are new.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Annotated {
    pub answers: usize,
    pub added: usize,
}

/// Asks the `annotator` until there are `budget` answers, and appends each to the answers file.
pub fn annotate(
    client: &Client,
    options: AskOptions,
    annotator: &mut dyn Annotator,
    budget: usize,
    context: &Context,
) -> Result<Annotated> {
    let (request, corpus) = AskRequest::read(client, options, None, context)?;
    run(&request, corpus, annotator, budget)
}

/// As [`annotate`], with answers that come from a column of labels.
pub fn simulate(
    client: &Client,
    options: AskOptions,
    labels: SimulateOptions,
    budget: usize,
    context: &Context,
) -> Result<Annotated> {
    check_range("--wrong", Some(labels.wrong), &SHARE)?;
    let (request, mut corpus) = AskRequest::read(client, options, Some(labels.column), context)?;
    let mut oracle = Oracle::take_labels(&mut corpus, labels.wrong, request.options.seed)?;
    (oracle.name, oracle.is_language_model) = (labels.by.unwrap_or(oracle.name), labels.as_llm);
    run(&request, corpus, &mut oracle, budget)
}

fn run(
    request: &AskRequest,
    mut corpus: Corpus,
    annotator: &mut dyn Annotator,
    budget: usize,
) -> Result<Annotated> {
    let layout = match (request.questions(), request.options.audit) {
        (_, Some(_)) if annotator.is_language_model() => return Err(audit_needs_people().into()),
        _ if annotator.is_language_model() => Layout::ModelLog,
        (Questions::Pairs, None) => Layout::Signed,
        (Questions::Pairs, Some(_)) => Layout::Audit,
        _ => Layout::Log,
    };
    let mut file = request.open_answers(layout)?;
    let answers = request.answers_so_far(&mut corpus)?;
    let audit = Audit::prepare(request, &mut corpus, &answers)?;
    if layout != Layout::Signed {
        file = request.widen(file)?;
    }
    let mut recorder = Recorder {
        request,
        annotator,
        corpus: Arc::new(corpus),
        file,
        layout,
        added: 0,
    };
    let before = match audit {
        Some(audit) => recorder.answer_audit(audit, budget)?,
        None => recorder.answer_chosen(answers, budget)?,
    };
    recorder.file.sync()?;
    let (added, path) = (recorder.added, request.options.answers.display());
    let answers = before + added;
    request.context.info(format!(
        "Added {added} answers to `{path}`, for {answers} in all."
    ));
    Ok(Annotated { answers, added })
}

/// Passes questions to the annotator, and its answers to the file.
struct Recorder<'a> {
    request: &'a AskRequest,
    annotator: &'a mut dyn Annotator,
    corpus: Arc<Corpus>,
    file: TableAppender,
    layout: Layout,
    added: usize,
}

impl Recorder<'_> {
    /// Returns how many answers the audit had before.
    fn answer_audit(&mut self, mut audit: Audit, budget: usize) -> Result<usize> {
        let before = audit.answered;
        let left = audit.left().min(budget.saturating_sub(before));
        if left > 0 {
            let choices = audit.choices();
            let questions = Vec::from_iter(audit.questions(self.request, &self.corpus)?.take(left));
            for batch in questions.chunks(self.annotator.batch_size().max(1)) {
                self.ask(batch, |_| choices.clone())?;
            }
        }
        Ok(before)
    }

    /// Returns how many `answers` counted towards the budget before.
    fn answer_chosen(&mut self, answers: Vec<AnswerRow>, budget: usize) -> Result<usize> {
        let context = &self.request.context;
        let before = answers.iter().filter(|pair| !pair.test).count();
        let mut session = ActiveSession::prepare(self.request, self.corpus.clone(), answers)?;
        session.asks_about_exemplars = self.annotator.reads_any_text();
        let (started, mut reported, mut passed) = (Instant::now(), Instant::now(), 0);
        while let left @ 1.. = budget.saturating_sub(before + self.added) {
            let questions = session.next(self.annotator.batch_size().clamp(1, left))?;
            if questions.is_empty() {
                context.info("There is nothing left to ask.");
                break;
            }
            let answers = self.ask(&questions, |text| session.choices(text))?;
            passed = if answers.is_empty() {
                passed + questions.len()
            } else {
                0
            };
            answers
                .into_iter()
                .for_each(|answer| session.record(answer));
            ensure!(
                passed < MAX_PASSES,
                "the annotator has passed on {passed} questions in a row"
            );
            if reported.elapsed() >= REPORT_INTERVAL && self.added > 10 {
                let total = before + self.added;
                let each = started.elapsed().as_secs_f64() / self.added as f64;
                let left = format_duration(each * (budget - total) as f64);
                context.info(format!("Asking: {total}/{budget} answers, {left} left"));
                reported = Instant::now();
            }
        }
        Ok(before)
    }

    /// Returns the questions that were answered, once they are in the file.
    fn ask(
        &mut self,
        pairs: &[AnswerRow],
        choices: impl Fn(usize) -> Vec<Choice>,
    ) -> Result<Vec<AnswerRow>> {
        self.request.context.cancel.check()?;
        let texts = &self.corpus.texts;
        let choices = Vec::from_iter(
            pairs
                .iter()
                .map(|row| row.is_pick().then(|| choices(row.a))),
        );
        let questions = pairs
            .iter()
            .zip(&choices)
            .map(|(row, choices)| match choices {
                Some(choices) => Question::Pick {
                    text: &texts[row.a],
                    choices,
                },
                None => Question::Pair(&texts[row.a], &texts[row.b]),
            });
        let replies = self.annotator.answer(&Vec::from_iter(questions))?;
        ensure!(
            replies.len() == pairs.len(),
            "the annotator gave {} replies to {} questions",
            replies.len(),
            pairs.len()
        );
        let mut answers = Vec::new();
        for (question, reply) in pairs.iter().zip(replies) {
            match &reply {
                Some(Reply::Topics(names))
                    if names.is_empty() || names.iter().any(|name| is_no_answer(name)) =>
                {
                    continue;
                }
                None => continue,
                Some(reply) => ensure!(
                    matches!(reply, Reply::Topics(_)) == question.is_pick(),
                    "the annotator's reply is of another kind than its question"
                ),
            }
            let answer = AnswerRow {
                reply,
                by: self.annotator.name().into(),
                by_model: self.annotator.is_language_model(),
                ..question.clone()
            };
            self.layout
                .with_cells(&answer, texts, |row| self.file.append(row))?;
            self.added += 1;
            answers.push(answer);
        }
        Ok(answers)
    }
}
