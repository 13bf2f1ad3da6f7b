//! An encoder, and the files in which sentence-transformers can load it.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::architecture::{Architecture, Family, GIVEN_TYPE};
use super::projection::{DenseConfig, Projection};
use crate::cleaning::Cleaning;
use crate::digest::Files;
use crate::{Digest, InputError};

pub const CONFIG: &str = "config.json";
pub const WEIGHTS: &str = "model.safetensors";
pub(super) const TOKENIZER: &str = "tokenizer.json";
pub const MODULES_FILE: &str = "modules.json";
pub(super) const SETTINGS: &str = "sentence_bert_config.json";
pub(super) const PROMPTS: &str = "config_sentence_transformers.json";
pub(super) const POOLING: &str = "1_Pooling/config.json";
pub(super) const CLEANING: &str = "cleaning.json";
pub const WEIGHTS_INDEX: &str = "model.safetensors.index.json";
/// In a model, this starts the name of a Dense module that came with the encoder and was not learnt.
pub(super) const PUBLISHED: &str = "encoder_";
const MODULE_PREFIX: &str = "sentence_transformers.models.";

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Pooling {
    Mean,
    Cls,
}

/// Everything that decides a text's vector.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EncoderSpec {
    pub architecture: Architecture,
    pub config: Value,
    pub weights: Digest,
    /// The files of sharded weights. If there are any, `weights` is their index.
    #[serde(default, skip_serializing_if = "Files::is_empty")]
    pub shards: Files,
    pub tokenizer: Digest,
    pub companions: Files,
    /// Goes before every text.
    pub prompt: String,
    pub lower_case: bool,
    pub max_tokens: usize,
    pub pooling: Pooling,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub projections: Vec<Projection>,
    pub normalize: bool,
    /// A linear map over the pooled vector, whose result is normalised.
    pub dense: Option<Digest>,
    /// What is dropped from a text first. Only an encoder that has this also counts each text's words.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cleaning: Option<Cleaning>,
}

impl EncoderSpec {
    /// A bare transformers model, as sentence-transformers would use it. The error says what is unsupported.
    pub fn new(config: Value, weights: Digest, tokenizer: Digest) -> Result<Self, String> {
        let architecture = Architecture::from_config(&config)?;
        Ok(Self {
            max_tokens: architecture.max_tokens(),
            architecture,
            config,
            weights,
            shards: Files::new(),
            tokenizer,
            companions: Files::new(),
            prompt: String::new(),
            lower_case: false,
            pooling: Pooling::Mean,
            projections: Vec::new(),
            normalize: false,
            dense: None,
            cleaning: None,
        })
    }

    /// Stands for an encoder where the user gives the vectors. `vectors` is their file.
    pub fn given(width: usize, vectors: Digest) -> Self {
        let config = json!({"model_type": GIVEN_TYPE, "hidden_size": width});
        Self {
            normalize: true,
            ..Self::new(config, vectors, vectors).expect("the config is whole")
        }
    }

    pub fn is_given(&self) -> bool {
        self.architecture.family == Family::Given
    }

    /// The same encoder after tuning, or with other given vectors.
    pub fn with_weights(&self, weights: Digest) -> Self {
        let tokenizer = if self.is_given() {
            weights
        } else {
            self.tokenizer
        };
        Self {
            weights,
            tokenizer,
            shards: Files::new(),
            ..self.clone()
        }
    }

    /// The blobs that hold the transformer's tensors.
    pub fn weight_files(&self) -> impl Iterator<Item = Digest> {
        let whole = self.shards.is_empty().then_some(self.weights);
        whole.into_iter().chain(self.shards.values().copied())
    }

    /// The length of a text's vector.
    pub fn width(&self) -> usize {
        self.projections
            .last()
            .map_or(self.architecture.width, |last| last.config.out_features)
    }

    /// Cuts texts at `asked` tokens, or else at `default` or the encoder's own limit, whichever is less.
    pub fn limit_tokens(&mut self, asked: Option<usize>, default: usize) -> Result<(), InputError> {
        // The two markers around a text, and one token of it.
        const LEAST: usize = 3;
        if self.is_given() {
            return asked.map_or(Ok(()), |_| {
                Err(InputError::new(
                    "given vectors have no tokens to cut",
                    "leave out --max-tokens",
                ))
            });
        }
        let most = self.architecture.max_tokens();
        self.max_tokens = asked.unwrap_or(default.min(self.max_tokens));
        if !(LEAST..=most).contains(&self.max_tokens) {
            return Err(InputError::new(
                format!(
                    "this encoder cannot cut texts at {} tokens",
                    self.max_tokens
                ),
                format!("choose --max-tokens from {LEAST} to {most}"),
            ));
        }
        Ok(())
    }

    /// The folder's files that are in the store already, and the small ones that are not.
    pub fn folder(&self) -> (Files, Vec<(String, Value)>) {
        let mut stored = self.companions.clone();
        let weights = if self.shards.is_empty() {
            WEIGHTS
        } else {
            WEIGHTS_INDEX
        };
        stored.extend(self.shards.clone());
        stored.insert(weights.into(), self.weights);
        stored.extend((!self.is_given()).then(|| (TOKENIZER.into(), self.tokenizer)));
        // Otherwise transformers would compute in the precision that the original was saved in.
        let mut config = self.config.clone();
        for key in ["dtype", "torch_dtype"] {
            config[key] = "float32".into();
        }
        let prompts = match self.prompt.as_str() {
            "" => json!({"prompts": {}, "default_prompt_name": null}),
            prompt => json!({"prompts": {"text": prompt}, "default_prompt_name": "text"}),
        };
        let pooling = json!({
            "word_embedding_dimension": self.architecture.width,
            "pooling_mode_cls_token": self.pooling == Pooling::Cls,
            "pooling_mode_mean_tokens": self.pooling == Pooling::Mean,
        });
        let mut written = vec![
            (CONFIG.into(), config),
            (
                SETTINGS.into(),
                json!({"max_seq_length": self.max_tokens, "do_lower_case": self.lower_case}),
            ),
            (PROMPTS.into(), prompts),
            (POOLING.into(), pooling),
        ];
        written.extend((self.cleaning.iter()).map(|rules| (CLEANING.into(), json!(rules))));
        let mut kinds = vec![("Transformer", ""), ("Pooling", "")];
        let linear_map = self.dense.map(|weights| Projection {
            config: DenseConfig::linear_map(self.width()),
            weights,
            normalizes_input: self.normalize,
        });
        let published = self.projections.iter().map(|dense| (dense, PUBLISHED));
        for (dense, mark) in published.chain(linear_map.iter().map(|dense| (dense, ""))) {
            kinds.extend(dense.normalizes_input.then_some(("Normalize", "")));
            let path = format!("{}_Dense", kinds.len());
            stored.insert(format!("{path}/{WEIGHTS}"), dense.weights);
            written.push((format!("{path}/{CONFIG}"), json!(dense.config)));
            kinds.push(("Dense", mark));
        }
        kinds.extend((self.normalize || self.dense.is_some()).then_some(("Normalize", "")));
        let modules = kinds.iter().enumerate().map(|(index, (kind, mark))| {
            let path = if index == 0 { String::new() } else { format!("{index}_{kind}") };
            json!({"idx": index, "name": format!("{mark}{index}"), "path": path, "type": format!("{MODULE_PREFIX}{kind}")})
        });
        written.push((MODULES_FILE.into(), modules.collect()));
        (stored, written)
    }
}
