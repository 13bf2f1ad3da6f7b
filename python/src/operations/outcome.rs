//! What an operation gives back to Python.

use std::sync::Arc;

use anyhow::Result;
use arrow_array::{Array, RecordBatch};
use arrow_pyarrow::PyArrowType;
use cctop::{Client, Context};
use serde::Serialize;
use serde_json::{Value, json};

use crate::caller::Caller;

pub type Operation = Box<dyn FnOnce(&Client, &Context, &Caller) -> Result<Outcome> + Send>;
pub type Returned = (String, PyArrowType<Vec<RecordBatch>>);

pub struct Outcome {
    pub summary: Value,
    pub batches: Vec<RecordBatch>,
}

impl Outcome {
    pub fn of(summary: impl Serialize) -> Result<Self> {
        Ok(Self {
            summary: json!(summary),
            batches: Vec::new(),
        })
    }

    /// An array crosses as one column, row after row.
    pub fn of_array(summary: Value, values: impl Array + 'static) -> Result<Self> {
        let batch = RecordBatch::try_from_iter([("values", Arc::new(values) as _)])?;
        Ok(Self {
            summary,
            batches: vec![batch],
        })
    }

    pub fn returned(self) -> Returned {
        (self.summary.to_string(), self.batches.into())
    }
}
