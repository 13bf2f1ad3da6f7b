//! The training step, shaped for any number of ranks.
//!
//! A step's batch follows from the seed and the step's number. Each rank adds up the gradients of its
//! share in one flat buffer; then come one sum over the ranks, one check on the host, and AdamW.

mod batches;
mod loss;
mod parameters;
mod replay;
mod reporter;
mod state;
#[cfg(test)]
mod tests;

use std::collections::HashMap;

use anyhow::{Result, ensure};
use cctop_common::InputError;
use cctop_common::model::Encoder;
use cctop_common::schedule::{Pace, Schedule};
use tch::Tensor;

pub use batches::Example;
pub use loss::Loss;
pub use reporter::Reporter;

use crate::bridge::caught;
use crate::device::Arithmetic;
use crate::encoder::{Bert, Checkpoint, Size, Tokens, WORDS, runs_within};
use crate::tensors::indices;
use batches::Batches;
use parameters::Parameters;
use replay::Recordings;

/// How CUDA's allocator, cuBLAS, the CPU's allocator and C++ say it.
const OUT_OF_MEMORY: [&str; 4] = [
    "out of memory",
    "ALLOC_FAILED",
    "allocate memory",
    "bad_alloc",
];

/// The ranks that train together.
pub trait Group {
    fn rank(&self) -> usize;
    fn size(&self) -> usize;
    /// Replaces every rank's `buffer` by the sum of all. On an error, the step must be redone.
    fn sum(&mut self, buffer: &mut Tensor) -> Result<()>;

    /// What this rank wants. It is asked between micro-batches, and fails if the step is to be given up.
    fn votes(&mut self) -> Result<Votes> {
        Ok(Votes::default())
    }
}

/// What is to happen after a step. They travel with the gradients, so one rank's wish binds all at the same step.
#[derive(Clone, Copy, Default)]
pub struct Votes {
    pub pause: bool,
    pub checkpoint: bool,
}

pub struct Alone;

impl Group for Alone {
    fn rank(&self) -> usize {
        0
    }

    fn size(&self) -> usize {
        1
    }

    fn sum(&mut self, _: &mut Tensor) -> Result<()> {
        Ok(())
    }
}

/// What a training stage is to learn, and how.
pub struct Course {
    pub tokens: Tokens,
    pub examples: Vec<Example>,
    /// Whether examples that share a text go in one batch.
    pub in_trails: bool,
    pub loss: Loss,
    pub schedule: Schedule,
    pub steps: u64,
    pub seed: u64,
    pub token_budget: usize,
}

pub struct Trainer {
    course: Course,
    batches: Batches,
    parameters: Parameters,
    bert: Bert,
    gradient_sums: Bert,
    head_gradient_sums: Vec<Tensor>,
    recordings: Recordings,
    checkpoint: Checkpoint,
    /// Only the words that the texts use are trained: these rows of the whole table.
    used_words: Tensor,
    all_words: Tensor,
    encoder: Encoder,
    arithmetic: Arithmetic,
    /// The mean loss of each step so far.
    losses: Vec<f32>,
    pace: Pace,
}

pub struct StepReport {
    /// This rank's.
    pub tokens: usize,
    /// All ranks'.
    pub votes: Votes,
}

impl Trainer {
    pub fn new(
        encoder: &Encoder,
        mut checkpoint: Checkpoint,
        mut course: Course,
        arithmetic: Arithmetic,
    ) -> Self {
        let used_words = indices(course.tokens.compact(), tch::Device::Cpu);
        let used_rows = checkpoint.tensors[WORDS].index_select(0, &used_words);
        let all_words = std::mem::replace(&mut checkpoint.tensors[WORDS], used_rows);

        let head = course.loss.trained_tensors();
        let parameters = Parameters::new(&checkpoint.tensors, head, arithmetic);
        let (weights, head_weights) = parameters.weights();
        checkpoint.tensors = weights;
        for (tensor, weight) in head.iter_mut().zip(head_weights) {
            *tensor = weight.detach().set_requires_grad(true);
        }
        let (gradient_sums, head_gradient_sums) = parameters.gradient_sums();
        Self {
            batches: Batches::new(course.schedule.batch, course.seed, course.in_trails),
            pace: Pace::new(course.steps),
            bert: Bert::new(
                encoder,
                arithmetic,
                parameters.working(checkpoint.kinds(arithmetic)),
            ),
            gradient_sums: Bert::new(encoder, arithmetic, gradient_sums),
            head_gradient_sums,
            recordings: Recordings::new(
                arithmetic.has_flash_attention() && course.schedule.dropout == 0.0,
            ),
            course,
            parameters,
            checkpoint,
            used_words,
            all_words,
            encoder: encoder.clone(),
            arithmetic,
            losses: Vec::new(),
        }
    }

    pub fn steps(&self) -> u64 {
        self.pace.steps()
    }

    pub fn losses(&self) -> &[f32] {
        &self.losses
    }

    pub fn steps_done(&self) -> u64 {
        self.losses.len() as u64
    }

    pub fn token_budget(&self) -> usize {
        self.course.token_budget
    }

    /// Takes the next step, or on an error changes nothing.
    pub fn step(&mut self, group: &mut dyn Group) -> Result<StepReport> {
        let step = self.steps_done();
        let (batch_size, tokens) = self.sum_gradients(step, group)?;
        let (loss_sum, squared_norm, votes) = self.parameters.read_back();
        if !(loss_sum.is_finite() && squared_norm.is_finite()) {
            let message = format!("the loss stopped being a number at step {}", step + 1);
            return Err(InputError::new(
                message,
                "lower --learning-rate, or check the encoder's weights",
            )
            .into());
        }
        let schedule = &self.course.schedule;
        // The mean over the whole batch, shortened to the clipping norm if it is longer.
        let clipped = schedule
            .clip_norm
            .map_or(0.0, |limit| f64::from(squared_norm).sqrt() / limit);
        let rate = schedule.rate(step, self.pace);
        self.parameters
            .adamw(step, rate, clipped.max(batch_size as f64), schedule);
        self.losses.push(loss_sum / batch_size as f32);
        self.pace = self.pace.after(&self.losses, schedule);
        Ok(StepReport { tokens, votes })
    }

    /// Returns the size of the whole batch, and the tokens that this rank encoded.
    fn sum_gradients(&mut self, step: u64, group: &mut dyn Group) -> Result<(usize, usize)> {
        let batch = self.batches.at(step, &self.course.examples).to_vec();
        let share = batches::share(
            &batch,
            |example| self.cost(example),
            group.rank(),
            group.size(),
        );
        let tokens = loop {
            match caught(|| self.sum_share(share, step, group)) {
                Ok(tokens) => break tokens?,
                Err(error) => self.halve_token_budget(share, &error)?,
            }
        };
        self.parameters.add_votes(group.votes()?);
        if let Err(error) = group.sum(&mut self.parameters.sums) {
            self.renew_sums();
            return Err(error);
        }
        Ok((batch.len(), tokens))
    }

    fn cost(&self, example: &Example) -> usize {
        example
            .texts()
            .map(|text| self.course.tokens.of(text).len())
            .sum()
    }

    fn micro_batches<'a>(&self, share: &'a [Example]) -> Vec<&'a [Example]> {
        let shares_texts = self.course.schedule.dropout == 0.0;
        // A text that the example before holds too is usually encoded once.
        let costs: Vec<usize> = (0..share.len())
            .map(|place| {
                let before = place.checked_sub(1).filter(|_| shares_texts);
                let is_new = |text: &usize| before.is_none_or(|before| !share[before].holds(*text));
                let new = share[place].texts().filter(is_new);
                new.map(|text| self.course.tokens.of(text).len()).sum()
            })
            .collect();
        let mut rest = share;
        runs_within(&costs, self.course.token_budget, |&cost| cost)
            .filter_map(|run| rest.split_off(..run.len()))
            .collect()
    }

    fn sum_share(&mut self, share: &[Example], step: u64, group: &mut dyn Group) -> Result<usize> {
        let micro_batches = self.micro_batches(share);
        if self.course.schedule.dropout > 0.0 {
            tch::manual_seed(batches::dropout_seed(self.course.seed, step, group.rank()));
        }
        self.parameters.clear_sums();
        micro_batches
            .into_iter()
            .map(|examples| group.votes().map(|_| self.accumulate(examples)))
            .sum()
    }

    /// Fails unless the `error` is a lack of memory that smaller micro-batches can help.
    fn halve_token_budget(&mut self, share: &[Example], error: &str) -> Result<()> {
        let costs = || share.iter().map(|example| self.cost(example));
        let used = self.course.token_budget.min(costs().sum());
        ensure!(
            OUT_OF_MEMORY.iter().any(|sign| error.contains(sign)),
            "the step failed: {error}"
        );
        ensure!(
            Some(used) > costs().min(),
            "there is no memory for even one example: {error}"
        );
        self.course.token_budget = used / 2;
        self.recordings.forget();
        Ok(())
    }

    /// A sum that was given up may still be running, and must write to nothing that is read again.
    fn renew_sums(&mut self) {
        self.recordings.forget();
        self.parameters.sums = self.parameters.sums.zeros_like();
        let (encoder_sums, head_sums) = self.parameters.gradient_sums();
        self.gradient_sums = Bert::new(&self.encoder, self.arithmetic, encoder_sums);
        self.head_gradient_sums = head_sums;
    }

    /// Adds one micro-batch's loss and gradients to the sums, and returns its number of tokens.
    fn accumulate(&mut self, examples: &[Example]) -> usize {
        let dropout = self.course.schedule.dropout;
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

        let (bert, sums, tokens) = (&self.bert, &mut self.gradient_sums, &self.course.tokens);
        let size = Size::of(tokens, &texts);
        let pack = |size| bert.pack_to(size, tokens, &texts);
        // Adds the loss and the head's gradients, and gives the gradient of the vectors.
        let mut judge = |pooled: Tensor| {
            let pooled = pooled.set_requires_grad(true);
            let vectors = pooled.index_select(0, &indices(rows.iter().copied(), pooled.device()));
            let loss = self.course.loss.sum(&vectors, examples, dropout);
            let trained = self.course.loss.trained_tensors();
            let inputs: Vec<&Tensor> = trained.iter().chain([&pooled]).collect();
            let mut gradients = Tensor::run_backward(&[&loss], &inputs, false, false);
            for (sum, gradient) in self.head_gradient_sums.iter_mut().zip(&gradients) {
                *sum += gradient;
            }
            self.parameters.add_loss(&loss.detach());
            gradients.pop().expect("the vectors are the last input")
        };
        if let Some(recording) = self.recordings.load(size, pack, bert, sums) {
            let of_pooled = judge(recording.forward(texts.len()));
            recording.backward(&of_pooled);
        } else {
            let batch = pack(size);
            let (pooled, tape) = bert.forward(&batch, dropout);
            bert.backward(&batch, tape, &judge(pooled), sums);
        }
        size.tokens
    }

    /// The encoder with its whole table of words again, and the loss with its head.
    pub fn finish(self) -> (Checkpoint, Loss) {
        let Self {
            mut checkpoint,
            mut all_words,
            ..
        } = self;
        // What weight decay would have made of the rows that no text uses.
        let schedule = &self.course.schedule;
        all_words *= (0..self.pace.steps())
            .map(|step| 1.0 - schedule.rate(step, self.pace) * schedule.weight_decay)
            .product::<f64>();
        let trained_rows = checkpoint.tensors[WORDS].to_device(tch::Device::Cpu);
        checkpoint.tensors[WORDS] = all_words.index_copy_(0, &self.used_words, &trained_rows);
        (checkpoint, self.course.loss)
    }
}
