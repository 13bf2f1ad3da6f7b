//! cctop learns a taxonomy of texts from a few answers, such as "which topic is this?".
//!
//! Each operation is a function that takes options and returns a value. It reports through the
//! [`Observer`] of its [`Context`], can be stopped with that context's [`CancelToken`], and never prints
//! or exits. Tables are files or Arrow record batches. The computing is done by the workers of a
//! [`Client`], which are `cctop-worker` processes on this machine or on a cluster.
//!
//! # Example
//!
//! This learns two topics from six texts and five answers, and predicts the topics of two new texts.
//!
//! ```
//! use cctop::arrow_array::cast::AsArray;
//! use cctop::arrow_array::types::Int64Type;
//! use cctop::arrow_array::record_batch;
//! use cctop::{Client, Context, Learning, LocalOptions, PredictOptions, Source, TableInput, TrainOptions};
//!
//! # fn main() -> anyhow::Result<()> {
//! # let worker_program = concat!(env!("CARGO_MANIFEST_DIR"), "/../target/release/cctop-worker").into();
//! # let folder = tempfile::tempdir()?;
//! # let model = folder.path().join("model");
//! let client = Client::local(LocalOptions { worker_program, ..Default::default() })?;
//! let context = || Context::new(|event| eprintln!("{event:?}"));
//!
//! let texts = record_batch!(("text", Utf8, [
//!     "My card was stolen", "I have lost my bank card", "Someone took my card",
//!     "Where is my parcel?", "The delivery is late", "My package has not arrived"
//! ]))?;
//! let answers = record_batch!(
//!     ("id_a", Int64, [0, 1, 3, 4, 0]),
//!     ("id_b", Int64, [1, 2, 4, 5, 3]),
//!     ("same", Boolean, [true, true, true, true, false])
//! )?;
//! let options = TrainOptions {
//!     texts: Source::new(TableInput::batches("texts", [texts])),
//!     answers: vec![TableInput::batches("answers", [answers])],
//!     learning: Learning { frozen: true, num_topics: Some(2), ..Default::default() },
//!     output: model.clone(),
//!     ..Default::default()
//! };
//! assert_eq!(cctop::train(&client, options, &context())?.topics.len(), 2);
//!
//! // The client's worker is still running, so this starts at once.
//! let new = record_batch!(("text", Utf8, ["Please block my card", "No parcel came today"]))?;
//! let texts = Source::new(TableInput::batches("new texts", [new]));
//! let options = PredictOptions { model, texts, ..Default::default() };
//! for batch in cctop::predict(&client, options, &context())? {
//!     let topics = batch?["topic_id"].as_primitive::<Int64Type>().clone();
//!     assert_ne!(topics.value(0), topics.value(1));
//! }
//! # Ok(())
//! # }
//! ```
//!
//! # Errors
//!
//! Errors are [`anyhow::Error`]s. Three kinds can be told apart: [`InputError::within`] finds a fault in
//! what the user gave, and `error.is::<T>()` finds [`Cancelled`] and [`Detached`].

#![forbid(unsafe_code)]
#![deny(clippy::exit, clippy::print_stderr, clippy::print_stdout)]

pub mod active;
mod client;
mod data;
mod encoders;
mod llm;
mod ops;
mod output;

pub use cctop_clustering::eval::audit::{Estimate, TopicPrecision};
pub use cctop_common::cancel::{CancelToken, Cancelled};
pub use cctop_common::columns::{Columns, DateFormat};
pub use cctop_common::device::DeviceChoice;
pub use cctop_common::events::{Event, Observer, Progress};
pub use cctop_common::model::{DEFAULT_ENCODER, Group, Model, Node, Topic};
pub use cctop_common::net::ClusterAddress;
pub use cctop_common::options::{Learning, PairLoss, Precision, Questions, Recipe, Tuning};
pub use cctop_common::{Context, InputError};
pub use cctop_tables::table::Encoding;
pub use cctop_tables::texts::{Source, Text};
pub use cctop_tables::{TableInput, VectorInput};
pub use {arrow_array, arrow_schema};

pub use client::{CHECKPOINT_EVERY, Client, Detached, JobOptions, KEEP, LocalOptions, launcher};
pub use data::classes::ClassOptions;
pub use data::pick_accuracy::PickAccuracy;
pub use encoders::{CleaningOptions, EncoderOptions};
pub use llm::{LlmOptions, Prompt};
pub use ops::*;
pub use output::Destination;
