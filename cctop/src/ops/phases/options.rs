//! The options of one phase of an experiment.

use cctop_common::job::phases::PhaseInfo;
use cctop_common::options::Learning;
use cctop_tables::TableInput;
use cctop_tables::texts::Source;

use crate::encoders::{CleaningOptions, EncoderOptions};

/// One phase: it trains a model, or updates that of the phase before, and scores it.
#[derive(Clone, Debug)]
pub struct PhaseOptions {
    /// What the report says about the phase, and where its model is kept.
    pub info: PhaseInfo,
    pub texts: Source,
    pub answers: Vec<TableInput>,
    /// Labelled texts to score on, beside those of the earlier phases.
    pub test: Vec<TableInput>,
    /// The column of true classes, which is never trained on.
    pub truth_column: String,
    /// The number of seeds to try. The next phase starts from the best.
    pub seeds: u64,
    /// Training stops once this many of its `rounds` in a row bring no gain on held-out pairs.
    pub patience: Option<u64>,
    pub rounds: u64,
    /// The number of random pairs to answer from the true classes.
    pub draw_pairs: Option<usize>,
    /// Only this many texts are used, none of which an earlier phase had.
    pub take: Option<usize>,
    /// The classes that count as new, and their share of the texts that are taken.
    pub new_classes: Vec<String>,
    pub new_share: Option<f64>,
    /// The default is `None` for the CC-Top recipe, and otherwise `Answers`.
    pub replay: Option<Replay>,
    /// Without a GPU, this phase and those after it are not run.
    pub needs_gpu: bool,
    pub encoder: EncoderOptions,
    pub cleaning: CleaningOptions,
    pub learning: Learning,
}

/// What a phase reuses of the phases before it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Replay {
    /// The earlier phases' answers are trained on again.
    Answers,
    /// They are not, but pairs are drawn from their texts too, as in the CC-Top authors' code.
    Texts,
    /// Neither, as in the CC-Top paper.
    None,
}

impl std::fmt::Display for Replay {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Answers => "answers",
            Self::Texts => "texts",
            Self::None => "none",
        })
    }
}
