//! Weights, gradients and AdamW's moments, each in one flat buffer: the encoder's, then the head's.

use cctop_common::schedule::Schedule;
use tch::{Kind, Tensor};

use super::Votes;
use crate::bridge::{AdamwStep, fused_adamw};
use crate::device::Arithmetic;
use crate::tensors::to_vec;

/// Every tensor starts on a boundary that vector loads and cuBLAS like.
const ALIGNMENT: i64 = 64;
/// After the gradients come the loss and the two votes.
const TAIL: i64 = 3;

pub struct Parameters {
    /// The float32 weights that the optimiser updates.
    master: Tensor,
    /// The encoder's part of them in the products' precision: a copy, unless that is float32.
    working: Tensor,
    /// The gradients and then the tail, so that one sum over the ranks carries everything.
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
            sums: zeros(length + TAIL),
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
        let _ = self.sums.get(-TAIL).g_add_(loss);
    }

    pub fn add_votes(&mut self, votes: Votes) {
        for (place, _) in [(-2, votes.pause), (-1, votes.checkpoint)]
            .into_iter()
            .filter(|(_, vote)| *vote)
        {
            let _ = self.sums.get(place).fill_(1.0);
        }
    }

    pub fn gradient(&self) -> Tensor {
        self.sums.slice(0, 0, -TAIL, 1)
    }

    /// The weights and AdamW's two moments.
    pub fn state(&self) -> [&Tensor; 3] {
        [&self.master, &self.mean, &self.variance]
    }

    /// Takes [`Self::state`], laid end to end.
    pub fn load(&mut self, state: &Tensor) {
        for (buffer, part) in [&mut self.master, &mut self.mean, &mut self.variance]
            .into_iter()
            .zip(state.chunk(3, 0))
        {
            buffer.copy_(&part);
        }
        self.refresh_working();
    }

    /// The loss, the gradient's squared norm and the votes: together, so that a step reads from the device once.
    pub fn read_back(&self) -> (f32, f32, Votes) {
        let gradient = self.gradient();
        let values = [
            self.sums.narrow(0, -TAIL, TAIL),
            gradient.dot(&gradient).unsqueeze(0),
        ];
        let [loss, pause, checkpoint, squared_norm] = to_vec(&Tensor::cat(&values, 0))[..] else {
            unreachable!()
        };
        (
            loss,
            squared_norm,
            Votes {
                pause: pause > 0.0,
                checkpoint: checkpoint > 0.0,
            },
        )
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
        self.refresh_working();
    }

    fn refresh_working(&mut self) {
        if self.working.kind() != Kind::Float {
            self.working
                .copy_(&self.master.narrow(0, 0, self.working.numel() as i64));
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
