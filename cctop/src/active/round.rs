//! A stretch of questions over one set of vectors. It turns answers about texts into answers about rows, and back.

use cctop_clustering::classify::zero_shot::ZeroShot;
use std::collections::HashMap;
use std::sync::Arc;

use cctop_clustering::active::strategy::{QueryStrategy, Question};
use cctop_clustering::constraints::answers::{Answer, AnswerOrigin, Pick, Response};
use cctop_clustering::infer::previous::PreviousModel;
use cctop_common::cleaning::Cleaner;
use cctop_common::names::Names;
use cctop_tables::pairs::{AnswerRow, Reply};
use cctop_tables::texts::Corpus;

use super::classes::{Choice, Classes};

/// What a topic that is aimed at gains in the list, since its texts no longer stand for it.
const AIM_BONUS: f32 = 0.4;

/// Which text of the corpus each vector belongs to.
pub struct RowIndex {
    pub texts: Vec<usize>,
    pub of_text: HashMap<usize, usize>,
    /// How many of the first rows are a sample of the texts. The rest were answered, or came with the model.
    pub sampled: usize,
    /// The model's view of them, if there is a model.
    pub previous: Option<PreviousModel>,
    /// What the names of a list of classes make of the sample, if there is a list.
    pub zero_shot: Option<ZeroShot>,
}

/// Numbers the texts, the annotators and the classes of answers.
pub struct AnswerIndex {
    pub rows: Arc<RowIndex>,
    pub classes: Classes,
    pub annotators: Names,
    pub corpus: Arc<Corpus>,
    pub cleaner: Arc<Cleaner>,
}

impl AnswerIndex {
    /// Takes in an answer, and returns it in numbers if its texts have rows.
    pub fn add(&mut self, answer: &AnswerRow) -> Option<Response> {
        let annotator = self.annotators.number(&answer.by);
        let row = |text: usize| self.rows.of_text.get(&text).copied();
        Some(match answer.reply.as_ref()? {
            &Reply::Same(same) => {
                let origin = AnswerOrigin {
                    annotator,
                    is_chosen: answer.is_chosen,
                    by_model: answer.by_model,
                };
                Response::Pair(Answer {
                    a: row(answer.a)?,
                    b: row(answer.b)?,
                    same,
                    origin,
                })
            }
            Reply::Topics(names) => {
                let add = |name: &String| {
                    self.classes.add(
                        name,
                        (answer.a, annotator),
                        wording(&self.corpus, &self.cleaner),
                    )
                };
                let class = *Vec::from_iter(names.iter().map(add)).first()?;
                Response::Pick(Pick {
                    row: row(answer.a)?,
                    class,
                    by_model: answer.by_model,
                    annotator,
                })
            }
        })
    }
}

fn wording(corpus: &Corpus, cleaner: &Cleaner) -> impl Fn(usize) -> String {
    |text| cleaner.clean(&corpus.texts[text].text).kept.into()
}

pub struct Round {
    pub strategy: QueryStrategy,
    pub index: AnswerIndex,
    /// The topics that the questions are aimed at.
    pub aim: Vec<u32>,
}

impl Round {
    pub fn next(&mut self, count: usize) -> Vec<AnswerRow> {
        let texts = &self.index.rows.texts;
        let row = |question| match question {
            Question::Pair(a, b) => AnswerRow::pair(texts[a], texts[b], None),
            Question::Pick(row) => AnswerRow::pick(texts[row]),
        };
        let chosen = |question| AnswerRow {
            is_chosen: true,
            ..row(question)
        };
        self.strategy.next(count).into_iter().map(chosen).collect()
    }

    /// Every topic so far, the likeliest for this text first.
    pub fn choices(&self, text: usize) -> Vec<Choice> {
        let row = self.index.rows.of_text.get(&text);
        let mut scores = row
            .map_or(&[][..], |&row| self.strategy.scores(row))
            .to_vec();
        for &topic in &self.aim {
            scores.resize(scores.len().max(topic as usize + 1), 0.0);
            scores[topic as usize] += AIM_BONUS;
        }
        self.index.classes.ranked(&scores)
    }

    /// Takes in an answer in place of its annotator's `earlier` one. A row without a reply only withdraws that.
    pub fn record(&mut self, answer: &AnswerRow, earlier: Option<&Reply>) {
        let index = &mut self.index;
        match earlier {
            // Answers to a pair add up, so the opposite one cancels an answer.
            Some(Reply::Same(same)) => self.record(
                &AnswerRow {
                    reply: Some(Reply::Same(!same)),
                    ..answer.clone()
                },
                None,
            ),
            Some(Reply::Topics(_)) => {
                let annotator = index.annotators.number(&answer.by);
                index.classes.withdraw(
                    (answer.a, annotator),
                    wording(&index.corpus, &index.cleaner),
                );
                if let Some(&row) = index.rows.of_text.get(&answer.a) {
                    self.strategy.withdraw_pick(row, annotator);
                }
            }
            None => {}
        }
        match self.index.add(answer) {
            Some(Response::Pair(answer)) => self.strategy.record(answer),
            Some(Response::Pick(pick)) => self.strategy.record_pick(pick),
            None => {}
        }
    }
}
