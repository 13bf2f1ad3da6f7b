//! Reads texts and answers, and reports what is odd about them.

use anyhow::Result;
use cctop_common::Context;
use cctop_common::error::excerpt;
use cctop_common::model::{Model, NO_TOKEN_LIMIT};
use cctop_common::names::{Names, near_miss, normalize_label};
use cctop_tables::TableInput;
use cctop_tables::pairs::{AnswerRow, AnswerRows};
use cctop_tables::table::Encoding;
use cctop_tables::texts::Corpus;
use std::collections::{BTreeMap, HashMap};

/// Looking for misspelt labels compares every label with every other.
const MAX_LABELS_COMPARED: usize = 500;

/// An annotator of a lower reliability is named.
const RELIABLE: f32 = 0.85;

/// Reads tables of answers, whose texts join the corpus, and reports the rows that cannot count.
pub fn read_answers(
    tables: &[TableInput],
    encoding: Option<&'static Encoding>,
    corpus: &mut Corpus,
    context: &Context,
) -> Result<Vec<AnswerRow>> {
    let pairs = read_pairs(tables, encoding, corpus, context)?;
    Ok(final_answers(pairs, corpus, context))
}

/// Reads every row of some tables of answers, whose texts join the corpus.
pub fn read_pairs(
    tables: &[TableInput],
    encoding: Option<&'static Encoding>,
    corpus: &mut Corpus,
    context: &Context,
) -> Result<AnswerRows> {
    let mut pairs = AnswerRows::default();
    for table in tables {
        pairs.read(table, encoding, corpus, context)?;
    }
    Ok(pairs)
}

/// The answers that count once later rows have changed or withdrawn earlier ones.
pub fn final_answers(pairs: AnswerRows, corpus: &Corpus, context: &Context) -> Vec<AnswerRow> {
    if pairs.idle_rows > 0 {
        context.info(format!(
            "Left out {} pairs that have an empty text or the same text twice.",
            pairs.idle_rows
        ));
    }
    pairs.answers_with_doubts(|old, new| {
        let [a, b, first, second] = [&corpus.texts[new.a].id, &corpus.texts[new.b].id, &old.at, &new.at]
            .map(|cell| excerpt(cell, 40));
        let question = if new.is_pick() { format!("the text `{a}`") } else { format!("the pair `{a}`, `{b}`") };
        context.warn(format!(
            "{question} has answers at `{first}` and at `{second}`, whose order is unclear, so the later row counts. Write `at` as 2026-03-31 14:05."
        ));
    })
}

/// Reports how many texts were read, and warns of labels that look like mistakes.
pub fn report_corpus(corpus: &Corpus, context: &Context) {
    report_rows(corpus.rows, corpus.empty_rows, corpus.texts.len(), context);
    report_names(
        corpus
            .texts
            .iter()
            .flat_map(|text| &text.labels)
            .map(String::as_str),
        context,
    );
}

/// Warns of labels, or of picks' topics, that look like mistakes.
pub fn report_names<'a>(given: impl Iterator<Item = &'a str>, context: &Context) {
    let (mut labels, mut counts) = (Names::default(), Vec::new());
    for label in given {
        let number = labels.number(label);
        counts.resize(labels.names.len(), 0);
        counts[number] += 1;
    }
    warn_of_tags(&labels, context);
    if counts.len() <= MAX_LABELS_COMPARED {
        warn_of_misspellings(&labels.names, &counts, context);
    }
}

/// Points out each label that is much rarer than one that it nearly spells.
fn warn_of_misspellings(labels: &[String], counts: &[usize], context: &Context) {
    let counted = || labels.iter().map(String::as_str).zip(counts);
    for (label, count) in counted() {
        let commoner = counted().filter(|&(_, other)| *other >= 4 * count);
        if let Some(meant) = near_miss(label, commoner.map(|(name, _)| name)) {
            let [label, meant] = [label, meant].map(|name| excerpt(name, 60));
            context.warn_once(format!(
                "the label `{label}` is close to `{meant}`, which more texts have. They count as two, so correct it if it is a slip."
            ));
        }
    }
}

/// Warns of labels that seem to be lists.
pub fn warn_of_tags(labels: &Names, context: &Context) {
    if let Some(first) = labels.lists().next() {
        context.warn_once(format!(
            "{} of the labels seem to hold several tags, such as `{}`. A whole cell is one label, unless you pass --label-separator.",
            labels.lists().count(),
            excerpt(first, 60)
        ));
    }
}

pub fn report_rows(rows: u64, empty: u64, distinct: usize, context: &Context) {
    let repeated = rows - empty - distinct as u64;
    context.info(format!(
        "Read {rows} texts: {empty} empty, {repeated} repeated."
    ));
}

/// `of` is how many texts the encoder was given, which may be a sample.
pub fn report_truncated(truncated: u64, of: usize, max_tokens: usize, context: &Context) {
    if of > 0 && max_tokens != NO_TOKEN_LIMIT {
        context.info(format!(
            "Encoded {of} texts: {truncated} cut at {max_tokens} tokens."
        ));
    }
}

/// Says whose answers counted for less, or for nothing.
pub fn report_annotators(model: &Model, context: &Context) {
    for one in model
        .origin
        .annotators
        .iter()
        .filter(|one| one.reliability < RELIABLE)
    {
        let whose = format!("{} answers by `{}`", one.answers, excerpt(&one.name, 60));
        match one.reliability {
            0.0 => context.warn(format!(
                "the {whose} are no better than chance, so they count for nothing."
            )),
            _ => context.info(format!(
                "The {whose} fit the rest less well than others' do, so they count for less."
            )),
        }
    }
}

/// Says how often each language model agrees with people, on the questions that were drawn at random to check it.
pub fn report_checks(answers: &[AnswerRow], context: &Context) {
    let checks = answers
        .iter()
        .filter(|answer| !answer.by_model && !answer.is_chosen);
    let reply_to = HashMap::<_, _>::from_iter(checks.map(|check| {
        (
            check.ends(),
            (check.same(), check.topic().map(normalize_label)),
        )
    }));
    let mut tallies = BTreeMap::<&str, (usize, usize)>::new();
    for answer in answers.iter().filter(|answer| answer.by_model) {
        if let Some(reply) = reply_to.get(&answer.ends()) {
            let (agreed, all) = tallies.entry(&answer.by).or_default();
            (*agreed, *all) = (
                *agreed
                    + usize::from(*reply == (answer.same(), answer.topic().map(normalize_label))),
                *all + 1,
            );
        }
    }
    for (name, (agreed, all)) in tallies {
        context.info(format!(
            "`{}` agrees with people on {agreed} of the {all} answers that they checked at random.",
            excerpt(name, 60)
        ));
    }
}
