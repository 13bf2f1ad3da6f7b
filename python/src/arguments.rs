//! Takes a call's keyword arguments one by one. Each error names its argument.

use std::fmt::Display;
use std::str::FromStr;

use arrow_array::RecordBatch;
use arrow_pyarrow::PyArrowType;
use cctop::TableInput;
use cctop_common::error::excerpt;
use pyo3::conversion::FromPyObjectOwned;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString};
use serde::de::DeserializeOwned;
use serde::de::value::{Error, StrDeserializer};

use crate::errors::bad_argument;

const MAX_COUNT: usize = 10_000_000;

/// An argument leaves the dict when it is taken. One that is `None` counts as not given.
pub struct Arguments<'py>(pub Bound<'py, PyDict>);

impl<'py> Arguments<'py> {
    fn take(&self, name: &str) -> PyResult<Option<Bound<'py, PyAny>>> {
        let value = self.0.call_method1("pop", (name, self.0.py().None()))?;
        Ok((!value.is_none()).then_some(value))
    }

    pub fn optional<T: FromPyObjectOwned<'py>>(&self, name: &str) -> PyResult<Option<T>> {
        self.take(name)?
            .map(|value| extract(name, &value))
            .transpose()
    }

    pub fn required<T: FromPyObjectOwned<'py>>(&self, name: &str) -> PyResult<T> {
        self.optional(name)?
            .ok_or_else(|| bad_argument(name, "is missing", "pass it"))
    }

    pub fn or_default<T: FromPyObjectOwned<'py> + Default>(&self, name: &str) -> PyResult<T> {
        Ok(self.optional(name)?.unwrap_or_default())
    }

    /// A number of questions or of pairs.
    pub fn count(&self, name: &str) -> PyResult<Option<usize>> {
        match self.optional(name)? {
            Some(count) if !(1..=MAX_COUNT).contains(&count) => Err(bad_argument(
                name,
                &format!("cannot be {count}"),
                format!("expected a whole number from 1 to {MAX_COUNT}"),
            )),
            count => Ok(count),
        }
    }

    /// One string, or any number of them.
    pub fn strings(&self, name: &str) -> PyResult<Vec<String>> {
        match self.take(name)? {
            Some(one) if one.is_instance_of::<PyString>() => Ok(vec![extract(name, &one)?]),
            Some(several) => extract(name, &several),
            None => Ok(Vec::new()),
        }
    }

    pub fn parsed<T: FromStr<Err: Display>>(&self, name: &str) -> PyResult<Option<T>> {
        self.converted(name, str::parse)
    }

    /// A variant of an enum, by the name that users type.
    pub fn choice<T: DeserializeOwned>(&self, name: &str) -> PyResult<Option<T>> {
        self.converted(name, |text| {
            T::deserialize(StrDeserializer::<Error>::new(text))
        })
    }

    pub fn converted<T, E: Display>(
        &self,
        name: &str,
        convert: impl Fn(&str) -> Result<T, E>,
    ) -> PyResult<Option<T>> {
        let convert = |text: String| {
            convert(&text).map_err(|why| {
                bad_argument(name, &format!("cannot be `{}`", excerpt(&text, 60)), why)
            })
        };
        self.optional(name)?.map(convert).transpose()
    }

    /// A list in which each table is a path or a list of Arrow batches.
    pub fn tables(&self, name: &str) -> PyResult<Vec<TableInput>> {
        let table = |table: Bound<'py, PyAny>| match table.extract::<String>() {
            Ok(path) => Ok(path.into()),
            Err(_) => Ok(TableInput::batches(
                name,
                extract::<PyArrowType<Vec<RecordBatch>>>(name, &table)?.0,
            )),
        };
        self.or_default::<Vec<_>>(name)?
            .into_iter()
            .map(table)
            .collect()
    }

    pub fn table(&self, name: &str) -> PyResult<Option<TableInput>> {
        match self.tables(name)? {
            tables if tables.len() > 1 => {
                Err(bad_argument(name, "cannot be several tables", "pass one"))
            }
            mut tables => Ok(tables.pop()),
        }
    }

    pub fn check_all_taken(&self) -> PyResult<()> {
        match self.0.iter().find(|(_, value)| !value.is_none()) {
            Some((name, _)) => Err(PyTypeError::new_err(format!(
                "this call takes no argument `{name}`"
            ))),
            None => Ok(()),
        }
    }
}

fn extract<'py, T: FromPyObjectOwned<'py>>(name: &str, value: &Bound<'py, PyAny>) -> PyResult<T> {
    value.extract().map_err(|error: T::Error| {
        let shown = value
            .repr()
            .map(|shown| excerpt(&shown.to_string(), 60))
            .unwrap_or_default();
        let error: PyErr = error.into();
        bad_argument(name, &format!("cannot be {shown}"), error.value(value.py()))
    })
}
