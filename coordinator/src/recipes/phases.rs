//! The recipe of an experiment in phases: each phase tries its seeds, and the next starts from the best.

use cctop_common::Digest;
use cctop_common::job::TrainJob;
use cctop_common::job::output::{ClassScoreOutput, Output, PairScoreOutput};
use cctop_common::job::phases::{EvalSet, PhaseResult, PhaseSpec, PhasesJob, SeedResult};
use cctop_common::job::task::{ScoreTask, SummarizeTask, Task, TopicMapping};
use cctop_common::job::update::Parent;
use cctop_common::model::EncoderSpec;
use cctop_common::options::Precision;

use super::learn::{FinishedModel, RecipeState};
use super::{Plan, Stop, vectors, words};

impl<'a> Plan<'a> {
    pub(super) fn phases(&mut self, id: Digest, job: &PhasesJob) -> Result<(), Stop> {
        let mut phases = Vec::new();
        for run in &job.runs {
            let mut parent = None;
            for phase in run {
                let mut result = PhaseResult {
                    heading: phase.heading.clone(),
                    ..PhaseResult::default()
                };
                if let Some(spec) = &phase.work {
                    parent = self.phase(spec, parent.as_ref(), &mut result)?;
                }
                phases.push(result);
            }
        }
        self.heading.clear();
        self.single("Reporting", Task::Summarize(SummarizeTask { id, phases }))?;
        Ok(())
    }

    /// Returns the model that the next phase starts from.
    fn phase(
        &mut self,
        spec: &PhaseSpec,
        parent: Option<&Parent>,
        result: &mut PhaseResult,
    ) -> Result<Option<Parent>, Stop> {
        let mut best: Option<(Option<f64>, Parent)> = None;
        for offset in 0..spec.seeds {
            let mut job = spec.job.clone();
            job.learning.seed = job.learning.seed.wrapping_add(offset);
            if let Some(parent) = parent {
                job.encoder = EncoderSpec {
                    dense: None,
                    ..parent.encoder.clone()
                };
            }
            let seed = (spec.seeds > 1).then(|| format!("seed {}", job.learning.seed));
            let names = [&result.heading.run, &result.heading.phase];
            let names = names
                .into_iter()
                .chain(&seed)
                .filter(|name| !name.is_empty());
            self.heading = names.map(|name| format!("{name}: ")).collect();

            let (model, trial, scores) = self.trial(spec, &job, parent)?;
            if best.as_ref().is_none_or(|best| trial.held_out > best.0) {
                result.best = result.trials.len();
                result.model = model.output.files.clone();
                best = Some((trial.held_out, model.parent));
            }
            result.trials.push((trial, scores));
        }
        Ok(best.map(|(_, parent)| parent))
    }

    fn trial(
        &mut self,
        spec: &PhaseSpec,
        job: &TrainJob,
        parent: Option<&Parent>,
    ) -> Result<(FinishedModel<'a>, SeedResult, Option<Digest>), Stop> {
        let id = Digest::of_work(&(job, parent, spec.early_stop, &spec.held_out));
        let mut state = RecipeState::new(job);
        state.early_stop = spec.early_stop.zip(spec.held_out.as_ref());
        let model = match parent {
            Some(parent) => self.update(id, &mut state, parent, spec.learns)?,
            None => self.model(id, &mut state)?,
        };
        let Parent { encoder, head, .. } = &model.parent;
        let topics = TopicMapping::Model(model.parent.topics);
        let mut evaluate = |eval_set: &Option<EvalSet>| {
            (eval_set.as_ref())
                .map(|eval_set| {
                    self.score(encoder, *head, topics, eval_set, job.learning.precision)
                })
                .transpose()
        };
        let held_out = evaluate(&spec.held_out)?.map(Output::parse::<PairScoreOutput>);
        let trial = SeedResult {
            seed: job.learning.seed,
            held_out: held_out.transpose()?.map(|scored| scored.agreement),
            rounds: state.rounds,
            ..SeedResult::default()
        };
        let test = evaluate(&spec.test)?.map(Output::parse::<ClassScoreOutput>);
        Ok((model, trial, test.transpose()?.map(|scored| scored.scores)))
    }

    pub(super) fn score(
        &mut self,
        encoder: &EncoderSpec,
        head: Digest,
        topics: TopicMapping,
        eval_set: &EvalSet,
        precision: Precision,
    ) -> Result<&'a Output, Stop> {
        let embedded = self.embed_unmapped(encoder, &eval_set.shards, precision)?;
        let scoring = ScoreTask {
            vectors: vectors(&embedded),
            words: words(&embedded),
            encoder: encoder.clone(),
            head,
            topics,
            key: eval_set.key,
        };
        self.single("Scoring", Task::Score(scoring))
    }
}
