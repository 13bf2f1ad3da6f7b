//! The operations that put texts through a model.

use std::sync::{Arc, Mutex};

use arrow_array::{Float32Array, RecordBatch, RecordBatchReader};
use cctop::report::ReportOptions;
use cctop::{
    Destination, DiffOptions, DiscoverOptions, EmbedOptions, EvalOptions, Evaluation,
    ExplainOptions, PredictOptions,
};
use cctop_common::options::{SHARE, check_range};
use pyo3::prelude::*;
use serde_json::json;

use super::outcome::{Operation, Outcome};
use crate::arguments::Arguments;

fn predict_options(given: &Arguments) -> PyResult<PredictOptions> {
    Ok(PredictOptions {
        model: given.required("model")?,
        texts: given.source()?,
        keep: given.strings("keep")?,
        top: given.optional("top")?,
        multi: given.or_default("multi")?,
        strictness: given.optional("strictness")?,
        precision: given.prediction_precision()?,
    })
}

pub fn predict(given: &Arguments) -> PyResult<Operation> {
    let options = predict_options(given)?;
    Ok(Box::new(|client, context, _| {
        let predictions = cctop::predict(client, options, context)?;
        let summary = json!({"id_column": predictions.id_column});
        // The first batch gives the columns even where there are no rows.
        let batches = [Ok(RecordBatch::new_empty(predictions.schema()))]
            .into_iter()
            .chain(predictions);
        Ok(Outcome {
            summary,
            batches: batches.collect::<Result<_, _>>()?,
        })
    }))
}

pub fn probabilities(given: &Arguments) -> PyResult<Operation> {
    let options = predict_options(given)?;
    Ok(Box::new(|client, context, _| {
        let (ids, chances) = cctop::probabilities(client, options, context)?;
        Outcome::of_array(
            json!({"width": ids.len(), "ids": ids}),
            Float32Array::from_iter_values(chances),
        )
    }))
}

pub fn embed(given: &Arguments) -> PyResult<Operation> {
    let options = EmbedOptions {
        texts: given.source()?,
        model: given.optional("model")?,
        encoder: given.encoder()?,
        precision: given.prediction_precision()?,
    };
    Ok(Box::new(|client, context, _| {
        let vectors = cctop::embed(client, options, context)?;
        Outcome::of_array(
            json!({"width": vectors.ncols()}),
            Float32Array::from_iter_values(vectors),
        )
    }))
}

pub fn eval(given: &Arguments) -> PyResult<Operation> {
    let options = EvalOptions {
        model: given.optional("model")?,
        texts: given.source()?,
        answers: given.tables("pairs")?,
        predictions: given.table("predictions")?,
        prediction_column: given.optional("prediction_column")?,
        min_share: given
            .optional("min_share")?
            .unwrap_or(EvalOptions::default().min_share),
        precision: given.prediction_precision()?,
    };
    Ok(Box::new(|client, context, _| {
        check_range("--min-share", Some(options.min_share), &SHARE)?;
        match cctop::evaluate(client, options, context)? {
            Evaluation::Labels(scores) => Outcome::of(scores),
            Evaluation::Answers(scores) => Outcome::of(scores.to_json()),
        }
    }))
}

pub fn discover(given: &Arguments) -> PyResult<Operation> {
    let options = DiscoverOptions {
        model: given.required("model")?,
        texts: given.source()?,
        min_score: given.optional("min_score")?,
    };
    Ok(Box::new(|client, context, _| {
        Outcome::of(cctop::discover(client, options, context)?)
    }))
}

pub fn diff(given: &Arguments) -> PyResult<Operation> {
    let options = DiffOptions {
        old: given.required("old")?,
        new: given.required("new")?,
        texts: given.source()?,
        answers: given.tables("pairs")?,
        precision: given.prediction_precision()?,
    };
    Ok(Box::new(|client, context, _| {
        Outcome::of(cctop::diff(client, options, context)?)
    }))
}

pub fn explain(given: &Arguments) -> PyResult<Operation> {
    let options = ExplainOptions {
        model: given.required("model")?,
        texts: given.source()?,
        ids: given.strings("ids")?,
    };
    Ok(Box::new(|client, context, _| {
        Outcome::of(cctop::explain(client, options, context)?)
    }))
}

pub fn report(given: &Arguments) -> PyResult<Operation> {
    let [page, counts, lineage] = given.destinations(["output", "counts", "lineage"])?;
    let html = Arc::new(Mutex::new(Vec::new()));
    let options = ReportOptions {
        model: given.required("model")?,
        texts: given.source()?,
        period: given.choice("by")?,
        title: given.optional("title")?,
        breakdown: given.optional("breakdown")?,
        answers: given.tables("pairs")?,
        no_quotes: given.or_default("no_quotes")?,
        strictness: given.optional("strictness")?,
        precision: given.prediction_precision()?,
        page: page.unwrap_or(Destination::Stream(html.clone())),
        counts,
        lineage,
        needs_summary: true,
    };
    Ok(Box::new(move |client, context, _| {
        let page = options.page.clone();
        let summary = cctop_web::report(client, options, context)?;
        let html = match page {
            Destination::File { path, .. } => context.files.read(&path)?,
            Destination::Stream(_) => std::mem::take(&mut *html.lock().expect("no writer panics")),
        };
        Outcome::of(json!({"summary": summary, "html": String::from_utf8(html)?}))
    }))
}
