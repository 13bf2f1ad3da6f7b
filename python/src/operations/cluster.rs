//! The operations on machines and on a cluster's jobs.

use std::path::PathBuf;

use cctop::{BenchOptions, JobHandle};
use pyo3::prelude::*;

use super::outcome::{Operation, Outcome};
use crate::arguments::Arguments;

pub fn doctor(given: &Arguments) -> PyResult<Operation> {
    let program: PathBuf = given.required("worker_program")?;
    Ok(Box::new(move |_, context, _| {
        Outcome::of(cctop::doctor(&program, context)?)
    }))
}

pub fn bench(given: &Arguments) -> PyResult<Operation> {
    let options = BenchOptions {
        texts: given.source()?,
        encoder: given.encoder()?,
        batch: given.required("batch")?,
        steps: given.required("steps")?,
        token_budget: given.count("token_budget")?,
        precision: given.choice("precision")?.unwrap_or_default(),
    };
    Ok(Box::new(|client, context, _| {
        Outcome::of(cctop::bench(client, options, context)?)
    }))
}

pub fn jobs() -> Operation {
    Box::new(|client, context, _| Outcome::of(cctop::list_jobs(client, context)?))
}

pub fn job(given: &Arguments) -> PyResult<Operation> {
    let (id, action): (String, String) = (given.required("id")?, given.required("action")?);
    let [output] = given.destinations(["output"])?;
    Ok(Box::new(move |client, context, _| {
        let job = JobHandle::new(client, &id, context)?;
        match (action.as_str(), output) {
            (_, Some(output)) => Outcome::of(job.fetch(&output)?),
            ("wait", _) => Outcome::of(job.wait()?),
            ("cancel", _) => Outcome::of(job.cancel()?),
            ("log", _) => Outcome::of(job.log()?.lines),
            _ => Outcome::of(job.status()?),
        }
    }))
}
