//! The operations. Each takes its options and a context, and a client if it needs workers.

mod bench;
mod copy;
mod diff;
mod discover;
mod doctor;
mod embed;
mod estimate;
mod eval;
mod explain;
mod export;
mod jobs;
pub mod patch;
mod phases;
mod predict;
pub mod report;
mod sample_pairs;
mod topics;
mod train;
mod update;

pub use bench::{BenchOptions, bench};
pub use copy::copy_model;
pub use diff::{DiffOptions, Difference, Example, NamedTopic, TextFlow, diff};
pub use discover::{DiscoverOptions, Discovery, NovelGroup, discover};
pub use doctor::doctor;
pub use embed::{EmbedOptions, EmbedSummary, embed, embed_to};
pub use eval::{AnswerScores, Confusion, EvalOptions, Evaluation, LabelScores, evaluate};
pub use explain::{
    AnsweredText, DroppedPart, ExplainOptions, Explanation, LikelyTopic, WordEffect, explain,
};
pub use export::{ExportOptions, export};
pub use jobs::{JobHandle, JobList, JobLog, JobStatus, LogLine, WorkerStatus, list_jobs};
pub use phases::{PhaseOptions, Replay, run_phases};
pub use predict::{
    PredictOptions, PredictSummary, PredictionBatches, predict, predict_to, probabilities,
};
pub use sample_pairs::{SamplePairsOptions, sample_pairs, sample_pairs_to};
pub use topics::{
    NameChange, NamingOptions, NearTopic, PlacedText, Revision, TextOrder, TextPage, TextQuery,
    TopicEdit, TopicEditor, TopicTree, TopicView, edit_topics, name_topics, naming_prompts,
    read_model, read_names, show_topic,
};
pub use train::{TrainOptions, train};
pub use update::{Forget, UpdateOptions, Updated, update};
