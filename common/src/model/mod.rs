//! A model's folder: a sentence-transformers model, with a head and its topics beside it.

mod architecture;
mod encoder;
mod topics;

pub use architecture::{Architecture, Family};
pub use encoder::{Encoder, EncoderFolder, OPTIONAL_FILES, Pooling, REQUIRED_FILES};
pub use topics::{Classifier, FORMAT_VERSION, Head, HeadKind, Model, Origin, Prediction, Topic};

pub const DEFAULT_ENCODER: &str = "sentence-transformers/all-MiniLM-L6-v2";
pub const DEFAULT_MAX_TOKENS: usize = 128;

pub const TOPICS_FILE: &str = "topics.json";
pub const HEAD_FILE: &str = "head.safetensors";
pub const ANSWERS_FILE: &str = "answers.jsonl.gz";
pub const LABELS_FILE: &str = "labels.jsonl.gz";
