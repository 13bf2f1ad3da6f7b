//! The chooser, fed with vectors from jobs and kept up with the answers.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;
use cctop_clustering::evidence::Answer;
use cctop_clustering::linalg::normalize_rows;
use cctop_clustering::questions::Chooser;
use cctop_common::job::Job;
use cctop_common::model::{DEFAULT_MAX_TOKENS, Encoder};
use cctop_common::options::{Learning, Recipe};
use cctop_common::pairs::{Pair, Pairs};
use cctop_common::task::{Output, VECTORS};
use cctop_common::texts::Corpus;
use cctop_common::{Digest, arrays};
use ndarray::Array2;

use super::Args;
use crate::material::Material;
use crate::parcel::Parcel;
use crate::session::Session;

/// The encoder is first tuned at this many answers, and again whenever they have grown by half.
const FIRST_TUNING: usize = 100;

pub struct Interview<'a> {
    pub args: &'a Args,
    pub encoder: Encoder,
    corpus: &'a Corpus,
    answers: Vec<Pair>,
    /// How many of the first answers came with the model.
    given: usize,
    parcel: Parcel,
    session: Option<Session>,
    /// With the number of answers at which it ends.
    round: Option<(Round, usize)>,
}

/// The vectors of a sample of the texts, and then of answered ones from outside it.
pub struct Space {
    pub vectors: Array2<f32>,
    pub rows: Arc<Rows>,
    pub sampled: usize,
    /// The answers whose texts found no room.
    pub left_out: usize,
    /// The number of answers at which the encoder is to be tuned.
    pub ends_at: usize,
}

/// Which text of the corpus each vector belongs to.
pub struct Rows {
    pub texts: Vec<usize>,
    of_text: HashMap<usize, usize>,
}

/// A stretch of questions over one set of vectors.
pub struct Round {
    pub chooser: Chooser,
    rows: Arc<Rows>,
}

impl Rows {
    fn answer(&self, (a, b): (usize, usize), same: bool) -> Option<Answer> {
        let (a, b) = (*self.of_text.get(&a)?, *self.of_text.get(&b)?);
        Some(Answer { a, b, same })
    }
}

impl Round {
    pub fn next(&mut self, count: usize) -> Vec<Pair> {
        let pair = |(a, b)| Pair::new(self.rows.texts[a], self.rows.texts[b], None);
        self.chooser.next(count).into_iter().map(pair).collect()
    }

    pub fn record(&mut self, texts: (usize, usize), same: bool) {
        if let Some(answer) = self.rows.answer(texts, same) {
            self.chooser.record(answer);
        }
    }
}

impl<'a> Interview<'a> {
    /// Starts no worker until a question is wanted.
    pub fn prepare(args: &'a Args, corpus: &'a Corpus, mut answers: Vec<Pair>) -> Result<Self> {
        answers.retain(|pair| !pair.test);
        let mut parcel = Parcel::new()?;
        let encoder = args
            .encoder
            .load_to_learn(DEFAULT_MAX_TOKENS, &mut parcel)?;
        Ok(Self {
            args,
            corpus,
            answers,
            given: 0,
            encoder,
            parcel,
            session: None,
            round: None,
        })
    }

    /// Names what the next questions depend on, beside the corpus.
    pub fn digest(&self) -> Digest {
        let answers: Vec<_> = self
            .answers
            .iter()
            .map(|pair| (pair.a, pair.b, pair.same))
            .collect();
        Digest::of_work(&(
            answers,
            &self.encoder,
            self.args.seed,
            self.args.tune,
            self.args.frozen,
        ))
    }

    pub fn answered(&self) -> usize {
        self.answers.len()
    }

    pub fn next(&mut self, count: usize) -> Result<Vec<Pair>> {
        let answered = self.answers.len();
        let current = match self.round.take().filter(|(_, end)| answered < *end) {
            Some(current) => current,
            None => {
                let material = Material::choose(self.corpus, &self.answers, Recipe::Default);
                let space = self.space_of(material, true)?;
                (self.round(space.vectors, space.rows), space.ends_at)
            }
        };
        Ok(self.round.insert(current).0.next(count))
    }

    /// Takes the answer to a question of the latest [`next`](Self::next).
    pub fn record(&mut self, answer: Pair) {
        if let (Some((round, _)), Some(same)) = (&mut self.round, answer.same) {
            round.record((answer.a, answer.b), same);
        }
        self.answers.push(answer);
    }

    /// Replaces the answers from PAIRS, for the spaces and rounds to come.
    pub fn restate(&mut self, pairs: &Pairs) {
        self.answers.truncate(self.given);
        (self.answers).extend(pairs.answers().into_iter().filter(|pair| !pair.test));
    }

    /// The answers about these rows, each with its pair unless it came with the model.
    pub fn answers_in(&self, rows: &Rows) -> impl Iterator<Item = (Answer, Option<&Pair>)> {
        self.answers.iter().enumerate().filter_map(|(place, pair)| {
            let answer = rows.answer((pair.a, pair.b), pair.same?)?;
            Some((answer, (place >= self.given).then_some(pair)))
        })
    }

    /// A chooser that starts from the answers so far.
    pub fn round(&self, vectors: Array2<f32>, rows: Arc<Rows>) -> Round {
        let answers = Vec::from_iter(self.answers_in(&rows).map(|(answer, _)| answer));
        let chooser = Chooser::new(vectors, &answers, self.args.seed);
        Round { chooser, rows }
    }

    /// Leaves the vectors of the first `sample` texts in the store.
    pub fn embed_sample(&mut self, sample: usize) -> Result<()> {
        let material = Material::within(self.corpus, &[], sample, sample);
        self.embed(&material, false).map(drop)
    }

    /// The first `sample` texts, and answered ones up to `limit` in all.
    pub fn space(&mut self, sample: usize, limit: usize, may_tune: bool) -> Result<Space> {
        let material = Material::within(self.corpus, &self.answers, sample, limit);
        self.space_of(material, may_tune)
    }

    /// Stops the workers until they are next needed.
    pub fn rest(&mut self) {
        self.session = None;
    }

    fn space_of(&mut self, material: Material, may_tune: bool) -> Result<Space> {
        let gpus = self.session()?.device.gpus;
        let tunes = self.args.tune || (gpus > 0 && !self.args.frozen);
        let tuned_on = if may_tune { self.answers.len() } else { 0 };
        let mut values = Vec::new();
        for output in self.embed(&material, tunes && tuned_on >= FIRST_TUNING)? {
            let bytes = self.session()?.fetch(output.file(VECTORS)?)?;
            values.extend(arrays::from_bytes(&bytes));
        }
        let mut vectors = Array2::from_shape_vec(
            (material.texts.len(), self.encoder.architecture.width),
            values,
        )?;
        normalize_rows(&mut vectors);
        let mut tunings =
            std::iter::successors(Some(FIRST_TUNING), |count| count.checked_add(count / 2));
        Ok(Space {
            vectors,
            sampled: material.sampled,
            left_out: material.left_out,
            rows: Arc::new(Rows {
                of_text: material.texts.iter().copied().zip(0..).collect(),
                texts: material.texts,
            }),
            ends_at: tunings
                .find(|&count| tunes && count > tuned_on)
                .unwrap_or(usize::MAX),
        })
    }

    fn embed(&mut self, material: &Material, tuned: bool) -> Result<Vec<Output>> {
        let learning = Learning {
            seed: self.args.seed,
            ..Learning::default()
        };
        let job = material.job(self.corpus, &self.encoder, &learning, &mut self.parcel)?;
        let job = match tuned {
            true => Job::Reshape(job),
            false => Job::Embed {
                shards: job.shards(),
                encoder: job.encoder,
                precision: learning.precision,
            },
        };
        self.session()?;
        let session = self.session.as_mut().expect("it has just been started");
        session.run(&job, &self.parcel)
    }

    fn session(&mut self) -> Result<&mut Session> {
        let session = match self.session.take() {
            Some(session) => session,
            None => Session::start(&self.args.hardware)?,
        };
        Ok(self.session.insert(session))
    }
}
