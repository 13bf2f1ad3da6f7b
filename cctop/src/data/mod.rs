//! From users' tables and a model's records to what a job is given, and from its results back to rows.

pub mod audit_scope;
pub mod classes;
pub mod corpus;
pub mod model_texts;
pub mod output_spec;
pub mod pick_accuracy;
pub mod prediction_layout;
pub mod predictions;
pub mod replay_buffer;
pub mod rows;
pub mod training_set;
pub mod validation;
