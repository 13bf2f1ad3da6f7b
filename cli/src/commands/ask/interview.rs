//! The chooser, fed with vectors from jobs and kept up with the answers.

use std::collections::HashMap;

use anyhow::Result;
use cctop_clustering::evidence::Answer;
use cctop_clustering::linalg::normalize_rows;
use cctop_clustering::questions::Chooser;
use cctop_common::job::Job;
use cctop_common::model::{DEFAULT_MAX_TOKENS, Encoder};
use cctop_common::options::{Learning, Recipe};
use cctop_common::pairs::Pair;
use cctop_common::task::VECTORS;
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
    args: &'a Args,
    corpus: &'a Corpus,
    answers: Vec<Pair>,
    encoder: Encoder,
    parcel: Parcel,
    session: Option<Session>,
    round: Option<Round>,
}

/// A stretch of questions over one set of vectors.
struct Round {
    chooser: Chooser,
    texts: Vec<usize>,
    rows: HashMap<usize, usize>,
    ends_at: usize,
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
        let round = match self
            .round
            .take()
            .filter(|round| self.answers.len() < round.ends_at)
        {
            Some(round) => round,
            None => self.start_round()?,
        };
        let round = self.round.insert(round);
        Ok(round
            .chooser
            .next(count)
            .into_iter()
            .map(|(a, b)| Pair::new(round.texts[a], round.texts[b], None))
            .collect())
    }

    /// Takes the answer to a question of the latest [`next`](Self::next).
    pub fn record(&mut self, answer: Pair) {
        if let (Some(round), Some(same)) = (&mut self.round, answer.same) {
            round.chooser.record(Answer {
                a: round.rows[&answer.a],
                b: round.rows[&answer.b],
                same,
            });
        }
        self.answers.push(answer);
    }

    fn start_round(&mut self) -> Result<Round> {
        let session = match self.session.take() {
            Some(session) => session,
            None => Session::start(&self.args.hardware)?,
        };
        let session = self.session.insert(session);
        let tunes = self.args.tune || (session.device.gpus > 0 && !self.args.frozen);
        let learning = Learning {
            seed: self.args.seed,
            ..Learning::default()
        };
        let material = Material::choose(self.corpus, &self.answers, Recipe::Default);
        let job = material.job(self.corpus, &self.encoder, &learning, &mut self.parcel)?;
        let job = match tunes && self.answers.len() >= FIRST_TUNING {
            true => Job::Reshape(job),
            false => Job::Embed {
                shards: job.shards(),
                encoder: job.encoder,
                precision: learning.precision,
            },
        };
        let mut values = Vec::new();
        for output in session.run(&job, &self.parcel)? {
            values.extend(arrays::from_bytes(&session.fetch(output.file(VECTORS)?)?));
        }
        let mut vectors = Array2::from_shape_vec(
            (material.texts.len(), self.encoder.architecture.width),
            values,
        )?;
        normalize_rows(&mut vectors);

        let answers: Vec<Answer> = material
            .lesson
            .answers
            .iter()
            .map(|&(a, b, same)| Answer { a, b, same })
            .collect();
        let mut tunings =
            std::iter::successors(Some(FIRST_TUNING), |count| count.checked_add(count / 2));
        Ok(Round {
            chooser: Chooser::new(vectors, &answers, self.args.seed),
            rows: material.texts.iter().copied().zip(0..).collect(),
            texts: material.texts,
            ends_at: tunings
                .find(|&count| tunes && count > self.answers.len())
                .unwrap_or(usize::MAX),
        })
    }
}
