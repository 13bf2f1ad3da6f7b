//! The encoders, and what follows them: the linear map and the heads.
//!
//! Everything outside this module uses an encoder through [`Encoder`] and [`TrainableEncoder`].

mod bert;
pub mod embedder;
mod encoder;
pub mod head;
mod modern_bert;
mod multi_label_tensors;
mod pooling;
pub mod projections;
pub mod weights;
mod word_tensors;

use cctop_common::model::{EncoderSpec, Family};
use tch::Tensor;

pub use encoder::{Encoder, TrainableEncoder};

use crate::kernels::precision::PrecisionPolicy;
use bert::{Bert, TrainableBert};
use modern_bert::{ModernBert, TrainableModernBert};

/// Builds the encoder of the spec's family. `weights` come in the order of [`weights::Weights`].
pub fn build_encoder(
    spec: &EncoderSpec,
    policy: PrecisionPolicy,
    weights: Vec<Tensor>,
) -> Box<dyn Encoder> {
    match spec.architecture.family {
        Family::Bert | Family::Roberta | Family::Distilbert | Family::Mpnet => {
            Box::new(Bert::new(spec, policy, weights))
        }
        Family::Modernbert => Box::new(ModernBert::new(spec, policy, weights)),
        Family::Given => unreachable!("given vectors are looked up"),
    }
}

/// Builds an encoder that adds its gradients to `grads`, which has a float32 tensor for each of the `weights`.
pub fn build_trainable_encoder(
    spec: &EncoderSpec,
    policy: PrecisionPolicy,
    weights: Vec<Tensor>,
    grads: Vec<Tensor>,
) -> Box<dyn TrainableEncoder> {
    match spec.architecture.family {
        Family::Bert | Family::Roberta | Family::Distilbert | Family::Mpnet => {
            Box::new(TrainableBert {
                weights: Bert::new(spec, policy, weights),
                grads: Bert::new(spec, policy, grads),
            })
        }
        Family::Given => unreachable!("given vectors are never tuned"),
        Family::Modernbert => Box::new(TrainableModernBert {
            weights: ModernBert::new(spec, policy, weights),
            grads: ModernBert::new(spec, policy, grads),
        }),
    }
}
