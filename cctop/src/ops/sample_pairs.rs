//! Draws random pairs and answers them from labels, as the CC-Top paper does.

use anyhow::Result;
use arrow_array::RecordBatch;
use cctop_common::names::Names;
use cctop_common::options::{SHARE, check_range};
use cctop_common::{Context, Digest, InputError};
use cctop_tables::pairs::{AnswerRow, Layout};
use cctop_tables::table::{BatchBuilder, TableWriter};
use cctop_tables::texts::{Corpus, Source};
use rand::prelude::*;
use rand::rngs::ChaCha8Rng;

use crate::data::corpus::report_corpus;
use crate::output::{Destination, OutputFile};

/// How many pairs to draw, and from which labelled texts.
#[derive(Clone, Debug, Default)]
pub struct SamplePairsOptions {
    /// The column of labels is `label`, unless another is named.
    pub texts: Source,
    pub count: usize,
    /// The share of the answers that are flipped.
    pub wrong: f64,
    pub seed: u64,
}

/// Returns the answered pairs as a table of answers.
pub fn sample_pairs(
    mut options: SamplePairsOptions,
    context: &Context,
) -> Result<Vec<RecordBatch>> {
    let (corpus, labelled) = read_labelled(&mut options, context)?;
    let (mut batch, mut batches) = (BatchBuilder::new(&Layout::Bare.columns()), Vec::new());
    for pair in draw(&labelled, options.wrong, options.seed).take(options.count) {
        batches.extend(batch.is_full().then(|| batch.finish()));
        Layout::Bare.with_cells(&pair, &corpus.texts, |cells| batch.push(cells));
    }
    batches.push(batch.finish());
    Ok(batches)
}

/// Writes the answered pairs, and returns how many of them are "same".
pub fn sample_pairs_to(
    mut options: SamplePairsOptions,
    destination: &Destination,
    context: &Context,
) -> Result<usize> {
    let output = OutputFile::open(destination, options.texts.paths(), context)?;
    TableWriter::check_room(&output.name, options.count as u64)?;
    let (corpus, labelled) = read_labelled(&mut options, context)?;
    let SamplePairsOptions {
        count, wrong, seed, ..
    } = options;
    let drawn = || draw(&labelled, wrong, seed).take(count);

    let inputs: Vec<_> = (labelled.iter())
        .map(|&(text, class)| (corpus.texts[text].hash, &corpus.texts[text].id, class))
        .collect();
    output.produce(Digest::of_work(&(inputs, count, wrong, seed)), || {
        Ok(|out| {
            let mut table = TableWriter::new(out, &output.name, Layout::Bare.columns())?;
            drawn().try_for_each(|pair| {
                Layout::Bare.with_cells(&pair, &corpus.texts, |cells| table.write(cells))
            })?;
            table.finish()
        })
    })?;
    let same = drawn().filter(|pair| pair.same() == Some(true)).count();
    context.info(format!(
        "Drew {count} pairs from {} labelled texts: {same} same, {} different.",
        labelled.len(),
        count - same
    ));
    Ok(same)
}

/// Returns the texts, and the index and class of each one that has a label.
fn read_labelled(
    options: &mut SamplePairsOptions,
    context: &Context,
) -> Result<(Corpus, Vec<(usize, usize)>)> {
    check_range("--wrong", Some(options.wrong), &SHARE)?;
    let column = options
        .texts
        .columns
        .label
        .get_or_insert_with(|| "label".into())
        .clone();
    let corpus = Corpus::read(&options.texts, context)?;
    report_corpus(&corpus, context);
    let mut names = Names::default();
    let texts = corpus.texts.iter().enumerate();
    let labelled: Vec<(usize, usize)> = texts
        .filter_map(|(index, text)| Some((index, names.number(text.labels.first()?))))
        .collect();
    if labelled.len() < 2 {
        let message = format!(
            "{} has fewer than two distinct texts with a label in `{column}`",
            options.texts.name()
        );
        return Err(
            InputError::new(message, "name the column of labels with --label-column").into(),
        );
    }
    Ok((corpus, labelled))
}

/// Both ends are uniform and with replacement, but never one text. `wrong` changes only the answers.
pub(crate) fn draw(
    labelled: &[(usize, usize)],
    wrong: f64,
    seed: u64,
) -> impl Iterator<Item = AnswerRow> {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    std::iter::repeat_with(move || {
        let first = rng.random_range(0..labelled.len());
        let second = (first + rng.random_range(1..labelled.len())) % labelled.len();
        let ((a, class_a), (b, class_b)) = (labelled[first], labelled[second]);
        AnswerRow::pair(
            a,
            b,
            Some((class_a == class_b) != (rng.random::<f64>() < wrong)),
        )
    })
}
