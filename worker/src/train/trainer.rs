//! The trainer: the state of a training stage, and its step.

use std::collections::HashMap;
use std::ops::Range;
use std::time::Instant;

use anyhow::{Result, ensure};
use cctop_common::InputError;
use cctop_common::job::schedule::{EarlyStopping, Schedule};
use cctop_common::model::EncoderSpec;
use tch::Tensor;

use super::batches::MicroBatch;
use super::batches::{self, Batches, Example};
use super::loss::Loss;
use super::loss_scale::LossScale;
use super::parameters::{Flags, Parameters, Totals};
use super::passes::Passes;
use super::reducer::{GradientReducer, LoneRank, Votes};
use crate::batch::{BatchShape, Tokens, split_by_budget};
use crate::ffi::{catch_panic, is_out_of_memory};
use crate::kernels::precision::PrecisionPolicy;
use crate::models::projections::Projections;
use crate::models::weights::{WORDS, Weights};
use crate::tensors::indices;

/// What a training stage is to learn, and how.
pub struct TrainConfig {
    pub tokens: Tokens,
    pub examples: Vec<Example>,
    /// Whether examples that share a text go in one batch.
    pub chains_examples: bool,
    /// They stay as they are, and pass the gradient on.
    pub projections: Projections,
    pub loss: Loss,
    pub schedule: Schedule,
    pub steps: u64,
    pub seed: u64,
    pub token_budget: usize,
}

pub struct Trainer {
    pub(super) config: TrainConfig,
    pub(super) batches: Batches,
    pub(super) parameters: Parameters,
    pub(super) passes: Passes,
    head_grads: Vec<Tensor>,
    pub(super) loss_scale: LossScale,
    pub(super) weights: Weights,
    /// Only the words that the texts use are trained: these rows of the whole table.
    used_token_ids: Tensor,
    all_word_embeddings: Tensor,
    encoder: EncoderSpec,
    pub(super) policy: PrecisionPolicy,
    /// The mean loss of each step so far.
    pub(super) losses: Vec<f32>,
    pub(super) early_stopping: EarlyStopping,
}

pub struct StepReport {
    /// The tokens that this rank encoded.
    pub tokens: usize,
    /// What any rank has asked of the group.
    pub votes: Votes,
}

impl Trainer {
    pub fn new(
        encoder: &EncoderSpec,
        mut weights: Weights,
        mut config: TrainConfig,
        policy: PrecisionPolicy,
    ) -> Self {
        let used_token_ids = indices(config.tokens.compact(), tch::Device::Cpu);
        let used_rows = weights.tensors[WORDS].index_select(0, &used_token_ids);
        let all_word_embeddings = std::mem::replace(&mut weights.tensors[WORDS], used_rows);

        let head = config.loss.trained_tensors();
        let parameters = Parameters::new(&weights.tensors, head, policy);
        let (encoder_weights, head_weights) = parameters.weights();
        weights.tensors = encoder_weights;
        for (tensor, weight) in head.iter_mut().zip(head_weights) {
            *tensor = weight.detach().set_requires_grad(true);
        }
        Self {
            batches: Batches::new(config.schedule.batch, config.seed, config.chains_examples),
            early_stopping: EarlyStopping::new(config.steps),
            passes: Passes::new(encoder, &weights, &parameters, policy),
            head_grads: parameters.grads().1,
            loss_scale: LossScale::new(policy.matmul_kind),
            config,
            parameters,
            weights,
            used_token_ids,
            all_word_embeddings,
            encoder: encoder.clone(),
            policy,
            losses: Vec::new(),
        }
    }

    pub fn steps(&self) -> u64 {
        self.early_stopping.steps()
    }

    pub fn losses(&self) -> &[f32] {
        &self.losses
    }

    pub fn steps_done(&self) -> u64 {
        self.losses.len() as u64
    }

    pub fn token_budget(&self) -> usize {
        self.config.token_budget
    }

    /// What a step sums over the ranks.
    pub fn gradient_bytes(&self) -> usize {
        4 * self.parameters.buffer.numel()
    }

    /// Takes the next step, or on an error changes nothing.
    pub fn step(&mut self, reducer: &mut dyn GradientReducer) -> Result<StepReport> {
        let step = self.steps_done();
        let batch = self.batches.at(step, &self.config.examples).to_vec();
        let (tokens, totals) = self.compute_valid_grads(&batch, step, reducer)?;
        let schedule = &self.config.schedule;
        // The mean over the whole batch, shortened to the clipping norm if it is longer.
        let clipped = schedule
            .clip_norm
            .map_or(0.0, |limit| f64::from(totals.grad_norm) / limit);
        let rate = schedule.rate(step, self.early_stopping);
        self.parameters
            .adamw(step, rate, clipped.max(batch.len() as f64), schedule);
        self.loss_scale.after_good_step();
        self.losses.push(totals.loss / batch.len() as f32);
        self.early_stopping = self.early_stopping.after(&self.losses, schedule);
        let votes = totals.flags.votes;
        Ok(StepReport { tokens, votes })
    }

    /// The seconds that one of this many ranks takes for its share of a batch, apart from the sum. It learns nothing.
    pub fn time_share(&mut self, ranks: usize) -> Result<f64> {
        let batch = self.batches.at(0, &self.config.examples).to_vec();
        self.compute_valid_grads(&batch, 0, &mut LoneRank(ranks))?;
        let start = Instant::now();
        self.compute_valid_grads(&batch, 0, &mut LoneRank(ranks))?;
        Ok(start.elapsed().as_secs_f64())
    }

    /// All ranks read the same totals, so all try again together.
    pub(super) fn compute_valid_grads(
        &mut self,
        batch: &[Example],
        step: u64,
        reducer: &mut dyn GradientReducer,
    ) -> Result<(usize, Totals)> {
        loop {
            let tokens = self.compute_grads(batch, step, reducer)?;
            let totals = self.parameters.read_totals();
            if totals.flags.is_incomplete {
                continue;
            } else if totals.loss.is_finite() && totals.grad_norm.is_finite() {
                return Ok((tokens, totals));
            } else if totals.loss.is_finite() && totals.flags.can_rescale {
                self.loss_scale.after_overflow();
                continue;
            }
            let message = format!("the loss stopped being a number at step {}", step + 1);
            let hint = match self.loss_scale.factor() {
                Some(_) => "lower --learning-rate, or pass --precision float32",
                None => "lower --learning-rate, or check the encoder's weights",
            };
            return Err(InputError::new(message, hint).into());
        }
    }

    /// Returns the tokens that this rank encoded.
    fn compute_grads(
        &mut self,
        batch: &[Example],
        step: u64,
        reducer: &mut dyn GradientReducer,
    ) -> Result<usize> {
        let cost = |example: &Example| self.cost(example);
        let share = batches::local_batch(batch, cost, reducer.rank(), reducer.size());
        let mut unsent = self.parameters.buckets(&self.encoder.architecture);
        let tokens =
            match catch_panic(|| self.accumulate_local_batch(share, step, reducer, &mut unsent)) {
                Ok(tokens) => Some(tokens?),
                Err(error) => self.halve_token_budget(share, &error).map(|()| None)?,
            };
        let summed = reducer.votes().and_then(|votes| {
            self.parameters.set_flags(Flags {
                votes,
                is_incomplete: tokens.is_none(),
                can_rescale: self.loss_scale.can_fall(),
            });
            for bucket in unsent {
                reducer.start_sum(&self.parameters.unscaled(bucket, self.loss_scale.factor()));
            }
            reducer.finish_sums()
        });
        summed.inspect_err(|_| self.reallocate_grads())?;
        Ok(tokens.unwrap_or(0))
    }

    fn cost(&self, example: &Example) -> usize {
        example
            .texts()
            .map(|text| self.config.tokens.of(text).len())
            .sum()
    }

    fn micro_batches<'a>(&self, share: &'a [Example]) -> Vec<&'a [Example]> {
        let shares_texts = self.config.schedule.dropout == 0.0;
        // A text that the example before holds too is usually encoded once.
        let costs: Vec<usize> = (0..share.len())
            .map(|place| {
                let before = place.checked_sub(1).filter(|_| shares_texts);
                let is_new = |text: &usize| before.is_none_or(|before| !share[before].holds(*text));
                let new = share[place].texts().filter(is_new);
                new.map(|text| self.config.tokens.of(text).len()).sum()
            })
            .collect();
        let mut rest = share;
        split_by_budget(&costs, self.config.token_budget, |&cost| cost)
            .filter_map(|run| rest.split_off(..run.len()))
            .collect()
    }

    /// Starts the sums of all buckets but the last, and takes those from `unsent`.
    fn accumulate_local_batch(
        &mut self,
        share: &[Example],
        step: u64,
        reducer: &mut dyn GradientReducer,
        unsent: &mut Vec<Range<i64>>,
    ) -> Result<usize> {
        let first_seed = batches::dropout_seed(self.config.seed, step, reducer.rank());
        let (micro_batches, mut tokens) = (self.micro_batches(share), 0);
        self.parameters.zero_grad();
        for (place, examples) in micro_batches.iter().enumerate() {
            reducer.votes()?;
            let (is_last, loss_scale) =
                (place + 1 == micro_batches.len(), self.loss_scale.factor());
            let after_bucket = |parameters: &Parameters| {
                if is_last && unsent.len() > 1 {
                    reducer.start_sum(&parameters.unscaled(unsent.remove(0), loss_scale));
                }
            };
            tokens += self.accumulate(examples, first_seed ^ place as i64, after_bucket)?;
        }
        Ok(tokens)
    }

    /// Fails unless the `error` is a lack of memory that smaller micro-batches can help.
    fn halve_token_budget(&mut self, share: &[Example], error: &str) -> Result<()> {
        let costs = || share.iter().map(|example| self.cost(example));
        let used = self.config.token_budget.min(costs().sum());
        ensure!(is_out_of_memory(error), "the step failed: {error}");
        ensure!(
            Some(used) > costs().min(),
            "there is no memory for even one example: {error}"
        );
        self.config.token_budget = used / 2;
        self.passes.graphs.forget();
        Ok(())
    }

    /// A sum that was given up may still be running, and must write to nothing that is read again.
    fn reallocate_grads(&mut self) {
        self.passes.graphs.forget();
        self.parameters.buffer = self.parameters.buffer.zeros_like();
        let uses_graphs = self.passes.graphs.is_enabled;
        self.passes = Passes::new(&self.encoder, &self.weights, &self.parameters, self.policy);
        self.passes.graphs.is_enabled = uses_graphs;
        self.head_grads = self.parameters.grads().1;
    }

    /// Adds one micro-batch's loss and gradients to the sums, and returns its number of tokens.
    fn accumulate(
        &mut self,
        examples: &[Example],
        dropout_seed: i64,
        mut after_bucket: impl FnMut(&Parameters),
    ) -> Result<usize> {
        let dropout = self.config.schedule.dropout;
        // A text is encoded once however many examples hold it, unless each needs its own dropout.
        let (mut texts, mut places) = (Vec::new(), HashMap::new());
        let rows: Vec<usize> = examples
            .iter()
            .flat_map(Example::texts)
            .map(|text| {
                if dropout > 0.0 || !places.contains_key(&text) {
                    places.insert(text, texts.len());
                    texts.push(text);
                }
                places[&text]
            })
            .collect();

        // Adds the loss and the head's gradients, and gives the gradient of the vectors.
        let loss_gradient = |pooled: Tensor| {
            let pooled = pooled.set_requires_grad(true);
            let vectors = self
                .config
                .projections
                .apply(&pooled)
                .index_select(0, &indices(rows.iter().copied(), pooled.device()));
            let loss = self.config.loss.sum(&vectors, examples, dropout);
            let trained = self.config.loss.trained_tensors();
            let inputs: Vec<&Tensor> = trained.iter().chain([&pooled]).collect();
            let mut gradients = Tensor::run_backward(&[&loss], &inputs, false, false);
            for (sum, gradient) in self.head_grads.iter_mut().zip(&gradients) {
                *sum += gradient;
            }
            self.parameters.add_loss(&loss.detach());
            let grad_pooled = gradients.pop().expect("the vectors are the last input");
            match self.loss_scale.factor() {
                Some(scale) => grad_pooled * scale,
                None => grad_pooled,
            }
        };
        let batch = MicroBatch {
            tokens: &self.config.tokens,
            texts: &texts,
            dropout,
            dropout_seed,
        };
        (self.passes).run(&batch, loss_gradient, || after_bucket(&self.parameters))?;
        Ok(BatchShape::of(batch.tokens, &texts).tokens)
    }

    /// The encoder with its whole table of words again, and the loss with its head.
    pub fn finish(self) -> (Weights, Loss) {
        let Self {
            mut weights,
            mut all_word_embeddings,
            ..
        } = self;
        // What weight decay would have made of the rows that no text uses.
        let schedule = &self.config.schedule;
        all_word_embeddings *= (0..self.early_stopping.steps())
            .map(|step| 1.0 - schedule.rate(step, self.early_stopping) * schedule.weight_decay)
            .product::<f64>();
        let trained_rows = weights.tensors[WORDS].to_device(tch::Device::Cpu);
        weights.tensors[WORDS] =
            all_word_embeddings.index_copy_(0, &self.used_token_ids, &trained_rows);
        (weights, self.config.loss)
    }
}
