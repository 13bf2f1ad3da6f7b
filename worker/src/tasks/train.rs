//! A training stage, from its task to its weights.

use std::time::{Duration, Instant};

use anyhow::Result;
use cctop_common::task::{HEAD, Output, Training, WEIGHTS};
use cctop_proto::Progress;

use super::{OnProgress, Workshop};
use crate::training::Alone;

const REPORT_INTERVAL: Duration = Duration::from_millis(100);

impl Workshop {
    pub(super) fn train(&self, training: &Training, on_progress: OnProgress) -> Result<Output> {
        let mut trainer = self.trainer(training)?;
        let steps = trainer.steps();
        let mut reporter = Reporter::new(steps, on_progress);
        for step in 0..steps {
            reporter.after(step, trainer.step(step, &mut Alone)?.mean_loss);
        }

        let (checkpoint, loss) = trainer.finish();
        let output = Output::default().with_file(WEIGHTS, self.put(checkpoint.write()?)?);
        Ok(match loss.head() {
            Some(head) => output.with_file(HEAD, self.put(head.write()?)?),
            None => output,
        })
    }
}

/// Tells the coordinator of steps, a few times a second at most.
pub(super) struct Reporter<'a> {
    on_progress: OnProgress<'a>,
    steps: u64,
    sent: Instant,
    smooth_loss: Option<f64>,
}

impl<'a> Reporter<'a> {
    pub fn new(steps: u64, on_progress: OnProgress<'a>) -> Self {
        on_progress(Progress {
            done: 0,
            total: steps,
            loss: None,
        });
        Self {
            on_progress,
            steps,
            sent: Instant::now(),
            smooth_loss: None,
        }
    }

    pub fn after(&mut self, step: u64, loss: f64) {
        self.smooth_loss = Some(
            self.smooth_loss
                .map_or(loss, |smooth| 0.9 * smooth + 0.1 * loss),
        );
        if self.sent.elapsed() >= REPORT_INTERVAL || step + 1 == self.steps {
            self.sent = Instant::now();
            (self.on_progress)(Progress {
                done: step + 1,
                total: self.steps,
                loss: self.smooth_loss,
            });
        }
    }
}
