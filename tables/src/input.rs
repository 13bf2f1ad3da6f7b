//! A table that a user gives to an operation.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow_array::RecordBatch;

/// A table to read.
#[derive(Clone, Debug)]
pub enum TableInput {
    /// A file, a folder of parts, an object-store URL, or `-` for standard input.
    Path(PathBuf),
    /// Arrow record batches with one schema. They are read as the same table would be from a Parquet file, except
    /// that a single column with an empty name is read as the lines of a `.txt` are.
    Batches {
        /// What messages call the table.
        name: String,
        batches: Vec<RecordBatch>,
    },
}

impl TableInput {
    /// A table in memory, which messages call `name`.
    pub fn batches(
        name: impl Into<String>,
        batches: impl IntoIterator<Item = RecordBatch>,
    ) -> Self {
        Self::Batches {
            name: name.into(),
            batches: batches.into_iter().collect(),
        }
    }

    /// Where the table is, unless it is in memory.
    pub fn path(&self) -> Option<&Path> {
        match self {
            Self::Path(path) => Some(path),
            Self::Batches { .. } => None,
        }
    }
}

impl<P: AsRef<Path>> From<P> for TableInput {
    fn from(path: P) -> Self {
        Self::Path(path.as_ref().into())
    }
}

/// What messages call the table.
impl fmt::Display for TableInput {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Path(path) => path.display().fmt(f),
            Self::Batches { name, .. } => name.fmt(f),
        }
    }
}

/// Vectors that stand in for an encoder, with a row for each row of the texts.
#[derive(Clone, Debug)]
pub enum VectorInput {
    /// A NumPy array, at a path or an object-store URL.
    Path(PathBuf),
    /// Row after row.
    Values { width: usize, values: Arc<[f32]> },
}
