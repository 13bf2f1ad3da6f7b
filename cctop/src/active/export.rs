//! Writes the next questions as a table to fill in.

use cctop_common::options::Questions;
use std::sync::Arc;

use anyhow::Result;
use cctop_common::{Context, Digest};
use cctop_tables::pairs::{AnswerRow, Layout};
use cctop_tables::table::{Cell, Column, TableWriter};
use cctop_tables::texts::Corpus;

use super::audit::Audit;
use super::classes::Choice;
use super::request::{AskOptions, AskRequest};
use super::session::ActiveSession;
use crate::client::Client;
use crate::output::{Destination, OutputFile};

/// The topics that are named beside a pick.
const SUGGESTED: usize = 5;

/// Writes up to `count` questions. With the columns `same` and `topic` filled in, the table is a file of answers.
pub fn export_questions(
    client: &Client,
    options: AskOptions,
    count: usize,
    destination: &Destination,
    context: &Context,
) -> Result<()> {
    let (request, mut corpus) = AskRequest::read(client, options, None, context)?;
    let answers = request.answers_so_far(&mut corpus)?;
    let audit = Audit::prepare(&request, &mut corpus, &answers)?;
    let (request, corpus) = (&request, &Arc::new(corpus));
    let unranked = |question| (question, Vec::new());
    match audit {
        Some(mut audit) => {
            let count = count.min(audit.left());
            let layout = if audit.by_picks {
                Layout::Log
            } else {
                Layout::Audit
            };
            write(
                request,
                corpus,
                destination,
                layout,
                (audit.digest(request), count),
                || {
                    Ok(audit
                        .questions(request, corpus)?
                        .take(count)
                        .map(unranked)
                        .collect())
                },
            )
        }
        None => {
            let layout = if request.questions() == Questions::Pairs {
                Layout::Bare
            } else {
                Layout::Form
            };
            let mut session = ActiveSession::prepare(request, corpus.clone(), answers)?;
            write(
                request,
                corpus,
                destination,
                layout,
                (session.digest(), count),
                move || {
                    let questions = session.next(count)?.into_iter();
                    let ranked = |question: AnswerRow| match question.is_pick() {
                        true => {
                            let choices = session
                                .choices(question.a)
                                .into_iter()
                                .take(SUGGESTED)
                                .collect();
                            (question, choices)
                        }
                        false => unranked(question),
                    };
                    Ok(questions.map(ranked).collect())
                },
            )
        }
    }
}

fn write(
    request: &AskRequest,
    corpus: &Corpus,
    destination: &Destination,
    layout: Layout,
    (work, count): (Digest, usize),
    choose: impl FnOnce() -> Result<Vec<(AnswerRow, Vec<Choice>)>>,
) -> Result<()> {
    let context = &request.context;
    let output = OutputFile::open(destination, request.input_paths(), context)?;
    let texts = Vec::from_iter(corpus.texts.iter().map(|text| (text.hash, &text.id)));
    let mut columns = layout.columns();
    columns.extend((layout == Layout::Form).then(|| Column::Text("likeliest".into())));
    output.produce(Digest::of_work(&(work, texts, count)), || {
        let questions = choose()?;
        let task = match questions.iter().filter(|(question, _)| question.is_pick()).count() {
            0 => "`same` with yes or no",
            picks if picks == questions.len() => "`topic` with the name of each text's topic",
            _ => "`topic` with a name where a row has one text, and `same` with yes or no where it has two",
        };
        context.info(format!("Chose {} questions. Fill in {task}, and pass the file with --pairs.", questions.len()));
        let (name, width) = (&output.name, columns.len());
        Ok(move |out| {
            let asked = questions.iter().flat_map(|(question, _)| [question.a, question.b]);
            let cells = asked.flat_map(|text| [&*corpus.texts[text].id, &corpus.texts[text].text]);
            let mut table = TableWriter::for_people(out, name, columns, cells)?;
            for (question, choices) in &questions {
                let names = Vec::from_iter(choices.iter().map(|choice| &*choice.name)).join(" | ");
                layout.with_cells(question, &corpus.texts, |row| table.write(&[row, &[Cell::Text(&names)]].concat()[..width]))?;
            }
            table.finish()
        })
    })
}
