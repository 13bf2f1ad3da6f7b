//! From a vector for each token to one for each text, and back for the gradient.

use cctop_common::model::Pooling;
use tch::{Kind, Tensor};

use crate::batch::PackedBatch;

pub fn pool(pooling: Pooling, x: &Tensor, batch: &PackedBatch) -> Tensor {
    match pooling {
        Pooling::Cls => x
            .index_select(0, &batch.first_tokens())
            .to_kind(Kind::Float),
        Pooling::Mean => {
            let mut sums = Tensor::zeros([batch.texts(), x.size()[1]], (Kind::Float, x.device()));
            sums.index_add_(0, &batch.segment_ids, &x.to_kind(Kind::Float)) / batch.lengths()
        }
    }
}

pub fn unpool(pooling: Pooling, gradient: &Tensor, batch: &PackedBatch, kind: Kind) -> Tensor {
    match pooling {
        Pooling::Cls => {
            let mut spread = Tensor::zeros(
                [batch.tokens(), gradient.size()[1]],
                (kind, gradient.device()),
            );
            spread.index_add_(0, &batch.first_tokens(), &gradient.to_kind(kind))
        }
        Pooling::Mean => (gradient / batch.lengths())
            .to_kind(kind)
            .index_select(0, &batch.segment_ids),
    }
}
