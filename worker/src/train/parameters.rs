//! Weights, gradients and AdamW's moments, each in one flat buffer: the encoder's, then the head's.

use std::ops::Range;

use cctop_common::job::schedule::Schedule;
use cctop_common::model::Architecture;
use tch::{Kind, Tensor};

use super::reducer::Votes;
use crate::ffi::operators::{AdamwStep, fused_adamw};
use crate::kernels::precision::PrecisionPolicy;
use crate::models::weights::tensors_in_a_layer;
use crate::tensors::to_vec;

/// Every tensor starts on a boundary that vector loads and cuBLAS like.
const ALIGNMENT: i64 = 64;
/// Before the gradients come the loss and the [`Flags`].
const HEADER: i64 = ALIGNMENT;
/// The gradient's norm is taken over rows this long, and then over those. One long sum would be split by the GPU's
/// number of cores, and ranks on unlike GPUs would clip by different last bits.
const NORM_ROW: i64 = 4096;

/// Each is up after the sum if any rank raised it.
#[derive(Clone, Copy, Default)]
pub struct Flags {
    pub votes: Votes,
    /// Memory ran out before all gradients were added.
    pub is_incomplete: bool,
    /// A lower loss scale could keep float16 from overflowing.
    pub can_rescale: bool,
}

pub struct Totals {
    pub loss: f32,
    pub grad_norm: f32,
    pub flags: Flags,
}

pub struct Parameters {
    /// The float32 weights that the optimiser updates.
    master: Tensor,
    /// The encoder's part of them in the products' precision: a copy, unless that is float32.
    working: Tensor,
    /// The header and then the gradients, so that the sum over the ranks carries everything.
    pub buffer: Tensor,
    exp_avg: Tensor,
    exp_avg_sq: Tensor,
    /// Each tensor's start and shape.
    slots: Vec<(i64, Vec<i64>)>,
    encoder_tensors: usize,
}

impl Parameters {
    pub fn new(encoder: &[Tensor], head: &[Tensor], policy: PrecisionPolicy) -> Self {
        let room =
            |tensor: &Tensor| (tensor.numel() as i64 + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
        let (mut slots, mut length) = (Vec::new(), 0);
        for tensor in encoder.iter().chain(head) {
            slots.push((length, tensor.size()));
            length += room(tensor);
        }
        let zeros = |length| Tensor::zeros([length], (Kind::Float, policy.device));
        let master = zeros(length);
        for (slot, tensor) in slots.iter().zip(encoder.iter().chain(head)) {
            view(&master, slot).copy_(tensor);
        }
        Self {
            working: master
                .narrow(0, 0, encoder.iter().map(room).sum())
                .to_kind(policy.matmul_kind),
            master,
            buffer: zeros(HEADER + (length + NORM_ROW - 1) / NORM_ROW * NORM_ROW),
            exp_avg: zeros(length),
            exp_avg_sq: zeros(length),
            slots,
            encoder_tensors: encoder.len(),
        }
    }

    /// Views of the encoder's float32 weights, and of the head's.
    pub fn weights(&self) -> (Vec<Tensor>, Vec<Tensor>) {
        self.views(&self.master)
    }

    pub fn grads(&self) -> (Vec<Tensor>, Vec<Tensor>) {
        self.views(&self.flat_grads())
    }

    /// Views of the encoder's weights in the given types, which follow every update.
    pub fn working(&self, kinds: impl Iterator<Item = Kind>) -> Vec<Tensor> {
        let buffer = |kind| {
            if kind == Kind::Float {
                &self.master
            } else {
                &self.working
            }
        };
        self.slots
            .iter()
            .zip(kinds)
            .map(|(slot, kind)| view(buffer(kind), slot))
            .collect()
    }

    pub fn zero_grad(&mut self) {
        let _ = self.buffer.zero_();
    }

    pub fn add_loss(&self, loss: &Tensor) {
        let _ = self.buffer.get(0).g_add_(loss);
    }

    pub fn set_flags(&self, flags: Flags) {
        let Votes { pause, checkpoint } = flags.votes;
        let all = [pause, checkpoint, flags.is_incomplete, flags.can_rescale];
        for (slot, _) in (1..).zip(all).filter(|(_, is_up)| *is_up) {
            let _ = self.buffer.get(slot).fill_(1.0);
        }
    }

    pub fn flat_grads(&self) -> Tensor {
        self.buffer.slice(0, HEADER, None, 1)
    }

    /// The range of the sums that each of the backward pass's segments completes. The last has the header.
    pub fn buckets(&self, &Architecture { layers, family, .. }: &Architecture) -> Vec<Range<i64>> {
        let mut end = self.buffer.numel() as i64;
        let bucket = |lowest| {
            let first_tensor =
                self.encoder_tensors - (layers - lowest) * tensors_in_a_layer(family);
            let start = match lowest {
                0 => 0,
                _ => HEADER + self.slots[first_tensor].0,
            };
            start..std::mem::replace(&mut end, start)
        };
        bucket_layers(layers).into_iter().map(bucket).collect()
    }

    /// A bucket, ready for the sum over the ranks: the encoder's gradients in it lose their `loss_scale`.
    pub fn unscaled(&self, Range { start, end }: Range<i64>, loss_scale: Option<f64>) -> Tensor {
        if let Some(scale) = loss_scale {
            let encoder_end = end.min(HEADER + self.working.numel() as i64);
            let _ = (self.buffer.slice(0, start.max(HEADER), encoder_end, 1)).g_div_scalar_(scale);
        }
        self.buffer.slice(0, start, end, 1)
    }

    /// The weights and AdamW's two moments.
    pub fn state(&self) -> [&Tensor; 3] {
        [&self.master, &self.exp_avg, &self.exp_avg_sq]
    }

    /// Takes [`Self::state`], laid end to end.
    pub fn load(&mut self, state: &Tensor) {
        for (buffer, part) in [&mut self.master, &mut self.exp_avg, &mut self.exp_avg_sq]
            .into_iter()
            .zip(state.chunk(3, 0))
        {
            buffer.copy_(&part);
        }
        self.refresh_working();
    }

    /// All together, so that a step reads from the device once.
    pub fn read_totals(&self) -> Totals {
        let norm = |x: Tensor| x.norm_scalaropt_dim(2, -1, true);
        let of_rows = norm(self.flat_grads().view([-1, NORM_ROW])).view(-1);
        let values = to_vec(&Tensor::cat(
            &[self.buffer.narrow(0, 0, 5), norm(of_rows)],
            0,
        ));
        let [pause, checkpoint, is_incomplete, can_rescale] =
            [1, 2, 3, 4].map(|at| values[at] > 0.0);
        Totals {
            loss: values[0],
            grad_norm: values[5],
            flags: Flags {
                votes: Votes { pause, checkpoint },
                is_incomplete,
                can_rescale,
            },
        }
    }

    /// One update from the summed gradients over `divisor`. `step` counts from 0.
    pub fn adamw(&mut self, step: u64, lr: f64, divisor: f64, schedule: &Schedule) {
        let scalar = |value: f64| Tensor::full([], value, (Kind::Float, self.master.device()));
        let (number, grad_divisor) = (&scalar(step as f64 + 1.0), &scalar(divisor));
        let (split, end) = (self.working.numel() as i64, self.master.numel() as i64);
        for (start, end, lr) in [
            (0, split, lr),
            (split, end, lr * schedule.head_lr_multiplier),
        ] {
            if start < end {
                let parts = [
                    &self.master,
                    &self.flat_grads(),
                    &self.exp_avg,
                    &self.exp_avg_sq,
                ]
                .map(|buffer| buffer.slice(0, start, end, 1));
                let step = AdamwStep {
                    number,
                    grad_divisor,
                    lr,
                    weight_decay: schedule.weight_decay,
                    epsilon: schedule.adam_epsilon,
                };
                fused_adamw(parts.each_ref(), &step);
            }
        }
        self.refresh_working();
    }

    fn refresh_working(&mut self) {
        if self.working.kind() != Kind::Float {
            self.working
                .copy_(&self.master.narrow(0, 0, self.working.numel() as i64));
        }
    }

    fn views(&self, buffer: &Tensor) -> (Vec<Tensor>, Vec<Tensor>) {
        let mut encoder: Vec<Tensor> = self.slots.iter().map(|slot| view(buffer, slot)).collect();
        let head = encoder.split_off(self.encoder_tensors);
        (encoder, head)
    }
}

fn view(buffer: &Tensor, (start, shape): &(i64, Vec<i64>)) -> Tensor {
    buffer
        .narrow(0, *start, shape.iter().product())
        .view(&shape[..])
}

/// The lowest layer of each part of the backward pass. A part's gradients are summed over the ranks while the
/// next part runs. The last part is short, since its sum has nothing to hide behind.
pub fn bucket_layers(layers: usize) -> Vec<usize> {
    let mut lowest = vec![2 * layers / 3, layers / 3, (layers / 3).min(1), 0];
    lowest.dedup();
    lowest
}
