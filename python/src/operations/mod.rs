//! The operations by name. Each reads its arguments with the GIL, and returns work that needs none.

mod asking;
mod cluster;
mod learning;
mod outcome;
mod patching;
mod predicting;
mod topics;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::arguments::Arguments;
use outcome::Operation;
pub use outcome::Returned;

pub fn prepare(name: &str, given: &Arguments) -> PyResult<Operation> {
    match name {
        "annotate" => asking::annotate(given),
        "ask_llm" => asking::ask_llm(given),
        "export_questions" => asking::export_questions(given),
        "page" => asking::page(given),
        "sample_pairs" => asking::sample_pairs(given),
        "simulate" => asking::simulate(given),
        "withdraw" => asking::withdraw(given),
        "bench" => cluster::bench(given),
        "doctor" => cluster::doctor(given),
        "job" => cluster::job(given),
        "jobs" => Ok(cluster::jobs()),
        "copy" => learning::copy(given),
        "export" => learning::export(given),
        "train" => learning::train(given),
        "update" => learning::update(given),
        "patch" => patching::patch(given),
        "diff" => predicting::diff(given),
        "discover" => predicting::discover(given),
        "embed" => predicting::embed(given),
        "eval" => predicting::eval(given),
        "explain" => predicting::explain(given),
        "predict" => predicting::predict(given),
        "probabilities" => predicting::probabilities(given),
        "report" => predicting::report(given),
        "edit" => topics::edit(given),
        "name_with_llm" => topics::name_with_llm(given),
        "read" => topics::read(given),
        "show" => topics::show(given),
        _ => Err(PyValueError::new_err(format!(
            "there is no operation `{name}`"
        ))),
    }
}
