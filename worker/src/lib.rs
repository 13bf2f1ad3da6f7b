//! The worker: it runs the coordinator's tasks on one device. Only this crate uses libtorch.
//!
//! As in tch, an error inside libtorch is a panic; [`serve`] reports it as the task's failure.

mod bridge;
mod device;
mod encoder;
mod head;
mod session;
mod tasks;
mod tensors;
mod training;

pub use device::Hardware;
pub use session::serve;
