//! What a finished task gives back.
//!
//! The scheduler, the log and the store handle every task's result as an [`Output`]. The worker that
//! produces a result, and the recipe or client that reads it, use the type for that kind of task.

use anyhow::{Error, Result};

use crate::Digest;
use crate::model::{HEAD_FILE, TOPICS_FILE};
pub use crate::output::Output;
use crate::output::{VECTORS, WEIGHTS};

const PSEUDO_LABELS: &str = "findings";
const TRUNCATED: &str = "cut";
const PARENT_KEPT: &str = "keeps";
/// Counts are integers, so a fraction is stored in millionths.
const FRACTION_SCALE: f64 = 1e6;

/// Returns how many texts were truncated by the tasks that embedded or classified them.
pub fn truncated_texts<'a>(outputs: impl IntoIterator<Item = &'a Output>) -> u64 {
    outputs
        .into_iter()
        .filter_map(|output| output.counts.get(TRUNCATED))
        .sum()
}

/// A value that an [`Output`] can hold under a key.
trait Field: Sized {
    fn read(output: &Output, key: &str) -> Result<Self>;
    fn write(self, output: &mut Output, key: &str);
}

impl Field for Digest {
    fn read(output: &Output, key: &str) -> Result<Self> {
        output.file(key)
    }

    fn write(self, output: &mut Output, key: &str) {
        output.files.insert(key.into(), self);
    }
}

impl Field for Option<Digest> {
    fn read(output: &Output, key: &str) -> Result<Self> {
        Ok(output.files.get(key).copied())
    }

    fn write(self, output: &mut Output, key: &str) {
        output.files.extend(self.map(|blob| (key.into(), blob)));
    }
}

impl Field for u64 {
    fn read(output: &Output, key: &str) -> Result<Self> {
        Ok(output.counts.get(key).copied().unwrap_or(0))
    }

    fn write(self, output: &mut Output, key: &str) {
        output.counts.insert(key.into(), self);
    }
}

impl Field for f64 {
    fn read(output: &Output, key: &str) -> Result<Self> {
        Ok(u64::read(output, key)? as f64 / FRACTION_SCALE)
    }

    fn write(self, output: &mut Output, key: &str) {
        ((self * FRACTION_SCALE) as u64).write(output, key);
    }
}

/// Declares structs that convert to and from an [`Output`]. Each field is followed by its stored key.
macro_rules! typed_outputs {
    ($(
        $(#[$doc:meta])*
        pub struct $name:ident { $($(#[$field_doc:meta])* $field:ident: $type:ty = $key:expr,)* }
    )*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq)]
        pub struct $name { $($(#[$field_doc])* pub $field: $type,)* }

        impl From<$name> for Output {
            fn from(typed: $name) -> Self {
                let mut output = Self::default();
                $(Field::write(typed.$field, &mut output, $key);)*
                output
            }
        }

        impl TryFrom<&Output> for $name {
            type Error = Error;

            fn try_from(output: &Output) -> Result<Self> {
                Ok(Self { $($field: Field::read(output, $key)?,)* })
            }
        }
    )*};
}

typed_outputs! {
    /// The embeddings of a shard of texts.
    pub struct EmbedOutput {
        /// The vectors, in the format of [`arrays`](crate::arrays).
        vectors: Digest = VECTORS,
        /// The [`WordCounts`](crate::word_counts::WordCounts), if the encoder counts words.
        words: Option<Digest> = "words",
        /// The number of texts that were longer than the encoder's limit.
        truncated: u64 = TRUNCATED,
    }

    /// The predicted topics of a shard of texts.
    pub struct PredictOutput {
        /// A JSON array with one prediction for each text.
        predictions: Digest = "predictions",
        /// The number of texts that were longer than the encoder's limit.
        truncated: u64 = TRUNCATED,
    }

    /// What a head makes of a shard of texts.
    pub struct InspectOutput {
        /// The encoder's vectors and the head's logits, in the format of [`arrays`](crate::arrays).
        vectors: Digest = VECTORS,
        logits: Digest = "logits",
        /// A JSON array with the bytes that the encoder reads of each cleaned text, or null where it reads all.
        cuts: Option<Digest> = "cuts",
    }

    /// The topics that clustering found, with a head that predicts them.
    pub struct Clusters {
        /// The [`PseudoLabels`](super::supervision::PseudoLabels), as JSON.
        pseudo_labels: Digest = PSEUDO_LABELS,
        head: Digest = "head",
        /// The number of topics.
        topics: u64 = "topics",
        /// The linear layer that was trained on top of a frozen encoder.
        dense: Option<Digest> = "dense",
        /// The mean loss of each step that trained that layer, as a JSON array.
        losses: Option<Digest> = "losses",
    }

    /// A trained encoder.
    pub struct TrainOutput {
        weights: Digest = WEIGHTS,
        /// The trained head, if the objective has one.
        head: Option<Digest> = "head",
        /// The mean loss of each step, as a JSON array.
        losses: Digest = "losses",
    }

    /// The files in a model's folder that a later stage builds on.
    pub struct DescribeOutput {
        head: Digest = HEAD_FILE,
        topics: Digest = TOPICS_FILE,
    }

    /// What the parent model predicts for the texts of an update.
    pub struct PredictParentOutput {
        /// A JSON array with one [`ParentPrediction`](super::update::ParentPrediction) for each text.
        predictions: Digest = "verdicts",
    }

    /// A model's score on held-out pairs.
    pub struct PairScoreOutput {
        /// One minus the class-balanced Brier score. It is stored to six decimals.
        agreement: f64 = "agreement",
    }

    /// A model's scores on texts whose classes are known.
    pub struct ClassScoreOutput {
        /// A [`MetricTable`](super::phases::MetricTable), as JSON.
        scores: Digest = "scores",
    }

    /// The timings of a benchmark.
    pub struct BenchOutput {
        /// The [`Speed`](super::bench::Speed), as JSON.
        speed: Digest = "speed",
    }

    /// The starting point of a gradient search for patches.
    pub struct PatchBeginOutput {
        guide: Digest = "guide",
        state: Digest = "state",
    }

    /// One shard of a step of a gradient search for patches.
    pub struct PatchAscendOutput {
        /// The results of the shard's k-means runs.
        trials: Digest = "trials",
        /// The state that the runs started from. Only a step's first shard gives it.
        state: Option<Digest> = "state",
    }

    /// One shard of a round of a derivative-free search for patches.
    pub struct PatchSampleOutput {
        /// The best candidates that the shard has seen.
        kept: Digest = "kept",
    }

    /// The result of a search for patches.
    pub struct PatchSearchOutput {
        patches: Digest = "patches",
    }

    /// The scores of k-means over a range of seeds.
    pub struct PatchScoreOutput {
        /// A JSON array with one score for each seed.
        scores: Digest = "scores",
    }
}

/// The result of clustering.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ClusterOutput {
    Found(Clusters),
    /// An update changes so little that it keeps its parent's encoder and head.
    ParentKept {
        pseudo_labels: Digest,
    },
}

impl From<ClusterOutput> for Output {
    fn from(typed: ClusterOutput) -> Self {
        match typed {
            ClusterOutput::Found(clusters) => clusters.into(),
            ClusterOutput::ParentKept { pseudo_labels } => Self {
                files: [(PSEUDO_LABELS.into(), pseudo_labels)].into(),
                counts: [(PARENT_KEPT.into(), 1)].into(),
            },
        }
    }
}

impl TryFrom<&Output> for ClusterOutput {
    type Error = Error;

    fn try_from(output: &Output) -> Result<Self> {
        Ok(match u64::read(output, PARENT_KEPT)? {
            0 => Self::Found(output.parse()?),
            _ => Self::ParentKept {
                pseudo_labels: output.file(PSEUDO_LABELS)?,
            },
        })
    }
}
