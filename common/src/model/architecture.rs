//! An encoder's shape, from its `config.json`.

use serde::{Deserialize, Serialize};
use serde_json::Value;

const MAX_LAYERS: usize = 1000;
/// The limit of an encoder that reads no tokens.
pub const NO_TOKEN_LIMIT: usize = u32::MAX as usize;
pub(super) const GIVEN_TYPE: &str = "given-vectors";

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Family {
    Bert,
    /// RoBERTa and XLM-R.
    Roberta,
    Distilbert,
    Mpnet,
    Modernbert,
    /// There is no network: the user gives the vectors.
    Given,
}

impl Family {
    pub fn has_token_types(self) -> bool {
        matches!(self, Self::Bert | Self::Roberta)
    }
}

/// ModernBERT's rotary positions and windows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rotary {
    pub kinds: [LayerKind; 2],
    /// Each layer's place in `kinds`.
    pub kind_of_layer: Vec<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct LayerKind {
    /// The base of the rotations' wavelengths.
    pub theta: f64,
    /// How far a token sees to each side, unless it sees the whole text.
    pub reach: Option<usize>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Architecture {
    pub family: Family,
    pub width: usize,
    pub feed_forward: usize,
    pub layers: usize,
    pub heads: usize,
    pub first_position: usize,
    pub positions: usize,
    pub norm_epsilon: f64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rotary: Option<Rotary>,
}

impl Architecture {
    /// The error says what about the encoder is unsupported.
    pub fn from_config(config: &Value) -> Result<Self, String> {
        let text = |key: &str| config[key].as_str();
        let number = |keys: &[&str]| {
            let found = keys
                .iter()
                .find_map(|&key| config[key].as_u64().filter(|&n| n > 0));
            found
                .map(|n| n as usize)
                .ok_or_else(|| format!("its config has no `{}`", keys[0]))
        };
        let family = match text("model_type").unwrap_or("not stated") {
            "bert" => Family::Bert,
            "roberta" | "xlm-roberta" => Family::Roberta,
            "distilbert" => Family::Distilbert,
            "mpnet" => Family::Mpnet,
            "modernbert" => Family::Modernbert,
            GIVEN_TYPE => return number(&["hidden_size"]).map(Self::given),
            other => return Err(format!("its model type is `{other}`")),
        };
        let fixed = [
            ("hidden_act", "gelu"),
            ("activation", "gelu"),
            ("hidden_activation", "gelu"),
            ("position_embedding_type", "absolute"),
        ];
        for (key, supported) in fixed {
            if let Some(other) = text(key).filter(|&value| value != supported) {
                return Err(format!("its `{key}` is `{other}`, not `{supported}`"));
            }
        }
        if config["is_decoder"] == true {
            return Err("it is a decoder".into());
        }
        let (layers, is_modern) = (
            number(&["num_hidden_layers", "n_layers"])?,
            family == Family::Modernbert,
        );
        if layers > MAX_LAYERS {
            return Err(format!("it has more than {MAX_LAYERS} layers"));
        }
        let architecture = Self {
            family,
            width: number(&["hidden_size", "dim"])?,
            feed_forward: number(&["intermediate_size", "hidden_dim"])?,
            layers,
            heads: number(&["num_attention_heads", "n_heads"])?,
            first_position: match family {
                Family::Roberta => config["pad_token_id"].as_u64().unwrap_or(1) as usize + 1,
                Family::Mpnet => 2,
                _ => 0,
            },
            positions: number(&["max_position_embeddings"])?,
            norm_epsilon: match is_modern {
                true => config["norm_eps"].as_f64().unwrap_or(1e-5),
                false => config["layer_norm_eps"].as_f64().unwrap_or(1e-12),
            },
            rotary: is_modern
                .then(|| Rotary::from_config(config, layers))
                .transpose()?,
        };
        if !architecture.width.is_multiple_of(architecture.heads) {
            return Err("its width is not a multiple of its number of heads".into());
        }
        Ok(architecture)
    }

    fn given(width: usize) -> Self {
        Self {
            family: Family::Given,
            width,
            feed_forward: 0,
            layers: 0,
            heads: 1,
            first_position: 0,
            positions: NO_TOKEN_LIMIT,
            norm_epsilon: 0.0,
            rotary: None,
        }
    }

    pub fn max_tokens(&self) -> usize {
        self.positions.saturating_sub(self.first_position)
    }

    /// The matrix work of one token's forward pass. Training takes three times as much.
    pub fn flops_per_token(&self) -> f64 {
        let wide = self.feed_forward_matrices() * self.feed_forward;
        (2 * self.layers * self.width * (4 * self.width + wide)) as f64
    }

    /// A gate is a third.
    pub fn feed_forward_matrices(&self) -> usize {
        2 + usize::from(self.family == Family::Modernbert)
    }
}

impl Rotary {
    /// transformers 4 and 5 name these settings differently.
    fn from_config(config: &Value, layers: usize) -> Result<Self, String> {
        const TYPES: [&str; 2] = ["full_attention", "sliding_attention"];
        if let Some(key) = ["norm_bias", "attention_bias", "mlp_bias"]
            .into_iter()
            .find(|&key| config[key] == true)
        {
            return Err(format!("its `{key}` is on"));
        }
        let parameters = TYPES.map(|name| &config["rope_parameters"][name]);
        let is_scaled = |it: &&Value| {
            it["rope_type"]
                .as_str()
                .is_some_and(|name| name != "default")
        };
        if parameters.iter().any(is_scaled) || !config["rope_scaling"].is_null() {
            return Err("its rotary positions are scaled".into());
        }
        let theta = |kind: usize, key: &str| {
            parameters[kind]["rope_theta"]
                .as_f64()
                .or(config[key].as_f64())
        };
        let period = config["global_attn_every_n_layers"].as_u64().unwrap_or(3) as usize;
        let kind = |layer: usize| match config["layer_types"][layer].as_str() {
            Some(name) => usize::from(name == TYPES[1]),
            None => usize::from(!layer.is_multiple_of(period)),
        };
        Ok(Self {
            kinds: [
                LayerKind {
                    theta: theta(0, "global_rope_theta").unwrap_or(160_000.0),
                    reach: None,
                },
                LayerKind {
                    theta: theta(1, "local_rope_theta").unwrap_or(10_000.0),
                    reach: Some(config["local_attention"].as_u64().unwrap_or(128) as usize / 2),
                },
            ],
            kind_of_layer: (0..layers).map(kind).collect(),
        })
    }
}
