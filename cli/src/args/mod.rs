//! The groups of flags that several commands share, and how they become the library's options.

mod hardware;
mod learning;
mod llm;
mod network;
mod output;
mod serve;
mod source;
mod values;
mod worker;

pub use hardware::{HardwareArgs, InferenceArgs, worker_program};
pub use learning::{
    CleaningArgs, EncoderArgs, LearningArgs, StrictnessArgs, TuningArgs, precisions,
};
pub use llm::LlmArgs;
pub use network::{AccessArgs, ConnectionArgs};
pub use output::{FileArgs, destination};
pub use serve::ServeArgs;
pub use source::{ClassArgs, SourceArgs, encoding, tables, texts_as_flag};
pub use values::{at_least_one, choices, positive, share, topic_count};
pub use worker::WorkerArgs;
