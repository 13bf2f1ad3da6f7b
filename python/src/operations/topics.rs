//! The operations that read and edit a model's topics.

use std::path::PathBuf;

use cctop::{NamingOptions, TopicEdit};
use pyo3::prelude::*;
use serde_json::json;

use super::outcome::{Operation, Outcome};
use crate::arguments::Arguments;
use crate::errors::bad_argument;

pub fn read(given: &Arguments) -> PyResult<Operation> {
    let model: PathBuf = given.required("model")?;
    Ok(Box::new(move |_, context, _| {
        let model = cctop::read_model(&model, context)?;
        Outcome::of(
            json!({"listing": model.listing(), "origin": model.origin, "changes": model.changes}),
        )
    }))
}

pub fn show(given: &Arguments) -> PyResult<Operation> {
    let (model, topic): (PathBuf, String) = (given.required("model")?, given.required("topic")?);
    let (examples, texts) = (given.required("examples")?, given.source()?);
    Ok(Box::new(move |client, context, _| {
        Outcome::of(cctop::show_topic(
            client, &model, &topic, examples, &texts, context,
        )?)
    }))
}

/// The edit is a [`TopicEdit`] as JSON, or else a table of `names`.
pub fn edit(given: &Arguments) -> PyResult<Operation> {
    let (model, texts): (PathBuf, _) = (given.required("model")?, given.source()?);
    let names = given.table("names")?;
    let edit = given.converted("edit", |edit| serde_json::from_str::<TopicEdit>(edit))?;
    if names.is_none() && edit.is_none() {
        return Err(bad_argument("names", "is missing", "pass it, or `llm`"));
    }
    Ok(Box::new(move |client, context, _| {
        let named = names
            .map(|names| cctop::read_names(&names, texts.encoding, context))
            .transpose()?;
        let edit = edit.or(named).expect("one was given");
        Outcome::of(cctop::edit_topics(client, &model, &edit, &texts, context)?.id)
    }))
}

pub fn name_with_llm(given: &Arguments) -> PyResult<Operation> {
    let (model, texts): (PathBuf, _) = (given.required("model")?, given.source()?);
    let (llm, dry_run) = (
        given.llm()?.expect("the caller has seen it"),
        given.or_default("dry_run")?,
    );
    Ok(Box::new(move |client, context, _| {
        let options = NamingOptions {
            model: &model,
            texts,
            llm,
        };
        match dry_run {
            true => Outcome::of(cctop::naming_prompts(client, &options, context)?),
            false => Outcome::of(cctop::name_topics(client, &options, context).map(drop)?),
        }
    }))
}
