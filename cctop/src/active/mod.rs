//! Active learning: chooses the questions that are most worth answering, and records the answers.
//!
//! The answers file is the only state. [`annotate`] has a program answer, [`ask_llm`] a language model, [`LiveSession`] has people answer,
//! and [`export_questions`] writes questions to fill in elsewhere.

mod annotate;
mod annotator;
mod audit;
mod classes;
mod export;
mod live;
mod llm_prompts;
mod llm_run;
mod request;
mod round;
mod session;
mod withdraw;

pub use annotate::{Annotated, SimulateOptions, annotate, simulate};
pub use annotator::{Annotator, Question};
pub use cctop_tables::pairs::Reply;
pub use classes::Choice;
pub use export::export_questions;
pub use live::{AnnotationState, LiveSession, Overview, SharedState, UserAction, View, check_name};
pub use llm_run::{LlmOutcome, ask_llm, llm_prompts};
pub use request::AskOptions;
pub use withdraw::withdraw;
