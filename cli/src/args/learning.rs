//! The flags that say how a model is learnt, and from which encoder.

use cctop::{CleaningOptions, EncoderOptions, Learning, PairLoss, Precision, Recipe, Tuning};
use clap::builder::TypedValueParser;

use super::values::{at_least_one, choices, positive, share, topic_count};

#[derive(clap::Args)]
#[command(next_help_heading = "Learning")]
pub struct LearningArgs {
    /// How to learn
    #[arg(long, value_parser = recipes(), default_value_t)]
    pub recipe: Recipe,
    /// Learn a linear map over the encoder's fixed vectors: seconds, once the texts are embedded
    #[arg(long)]
    pub frozen: bool,
    /// Make exactly this many topics [default: as many as the answers show]
    #[arg(long, value_name = "N", value_parser = topic_count)]
    pub num_topics: Option<usize>,
    /// The source of all randomness
    #[arg(long, default_value_t = 0)]
    pub seed: u64,
    /// The encoder's arithmetic
    #[arg(long, value_parser = precisions(), default_value_t)]
    pub precision: Precision,
    /// The cc-top recipe's loss [default: kcl]
    #[arg(long, value_parser = losses())]
    pub loss: Option<PairLoss>,
    /// The cc-top recipe's number of outputs [default: --num-topics, or 30 to overcluster]
    #[arg(long, value_name = "N", value_parser = topic_count, conflicts_with = "num_topics")]
    pub head_size: Option<usize>,
    #[command(flatten)]
    pub tuning: TuningArgs,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Schedule (each recipe has its own defaults)")]
pub struct TuningArgs {
    /// Passes over the examples in each training stage [cc-top: 200]
    #[arg(long, value_name = "N", value_parser = positive)]
    pub epochs: Option<f64>,
    /// Pairs, or labelled texts, in a step [cc-top: 256]
    #[arg(long, value_name = "N", value_parser = at_least_one)]
    pub batch: Option<usize>,
    /// AdamW's peak learning rate [cc-top: 1e-5]
    #[arg(long, value_name = "RATE", value_parser = positive)]
    pub learning_rate: Option<f64>,
    /// AdamW's weight decay [cc-top: 1e-4]
    #[arg(long, value_name = "RATE", value_parser = share)]
    pub weight_decay: Option<f64>,
    /// AdamW's epsilon [all recipes: 1e-8]
    #[arg(long, value_name = "X", value_parser = positive)]
    pub adam_epsilon: Option<f64>,
    /// Dropout throughout the network [cc-top: 0.1]
    #[arg(long, value_name = "SHARE", value_parser = share)]
    pub dropout: Option<f64>,
    /// Tokens in a micro-batch, which bounds memory [default: by device and encoder]
    #[arg(long, value_name = "N", value_parser = at_least_one)]
    pub token_budget: Option<usize>,
}

#[derive(clap::Args)]
#[group(id = "encoder_choice")]
#[command(next_help_heading = "Encoder")]
pub struct EncoderArgs {
    /// A Hugging Face name, which may end in @REVISION, or a folder [default: sentence-transformers/all-MiniLM-L6-v2,
    /// or a multilingual one to learn from texts that are not in English]
    #[arg(long, value_name = "NAME|DIR")]
    encoder: Option<String>,
    /// Cut each text at this many tokens [default: 128, or 64 in the paper's recipes, or the encoder's limit if lower]
    #[arg(long, value_name = "N")]
    max_tokens: Option<usize>,
}

#[derive(clap::Args)]
#[group(id = "cleaning", multiple = true)]
#[command(next_help_heading = "Cleaning")]
pub struct CleaningArgs {
    /// Drop what this regular expression matches from every text; repeat the flag for several
    #[arg(long, value_name = "REGEX", allow_hyphen_values = true)]
    strip: Vec<String>,
    /// Drop these words from every text: a list with commas between, or a file with one on each line
    #[arg(long, value_name = "WORDS|FILE")]
    ignore_words: Vec<String>,
    /// Keep markup, mail headers, quoted replies and boilerplate
    #[arg(long)]
    raw_texts: bool,
}

impl From<CleaningArgs> for CleaningOptions {
    fn from(args: CleaningArgs) -> Self {
        Self {
            raw: args.raw_texts,
            strip: args.strip,
            ignore_words: args.ignore_words,
        }
    }
}

#[derive(clap::Args)]
#[group(skip)]
pub struct StrictnessArgs {
    /// Call a text unknown if it fits worse than all but this share of the training texts [default: 0.01]
    #[arg(long, value_name = "SHARE", value_parser = share)]
    pub strictness: Option<f64>,
}

impl From<LearningArgs> for Learning {
    fn from(args: LearningArgs) -> Self {
        Self {
            recipe: args.recipe,
            frozen: args.frozen,
            num_topics: args.num_topics,
            seed: args.seed,
            precision: args.precision,
            loss: args.loss,
            head_size: args.head_size,
            tuning: args.tuning.into(),
        }
    }
}

impl From<TuningArgs> for Tuning {
    fn from(args: TuningArgs) -> Self {
        Self {
            epochs: args.epochs,
            batch: args.batch,
            learning_rate: args.learning_rate,
            weight_decay: args.weight_decay,
            adam_epsilon: args.adam_epsilon,
            dropout: args.dropout,
            token_budget: args.token_budget,
        }
    }
}

impl From<EncoderArgs> for EncoderOptions {
    fn from(args: EncoderArgs) -> Self {
        Self {
            name: args.encoder,
            max_tokens: args.max_tokens,
        }
    }
}

fn recipes() -> impl TypedValueParser<Value = Recipe> {
    choices(&[
        (
            Recipe::Default,
            "Find the topics from the answers, and teach them to the model",
        ),
        (Recipe::CcTop, "The CC-Top paper's head, loss and schedule"),
        (
            Recipe::Kmeans,
            "The paper's lower baseline: k-means on the untuned encoder's vectors",
        ),
        (
            Recipe::Supervised,
            "The paper's upper baseline: a classifier trained on --label-column",
        ),
    ])
}

fn losses() -> impl TypedValueParser<Value = PairLoss> {
    choices(&[
        (PairLoss::Kcl, "Kullback-Leibler contrastive loss"),
        (PairLoss::Mcl, "Meta classification likelihood"),
    ])
}

pub fn precisions() -> impl TypedValueParser<Value = Precision> {
    choices(&[
        (Precision::Fast, "The fastest that the hardware has"),
        (Precision::Auto, "As fast, but a CPU trains in float32"),
        (Precision::Float32, ""),
        (Precision::Bfloat16, "A GPU that lacks it takes float16"),
        (Precision::Float16, "With loss scaling; a CPU takes float32"),
        (
            Precision::Int16,
            "float32, but on a CPU with AVX2 the products take whole numbers",
        ),
        (
            Precision::Int8,
            "As fast, which predicts with 8-bit products on a CPU with AVX2",
        ),
    ])
}
