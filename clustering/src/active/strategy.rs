//! Chooses the next questions, of either kind.

use crate::constraints::implied::pairs_of_picks;
use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use cctop_common::options::Questions;
use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;

use crate::active::pairs::PairStrategy;
use crate::active::picks::PickQueue;
use crate::active::synonyms::Suspects;
use crate::classify::observation::Observation;
use crate::classify::reliability::Reliability;
use crate::constraints::answers::{Answer, Constraints, Pick};
use crate::constraints::constrained_points::constrained_points;
use crate::constraints::votes::Votes;
use crate::features::OwnedFeatures;
use crate::infer::previous::PreviousModel;
use crate::infer::sample::Sample;
use crate::novelty::RowStatus;
use crate::params::active::NOVEL_PRIORITY;
use crate::params::picks::{
    MAX_MODEL_EXAMPLES, MIN_PICKS_BETWEEN_REFITS, TEXTS_PER_SCORE, WORDS_IN_THE_LIST,
};

/// A question about rows.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Question {
    /// Do these two belong together?
    Pair(usize, usize),
    /// Which topic is this?
    Pick(usize),
}

/// What a strategy starts from.
#[derive(Clone, Default)]
pub struct StrategyInput {
    pub texts: Arc<OwnedFeatures>,
    pub questions: Questions,
    pub answers: Vec<Answer>,
    /// With a `previous` model, a class's number is the id of its topic there, if it has one.
    pub picks: Vec<Pick>,
    /// A model to carry on from. The first questions are about the groups that are new to it.
    pub previous: Option<PreviousModel>,
    /// The rows from this one on are never shown.
    pub askable_rows: Option<usize>,
    /// The mean number of words that a person reads of a text.
    pub words_per_text: f32,
    pub seed: u64,
}

/// Hands out questions, and learns from their answers.
pub struct QueryStrategy(Kind);

enum Kind {
    Pairs(Box<PairStrategy>),
    Picks(Box<PickStrategy>),
}

impl QueryStrategy {
    pub fn new(input: StrategyInput) -> Self {
        Self(match input.questions {
            Questions::Pairs => Kind::Pairs(
                PairStrategy::new(
                    input.texts,
                    &[input.answers, pairs_of_picks(&input.picks, input.seed)].concat(),
                    input.previous,
                    input.askable_rows,
                    input.seed,
                )
                .into(),
            ),
            Questions::Auto | Questions::Picks => Kind::Picks(PickStrategy::new(input).into()),
        })
    }

    /// Up to `count` new questions, which are useful even if they are answered together.
    /// There are none only when everything has been asked.
    pub fn next(&mut self, count: usize) -> Vec<Question> {
        match &mut self.0 {
            Kind::Pairs(pairs) => (pairs
                .next(count)
                .into_iter()
                .map(|(a, b)| Question::Pair(a, b)))
            .collect(),
            Kind::Picks(picks) => std::iter::from_fn(|| picks.next()).take(count).collect(),
        }
    }

    /// Refits now and never again, so that every other call is quick. Returns after how many more answers a new
    /// strategy should take over.
    pub fn refit_and_freeze(&mut self) -> usize {
        match &mut self.0 {
            Kind::Pairs(pairs) => pairs.refit_and_freeze(),
            Kind::Picks(picks) => {
                picks.refit();
                picks.sample = None;
                std::mem::replace(&mut picks.refit_at, usize::MAX) - picks.answered()
            }
        }
    }

    /// Takes in an answer, whether or not its question came from `next`.
    pub fn record(&mut self, answer: Answer) {
        match &mut self.0 {
            Kind::Pairs(pairs) => pairs.record(answer),
            Kind::Picks(picks) => {
                picks.input.answers.push(answer);
                picks
                    .suspects
                    .iter_mut()
                    .for_each(|suspects| suspects.record((answer.a, answer.b), answer.same));
            }
        }
    }

    /// Takes in a pick, in place of its annotator's earlier one for that row.
    pub fn record_pick(&mut self, pick: Pick) {
        self.replace_pick(pick.row, pick.annotator, Some(pick));
    }

    pub fn withdraw_pick(&mut self, row: usize, annotator: usize) {
        self.replace_pick(row, annotator, None);
    }

    fn replace_pick(&mut self, row: usize, annotator: usize, pick: Option<Pick>) {
        let Kind::Picks(strategy) = &mut self.0 else {
            return;
        };
        let StrategyInput { picks, texts, .. } = &mut strategy.input;
        picks.retain(|pick| (pick.row, pick.annotator) != (row, annotator));
        picks.extend(pick);
        strategy.asked.insert(row);
        if let Some(queue) = &mut strategy.queue {
            queue.record(&texts.vectors, row, pick.map(|pick| pick.class));
        }
    }

    /// A row's score for each class, by number. A class past the end has none yet.
    pub fn scores(&self, row: usize) -> &[f32] {
        match &self.0 {
            Kind::Picks(strategy) => (strategy.queue.as_ref()).map_or(&[], |queue| {
                queue.scores(&strategy.input.texts.vectors, row)
            }),
            Kind::Pairs(_) => &[],
        }
    }
}

struct PickStrategy {
    input: StrategyInput,
    /// The rows that were picked or handed out.
    asked: HashSet<usize>,
    sample: Option<Sample>,
    queue: Option<PickQueue>,
    suspects: Vec<Suspects>,
    /// The number of answers at which to refit.
    refit_at: usize,
}

impl PickStrategy {
    fn new(input: StrategyInput) -> Self {
        Self {
            asked: input.picks.iter().map(|pick| pick.row).collect(),
            input,
            sample: None,
            queue: None,
            suspects: Vec::new(),
            refit_at: 0,
        }
    }

    fn answered(&self) -> usize {
        self.input.answers.len() + self.input.picks.len()
    }

    fn next(&mut self) -> Option<Question> {
        let is_used_up =
            || self.sample.is_some() && self.queue.as_ref().is_some_and(|queue| !queue.has_open());
        if self.answered() >= self.refit_at || is_used_up() {
            self.refit();
        }
        let (queue, words) = (self.queue.as_mut()?, self.input.words_per_text.max(1.0));
        let pick = queue.best();
        let pick_rate = pick.map_or(0.0, |(_, worth)| {
            TEXTS_PER_SCORE * worth / (words + WORDS_IN_THE_LIST)
        });
        let pairs = self
            .suspects
            .iter_mut()
            .filter_map(|suspects| Some((suspects.best()?, suspects)));
        if let Some((((a, b), worth), suspects)) = pairs.max_by(|a, b| a.0.1.total_cmp(&b.0.1))
            && worth / (2.0 * words) > pick_rate
        {
            suspects.hand_out();
            return Some(Question::Pair(a, b));
        }
        let askable = self
            .input
            .askable_rows
            .unwrap_or(self.input.texts.vectors.nrows());
        let row = pick
            .map(|(row, _)| row)
            .or_else(|| (0..askable).find(|row| !self.asked.contains(row)))?;
        queue.hand_out(&self.input.texts.vectors, row);
        self.asked.insert(row);
        Some(Question::Pick(row))
    }

    /// Learns from the picks so far, and draws new candidates where the texts are most in doubt.
    fn refit(&mut self) {
        self.refit_at =
            self.answered() + (self.input.picks.len() / 4).max(MIN_PICKS_BETWEEN_REFITS);
        let input = &self.input;
        let rows = input.texts.vectors.nrows();
        let mut rng = ChaCha8Rng::seed_from_u64(input.seed);
        rng.set_stream(self.asked.len() as u64);
        let given = Constraints {
            answers: &input.answers,
            labels: &[],
            picks: &input.picks,
        };
        let votes = Votes::new(&given, rows);
        let picked = constrained_points(
            input.texts.vectors.view(),
            &Constraints {
                picks: &votes.all,
                ..Constraints::default()
            },
        );
        let is_new = self.sample.is_none();
        let shuffle = input.previous.is_some().then_some(&mut rng);
        let sample = self
            .sample
            .get_or_insert_with(|| Sample::new(input.texts.view(), &picked, shuffle));
        let mut observations = Vec::from_iter(
            votes
                .all
                .iter()
                .filter(|vote| picked.binary_search(&vote.row).is_ok())
                .filter_map(|vote| {
                    Some(Observation {
                        text: sample.text_of_row[vote.row]?,
                        topic: vote.class,
                        annotator: Some(vote.annotator),
                        by_model: vote.by_model,
                    })
                }),
        );
        let answered = observations.len();
        observations.extend(model_examples(
            sample,
            input.previous.as_ref(),
            &votes.of_row,
        ));
        let classes = observations
            .iter()
            .map(|one| one.topic + 1)
            .max()
            .unwrap_or(0);
        // A resumed strategy has more to catch up on.
        for _ in 0..if is_new { 2 } else { 1 } {
            sample.learn_kernel(&observations);
            if observations[..answered]
                .windows(2)
                .any(|two| two[0].annotator != two[1].annotator)
            {
                let left_out = sample
                    .regression(observations.clone(), classes)
                    .leave_one_out();
                sample.reliability = Reliability::fit(&observations, &left_out);
            }
        }
        let regression = sample.regression(observations, classes);
        let priority = |row: usize| match &input.previous {
            _ if self.asked.contains(&row) || input.askable_rows.is_some_and(|end| row >= end) => {
                0.0
            }
            Some(previous) if previous.novel[row] => NOVEL_PRIORITY,
            _ => 1.0,
        };
        let scores = regression.predict(&Vec::from_iter(0..sample.rows.len()));
        self.queue = Some(PickQueue::new(
            sample,
            &regression,
            &scores,
            priority,
            &mut rng,
        ));
        if input.questions == Questions::Auto {
            self.suspects =
                Suspects::find(sample, &regression, &scores, &votes.constraints(&given));
        }
    }
}

/// Known texts that stand for a model's topics, equally many of each as far as it has them.
fn model_examples(
    sample: &Sample,
    previous: Option<&PreviousModel>,
    picked: &[Option<usize>],
) -> Vec<Observation> {
    let Some(previous) = previous.filter(|previous| previous.is_evidence) else {
        return Vec::new();
    };
    let mut counts = BTreeMap::new();
    let mut ranked = Vec::new();
    for (text, &row) in sample
        .rows
        .iter()
        .enumerate()
        .filter(|&(_, &row)| picked[row].is_none())
    {
        if let RowStatus::Known(Some(topic)) = previous.rows[row] {
            ranked.push((
                *counts
                    .entry(topic)
                    .and_modify(|rank| *rank += 1)
                    .or_insert(0usize),
                text,
                topic,
            ));
        }
    }
    ranked.sort_unstable();
    let first = ranked.into_iter().take(MAX_MODEL_EXAMPLES);
    first
        .map(|(_, text, topic)| Observation {
            text,
            topic,
            annotator: None,
            by_model: false,
        })
        .collect()
}
