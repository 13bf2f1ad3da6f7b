//! The recipes: from texts and answers, and perhaps an earlier model, to a model.

use anyhow::Context;
use cctop_common::Digest;
use cctop_common::job::TrainJob;
use cctop_common::job::output::{
    ClusterOutput, DescribeOutput, Output, PairScoreOutput, PredictParentOutput, TrainOutput,
};
use cctop_common::job::phases::{EvalSet, ValidationRounds};
use cctop_common::job::schedule::Schedule;
use cctop_common::job::task::{
    ClusterMethod, ClusterTask, DescribeTask, Objective, Task, TopicMapping, TrainTask,
};
use cctop_common::job::update::{Parent, ParentRef};
use cctop_common::model::{EncoderSpec, HeadKind, TuningTrial};
use cctop_common::options::Recipe;

use super::{Plan, Stop, vectors, words};

/// The paper's number of outputs for overclustering.
const OVERCLUSTERING_OUTPUTS: usize = 30;
/// The "same" answers for each topic at which contrastive fine-tuning runs at its full learning rate.
const SAME_ANSWERS_FOR_FULL_RATE: f64 = 20.0;
/// Weaker contrastive fine-tuning is not worth its time before self-training.
const MIN_CONTRASTIVE_STRENGTH: f64 = 0.2;
/// Keeps a later round's seed apart from another trial's.
const SEEDS_IN_A_ROUND: u64 = 1 << 32;
const SELF_TRAINING_TITLE: &str = "Teaching the topics";

/// What a recipe has gathered about one model so far.
pub(super) struct RecipeState<'j> {
    pub job: &'j TrainJob,
    lineage: Option<ParentRef>,
    /// The model being updated. The paper's recipe starts from its head, and a small update keeps that head.
    parent: Option<Parent>,
    parent_vectors: Vec<Digest>,
    pub early_stop: Option<(ValidationRounds, &'j EvalSet)>,
    /// The held-out pairs' agreement after each round.
    pub rounds: Vec<f64>,
    /// See [`DescribeTask::losses`].
    pub losses: Vec<(String, Digest)>,
    /// See [`DescribeTask::trial`].
    pub trial: Option<TuningTrial>,
    /// See [`DescribeTask::frozen_pseudo_labels`].
    pub frozen_pseudo_labels: Option<Digest>,
}

/// A finished model.
pub(super) struct FinishedModel<'a> {
    pub output: &'a Output,
    pub parent: Parent,
}

/// An encoder and a head, ready to be described.
pub(super) struct Trained {
    pub encoder: EncoderSpec,
    head_kind: Option<HeadKind>,
    pub head: Digest,
    pub pseudo_labels: Option<Digest>,
    /// The number of topics that clustering found.
    topics: u64,
}

impl Trained {
    fn kept(parent: &Parent, pseudo_labels: Option<Digest>) -> Self {
        Self {
            encoder: parent.encoder.clone(),
            head_kind: None,
            head: parent.head,
            pseudo_labels,
            topics: 0,
        }
    }

    fn new(training: &TrainTask, trained: TrainOutput, kind: HeadKind) -> Result<Self, Stop> {
        Ok(Self {
            encoder: training.encoder.with_weights(trained.weights),
            head_kind: Some(kind),
            head: trained.head.context("training gave no head")?,
            pseudo_labels: None,
            topics: 0,
        })
    }
}

impl<'j> RecipeState<'j> {
    pub fn new(job: &'j TrainJob) -> Self {
        Self {
            job,
            lineage: None,
            parent: None,
            parent_vectors: Vec::new(),
            early_stop: None,
            rounds: Vec::new(),
            losses: Vec::new(),
            trial: None,
            frozen_pseudo_labels: None,
        }
    }

    /// From 0 to 1. Many answers about few topics can move the space to the user's view. A few answers
    /// about each of many topics are only learnt by heart, which bends the space around their texts.
    fn contrastive_strength(&self, initial: &Trained) -> f64 {
        (self.job.same_answers as f64 / initial.topics.max(1) as f64 / SAME_ANSWERS_FOR_FULL_RATE)
            .min(1.0)
    }

    fn training(&self, from: &EncoderSpec, objective: Objective, schedule: Schedule) -> TrainTask {
        let job = self.job;
        TrainTask {
            encoder: from.clone(),
            shards: job.shards(),
            supervision: job.supervision,
            objective,
            schedule: schedule.with_overrides(&job.learning.tuning),
            precision: job.learning.precision,
            seed: job.learning.seed,
        }
    }
}

impl<'a> Plan<'a> {
    pub(super) fn model(
        &mut self,
        id: Digest,
        state: &mut RecipeState,
    ) -> Result<FinishedModel<'a>, Stop> {
        let model = self.learn(state)?;
        self.describe(id, state, model)
    }

    pub(super) fn update(
        &mut self,
        id: Digest,
        state: &mut RecipeState,
        parent: &Parent,
        learns: bool,
    ) -> Result<FinishedModel<'a>, Stop> {
        let job = state.job;
        let seen = self.embed_unmapped(&parent.encoder, &job.shards(), job.learning.precision)?;
        let task = Task::PredictParent {
            parent: parent.clone(),
            vectors: vectors(&seen),
            words: words(&seen),
            shards: job.shards(),
        };
        state.lineage = Some(ParentRef {
            topics: parent.topics,
            parent_predictions: self
                .single("Asking the old model", task)?
                .parse::<PredictParentOutput>()?
                .predictions,
        });
        state.parent = Some(parent.clone());
        state.parent_vectors = vectors(&seen);
        if learns {
            return self.model(id, state);
        }
        self.describe(id, state, Trained::kept(parent, None))
    }

    pub(super) fn fine_tune_and_embed(&mut self, state: &mut RecipeState) -> Result<(), Stop> {
        let job = state.job;
        let initial = self.cluster(state, &job.encoder, ClusterMethod::ForTuning)?;
        let strength = state.contrastive_strength(&initial);
        let fine_tuned = self.contrastive(state, strength)?;
        self.embed(&fine_tuned, &job.shards(), job.learning.precision)?;
        Ok(())
    }

    fn learn(&mut self, state: &mut RecipeState) -> Result<Trained, Stop> {
        let (learning, encoder) = (&state.job.learning, &state.job.encoder);
        match learning.recipe {
            Recipe::Default if learning.frozen => {
                self.cluster(state, encoder, ClusterMethod::Frozen)
            }
            Recipe::Default => match &state.job.validation {
                Some(validation) => self.tune_if_it_helps(state, validation),
                None => self.tune(state),
            },
            Recipe::Kmeans => self.cluster(state, encoder, ClusterMethod::Kmeans),
            Recipe::CcTop => {
                let outputs = learning.head_size.or(learning.num_topics);
                let objective = Objective::Paper {
                    loss: learning.loss.unwrap_or_default(),
                    outputs: outputs.unwrap_or(OVERCLUSTERING_OUTPUTS),
                    head: state.parent.as_ref().map(|parent| parent.head),
                };
                let training = state.training(encoder, objective, Schedule::paper());
                self.finish("Training", state, training, HeadKind::Perceptron)
            }
            Recipe::Supervised => {
                let schedule = Schedule::supervised(&encoder.architecture);
                let training = state.training(encoder, Objective::Supervised, schedule);
                self.finish("Training", state, training, HeadKind::Perceptron)
            }
        }
    }

    pub(super) fn tune(&mut self, state: &mut RecipeState) -> Result<Trained, Stop> {
        let encoder = &state.job.encoder;
        let mut clustered = self.cluster(state, encoder, ClusterMethod::ForTuning)?;
        let strength = state.contrastive_strength(&clustered);
        if clustered.head_kind.is_some() && strength >= MIN_CONTRASTIVE_STRENGTH {
            let fine_tuned = self.contrastive(state, strength)?;
            clustered = self.cluster(state, &fine_tuned, ClusterMethod::ForTuning)?;
        }
        if clustered.head_kind.is_none() {
            return Ok(clustered);
        }
        let objective = Objective::SelfTraining {
            pseudo_labels: clustered
                .pseudo_labels
                .expect("clustering gives pseudo-labels"),
            head: clustered.head,
        };
        let schedule = Schedule::self_training(&encoder.architecture);
        let training = state.training(&clustered.encoder, objective, schedule);
        Ok(Trained {
            pseudo_labels: clustered.pseudo_labels,
            ..self.finish(SELF_TRAINING_TITLE, state, training, HeadKind::Prototypes)?
        })
    }

    fn contrastive(&mut self, state: &mut RecipeState, strength: f64) -> Result<EncoderSpec, Stop> {
        let encoder = &state.job.encoder;
        let texts = state.job.shards().iter().map(|shard| shard.texts).sum();
        let mut schedule = Schedule::contrastive(&encoder.architecture).limited_to_texts(texts);
        schedule.learning_rate *= strength;
        let training = state.training(encoder, Objective::Contrastive, schedule);
        let title = "Shaping the space";
        let fine_tuned: TrainOutput = self.single(title, Task::Train(training))?.parse()?;
        state.losses.push((title.into(), fine_tuned.losses));
        Ok(encoder.with_weights(fine_tuned.weights))
    }

    pub(super) fn cluster(
        &mut self,
        state: &mut RecipeState,
        encoder: &EncoderSpec,
        method: ClusterMethod,
    ) -> Result<Trained, Stop> {
        let job = state.job;
        let embedded = self.embed(encoder, &job.shards(), job.learning.precision)?;
        let task = ClusterTask {
            vectors: vectors(&embedded),
            words: words(&embedded),
            width: encoder.width(),
            supervision: job.supervision,
            method,
            num_topics: job.learning.num_topics,
            seed: job.learning.seed,
            lineage: state.lineage,
        };
        let output = self.single("Finding the topics", Task::Cluster(task))?;
        let clusters = match output.parse()? {
            ClusterOutput::Found(clusters) => clusters,
            ClusterOutput::ParentKept { pseudo_labels } => {
                let parent = state
                    .parent
                    .as_ref()
                    .context("there is no parent to keep")?;
                state.losses.clear();
                return Ok(Trained::kept(parent, Some(pseudo_labels)));
            }
        };
        let losses = clusters
            .losses
            .map(|blob| (SELF_TRAINING_TITLE.into(), blob));
        state.losses.extend(losses);
        Ok(Trained {
            encoder: EncoderSpec {
                dense: clusters.dense,
                ..encoder.clone()
            },
            head_kind: Some(HeadKind::Prototypes),
            head: clusters.head,
            pseudo_labels: Some(clusters.pseudo_labels),
            topics: clusters.topics,
        })
    }

    /// A recipe's last training stage: whole, or else in rounds of which the best is kept.
    fn finish(
        &mut self,
        title: &str,
        state: &mut RecipeState,
        mut training: TrainTask,
        head_kind: HeadKind,
    ) -> Result<Trained, Stop> {
        let Some((ValidationRounds { rounds, patience }, held_out)) = state.early_stop else {
            let trained: TrainOutput =
                self.single(title, Task::Train(training.clone()))?.parse()?;
            state.losses.push((title.into(), trained.losses));
            return Trained::new(&training, trained, head_kind);
        };
        let rounds = rounds.max(1);
        training.schedule = training.schedule.round(rounds);
        let mut best: Option<(f64, u64, Trained)> = None;
        let earlier_stages = state.losses.len();
        for round in 1..=rounds {
            let numbered = format!("{title}, round {round} of {rounds}");
            let trained: TrainOutput = self
                .single(&numbered, Task::Train(training.clone()))?
                .parse()?;
            state.losses.push((title.into(), trained.losses));
            let model = Trained::new(&training, trained, head_kind)?;
            let topics = TopicMapping::OneForEachRow(head_kind);
            let (encoder, precision) = (&model.encoder, training.precision);
            let scored = self.score(encoder, model.head, topics, held_out, precision)?;
            let agreement = scored.parse::<PairScoreOutput>()?.agreement;
            state.rounds.push(agreement);

            training.encoder = model.encoder.clone();
            training.seed = training.seed.wrapping_add(SEEDS_IN_A_ROUND);
            match &mut training.objective {
                Objective::SelfTraining { head, .. } => *head = model.head,
                Objective::Paper { head, .. } => *head = Some(model.head),
                Objective::Contrastive | Objective::Supervised => {}
            }
            match best {
                Some((most, since, _)) if agreement <= most && round - since >= patience => break,
                Some((most, ..)) if agreement <= most => {}
                _ => best = Some((agreement, round, model)),
            }
        }
        let (_, round, model) = best.expect("there is a first round");
        state.losses.truncate(earlier_stages + round as usize);
        Ok(model)
    }

    fn describe(
        &mut self,
        id: Digest,
        state: &RecipeState,
        model: Trained,
    ) -> Result<FinishedModel<'a>, Stop> {
        let job = state.job;
        let shards = job.described_shards(state.lineage.is_some());
        let embedded = self.embed_unmapped(&model.encoder, &shards, job.learning.precision)?;
        let description = DescribeTask {
            id,
            job: job.clone(),
            encoder: model.encoder.clone(),
            vectors: vectors(&embedded),
            words: words(&embedded),
            parent_vectors: (state.parent.as_ref())
                .filter(|_| state.parent_vectors != vectors(&embedded))
                .map(|parent| (parent.encoder.width(), state.parent_vectors.clone())),
            cut: embedded
                .iter()
                .take(job.sample.len())
                .map(|shard| shard.truncated)
                .sum(),
            head_kind: model.head_kind,
            head: model.head,
            pseudo_labels: model.pseudo_labels,
            losses: state.losses.clone(),
            trial: state.trial,
            frozen_pseudo_labels: state.frozen_pseudo_labels,
            lineage: state.lineage,
        };
        let output = self.single("Naming the topics", Task::Describe(description.into()))?;
        let DescribeOutput { head, topics } = output.parse()?;
        let parent = Parent {
            encoder: model.encoder,
            head,
            topics,
        };
        Ok(FinishedModel { output, parent })
    }
}
