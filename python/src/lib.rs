//! The native half of the Python package. It never loads libtorch: tensors live in `cctop-worker`.
//!
//! The Python half, in `python/cctop`, has the signatures and turns frames into Arrow tables. It calls [`run`] with an
//! operation's name and a dict of its arguments.

#![forbid(unsafe_code)]

mod arguments;
mod caller;
mod errors;
mod operations;
mod options;

use std::path::PathBuf;

use cctop::{CancelToken, ClusterAddress, JobOptions, LocalOptions};
use cctop_common::Digest;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use arguments::Arguments;

/// Where operations compute. Its workers end when it is dropped.
#[pyclass(frozen)]
struct Client(cctop::Client);

#[pymethods]
impl Client {
    #[new]
    fn new(arguments: Bound<PyDict>) -> PyResult<Self> {
        let given = Arguments(arguments);
        let (device, workers) = (given.parsed("device")?, given.optional("workers")?);
        let client = match given.optional("url")? {
            Some(url) => cctop::Client::connect(
                ClusterAddress {
                    url,
                    token: given.optional("token")?,
                    tls_ca: given.optional("tls_ca")?,
                },
                JobOptions {
                    min_workers: given.optional("min_workers")?.or(workers),
                    max_workers: given.optional("max_workers")?.or(workers),
                    name: given.optional("job_name")?,
                    detach: given.or_default("detach")?,
                },
            ),
            None => cctop::Client::local(LocalOptions {
                device: device.unwrap_or_default(),
                workers,
                worker_program: given.required("worker_program")?,
                keep_workers: true,
            }),
        };
        client.map(Self).map_err(errors::to_python)
    }

    /// For a forked child, which must leave its parent's workers alone.
    fn abandon(&self) {
        std::mem::forget(self.0.clone());
    }
}

/// Stops an operation from another thread.
#[pyclass(frozen)]
struct Token(CancelToken);

#[pymethods]
impl Token {
    #[new]
    fn new() -> Self {
        Self(CancelToken::default())
    }

    fn cancel(&self, py: Python) {
        py.detach(|| self.0.cancel());
    }
}

/// Runs an operation, and returns its summary as JSON and its table, if it has one.
#[pyfunction]
fn run(
    name: &str,
    client: &Client,
    arguments: Bound<PyDict>,
    listener: Bound<PyAny>,
    token: &Token,
) -> PyResult<operations::Returned> {
    let given = Arguments(arguments);
    let operation = operations::prepare(name, &given)?;
    given.check_all_taken()?;
    let client = client.0.clone();
    let outcome = caller::call(&listener, token.0.clone(), move |context, caller| {
        operation(&client, context, caller)
    })?;
    Ok(outcome.returned())
}

#[pyfunction]
fn set_program(library: PathBuf) {
    Digest::set_program(library);
}

#[pymodule]
fn _native(module: &Bound<PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_class::<Client>()?;
    module.add_class::<Token>()?;
    module.add_function(wrap_pyfunction!(run, module)?)?;
    module.add_function(wrap_pyfunction!(set_program, module)?)
}
