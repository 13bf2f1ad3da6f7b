//! Reports on the topics of some texts: the numbers, their tables, and the data for a page.
//!
//! The page itself is drawn by the crate `cctop-web`.

mod agreement;
mod breakdown;
mod calendar;
mod counts;
mod coverage;
mod novelty;
mod projection;
mod rises;
mod sample;
mod tables;
mod training;

use super::export::without_texts;
use cctop_tables::TableInput;
use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use cctop_common::model::{EncoderSpec, Model};
use cctop_common::options::Precision;
use cctop_common::{Context, Digest, InputError};
use cctop_tables::table::TableWriter;
use cctop_tables::texts::Source;
use serde::Serialize;

pub use self::agreement::Agreement;
pub use self::breakdown::Breakdown;
pub use self::calendar::{Calendar, Period};
pub use self::counts::ReportData;
use self::counts::Rises;
pub use self::projection::Projection;
pub use self::sample::SampledText;
use self::training::TrainingTexts;
use super::eval::{AnswerScores, Classes, EvalOptions, score_answers};
use crate::client::{Client, JobInputs};
use crate::data::predictions::{Predictions, prediction_job};
use crate::data::rows::SpooledRows;
use crate::encoders::load_model;
use crate::output::{Destination, OutputFile};

/// Which texts to report on, and where to write.
pub struct ReportOptions {
    /// The model whose topics the texts get.
    pub model: PathBuf,
    pub texts: Source,
    /// The default is a day for up to a month of texts, a week for up to two years, and then a month.
    pub period: Option<Period>,
    /// A column of the texts by whose values the topics are broken down.
    pub breakdown: Option<String>,
    /// The page's heading, in place of the names of the files.
    pub title: Option<String>,
    /// Leaves out every text, phrase and id of a text, and names that may spell one, so that the page can be shared.
    pub no_quotes: bool,
    /// The answers of an audit, whose score the report then gives.
    pub answers: Vec<TableInput>,
    /// See [`PredictOptions::strictness`](crate::PredictOptions::strictness).
    pub strictness: Option<f64>,
    pub precision: Precision,
    pub page: Destination,
    /// Where to write a table of each topic's texts in each period.
    pub counts: Option<Destination>,
    /// Where to write a table of every topic's id, with where it came from or went.
    pub lineage: Option<Destination>,
    /// Whether to count the texts for the summary even if every output is up to date.
    pub needs_summary: bool,
}

/// Draws a report's page.
pub trait PageRenderer {
    /// Names what the renderer adds to the page, such as its title.
    fn settings(&self) -> Digest;

    /// `digest` names everything that the page is made of.
    fn render(
        &self,
        out: &mut dyn Write,
        digest: Digest,
        data: &ReportData,
        projection: &Projection,
    ) -> Result<()>;
}

#[derive(Clone, Copy, Serialize)]
enum Part {
    Page,
    Counts,
    Lineage,
}

/// Writes the report. Returns its summary as `cctop report --json` prints it, unless there was nothing to do.
pub fn write_report(
    client: &Client,
    mut options: ReportOptions,
    renderer: &dyn PageRenderer,
    context: &Context,
) -> Result<Option<serde_json::Value>> {
    let outputs = open_outputs(&options, context)?;
    let mut job_inputs = JobInputs::new(context)?;
    let (model, mut classifier) =
        load_model(&options.model, &options.texts, &mut job_inputs, context)?;
    classifier.head.set_strictness(options.strictness)?;
    let needs_labels = options.texts.columns.label.is_some();
    inherit_columns(&mut options.texts, &model, context);
    let dates = options.texts.dates(context)?;
    let rows = SpooledRows::read_unforgotten(
        &options.texts,
        options.breakdown.as_slice(),
        &mut job_inputs,
        context,
    )?;
    // A day with no rows has an empty report.
    let has_rows = rows.count > 0;
    if has_rows && rows.count == rows.empty {
        return Err(options.texts.no_texts(context).into());
    }
    let calendar = Calendar::new(dates, &rows, options.period.filter(|_| has_rows))?;
    calendar
        .iter()
        .for_each(|calendar| calendar.warn_of_strays(context));
    if let Some(counts) = &options.counts {
        let periods = calendar
            .as_ref()
            .map_or(0, |calendar| calendar.starts.len());
        TableWriter::check_room(counts.name(), ((periods + 1) * model.topics.len()) as u64)?;
    }
    let classes = match Classes::of(&rows, context) {
        Err(error) if needs_labels && has_rows => return Err(error),
        classes => classes.ok(),
    };

    let job = prediction_job(&classifier, &rows.shards, options.precision);
    let scoring = EvalOptions {
        texts: options.texts.clone(),
        answers: options.answers.clone(),
        precision: options.precision,
        ..EvalOptions::default()
    };
    let audit = (has_rows && !options.answers.is_empty())
        .then(|| score_answers(client, &scoring, &options.model, context))
        .transpose()?;
    let whole = rows.digest_with(&(
        (
            &options.breakdown,
            options.no_quotes,
            audit.as_ref().map(AnswerScores::to_json),
        ),
        &job,
        &model,
        renderer.settings(),
        calendar.as_ref().map(Calendar::digest),
    ))?;
    let work =
        |part: &Part, file: &OutputFile| Digest::of_work(&(whole, part, file.name.file_name()));
    let mut is_due = options.needs_summary;
    for (part, file) in &outputs {
        is_due |= !file.is_done(work(part, file))?;
    }
    let page_name = outputs[0].1.name.display();
    if !is_due {
        context.info(format!("`{page_name}` is up to date."));
        return Ok(None);
    }

    let training = TrainingTexts::read(&options.model, &model, context)?;
    let model = if options.no_quotes {
        without_texts(model, &options.model, context)?
    } else {
        model
    };
    let mut predictions = Predictions::compute(client, &job, &job_inputs, context)?;
    rows.report_truncated(&predictions.outputs, classifier.encoder.max_tokens, context);
    let mut data = ReportData::count(
        model,
        &training,
        &rows,
        &job_inputs,
        &mut predictions,
        calendar,
        classes,
    )?;
    data.audit = audit;
    data.breakdown = options
        .breakdown
        .map(|column| Breakdown::count(column, &rows, &data.text_records, data.model.topics.len()))
        .transpose()?;
    let (session, precision) = (&mut predictions.session, options.precision);
    data.rises = Rises::find(&data, |rise| {
        // The model's linear map was fitted to its training texts too.
        let unmapped = EncoderSpec {
            dense: None,
            ..classifier.encoder.clone()
        };
        novelty::novel_share(
            rise,
            &data.text_records,
            job_inputs.texts(&rows.shards),
            |texts| projection::embed(texts, unmapped, precision, session, context),
        )
    })?;
    for (part, file) in &outputs {
        let write = |mut out: Box<dyn Write + Send>| match part {
            Part::Page => {
                let projection =
                    Projection::new(&data, &classifier.encoder, precision, session, context)?;
                if options.no_quotes {
                    data.sampled_texts
                        .iter_mut()
                        .for_each(|one| (one.id, one.text) = Default::default());
                    data.calendar
                        .iter_mut()
                        .for_each(|calendar| calendar.named_strays.clear());
                }
                renderer.render(&mut out, whole, &data, &projection)
            }
            Part::Counts => tables::write_counts(out, &file.name, &data),
            Part::Lineage => tables::write_lineage(out, &file.name, &data.model),
        };
        file.produce(work(part, file), || Ok(write))?;
    }
    Ok(Some(tables::summary(&page_name.to_string(), &data)))
}

/// The page comes first.
fn open_outputs(options: &ReportOptions, context: &Context) -> Result<Vec<(Part, OutputFile)>> {
    let page = OutputFile::open(&options.page, options.texts.paths(), context)?;
    let extension = page
        .name
        .extension()
        .map(|ending| ending.to_ascii_lowercase());
    if extension.is_some_and(|ending| ending != "html" && ending != "htm") {
        let hint = "give --output a name that ends in .html; --counts and --lineage write tables";
        return Err(InputError::new("the report is a web page", hint).into());
    }
    let mut outputs = vec![(Part::Page, page)];
    for (part, name) in [
        (Part::Counts, &options.counts),
        (Part::Lineage, &options.lineage),
    ] {
        let Some(name) = name else { continue };
        let file = OutputFile::open(name, options.texts.paths(), context)?;
        for (_, other) in &outputs {
            file.check_apart_from(other)?;
        }
        outputs.push((part, file));
    }
    Ok(outputs)
}

/// The model's column of labels is read only where the files have it.
fn inherit_columns(source: &mut Source, model: &Model, context: &Context) {
    source.inherit_columns(&model.columns, context);
    if source.columns.label.is_none() {
        source.columns.label =
            (model.columns.label.clone()).filter(|name| source.has_column(name, context));
    }
}
