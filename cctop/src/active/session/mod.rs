//! The query strategy, fed with vectors from jobs and kept up with the answers.

mod rounds;

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::Result;
use cctop_clustering::classify::zero_shot::ZeroShot;
use cctop_clustering::features::OwnedFeatures;
use cctop_clustering::infer::previous::PreviousModel;
use cctop_clustering::novelty::RowStatus;
use cctop_common::Digest;
use cctop_common::cleaning::Cleaner;
use cctop_common::job::Job;
use cctop_common::job::output::Output;
use cctop_common::model::{Classifier, EncoderSpec, Model};
use cctop_common::options::{Learning, Recipe};
use cctop_tables::pairs::{AnswerRow, AnswerRows};
use cctop_tables::texts::Corpus;
use ndarray::{ArrayView2, Axis};

use super::classes::Choice;
use super::request::AskRequest;
use super::round::{Round, RowIndex};
use crate::client::JobInputs;
use crate::client::Session;
use crate::data::predictions::{features, scored_texts, unit_vectors};
use crate::data::replay_buffer::{ReplayBuffer, identity};
use crate::data::training_set::TrainingSet;
use crate::encoders::load_model;
pub use rounds::Indexed;

/// The encoder is first tuned at this many answers, and again whenever they have grown by half.
const FIRST_TUNING: usize = 100;
const MIN_ROUND: usize = 50;

/// Chooses questions, from the vectors of the texts and the answers so far.
pub struct ActiveSession {
    pub request: AskRequest,
    /// Whether questions may be about the texts that the model keeps.
    pub asks_about_exemplars: bool,
    pub encoder: EncoderSpec,
    pub cleaner: Arc<Cleaner>,
    pub model: Option<Model>,
    classifier: Option<Classifier>,
    pub corpus: Arc<Corpus>,
    answers: Vec<AnswerRow>,
    /// How many of the first answers came with the model.
    given: usize,
    replay_buffer: Option<ReplayBuffer>,
    job_inputs: JobInputs,
    workers: Option<Session>,
    /// With the number of answers at which it ends.
    round: Option<(Round, usize)>,
    /// The largest sample whose truncated texts have been reported.
    reported_sample: usize,
}

/// The vectors of a sample of the texts, and then of answered ones from outside it.
pub struct Embedded {
    pub features: Arc<OwnedFeatures>,
    pub rows: Arc<RowIndex>,
    /// The answers whose texts found no room.
    pub left_out: usize,
    /// The number of answers at which the encoder is to be tuned.
    pub ends_at: usize,
}

impl ActiveSession {
    /// Starts no worker until a question is wanted. A model's texts must be in the corpus.
    pub fn prepare(
        request: &AskRequest,
        corpus: Arc<Corpus>,
        answers: Vec<AnswerRow>,
    ) -> Result<Self> {
        let AskRequest {
            options, context, ..
        } = request;
        let mut job_inputs = JobInputs::new(context)?;
        let mut own_classifier = None;
        let (encoder, model, replay_buffer) = match &options.model {
            Some(folder) => {
                let (model, classifier) =
                    load_model(folder, &options.texts, &mut job_inputs, context)?;
                let mut own = Corpus::default();
                let replay_buffer = ReplayBuffer::read(folder, &model, &mut own, context)?
                    .renumbered(|text| corpus.find(&own.texts[text].text));
                let encoder = EncoderSpec {
                    dense: None,
                    normalize: true,
                    ..classifier.encoder.clone()
                };
                own_classifier = Some(classifier);
                (encoder, Some(model), Some(replay_buffer))
            }
            None => (request.load_encoder(&corpus, &mut job_inputs)?, None, None),
        };
        let given = replay_buffer
            .iter()
            .flat_map(|replay_buffer| &replay_buffer.answers);
        let given: Vec<AnswerRow> = given.filter(|pair| !pair.test).cloned().collect();
        let mut this = Self {
            request: request.clone(),
            asks_about_exemplars: true,
            corpus,
            given: given.len(),
            answers: given,
            model,
            classifier: own_classifier,
            replay_buffer,
            cleaner: Cleaner::new(&encoder.cleaning.clone().unwrap_or_default())?.into(),
            encoder,
            job_inputs,
            workers: None,
            round: None,
            reported_sample: 0,
        };
        this.set_answers(answers);
        Ok(this)
    }

    /// Names what the next questions depend on, beside the corpus.
    pub fn digest(&self) -> Digest {
        let answers: Vec<_> = self
            .answers
            .iter()
            .map(|pair| (pair.a, pair.b, pair.same(), pair.topics(), &pair.by))
            .collect();
        Digest::of_work(&(
            answers,
            &self.encoder,
            self.replay_buffer.as_ref().map(ReplayBuffer::known),
            self.request.options.seed,
            self.request.options.tune,
            self.request.questions(),
            (
                &self.request.class_list,
                &self.request.aim,
                self.model.as_ref().map(Model::log),
            ),
        ))
    }

    /// The answers to train on, with the model's.
    pub fn answers(&self) -> &[AnswerRow] {
        &self.answers
    }

    pub fn answered(&self) -> usize {
        self.answers.len()
    }

    pub fn next(&mut self, count: usize) -> Result<Vec<AnswerRow>> {
        let answered = self.answers.len();
        let current = match self.round.take().filter(|(_, end)| answered < *end) {
            Some(current) => current,
            None => {
                let training_set = TrainingSet::with_exemplars(
                    &self.exemplars(usize::MAX),
                    &self.corpus,
                    &self.answers,
                    Recipe::Default,
                );
                let embedded = self.embed_training_set(training_set, true)?;
                // Picks replace the examples of a list's classes only from one round to the next.
                let renewal = self
                    .request
                    .class_list
                    .as_ref()
                    .map(|_| answered + (answered / 2).max(MIN_ROUND));
                (
                    self.round(&embedded),
                    embedded.ends_at.min(renewal.unwrap_or(usize::MAX)),
                )
            }
        };
        Ok(self.round.insert(current).0.next(count))
    }

    /// The topics for a pick of the latest [`next`](Self::next), likeliest first.
    pub fn choices(&self, text: usize) -> Vec<Choice> {
        self.round
            .as_ref()
            .map_or(Vec::new(), |(round, _)| round.choices(text))
    }

    /// Takes the answer to a question of the latest [`next`](Self::next).
    pub fn record(&mut self, answer: AnswerRow) {
        if let Some((round, _)) = &mut self.round {
            round.record(&answer, None);
        }
        self.answers.push(answer);
    }

    /// Replaces the answers from PAIRS, for the embeddings and rounds to come.
    pub fn replace_answers(&mut self, pairs: &AnswerRows) {
        self.set_answers(pairs.answers());
    }

    fn set_answers(&mut self, mut answers: Vec<AnswerRow>) {
        self.answers.truncate(self.given);
        let given: HashSet<_> = self.answers.iter().map(identity).collect();
        answers.retain(|pair| !pair.test && !given.contains(&identity(pair)));
        self.answers.extend(answers);
    }

    /// Leaves the texts' vectors in the store, where a later embedding finds those of whole shards.
    pub fn embed_ahead(&mut self, texts: &[usize]) -> Result<()> {
        let texts = texts
            .iter()
            .map(|&text| self.corpus.texts[text].text.as_str());
        let job = Job::Embed {
            shards: self.job_inputs.add_texts(texts)?,
            encoder: self.encoder.clone(),
            precision: Learning::default().precision,
        };
        self.run(&job).map(drop)
    }

    /// The first `sample` texts, and answered ones up to `limit` in all.
    pub fn embedded(&mut self, sample: usize, limit: usize, may_tune: bool) -> Result<Embedded> {
        let training_set = TrainingSet::with_limits(
            &self.exemplars(sample),
            &self.corpus,
            &self.answers,
            sample,
            limit,
        );
        self.embed_training_set(training_set, may_tune)
    }

    /// Stops the workers until they are next needed.
    pub fn stop_workers(&mut self) {
        self.workers = None;
    }

    /// Up to `count` of the model's own texts.
    fn exemplars(&self, count: usize) -> Vec<usize> {
        let exemplars = self.replay_buffer.iter().flat_map(ReplayBuffer::exemplars);
        exemplars.take(count).collect()
    }

    fn embed_training_set(
        &mut self,
        training_set: TrainingSet,
        may_tune: bool,
    ) -> Result<Embedded> {
        let gpus = self.workers()?.device.gpus;
        // The names of classes are embedded once, by the frozen encoder.
        let tunes =
            self.request.options.tune.unwrap_or(gpus > 0) && self.request.class_list.is_none();
        let tuned_on = if may_tune { self.answers.len() } else { 0 };
        let outputs = self.embed(&training_set, tunes && tuned_on >= FIRST_TUNING)?;
        let width = self.encoder.width();
        let features = Arc::new(features(self.workers()?, &outputs, width)?);
        let mut rows = RowIndex {
            of_text: training_set.texts.iter().copied().zip(0..).collect(),
            texts: training_set.texts,
            sampled: training_set.sampled,
            previous: None,
            zero_shot: self.zero_shot(
                features
                    .vectors
                    .slice_axis(Axis(0), (..training_set.sampled).into()),
            )?,
        };
        let shown = self.repaired_topics(&rows)?;
        if let Some(replay_buffer) = &self.replay_buffer {
            let has_row = |text| rows.of_text.contains_key(&text);
            let given = self.answers[..self.given]
                .iter()
                .filter(|pair| !pair.is_pick() && has_row(pair.a) && has_row(pair.b));
            let mut known = replay_buffer.row_statuses(&rows.texts);
            for (row, status) in known.iter_mut().enumerate() {
                if let (RowStatus::Known(topic @ Some(_)), Some(model)) = (status, &self.model)
                    && let Some(present) = topic.and_then(|learnt| model.resolve(learnt as u32))
                {
                    let now = shown.get(row).copied().unwrap_or(present);
                    // Inside a topic that is aimed at, everything is open.
                    *topic = topic
                        .filter(|_| now == present)
                        .or(Some(now as usize))
                        .filter(|_| !self.request.aim.contains(&now));
                }
            }
            let mut previous = PreviousModel::new(features.vectors.view(), known, given.count());
            previous.is_evidence = !replay_buffer.is_unsupervised();
            rows.previous = Some(previous);
        }
        let mut tunings =
            std::iter::successors(Some(FIRST_TUNING), |count| count.checked_add(count / 2));
        Ok(Embedded {
            features,
            left_out: training_set.left_out,
            rows: Arc::new(rows),
            ends_at: tunings
                .find(|&count| tunes && count > tuned_on)
                .unwrap_or(usize::MAX),
        })
    }

    /// Takes in the model's latest edits, and returns whether there were any.
    pub fn reload_model(&mut self) -> bool {
        let Some((folder, model)) = self.request.options.model.as_ref().zip(self.model.as_mut())
        else {
            return false;
        };
        let latest = Model::read(folder, &Default::default()).ok();
        let latest = latest.filter(|latest| latest.id == model.id && latest != model);
        latest.map(|latest| *model = latest).is_some()
    }

    /// Each row's topic, if the model has splits or moves. Otherwise the topics that it recorded hold.
    fn repaired_topics(&mut self, rows: &RowIndex) -> Result<Vec<u32>> {
        let repaired = self
            .model
            .as_ref()
            .filter(|model| !model.head.rules.is_empty());
        let Some((head, classifier)) = repaired
            .map(|model| model.head.clone())
            .zip(self.classifier.clone())
        else {
            return Ok(Vec::new());
        };
        let mut shards = Vec::new();
        for part in <[_; 2]>::from(rows.texts.split_at(rows.sampled)) {
            shards.extend(
                self.job_inputs.add_texts(
                    part.iter()
                        .map(|&text| self.corpus.texts[text].text.as_str()),
                )?,
            );
        }
        self.workers()?;
        let session = self.workers.as_mut().expect("it has just been started");
        let (scored, _) = scored_texts(
            session,
            (&classifier, Learning::default().precision),
            &shards,
            false,
            &self.job_inputs,
        )?;
        Ok(scored.topics(&head))
    }

    fn zero_shot(&mut self, sample: ArrayView2<f32>) -> Result<Option<ZeroShot>> {
        let Some(list) = &self.request.class_list else {
            return Ok(None);
        };
        let texts = Vec::from_iter(list.classes.iter().map(|class| class.text()));
        let shards = self
            .job_inputs
            .add_texts(texts.iter().map(String::as_str))?;
        let outputs = self.run(&Job::Embed {
            shards,
            encoder: self.encoder.clone(),
            precision: Learning::default().precision,
        })?;
        let names = unit_vectors(self.workers()?, &outputs, sample.ncols())?;
        Ok(Some(ZeroShot::fit(sample, names.view(), &[])))
    }

    fn embed(&mut self, training_set: &TrainingSet, tuned: bool) -> Result<Vec<Output>> {
        let learning = Learning {
            seed: self.request.options.seed,
            ..Learning::default()
        };
        let packed =
            training_set.job(&self.corpus, &self.encoder, &learning, &mut self.job_inputs)?;
        let outputs = self.run(&match tuned {
            true => Job::FineTune(packed.clone()),
            false => Job::Embed {
                shards: packed.shards(),
                encoder: packed.encoder.clone(),
                precision: learning.precision,
            },
        })?;
        if training_set.sampled > self.reported_sample {
            self.reported_sample = training_set.sampled;
            training_set.report_truncated(&packed, &outputs, &self.request.context);
        }
        Ok(outputs)
    }

    fn run(&mut self, job: &Job) -> Result<Vec<Output>> {
        self.workers()?;
        let session = self.workers.as_mut().expect("it has just been started");
        session.run(job, &self.job_inputs)
    }

    fn workers(&mut self) -> Result<&mut Session> {
        let session = match self.workers.take() {
            Some(session) => session,
            None => self.request.client.session(&self.request.context)?,
        };
        Ok(self.workers.insert(session))
    }
}
