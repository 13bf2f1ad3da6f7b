//! The coordinator: it turns jobs into stages of tasks, lends tasks to workers and commits their outputs.
//!
//! [`state`] decides and does no I/O. `driver` carries its commands out, `journal` keeps the jobs through
//! a restart, and `service` is the gRPC face.

mod book;
mod driver;
mod journal;
mod metrics;
mod plan;
mod server;
mod service;
pub mod state;

pub use metrics::CONTENT_TYPE as METRICS_CONTENT_TYPE;
pub use server::{Coordinator, Settings};
