//! Calls to a language model, through the chat API that OpenAI made and that most providers and servers offer.

mod batch;
mod endpoint;
mod failure;
mod masking;
mod options;

pub use batch::{Caller, Grace, Outcome};
pub use endpoint::Prompt;
pub use options::{KEY_VARIABLES, LlmOptions};
