//! `--audit`: questions that are drawn to measure a model, and that it is never trained on.

use std::collections::HashSet;

use anyhow::Result;
use cctop_clustering::audit::{Placement, Sampler};
use cctop_common::Digest;
use cctop_common::model::{Classifier, Model};
use cctop_common::options::Precision;
use cctop_common::pairs::{Draw, Pair};
use cctop_common::texts::Corpus;

use super::Args;
use crate::audits::{is_drawn_for, mark, trained_on};
use crate::encoders::load_model;
use crate::parcel::Parcel;
use crate::predictions::Inference;

/// Pairs are drawn among this many texts. Sampling them adds little to the error of a few hundred answers.
const AUDITED_TEXTS: usize = 8192;
/// So many draws in a row that were all asked before mean that no pair is left.
const EXHAUSTED: usize = 20_000;

pub type Questions = Box<dyn Iterator<Item = Pair> + Send>;

pub struct Audit {
    pub model: Model,
    pub mark: String,
    /// The answers that PAIRS should hold in the end.
    pub goal: usize,
    /// Those that it holds.
    pub answered: usize,
    classifier: Classifier,
    parcel: Parcel,
    asked: HashSet<(usize, usize)>,
}

impl Audit {
    /// Starts no worker. `None` unless the flags ask for an audit.
    pub fn prepare(args: &Args, corpus: &mut Corpus, answers: &[Pair]) -> Result<Option<Self>> {
        let (Some(goal), Some(folder)) = (args.audit, &args.model) else {
            return Ok(None);
        };
        let mut parcel = Parcel::new()?;
        let (model, classifier) = load_model(folder, &mut parcel)?;
        let mark = mark(&classifier);
        let mut asked = trained_on(folder, corpus)?;
        asked.extend(answers.iter().map(Pair::ends));
        let drawn = answers.iter().filter(|pair| is_drawn_for(&mark, pair));
        Ok(Some(Self {
            goal: args.budget.unwrap_or(usize::MAX).min(goal.into()),
            answered: drawn.count(),
            model,
            mark,
            classifier,
            parcel,
            asked,
        }))
    }

    pub fn left(&self) -> usize {
        self.goal.saturating_sub(self.answered)
    }

    /// Names what the questions depend on, beside the corpus.
    pub fn digest(&self, args: &Args) -> Digest {
        let mut asked = Vec::from_iter(&self.asked);
        asked.sort_unstable();
        Digest::of_work(&(&self.classifier, asked, self.left(), args.seed))
    }

    /// Every pair that can still be drawn, in the order of drawing.
    pub fn questions(mut self, args: &Args, corpus: &Corpus) -> Result<Questions> {
        let texts = corpus.sample(AUDITED_TEXTS);
        let sample = texts.iter().map(|&text| corpus.texts[text].text.as_str());
        let shards = self.parcel.add_texts(sample)?;
        let inference = Inference {
            hardware: args.hardware.clone(),
            precision: Precision::Fast,
        };
        let mut predictions =
            inference.predict(&inference.job(&self.classifier, &shards), &self.parcel)?;
        let placements = texts.iter().map(|_| {
            let prediction = predictions.take()?;
            Ok(Placement {
                topic: prediction.topic as usize,
                second: prediction.second_topic.map(|topic| topic as usize),
                confidence: prediction.confidence,
            })
        });
        let mut sampler = Sampler::new(placements.collect::<Result<_>>()?, args.seed);
        let (mark, mut asked) = (self.mark, self.asked);
        let next = move || {
            let drawn = sampler.by_ref().take(EXHAUSTED).map(|(a, b, chance)| Pair {
                test: true,
                draw: Some(Box::new(Draw {
                    model: mark.clone(),
                    within: chance.within,
                    weight: chance.weight.round() as u64,
                })),
                ..Pair::new(texts[a], texts[b], None)
            });
            { drawn }.find(|pair| asked.insert(pair.ends()))
        };
        Ok(Box::new(std::iter::from_fn(next).fuse()))
    }
}
