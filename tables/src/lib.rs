//! Reads and writes users' files: tables of texts, files of answers, dates and NumPy arrays.

#![forbid(unsafe_code)]

pub mod class_list;
pub mod dates;
mod input;
pub mod labels;
pub mod npy;
pub mod pairs;
pub mod records;
pub mod table;
pub mod texts;

pub use input::{TableInput, VectorInput};
