//! What the client, the coordinator and the workers agree on.

#![forbid(unsafe_code)]

pub mod arrays;
pub mod cache;
pub mod cancel;
pub mod cleaning;
pub mod columns;
mod context;
pub mod device;
pub mod digest;
pub mod duration;
pub mod error;
pub mod events;
mod given_vectors;
pub mod job;
pub mod limits;
pub mod location;
pub mod model;
pub mod names;
pub mod net;
pub mod options;
mod output;
pub mod patching;
pub mod retry;
pub mod store;
pub mod text;
pub mod word_counts;

pub use context::Context;
pub use digest::Digest;
pub use error::InputError;
pub use events::Event;
