//! Keeps a tuned encoder only where held-out answers show that it helps.

use cctop_common::job::output::PairScoreOutput;
use cctop_common::job::phases::EvalSet;
use cctop_common::job::task::{ClusterMethod, TopicMapping};
use cctop_common::job::{TrainJob, Validation};
use cctop_common::model::{HeadKind, TuningTrial};

use super::learn::{RecipeState, Trained};
use super::{Plan, Stop};

impl Plan<'_> {
    /// Whichever encoder wins, its head is then fitted to all the answers.
    pub(super) fn tune_if_it_helps(
        &mut self,
        state: &mut RecipeState,
        validation: &Validation,
    ) -> Result<Trained, Stop> {
        let job = state.job;
        let reduced = TrainJob {
            supervision: validation.supervision,
            ..job.clone()
        };
        let frozen = self.cluster(
            &mut RecipeState::new(&reduced),
            &job.encoder,
            ClusterMethod::Frozen,
        )?;
        let mut tuning = RecipeState::new(&reduced);
        let tuned = self.tune(&mut tuning)?;

        let held_out = EvalSet {
            shards: job.shards(),
            key: validation.held_out,
        };
        let mut agreement = |model: &Trained| {
            let topics = TopicMapping::OneForEachRow(HeadKind::Prototypes);
            let scored = self.score(
                &model.encoder,
                model.head,
                topics,
                &held_out,
                job.learning.precision,
            )?;
            Ok::<_, Stop>(scored.parse::<PairScoreOutput>()?.agreement)
        };
        let trial = TuningTrial {
            answers: validation.count,
            frozen: agreement(&frozen)?,
            tuned: agreement(&tuned)?,
        };
        state.trial = Some(trial);
        if !trial.helps() {
            return self.cluster(state, &job.encoder, ClusterMethod::Frozen);
        }
        let model = self.cluster(state, &tuned.encoder, ClusterMethod::Frozen)?;
        state.losses = tuning.losses;
        state.frozen_pseudo_labels = frozen.pseudo_labels;
        Ok(model)
    }
}
