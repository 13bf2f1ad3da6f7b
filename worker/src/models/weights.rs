//! An encoder's tensors in one fixed order, whatever its family calls them.

use anyhow::{Result, ensure};
use bytes::Bytes;
use cctop_common::model::{Architecture, Family};
use rand::prelude::*;
use tch::{Kind, Tensor};

use crate::kernels::precision::PrecisionPolicy;
use crate::tensors::{NamedTensors, damaged};

/// The place of the table of words in that order.
pub const WORDS: usize = 0;
const MPNET_BUCKETS: usize = 32;

/// The layers come last in that order.
pub fn tensors_in_a_layer(family: Family) -> usize {
    match family {
        Family::Modernbert => 6,
        _ => 12,
    }
}

pub struct Weights {
    /// In the order that the encoder reads them.
    pub tensors: Vec<Tensor>,
    slots: Vec<Slot>,
    /// Unused here, but transformers warns if it is missing.
    pooler: NamedTensors,
}

struct Slot {
    /// Query, key and value are stacked, so that they take one product.
    names: Vec<String>,
    shape: Vec<Option<usize>>,
    in_product: bool,
}

impl Weights {
    pub fn read(
        files: impl Iterator<Item = Result<Bytes>>,
        architecture: &Architecture,
    ) -> Result<Self> {
        let mut named = NamedTensors::default();
        for file in files {
            let tensors = NamedTensors::read(&file?).map_err(damaged)?.0.into_iter();
            named
                .0
                .extend(tensors.map(|(name, tensor)| (plain_name(&name), tensor)));
        }
        Ok(Self::of(named, architecture).map_err(damaged)?)
    }

    fn of(mut named: NamedTensors, architecture: &Architecture) -> Result<Self> {
        let slots = slots(architecture);
        let tensors = slots.iter().map(|slot| {
            let mut parts = slot
                .names
                .iter()
                .map(|name| named.take(name, &slot.shape))
                .collect::<Result<Vec<_>>>()?;
            Ok(if parts.len() == 1 {
                parts.remove(0)
            } else {
                Tensor::cat(&parts, 0)
            })
        });
        let tensors = tensors.collect::<Result<Vec<_>>>()?;
        ensure!(
            tensors.iter().all(|tensor| tensor.numel() > 0),
            "one of its tensors is empty"
        );
        named.0.retain(|name, _| name.starts_with("pooler."));
        Ok(Self {
            tensors,
            slots,
            pooler: named,
        })
    }

    pub fn write(self) -> Result<Vec<u8>> {
        let mut named = self.pooler;
        for (slot, tensor) in self.slots.into_iter().zip(self.tensors) {
            let parts = tensor.chunk(slot.names.len() as i64, 0);
            named.0.extend(slot.names.into_iter().zip(parts));
        }
        named.write()
    }

    pub fn vocabulary(&self) -> usize {
        self.tensors[WORDS].size()[0] as usize
    }

    /// The type that each tensor is used in.
    pub fn kinds(&self, policy: PrecisionPolicy) -> impl Iterator<Item = Kind> {
        self.slots.iter().map(move |slot| {
            if slot.in_product {
                policy.matmul_kind
            } else {
                policy.residual_kind
            }
        })
    }
}

/// Without the prefix of a model that has a task's head, and without TensorFlow's names.
fn plain_name(name: &str) -> String {
    let bare = ["bert.", "roberta.", "distilbert.", "mpnet.", "model."]
        .iter()
        .find_map(|prefix| name.strip_prefix(prefix));
    bare.unwrap_or(name)
        .replace(".gamma", ".weight")
        .replace(".beta", ".bias")
}

fn slots(architecture: &Architecture) -> Vec<Slot> {
    let (width, wide) = (Some(architecture.width), Some(architecture.feed_forward));
    let table = |name: &str, rows| Slot {
        names: vec![format!("embeddings.{name}_embeddings.weight")],
        shape: vec![rows, width],
        in_product: false,
    };
    let affine = |modules: Vec<String>, shape: Vec<Option<usize>>| {
        let slot = |part: &str, own_shape: &[Option<usize>]| Slot {
            names: modules
                .iter()
                .map(|module| format!("{module}.{part}"))
                .collect(),
            shape: own_shape.to_vec(),
            in_product: shape.len() == 2,
        };
        [slot("weight", &shape), slot("bias", &shape[..1])]
    };
    let (prefix, modules): (_, [&[&str]; 6]) = match architecture.family {
        Family::Bert | Family::Roberta => (
            "encoder",
            [
                &[
                    "attention.self.query",
                    "attention.self.key",
                    "attention.self.value",
                ],
                &["attention.output.dense"],
                &["attention.output.LayerNorm"],
                &["intermediate.dense"],
                &["output.dense"],
                &["output.LayerNorm"],
            ],
        ),
        Family::Mpnet => (
            "encoder",
            [
                &["attention.attn.q", "attention.attn.k", "attention.attn.v"],
                &["attention.attn.o"],
                &["attention.LayerNorm"],
                &["intermediate.dense"],
                &["output.dense"],
                &["output.LayerNorm"],
            ],
        ),
        Family::Modernbert => return modern_bert_slots(architecture),
        Family::Given => return Vec::new(),
        Family::Distilbert => (
            "transformer",
            [
                &["attention.q_lin", "attention.k_lin", "attention.v_lin"],
                &["attention.out_lin"],
                &["sa_layer_norm"],
                &["ffn.lin1"],
                &["ffn.lin2"],
                &["output_layer_norm"],
            ],
        ),
    };
    let shapes: [&[_]; 6] = [
        &[width, width],
        &[width, width],
        &[width],
        &[wide, width],
        &[width, wide],
        &[width],
    ];

    let mut slots = vec![
        table("word", None),
        table("position", Some(architecture.positions)),
    ];
    slots.extend(
        architecture
            .family
            .has_token_types()
            .then(|| table("token_type", None)),
    );
    slots.extend((architecture.family == Family::Mpnet).then(|| Slot {
        names: vec!["encoder.relative_attention_bias.weight".into()],
        shape: vec![Some(MPNET_BUCKETS), Some(architecture.heads)],
        in_product: false,
    }));
    slots.extend(affine(vec!["embeddings.LayerNorm".into()], vec![width]));
    for layer in 0..architecture.layers {
        for (names, shape) in modules.iter().zip(shapes) {
            slots.extend(affine(
                names
                    .iter()
                    .map(|name| format!("{prefix}.layer.{layer}.{name}"))
                    .collect(),
                shape.to_vec(),
            ));
        }
    }
    slots
}

fn modern_bert_slots(architecture: &Architecture) -> Vec<Slot> {
    let Architecture {
        width,
        feed_forward,
        layers,
        ..
    } = *architecture;
    let slot = |module: &str, shape: &[usize]| Slot {
        names: vec![format!("{module}.weight")],
        shape: shape.iter().copied().map(Some).collect(),
        in_product: shape.len() == 2,
    };
    let words = Slot {
        names: vec!["embeddings.tok_embeddings.weight".into()],
        shape: vec![None, Some(width)],
        in_product: false,
    };
    let mut slots = vec![words, slot("embeddings.norm", &[width])];
    for layer in 0..layers {
        let own = |module: &str, shape: &[usize]| slot(&format!("layers.{layer}.{module}"), shape);
        slots.extend([
            own("attn.Wqkv", &[3 * width, width]),
            own("attn.Wo", &[width, width]),
            own("mlp_norm", &[width]),
            own("mlp.Wi", &[2 * feed_forward, width]),
            own("mlp.Wo", &[width, feed_forward]),
            match layer + 1 {
                next if next < layers => slot(&format!("layers.{next}.attn_norm"), &[width]),
                _ => slot("final_norm", &[width]),
            },
        ]);
    }
    slots
}

impl Weights {
    /// Always the same weights, which keep activations near 1 at any width.
    pub fn random(architecture: &Architecture, vocabulary: usize) -> Self {
        let mut rng = rand::rngs::ChaCha8Rng::seed_from_u64(0);
        let (slots, most) = (
            slots(architecture),
            (1.8 / architecture.width as f32).sqrt(),
        );
        let tensors = slots.iter().map(|slot| {
            let mut shape: Vec<i64> = slot
                .shape
                .iter()
                .map(|side| side.unwrap_or(vocabulary) as i64)
                .collect();
            shape[0] *= slot.names.len() as i64;
            let centre = if slot.names[0].to_lowercase().ends_with("norm.weight") {
                1.0
            } else {
                0.0
            };
            let values: Vec<f32> = (0..shape.iter().product())
                .map(|_: i64| centre + rng.random_range(-most..most))
                .collect();
            Tensor::from_slice(&values).view(&shape[..])
        });
        Self {
            tensors: tensors.collect(),
            slots,
            pooler: NamedTensors::default(),
        }
    }
}
