//! What a user can choose about learning. Operations and jobs share these types.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::InputError;

/// The tokens at which a text is cut, unless the user or the recipe says otherwise.
pub const DEFAULT_MAX_TOKENS: usize = 128;
/// The most topics that a model may have.
pub const MAX_TOPICS: usize = 1000;

/// The method that learns the topics.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Recipe {
    /// Find the topics from the answers, and teach them to the model
    #[default]
    Default,
    /// The CC-Top paper's head, loss and schedule
    CcTop,
    /// The paper's lower baseline: k-means on the untuned encoder's vectors
    Kmeans,
    /// The paper's upper baseline: a classifier trained on --label-column
    Supervised,
}

/// The loss of the paper's head on answered pairs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum PairLoss {
    /// Kullback-Leibler contrastive loss
    #[default]
    Kcl,
    /// Meta classification likelihood
    Mcl,
}

/// The arithmetic of the encoder.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Precision {
    /// The fastest that the hardware has
    #[default]
    Fast,
    /// As fast, but a CPU trains in float32
    Auto,
    Float32,
    /// A GPU that lacks it takes float16
    Bfloat16,
    /// With loss scaling; a CPU takes float32
    Float16,
    /// float32, but on a CPU with AVX2 the products take whole numbers
    Int16,
    /// As fast, which predicts with 8-bit products on a CPU with AVX2
    Int8,
}

/// The kinds of question that are asked.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Questions {
    /// Whichever is worth the most for the reading that it costs
    #[default]
    Auto,
    /// Do these two texts belong together?
    Pairs,
    /// Which topic is this text?
    Picks,
}

/// Writes a unit variant by its serialised name, which is also the name that users type.
pub(crate) fn write_name(variant: &impl Serialize, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    f.write_str(crate::digest::json(variant).trim_matches('"'))
}

impl fmt::Display for Recipe {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_name(self, f)
    }
}

impl fmt::Display for Questions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_name(self, f)
    }
}

impl fmt::Display for PairLoss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_name(self, f)
    }
}

impl fmt::Display for Precision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_name(self, f)
    }
}

/// How a model is learnt. The model keeps these options for its updates.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Learning {
    pub recipe: Recipe,
    /// Learns a linear map over the encoder's fixed vectors, in place of fine-tuning the encoder.
    pub frozen: bool,
    /// Makes exactly this many topics. The default is as many as the answers show.
    pub num_topics: Option<usize>,
    /// The source of all randomness.
    pub seed: u64,
    pub precision: Precision,
    /// The loss of the cc-top recipe. The default is KCL.
    pub loss: Option<PairLoss>,
    /// The number of outputs of the cc-top recipe. The default is `num_topics`, or 30 to overcluster.
    pub head_size: Option<usize>,
    pub tuning: Tuning,
}

/// Changes to the hyperparameters of fine-tuning. Each recipe has its own defaults.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Tuning {
    /// The number of passes over the examples in each training stage.
    pub epochs: Option<f64>,
    /// The number of pairs, or of labelled texts, in a step.
    pub batch: Option<usize>,
    /// AdamW's peak learning rate.
    pub learning_rate: Option<f64>,
    /// AdamW's weight decay.
    pub weight_decay: Option<f64>,
    /// AdamW's epsilon.
    pub adam_epsilon: Option<f64>,
    /// The dropout rate throughout the network.
    pub dropout: Option<f64>,
    /// The number of tokens in a micro-batch, which bounds memory.
    pub token_budget: Option<usize>,
}

impl Tuning {
    /// These changes, and the `earlier` ones where there is none.
    pub fn or(&self, earlier: &Self) -> Self {
        Self {
            epochs: self.epochs.or(earlier.epochs),
            batch: self.batch.or(earlier.batch),
            learning_rate: self.learning_rate.or(earlier.learning_rate),
            weight_decay: self.weight_decay.or(earlier.weight_decay),
            adam_epsilon: self.adam_epsilon.or(earlier.adam_epsilon),
            dropout: self.dropout.or(earlier.dropout),
            token_budget: self.token_budget.or(earlier.token_budget),
        }
    }
}

impl Learning {
    /// How a model that was learnt this way is updated. The baselines know no answers, so the
    /// default recipe takes over from them.
    pub fn continued(&self) -> Self {
        match self.recipe {
            Recipe::CcTop => self.clone(),
            recipe => Self {
                recipe: Recipe::Default,
                frozen: !self.tunes_encoder(),
                num_topics: None,
                tuning: match recipe {
                    Recipe::Default => self.tuning.clone(),
                    _ => Tuning::default(),
                },
                ..self.clone()
            },
        }
    }

    pub fn tunes_encoder(&self) -> bool {
        !self.frozen && self.recipe != Recipe::Kmeans
    }

    pub fn default_max_tokens(&self) -> usize {
        match self.recipe {
            Recipe::Default => DEFAULT_MAX_TOKENS,
            _ => 64,
        }
    }

    /// Refuses a flag or an input that the recipe would ignore, and names one that it lacks.
    pub fn check(&self, has_pairs: bool, has_labels: bool) -> Result<(), InputError> {
        use Recipe::{CcTop, Default, Kmeans, Supervised};
        self.check_ranges()?;
        let recipe = self.recipe;
        let flags: [(&str, bool, &[Recipe], &[Recipe]); 6] = [
            // The flag, whether it was given, the recipes that take it, and those that need it.
            ("--pairs", has_pairs, &[Default, CcTop], &[CcTop]),
            (
                "--label-column",
                has_labels,
                &[Default, Supervised],
                &[Supervised],
            ),
            (
                "--num-topics",
                self.num_topics.is_some(),
                &[Default, CcTop, Kmeans],
                &[Kmeans],
            ),
            ("--frozen", self.frozen, &[Default, Kmeans], &[]),
            ("--loss", self.loss.is_some(), &[CcTop], &[]),
            ("--head-size", self.head_size.is_some(), &[CcTop], &[]),
        ];
        for (flag, given, taken_by, needed_by) in flags {
            if given && !taken_by.contains(&self.recipe) {
                let message = format!("the {recipe} recipe has no use for {flag}");
                return Err(InputError::new(
                    message,
                    format!("leave {flag} out, or choose another --recipe"),
                ));
            }
            if !given && needed_by.contains(&self.recipe) {
                let message = format!("the {recipe} recipe needs {flag}");
                return Err(InputError::new(
                    message,
                    format!("pass {flag}, or choose another --recipe"),
                ));
            }
        }
        if !self.tunes_encoder() && self.tuning != Tuning::default() {
            return Err(InputError::new(
                "the encoder is not tuned here, so there is no schedule to change",
                "leave out --epochs, --batch and the other schedule flags",
            ));
        }
        Ok(())
    }

    fn check_ranges(&self) -> Result<(), InputError> {
        let (tuning, number) = (&self.tuning, |count: Option<usize>| {
            count.map(|count| count as f64)
        });
        let values = [
            ("--num-topics", number(self.num_topics), TOPIC_COUNT),
            ("--head-size", number(self.head_size), TOPIC_COUNT),
            ("--epochs", tuning.epochs, POSITIVE),
            ("--batch", number(tuning.batch), COUNT),
            ("--learning-rate", tuning.learning_rate, POSITIVE),
            ("--weight-decay", tuning.weight_decay, SHARE),
            ("--adam-epsilon", tuning.adam_epsilon, POSITIVE),
            ("--dropout", tuning.dropout, SHARE),
            ("--token-budget", number(tuning.token_budget), COUNT),
        ];
        (values.iter()).try_for_each(|(option, value, range)| check_range(option, *value, range))
    }
}

/// The numbers that an option allows.
pub struct Range {
    pub allows: fn(f64) -> bool,
    /// What to tell someone who gave another.
    pub hint: &'static str,
}

pub const COUNT: Range = Range {
    allows: |number| number >= 1.0,
    hint: "expected a whole number of at least 1",
};
pub const TOPIC_COUNT: Range = Range {
    allows: |number| (1.0..=MAX_TOPICS as f64).contains(&number),
    hint: "expected a whole number from 1 to 1000",
};
pub const POSITIVE: Range = Range {
    allows: |number| number > 0.0 && number.is_finite(),
    hint: "expected a number above 0",
};
pub const SHARE: Range = Range {
    allows: |number| (0.0..1.0).contains(&number),
    hint: "expected a number from 0 up to 1, such as 0.1",
};

/// Refuses a `value` of the `option` that is outside its range.
pub fn check_range(option: &str, value: Option<f64>, range: &Range) -> Result<(), InputError> {
    match value.filter(|&value| !(range.allows)(value)) {
        Some(value) => Err(InputError::new(
            format!("{option} cannot be {value}"),
            range.hint,
        )),
        None => Ok(()),
    }
}
