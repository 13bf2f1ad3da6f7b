//! Gives every text a topic.

use crate::data::prediction_layout::PredictionLayout;
use ndarray::Array2;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::Result;
use arrow_array::{RecordBatch, RecordBatchReader};
use arrow_schema::{ArrowError, SchemaRef};
use cctop_common::job::Job;
use cctop_common::model::{MAX_RANKED, Model, TopicNames};
use cctop_common::options::{MAX_TOPICS, Precision};
use cctop_common::{Context, Digest, InputError, digest};
use cctop_tables::table::{BatchBuilder, TableWriter};
use cctop_tables::texts::Source;

use crate::client::{Client, JobInputs};
use crate::data::output_spec::{OutputKind, OutputSpec, PredictionColumns};
use crate::data::predictions::{Predictions, prediction_job};
use crate::data::rows::{RowMeta, SpooledRows};
use crate::encoders::load_model;
use crate::output::{Destination, OutputFile};

/// Which texts to classify, and with which model.
#[derive(Clone, Debug)]
pub struct PredictOptions {
    /// The model's folder or object-store URL.
    pub model: PathBuf,
    /// Columns that are not named are those that the model was trained with.
    pub texts: Source,
    /// Columns of the texts to copy into the predictions.
    pub keep: Vec<String>,
    /// Adds the id, the name and the score of each of so many likeliest topics.
    pub top: Option<usize>,
    /// Adds the column `topics`, with the names of all the topics that apply.
    pub multi: bool,
    /// A text is unknown if it fits worse than all but this share of the training texts. The default is 0.01.
    pub strictness: Option<f64>,
    pub precision: Precision,
}

impl Default for PredictOptions {
    fn default() -> Self {
        Self {
            model: PathBuf::new(),
            texts: Source::default(),
            keep: Vec::new(),
            top: None,
            multi: false,
            strictness: None,
            precision: Precision::Auto,
        }
    }
}

/// What [`predict_to`] wrote.
#[derive(Clone, Debug)]
pub struct PredictSummary {
    /// The model's id.
    pub model: Digest,
    /// The number of rows, and how many of them had no text.
    pub texts: u64,
    pub empty: u64,
}

/// One row for each row of the texts, in their order: `id`, `topic_id`, `topic_name`, `confidence`, `unknown`,
/// `second_topic_id`, the kept columns, and then any for groups and further topics. It holds on to the client's workers until it is dropped.
pub struct PredictionBatches {
    /// The column that the ids were read from, if the options or the model named one.
    pub id_column: Option<String>,
    predictions: Predictions,
    layout: PredictionLayout,
    rows: Box<dyn Iterator<Item = Result<RowMeta>> + Send>,
    batch: BatchBuilder,
}

/// Predicts the texts' topics, and returns them as Arrow batches.
pub fn predict(
    client: &Client,
    options: PredictOptions,
    context: &Context,
) -> Result<PredictionBatches> {
    let work = Work::new(client, options, context)?;
    Ok(PredictionBatches {
        id_column: work.id_column.clone(),
        predictions: work.run(client, context)?,
        rows: Box::new(work.rows.metadata()?),
        batch: BatchBuilder::new(&work.layout.columns()?),
        layout: work.layout,
    })
}

/// Returns the ids of the model's topics, and each one's probability for each row, given that one of them fits. A row
/// without a text gets zeros.
pub fn probabilities(
    client: &Client,
    options: PredictOptions,
    context: &Context,
) -> Result<(Vec<u32>, Array2<f32>)> {
    let mut work = Work::new(client, options, context)?;
    if let Job::Predict { classifier, .. } = &mut work.job {
        classifier.ranks = Some(MAX_TOPICS);
    }
    let mut predictions = work.run(client, context)?;
    let mut ids = Vec::from_iter(work.model.topics.iter().map(|topic| topic.id));
    ids.sort_unstable();
    let mut chances = Array2::zeros((work.rows.count as usize, ids.len()));
    for (row, mut chances) in work.rows.metadata()?.zip(chances.outer_iter_mut()) {
        if row?.has_text {
            // A confidence is lowered for a text that fits no topic. Here it is given that one fits.
            let mut ranked = predictions.take()?.ranked;
            let others: f32 = ranked[1..].iter().map(|other| other.1).sum();
            ranked[0].1 = ranked[0].1.max(1.0 - others);
            for &(topic, chance) in &ranked {
                chances[ids.partition_point(|&id| id < topic)] = chance / (ranked[0].1 + others);
            }
        }
    }
    Ok((ids, chances))
}

/// Predicts the texts' topics, and writes them as a table.
pub fn predict_to(
    client: &Client,
    options: PredictOptions,
    destination: &Destination,
    context: &Context,
) -> Result<PredictSummary> {
    let output = OutputFile::open(destination, options.texts.paths(), context)?;
    let work = &Work::new(client, options, context)?;
    let Work {
        model,
        rows,
        job,
        layout,
        ..
    } = work;
    TableWriter::check_room(&output.name, rows.count)?;
    output.produce(
        rows.digest_with(&(job, &layout.names.names, &layout.extra))?,
        || {
            let predictions = work.run(client, context)?;
            Ok(|out| write_table(out, &output.name, layout, rows, predictions))
        },
    )?;
    Ok(PredictSummary {
        model: model.id,
        texts: rows.count,
        empty: rows.empty,
    })
}

/// A prediction job whose inputs have been read and checked.
struct Work {
    id_column: Option<String>,
    model: Model,
    layout: PredictionLayout,
    max_tokens: usize,
    rows: SpooledRows,
    job: Job,
    inputs: JobInputs,
}

impl Work {
    fn new(client: &Client, mut options: PredictOptions, context: &Context) -> Result<Self> {
        let mut inputs = JobInputs::new(context)?;
        let (model, mut classifier) =
            load_model(&options.model, &options.texts, &mut inputs, context)?;
        classifier.head.set_strictness(options.strictness)?;
        options.texts.inherit_columns(&model.columns, context);
        if options
            .top
            .is_some_and(|top| !(1..=MAX_RANKED).contains(&top))
        {
            return Err(InputError::new(
                format!("a prediction ranks 1 to {MAX_RANKED} topics"),
                "change --top",
            )
            .into());
        }
        classifier.ranks = options.top;
        let TopicNames { names, parents } = TopicNames::of(&model);
        let extra = PredictionColumns {
            keep: options.keep,
            parents: parents.into_iter().collect(),
            top: options.top.unwrap_or(0),
            multi: options.multi,
        };
        let layout = PredictionLayout::new(names, extra);
        layout.columns()?;
        let rows = SpooledRows::read(&options.texts, &layout.extra.keep, &mut inputs, context)?;
        if client.detaches() {
            let kind = OutputKind::Predictions {
                topic_names: inputs.add(digest::json(&layout.names.names))?,
                columns: layout.extra.clone(),
            };
            OutputSpec::attach(&rows, kind, &mut inputs)?;
        }
        let job = prediction_job(&classifier, &rows.shards, options.precision);
        Ok(Self {
            id_column: options.texts.columns.id,
            model,
            layout,
            max_tokens: classifier.encoder.max_tokens,
            rows,
            job,
            inputs,
        })
    }

    fn run(&self, client: &Client, context: &Context) -> Result<Predictions> {
        let predictions = Predictions::compute(client, &self.job, &self.inputs, context)?;
        self.rows
            .report_truncated(&predictions.outputs, self.max_tokens, context);
        Ok(predictions)
    }
}

impl PredictionBatches {
    fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        while !self.batch.is_full()
            && let Some(row) = self.rows.next()
        {
            self.layout
                .with_cells(&row?, &mut self.predictions, |cells| self.batch.push(cells))?;
        }
        Ok(Some(self.batch.finish()).filter(|batch| batch.num_rows() > 0))
    }
}

impl Iterator for PredictionBatches {
    type Item = Result<RecordBatch, ArrowError>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_batch()
            .map_err(|error| ArrowError::ExternalError(error.into()))
            .transpose()
    }
}

impl RecordBatchReader for PredictionBatches {
    fn schema(&self) -> SchemaRef {
        self.batch.schema()
    }
}

/// Writes the predictions in the format that `name` asks for.
pub(super) fn write_table(
    out: impl Write + Send,
    name: &Path,
    layout: &PredictionLayout,
    rows: &SpooledRows,
    mut predictions: Predictions,
) -> Result<()> {
    let mut table = TableWriter::new(out, name, layout.columns()?)?;
    for row in rows.metadata()? {
        layout.with_cells(&row?, &mut predictions, |cells| table.write(cells))??;
    }
    table.finish()
}
