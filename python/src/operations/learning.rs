//! The operations that write a model.

use std::path::PathBuf;

use cctop::{ExportOptions, Forget, TrainOptions, UpdateOptions};
use pyo3::prelude::*;

use super::outcome::{Operation, Outcome};
use crate::arguments::Arguments;

pub fn train(given: &Arguments) -> PyResult<Operation> {
    let options = TrainOptions {
        texts: given.source()?,
        answers: given.tables("pairs")?,
        trust_row_numbers: given.or_default("trust_row_numbers")?,
        classes: given.classes()?,
        encoder: given.encoder()?,
        cleaning: given.cleaning()?,
        learning: given.learning()?,
        output: given.required("output")?,
        force: given.or_default("force")?,
    };
    Ok(Box::new(|client, context, _| {
        Outcome::of(cctop::train(client, options, context)?.id)
    }))
}

pub fn update(given: &Arguments) -> PyResult<Operation> {
    let options = UpdateOptions {
        model: given.required("model")?,
        texts: given.source()?,
        answers: given.tables("pairs")?,
        trust_row_numbers: given.or_default("trust_row_numbers")?,
        forget: given
            .tables("forget")?
            .into_iter()
            .map(Forget::Table)
            .collect(),
        encoder: given.encoder_name()?,
        max_tokens: given.optional("max_tokens")?,
        cleaning: given.cleaning()?,
        frozen: given
            .optional("frozen")?
            .or(given.optional("tune")?.map(|tune: bool| !tune)),
        seed: given.optional("seed")?,
        precision: given.choice("precision")?,
        tuning: given.tuning()?,
        output: given.required("output")?,
        force: given.or_default("force")?,
    };
    Ok(Box::new(|client, context, _| {
        Outcome::of(cctop::update(client, options, context)?.model.id)
    }))
}

pub fn export(given: &Arguments) -> PyResult<Operation> {
    let options = ExportOptions {
        model: given.required("model")?,
        output: given.required("output")?,
        force: given.or_default("force")?,
    };
    Ok(Box::new(|_, context, _| {
        Outcome::of(cctop::export(options, context)?.id)
    }))
}

pub fn copy(given: &Arguments) -> PyResult<Operation> {
    let (model, output): (PathBuf, PathBuf) = (given.required("model")?, given.required("output")?);
    let force = given.or_default("force")?;
    Ok(Box::new(move |_, context, _| {
        Outcome::of(cctop::copy_model(&model, &output, force, context)?)
    }))
}
