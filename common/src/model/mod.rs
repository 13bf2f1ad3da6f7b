//! A model's folder: a sentence-transformers model, with a head and its topics beside it.

mod architecture;
mod class_list;
mod edits;
mod encoder;
mod encoder_folder;
mod folder;
mod groups;
mod lineage;
mod listing;
mod projection;
mod repair;
mod resolver;
mod strictness;
mod topic_names;
mod topics;

pub use architecture::{Architecture, Family, NO_TOKEN_LIMIT};
pub use class_list::{Class, ClassList};
pub use edits::{Edit, Edits, Naming};
pub use encoder::{
    CONFIG as CONFIG_FILE, EncoderSpec, MODULES_FILE, Pooling, WEIGHTS as WEIGHTS_FILE,
    WEIGHTS_INDEX,
};
pub use encoder_folder::{EncoderFolder, OPTIONAL_FILES, is_plain_name};
pub use folder::ModelFolder;
pub use groups::{Group, Node, split_path};
pub use lineage::{Changes, Flow, FormerTopic, Merger, Split};
pub use projection::{Activation, Projection};
pub use repair::{Repair, Rule};
pub use resolver::TopicResolver;
pub use topic_names::TopicNames;
pub use topics::{
    AnnotatorRecord, Calibration, Classifier, Curve, FORMAT_VERSION, HeadConfig, HeadKind, Model,
    Origin, Prediction, Topic, TuningTrial,
};

pub use crate::given_vectors::{GIVEN_VECTORS, GivenVectors};
pub use crate::options::DEFAULT_MAX_TOKENS;

pub const DEFAULT_ENCODER: &str = "sentence-transformers/all-MiniLM-L6-v2";

/// The default for texts that are not in English.
pub const MULTILINGUAL_ENCODER: &str =
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2";

pub const TOPICS_FILE: &str = "topics.json";
pub const HEAD_FILE: &str = "head.safetensors";
pub const ANSWERS_FILE: &str = "answers.jsonl.gz";
pub const LABELS_FILE: &str = "labels.jsonl.gz";
pub const CORRECTIONS_FILE: &str = "corrections.jsonl.gz";
pub const SAMPLE_FILE: &str = "sample.jsonl.gz";

/// The most texts that a model keeps of its topics, beside those that people judged.
pub const MAX_EXEMPLARS: usize = 10_000;
/// A topic's examples are cut at this length.
pub const EXAMPLE_CHARACTERS: usize = 300;
/// The most topics that a prediction ranks.
pub const MAX_RANKED: usize = 20;
