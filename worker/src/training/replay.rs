//! Small micro-batches on a GPU, whose kernels take longer to launch than to run, replay as CUDA graphs.
//!
//! A graph has fixed shapes and addresses, so a micro-batch is padded to one of a few sizes and copied in.
//! The loss runs between the forward graph and the backward one, and needs no fixed shape.

use std::collections::HashMap;

use tch::Tensor;

use crate::bridge::graph::{Graph, on_recording_stream};
use crate::encoder::{Bert, Packed, Size};

/// Above this the host keeps ahead of the GPU anyway, and padding would only cost.
const MOST_TOKENS: usize = 8192;
/// Bounds the memory that they hold.
const MOST_RECORDINGS: usize = 24;

pub struct Recordings {
    by_size: HashMap<Size, Recording>,
    enabled: bool,
}

pub struct Recording {
    batch: Packed,
    pooled: Tensor,
    of_pooled: Tensor,
    forward: Graph,
    backward: Graph,
}

impl Recordings {
    pub fn new(suitable: bool) -> Self {
        let switched_off = std::env::var_os("CCTOP_CUDA_GRAPHS").is_some_and(|value| value == "0");
        Self {
            by_size: HashMap::new(),
            enabled: suitable && !switched_off,
        }
    }

    /// For when their memory is needed, or the gradients have moved.
    pub fn forget(&mut self) {
        self.by_size.clear();
    }

    /// The recording for a batch of this size, with the batch in it; or `None` if it is to run plainly.
    pub fn load(
        &mut self,
        size: Size,
        pack: impl FnOnce(Size) -> Packed,
        bert: &Bert,
        sums: &mut Bert,
    ) -> Option<&mut Recording> {
        let size = size.padded();
        let has_room = self.by_size.len() < MOST_RECORDINGS;
        if !self.enabled || size.tokens > MOST_TOKENS {
            return None;
        } else if let Some(recording) = self.by_size.get_mut(&size) {
            recording.batch.replace_by(&pack(size));
        } else if has_room {
            let sibling = self.by_size.values().next().map(|other| &other.forward);
            match Recording::new(pack(size), bert, sums, sibling) {
                Ok(recording) => drop(self.by_size.insert(size, recording)),
                Err(error) => {
                    tracing::warn!(error, "training goes on without CUDA graphs");
                    self.enabled = false;
                    self.forget();
                }
            }
        }
        self.by_size.get_mut(&size)
    }
}

impl Recording {
    fn new(
        batch: Packed,
        bert: &Bert,
        sums: &mut Bert,
        sibling: Option<&Graph>,
    ) -> Result<Self, String> {
        on_recording_stream(|| {
            // Libraries set themselves up in a first run, which cannot be recorded. A zero gradient adds nothing.
            let (expected, tape) = bert.forward(&batch, 0.0);
            let of_pooled = expected.zeros_like();
            bert.backward(&batch, tape, &of_pooled, sums);

            let (forward, (pooled, tape)) = Graph::record(sibling, || bert.forward(&batch, 0.0))?;
            let (backward, ()) = Graph::record(Some(&forward), || {
                bert.backward(&batch, tape, &of_pooled, sums)
            })?;
            forward.replay();
            if !pooled.allclose(&expected, 1e-3, 1e-3, false) {
                return Err("a replay gave other vectors than the plain run".into());
            }
            Ok(Self {
                batch,
                pooled,
                of_pooled,
                forward,
                backward,
            })
        })
    }

    /// The vectors of the first `texts`. No other recording may run before [`Self::backward`].
    pub fn forward(&self, texts: usize) -> Tensor {
        self.forward.replay();
        self.pooled.narrow(0, 0, texts as i64).copy()
    }

    pub fn backward(&mut self, of_pooled: &Tensor) {
        let mut real = self.of_pooled.zero_().narrow(0, 0, of_pooled.size()[0]);
        real.copy_(of_pooled);
        self.backward.replay();
    }
}
