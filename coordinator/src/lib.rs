//! The coordinator: it turns jobs into stages of tasks, lends tasks to workers and commits their outputs.
//!
//! [`state`] decides and does no I/O; [`driver`] carries its commands out; [`service`] is the gRPC face.

mod driver;
mod plan;
mod service;
mod state;

pub use service::serve;
