//! Weights, gradients and AdamW's moments, each in one flat buffer: the encoder's, then the head's.

use cctop_common::schedule::Schedule;
use tch::{Kind, Tensor};

use crate::bridge::{AdamwStep, fused_adamw};
use crate::device::Arithmetic;

/// Every tensor starts on a boundary that vector loads and cuBLAS like.
const ALIGNMENT: i64 = 64;

pub struct Parameters {
    /// The float32 weights that the optimiser updates.
    master: Tensor,
    /// The encoder's part of them in the products' precision: a copy, unless that is float32.
    working: Tensor,
    /// The gradients, and the loss as the last value, so that one sum over the ranks carries both.
    pub sums: Tensor,
    mean: Tensor,
    variance: Tensor,
    /// Each tensor's start and shape.
    places: Vec<(i64, Vec<i64>)>,
    encoder_tensors: usize,
}

impl Parameters {
    pub fn new(encoder: &[Tensor], head: &[Tensor], arithmetic: Arithmetic) -> Self {
        let room =
            |tensor: &Tensor| (tensor.numel() as i64 + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
        let (mut places, mut length) = (Vec::new(), 0);
        for tensor in encoder.iter().chain(head) {
            places.push((length, tensor.size()));
            length += room(tensor);
        }
        let zeros = |length| Tensor::zeros([length], (Kind::Float, arithmetic.device));
        let master = zeros(length);
        for (place, tensor) in places.iter().zip(encoder.iter().chain(head)) {
            view(&master, place).copy_(tensor);
        }
        Self {
            working: master
                .narrow(0, 0, encoder.iter().map(room).sum())
                .to_kind(arithmetic.product),
            master,
            sums: zeros(length + 1),
            mean: zeros(length),
            variance: zeros(length),
            places,
            encoder_tensors: encoder.len(),
        }
    }

    /// Views of the encoder's float32 weights, and of the head's.
    pub fn weights(&self) -> (Vec<Tensor>, Vec<Tensor>) {
        self.views(&self.master)
    }

    pub fn gradient_sums(&self) -> (Vec<Tensor>, Vec<Tensor>) {
        self.views(&self.sums)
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
        self.places
            .iter()
            .zip(kinds)
            .map(|(place, kind)| view(buffer(kind), place))
            .collect()
    }

    pub fn clear_sums(&mut self) {
        let _ = self.sums.zero_();
    }

    pub fn add_loss(&mut self, loss: &Tensor) {
        let _ = self.sums.get(-1).g_add_(loss);
    }

    /// Together, so that a step reads from the device once.
    pub fn loss_and_squared_norm(&self) -> Tensor {
        let gradient = self.sums.slice(0, 0, -1, 1);
        Tensor::stack(&[self.sums.get(-1), gradient.dot(&gradient)], 0)
    }

    /// One update from the summed gradients over `divisor`. `step` counts from 0.
    pub fn adamw(&mut self, step: u64, rate: f64, divisor: f64, schedule: &Schedule) {
        let scalar = |value: f64| Tensor::full([], value, (Kind::Float, self.master.device()));
        let (number, gradient_divisor) = (&scalar(step as f64 + 1.0), &scalar(divisor));
        let (split, end) = (self.working.numel() as i64, self.master.numel() as i64);
        for (start, end, rate) in [(0, split, rate), (split, end, rate * schedule.head_speed)] {
            if start < end {
                let parts = [&self.master, &self.sums, &self.mean, &self.variance]
                    .map(|buffer| buffer.slice(0, start, end, 1));
                let step = AdamwStep {
                    number,
                    gradient_divisor,
                    rate,
                    weight_decay: schedule.weight_decay,
                    epsilon: schedule.adam_epsilon,
                };
                fused_adamw(parts.each_ref(), &step);
            }
        }
        if self.working.kind() != Kind::Float {
            self.working.copy_(&self.master.narrow(0, 0, split));
        }
    }

    fn views(&self, buffer: &Tensor) -> (Vec<Tensor>, Vec<Tensor>) {
        let mut encoder: Vec<Tensor> = self
            .places
            .iter()
            .map(|place| view(buffer, place))
            .collect();
        let head = encoder.split_off(self.encoder_tensors);
        (encoder, head)
    }
}

fn view(buffer: &Tensor, (start, shape): &(i64, Vec<i64>)) -> Tensor {
    buffer
        .narrow(0, *start, shape.iter().product())
        .view(&shape[..])
}
