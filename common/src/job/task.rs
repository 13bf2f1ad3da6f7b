//! The tasks that the coordinator hands to workers.

use serde::{Deserialize, Serialize};

use super::bench::Benchmark;
use super::phases::PhaseResult;
use super::schedule::Schedule;
use super::shard::Shard;
use super::train::TrainJob;
use super::update::{Parent, ParentRef};
use crate::Digest;
use crate::model::{Classifier, EncoderSpec, HeadKind, TuningTrial};
use crate::options::{PairLoss, Precision};
use crate::patching::PatchTask;

/// A unit of work for a worker.
///
/// A task holds everything that its output depends on, so its hash names that output.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Task {
    /// Embeds a shard, and gives an [`EmbedOutput`](super::output::EmbedOutput).
    Embed {
        encoder: EncoderSpec,
        shard: Shard,
        precision: Precision,
    },
    /// Classifies a shard, and gives a [`PredictOutput`](super::output::PredictOutput).
    Predict {
        classifier: Classifier,
        shard: Shard,
        precision: Precision,
    },
    /// Gives a [`ClusterOutput`](super::output::ClusterOutput).
    #[serde(rename = "group")]
    Cluster(ClusterTask),
    /// Gives a [`TrainOutput`](super::output::TrainOutput).
    Train(TrainTask),
    /// Gives a model's folder.
    Describe(Box<DescribeTask>),
    /// Classifies vectors from before the parent's linear layer, and gives a
    /// [`PredictParentOutput`](super::output::PredictParentOutput).
    #[serde(rename = "recall")]
    PredictParent {
        parent: Parent,
        vectors: Vec<Digest>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        words: Vec<Digest>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        shards: Vec<Shard>,
    },
    /// Applies a head to one shard's vectors, and gives an [`InspectOutput`](super::output::InspectOutput).
    Inspect(Box<InspectTask>),
    /// Gives a [`PairScoreOutput`](super::output::PairScoreOutput) for pairs, and a
    /// [`ClassScoreOutput`](super::output::ClassScoreOutput) for classes.
    Score(ScoreTask),
    /// Gives a folder with the report and the models of a job of phases.
    Summarize(SummarizeTask),
    /// Gives a [`BenchOutput`](super::output::BenchOutput).
    Bench(Benchmark),
    /// Runs a part of a search for patches.
    Patch(Box<PatchTask>),
}

/// The task that applies a head to vectors from before the encoder's linear layer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct InspectTask {
    pub encoder: EncoderSpec,
    pub head: Digest,
    pub head_kind: HeadKind,
    pub vectors: Digest,
    pub words: Option<Digest>,
    /// The texts, if the task is to find where each is cut.
    pub shard: Option<Shard>,
}

/// The task that clusters embeddings into topics.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ClusterTask {
    pub vectors: Vec<Digest>,
    /// The same texts' word counts, if the encoder counts words.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub words: Vec<Digest>,
    pub width: usize,
    #[serde(rename = "lesson")]
    pub supervision: Digest,
    pub method: ClusterMethod,
    pub num_topics: Option<usize>,
    pub seed: u64,
    /// The parent model and its predictions, if this is an update.
    pub lineage: Option<ParentRef>,
}

/// How a [`ClusterTask`] finds topics, and what it trains on them.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ClusterMethod {
    /// Runs constrained clustering, to make pseudo-labels for fine-tuning the encoder.
    ForTuning,
    /// Runs constrained clustering, and trains a linear layer on the pseudo-labels.
    Frozen,
    /// Runs plain k-means, which ignores the supervision.
    Kmeans,
}

/// The task that fine-tunes an encoder. Several workers may share it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TrainTask {
    pub encoder: EncoderSpec,
    pub shards: Vec<Shard>,
    #[serde(rename = "lesson")]
    pub supervision: Digest,
    pub objective: Objective,
    pub schedule: Schedule,
    pub precision: Precision,
    pub seed: u64,
}

/// The loss that a [`TrainTask`] minimises.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Objective {
    /// A logistic loss on the cosine of each answered pair.
    #[serde(rename = "shape")]
    Contrastive,
    /// Cross-entropy on cosine prototypes, with the pseudo-labels from clustering as targets.
    #[serde(rename = "teach")]
    SelfTraining {
        #[serde(rename = "findings")]
        pseudo_labels: Digest,
        head: Digest,
    },
    /// The CC-Top paper's loss on answered pairs. Training starts from `head`, or else from a new head.
    Paper {
        loss: PairLoss,
        outputs: usize,
        head: Option<Digest>,
    },
    /// Cross-entropy on labelled texts, with the CC-Top paper's head.
    Supervised,
}

/// The task that numbers, counts and names the topics, and writes the model's files.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DescribeTask {
    /// The id that the model will have.
    pub id: Digest,
    pub job: TrainJob,
    pub encoder: EncoderSpec,
    /// The sample's vectors from before the encoder's linear layer. An update adds those of the extra texts.
    pub vectors: Vec<Digest>,
    /// The same texts' word counts, if the encoder counts words.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub words: Vec<Digest>,
    /// The same texts' vectors from the parent's encoder, after their width, if that is another encoder.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parent_vectors: Option<(usize, Vec<Digest>)>,
    /// The number of the sample's texts that were truncated.
    pub cut: u64,
    /// The kind of `head`, or `None` if it is the parent's head and is kept unchanged.
    pub head_kind: Option<HeadKind>,
    pub head: Digest,
    #[serde(rename = "findings")]
    pub pseudo_labels: Option<Digest>,
    /// The title and the losses of each training stage. All rounds of a stage have the same title.
    pub losses: Vec<(String, Digest)>,
    /// How tuning did on held-out answers, if it was put to that test.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trial: Option<TuningTrial>,
    /// If the tuned encoder won that test, the frozen one's pseudo-labels. Their estimates are the honest ones,
    /// since a tuned encoder has memorised its answers.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub frozen_pseudo_labels: Option<Digest>,
    /// The parent model and its predictions, if this is an update.
    pub lineage: Option<ParentRef>,
}

/// The task that scores a model on an evaluation set.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ScoreTask {
    pub encoder: EncoderSpec,
    /// The evaluation set's vectors from before the encoder's linear layer.
    pub vectors: Vec<Digest>,
    /// The same texts' word counts, if the encoder counts words.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub words: Vec<Digest>,
    pub head: Digest,
    pub topics: TopicMapping,
    /// The [`Targets`](super::phases::Targets) for those texts, as JSON.
    pub key: Digest,
}

/// How the rows of a head map to topics.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum TopicMapping {
    OneForEachRow(HeadKind),
    /// The rows map to topics as this `topics.json` says.
    Model(Digest),
}

/// The last task of a job of phases, which gathers the results of every phase.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SummarizeTask {
    pub id: Digest,
    pub phases: Vec<PhaseResult>,
}

impl Task {
    /// Returns the hash that names the task and its output.
    pub fn key(&self) -> Digest {
        Digest::of_work(self)
    }

    /// Returns the name under which the store and the logs list tasks of this kind.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Embed { .. } => "embed",
            Self::Predict { .. } => "predict",
            Self::Cluster(_) => "group",
            Self::Train(_) => "train",
            Self::Describe(_) => "describe",
            Self::PredictParent { .. } => "recall",
            Self::Inspect(_) => "inspect",
            Self::Score(_) => "score",
            Self::Summarize(_) => "summarize",
            Self::Bench(_) => "bench",
            Self::Patch(_) => "patch",
        }
    }

    /// Returns how many texts the task adds to its stage's progress, which is 0 unless it works on a shard.
    pub fn texts(&self) -> u64 {
        match self {
            Self::Embed { shard, .. } | Self::Predict { shard, .. } => shard.texts as u64,
            _ => 0,
        }
    }
}
