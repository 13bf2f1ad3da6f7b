//! All that takes longer than a keystroke: embedding, tuning, new query strategies, and the topics as they stand.

use super::checks;
use crate::data::model_texts::FULL_SAMPLE;
use cctop_clustering::constraints::answers::Response;
use std::collections::{BTreeMap, HashSet};
use std::time::{Duration, Instant};

use anyhow::Result;
use cctop_clustering::active::stability::{Stability, contradictions};
use cctop_common::job::SHARD_TEXTS;
use cctop_tables::pairs::{AnswerRow, AnswerRows};

use super::answer_log::revisits;
use super::overview::Overview;
use super::state::SharedState;
use crate::active::session::{ActiveSession, Embedded, Indexed};

/// Beside the sample, the most answered texts that are embedded.
const MAX_EXTRA: usize = 45 * SHARD_TEXTS;
/// The time for embedding before the first question, and the fewest texts that it is chosen from.
const FIRST_WAIT: Duration = Duration::from_secs(5);
const MIN_SAMPLE: usize = 256;
const GROWTH: usize = 3;
/// After finding the topics it rests this many times as long, which keeps a laptop cool.
const REST: u32 = 3;
/// Edits to the model reach the questions this often at most, so that refitting does not hold up the editing.
const MODEL_CHECK_INTERVAL: Duration = Duration::from_secs(5);
const IDLE: Duration = Duration::from_millis(100);

struct Refitter<'a> {
    session: ActiveSession,
    state: &'a SharedState,
    /// The log's rows, as of its `revision`.
    pairs: AnswerRows,
    revision: u64,
    history: BTreeMap<usize, f64>,
}

/// Returns only on an error or a cancellation.
pub fn run(session: ActiveSession, state: &SharedState) -> Result<()> {
    let texts = session.corpus.sample(FULL_SAMPLE);
    let mut refitter = Refitter {
        session,
        state,
        pairs: AnswerRows::default(),
        revision: 0,
        history: BTreeMap::new(),
    };
    // Loading the encoder is kept out of the measured speed.
    let few = &texts[..texts.len().min(MIN_SAMPLE / 8)];
    refitter.session.embed_ahead(few)?;
    let mut sample = refitter.grow(&texts, 0, MIN_SAMPLE)?;
    refitter.catch_up();
    // Tuning takes minutes, so the first questions do without.
    let mut embedded = refitter.session.embedded(sample, 2 * sample, false)?;
    let mut is_whole = sample == texts.len() && embedded.left_out == 0;
    loop {
        if is_whole {
            refitter.session.stop_workers();
        }
        refitter.work_in(&embedded, is_whole)?;
        drop(embedded);
        let wanted = (GROWTH * sample).next_multiple_of(SHARD_TEXTS);
        sample = refitter.grow(&texts, sample, wanted)?;
        is_whole = sample == texts.len();
        let extra = if is_whole { MAX_EXTRA } else { sample };
        embedded = refitter
            .session
            .embedded(sample, sample + extra, is_whole)?;
    }
}

impl Refitter<'_> {
    /// Embeds the first `wanted` texts, of which some are `done`, and goes on for as long as a person
    /// will wait. What is in the cache takes no time. Returns how many are then done.
    fn grow(&mut self, texts: &[usize], mut done: usize, wanted: usize) -> Result<usize> {
        let (started, mut next) = (Instant::now(), wanted.min(texts.len()));
        while next > done {
            let (step, fresh) = (Instant::now(), &texts[done - done % SHARD_TEXTS..next]);
            self.session.embed_ahead(fresh)?;
            done = next;
            next = (done + 1).next_multiple_of(SHARD_TEXTS).min(texts.len());
            let expected = step.elapsed() * (next - done) as u32 / fresh.len() as u32;
            if started.elapsed() + expected > FIRST_WAIT {
                break;
            }
        }
        Ok(done)
    }

    /// Keeps the questions and the topics fresh, until it is time for other vectors.
    fn work_in(&mut self, embedded: &Embedded, is_whole: bool) -> Result<()> {
        let (mut refit_at, mut topics_at, mut rested) = (0, None, Instant::now());
        let (revision, mut checked) = (self.revision, Instant::now());
        loop {
            self.session.request.context.cancel.check()?;
            self.catch_up();
            let (answers, rows) = (self.session.answered(), self.pairs.rows.len());
            if checked.elapsed() >= MODEL_CHECK_INTERVAL {
                checked = Instant::now();
                if self.session.reload_model() {
                    return Ok(());
                }
            }
            // An edited file may be about other texts.
            let is_outgrown = !is_whole || answers >= embedded.ends_at;
            if self.revision != revision || (is_outgrown && topics_at.is_some()) {
                return Ok(());
            } else if answers >= refit_at {
                let mut round = self.session.round(embedded);
                refit_at = answers + round.strategy.refit_and_freeze().max(1);
                let former = self.state.lock().queue.choose_from(round);
                drop(former);
            } else if topics_at != Some(rows) && Instant::now() >= rested {
                let started = Instant::now();
                self.find_topics(embedded, is_whole)?;
                (topics_at, rested) = (Some(rows), Instant::now() + REST * started.elapsed());
            } else {
                std::thread::sleep(IDLE);
            }
        }
    }

    fn catch_up(&mut self) {
        let mut state = self.state.lock();
        state.queue.mark_seen();
        let (log, rows) = (&state.log, &mut self.pairs.rows);
        if log.revision != self.revision {
            self.revision = log.revision;
            self.history.clear();
            rows.clear();
        } else if log.rows.len() == rows.len() {
            return;
        }
        rows.extend_from_slice(&log.rows[rows.len()..]);
        drop(state);
        self.session.replace_answers(&self.pairs);
    }

    fn find_topics(&mut self, embedded: &Embedded, is_whole: bool) -> Result<()> {
        let Indexed {
            index,
            responses,
            sources,
        } = self.session.indexed(&embedded.rows);
        let stability = Stability::measure(
            embedded.features.view(),
            &responses,
            sources.iter().filter(|source| source.is_none()).count(),
            embedded.rows.previous.as_ref(),
            self.session.request.options.seed,
        )?;

        let (answers, _) = Response::split(&responses);
        let of_pairs = sources
            .iter()
            .zip(&responses)
            .filter(|(_, response)| matches!(response, Response::Pair(_)));
        let pairs = Vec::from_iter(of_pairs.map(|(source, _)| *source));
        let revisited: HashSet<_> = (self.pairs.rows.iter())
            .filter(|row| revisits(row))
            .map(AnswerRow::ends)
            .collect();
        let contradicted = contradictions(&answers, &stability.grouping.of_text, |place| {
            pairs[place].is_none_or(|pair| revisited.contains(&pair.ends()))
        });
        let contradictions = contradicted
            .into_iter()
            .filter_map(|place| pairs[place].filter(|pair| !pair.by_model).cloned());

        let total = self
            .pairs
            .answers()
            .iter()
            .filter(|pair| !pair.test)
            .count();
        self.history.retain(|&answers, _| answers < total);
        if let Some(change) = stability
            .change
            .filter(|change| change.too_few == 0 && is_whole)
        {
            self.history.insert(total, change.moved);
        }
        let history = self.history.clone().into_iter().collect();
        let overview = Overview::of_stability(
            &stability,
            embedded,
            &self.session,
            &index.classes,
            total,
            !is_whole,
            history,
        );
        let answers = Vec::from_iter(
            responses
                .iter()
                .zip(&sources)
                .filter_map(|(response, row)| Some((response, (*row)?))),
        );
        let checks = checks::choose(
            &answers,
            &stability.grouping,
            embedded.features.vectors.view(),
            &self.session.corpus,
        );
        let mut state = self.state.lock();
        state.queue.set_checks(checks);
        state.queue.set_contradictions(contradictions.collect());
        state.show(overview);
        Ok(())
    }
}
