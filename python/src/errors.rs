//! The library's errors as the exceptions of `cctop._errors`.

use cctop::{Cancelled, Detached, InputError};
use pyo3::import_exception;
use pyo3::prelude::*;

mod python {
    use super::import_exception;

    import_exception!(cctop._errors, Error);
    import_exception!(cctop._errors, InputError);
    import_exception!(cctop._errors, Cancelled);
    import_exception!(cctop._errors, Detached);
}

pub fn to_python(error: anyhow::Error) -> PyErr {
    let message = format!("{error:#}");
    if let Some(input) = InputError::within(&error) {
        python::InputError::new_err((message, input.hint.clone()))
    } else if let Some(Detached { job_id }) = error.downcast_ref() {
        python::Detached::new_err(job_id.clone())
    } else if error.is::<Cancelled>() {
        python::Cancelled::new_err(message)
    } else {
        python::Error::new_err(message)
    }
}

pub fn bad_argument(name: &str, fault: &str, hint: impl ToString) -> PyErr {
    python::InputError::new_err((
        format!("`{name}` {fault}"),
        hint.to_string(),
        name.to_owned(),
    ))
}
