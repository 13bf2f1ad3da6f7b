//! Turns texts into vectors.

use std::io::{BufWriter, Write};
use std::path::PathBuf;

use anyhow::{Context as _, Result};
use cctop_common::job::Job;
use cctop_common::job::output::{EmbedOutput, Output};
use cctop_common::model::DEFAULT_MAX_TOKENS;
use cctop_common::options::Precision;
use cctop_common::{Context, InputError, arrays};
use cctop_tables::npy;
use cctop_tables::texts::Source;
use ndarray::Array2;

use crate::client::{Client, JobInputs, Session};
use crate::data::output_spec::{OutputKind, OutputSpec};
use crate::data::rows::SpooledRows;
use crate::encoders::{EncoderOptions, load_model, needs_encoder};
use crate::output::{Destination, OutputFile};

/// Which texts to embed, and with which encoder.
#[derive(Clone, Debug)]
pub struct EmbedOptions {
    pub texts: Source,
    /// A trained model, whose encoder is used in place of `encoder`.
    pub model: Option<PathBuf>,
    pub encoder: EncoderOptions,
    pub precision: Precision,
}

impl Default for EmbedOptions {
    fn default() -> Self {
        Self {
            texts: Source::default(),
            model: None,
            encoder: EncoderOptions::default(),
            precision: Precision::Auto,
        }
    }
}

/// What [`embed_to`] wrote.
#[derive(Clone, Debug)]
pub struct EmbedSummary {
    /// The number of rows, and how many of them had no text.
    pub texts: u64,
    pub empty: u64,
    pub width: usize,
}

/// Returns a vector for each row of the texts. A row without a text gets zeros.
pub fn embed(client: &Client, options: EmbedOptions, context: &Context) -> Result<Array2<f32>> {
    let (work, mut bytes) = (Work::new(client, options, context)?, Vec::new());
    let (mut session, outputs) = work.run(client, context)?;
    write_vectors(&mut bytes, &work.rows, work.width, &mut session, &outputs)?;
    let shape = (work.rows.count as usize, work.width);
    Ok(Array2::from_shape_vec(
        shape,
        Vec::from_iter(arrays::from_bytes(&bytes)),
    )?)
}

/// Writes the vectors of [`embed`] as a NumPy array.
pub fn embed_to(
    client: &Client,
    options: EmbedOptions,
    destination: &Destination,
    context: &Context,
) -> Result<EmbedSummary> {
    let output = OutputFile::open(destination, options.texts.paths(), context)?;
    if output.name.extension().is_some() && !npy::is_named(&output.name) {
        let hint = "give --output a name that ends in .npy";
        return Err(InputError::new("vectors are written as a NumPy array", hint).into());
    }
    let work = Work::new(client, options, context)?;
    let (rows, width) = (&work.rows, work.width);
    output.produce(rows.digest_with(&work.job)?, || {
        let (mut session, outputs) = work.run(client, context)?;
        Ok(move |out| write_array(out, rows, width, &mut session, &outputs))
    })?;
    Ok(EmbedSummary {
        texts: rows.count,
        empty: rows.empty,
        width,
    })
}

/// An embedding job whose inputs have been read and checked.
struct Work {
    width: usize,
    max_tokens: usize,
    rows: SpooledRows,
    job: Job,
    inputs: JobInputs,
}

impl Work {
    fn new(client: &Client, mut options: EmbedOptions, context: &Context) -> Result<Self> {
        let mut inputs = JobInputs::new(context)?;
        let encoder = match &options.model {
            Some(folder) => {
                let (model, classifier) = load_model(folder, &options.texts, &mut inputs, context)?;
                options.texts.inherit_columns(&model.columns, context);
                classifier.encoder
            }
            None if options.texts.vectors.is_some() => {
                return Err(needs_encoder("embedding without --model").into());
            }
            None => options
                .encoder
                .load(DEFAULT_MAX_TOKENS, &mut inputs, context)?,
        };
        let (width, max_tokens) = (encoder.width(), encoder.max_tokens);
        let rows = SpooledRows::read(&options.texts, &[], &mut inputs, context)?;
        if client.detaches() {
            OutputSpec::attach(&rows, OutputKind::Vectors { width }, &mut inputs)?;
        }
        let job = Job::Embed {
            encoder,
            shards: rows.shards.clone(),
            precision: options.precision,
        };
        Ok(Self {
            width,
            max_tokens,
            rows,
            job,
            inputs,
        })
    }

    fn run(&self, client: &Client, context: &Context) -> Result<(Session, Vec<Output>)> {
        let mut session = client.session(context)?;
        let outputs = session.run(&self.job, &self.inputs)?;
        self.rows
            .report_truncated(&outputs, self.max_tokens, context);
        Ok((session, outputs))
    }
}

pub(super) fn write_array(
    mut out: impl Write,
    rows: &SpooledRows,
    width: usize,
    session: &mut Session,
    outputs: &[Output],
) -> Result<()> {
    out.write_all(&npy::header("<f4", rows.count, width))?;
    write_vectors(BufWriter::new(out), rows, width, session, outputs)
}

fn write_vectors(
    mut out: impl Write,
    rows: &SpooledRows,
    width: usize,
    session: &mut Session,
    outputs: &[Output],
) -> Result<()> {
    let zeros = vec![0; width * size_of::<f32>()];
    let (mut outputs, mut shard, mut used) = (outputs.iter(), Vec::new(), 0);
    for row in rows.metadata()? {
        if !row?.has_text {
            out.write_all(&zeros)?;
            continue;
        }
        if used == shard.len() {
            let output = outputs
                .next()
                .context("the job gave fewer vectors than texts")?;
            (shard, used) = (session.fetch(output.parse::<EmbedOutput>()?.vectors)?, 0);
        }
        out.write_all(&shard[used..used + zeros.len()])?;
        used += zeros.len();
    }
    Ok(out.flush()?)
}
