//! A training stage, from its task to its weights.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use cctop_clustering::evidence::Answer;
use cctop_clustering::implied::implied_answers;
use cctop_common::lesson::{Findings, Lesson};
use cctop_common::model::HeadKind;
use cctop_common::task::{HEAD, Objective, Output, Training, WEIGHTS};
use cctop_proto::Progress;

use super::group::answers;
use super::{OnProgress, Workshop};
use crate::head::Head;
use crate::training::{Alone, Course, Example, Loss, Trainer};

const REPORT_INTERVAL: Duration = Duration::from_millis(100);
const MOST_IMPLIED_ANSWERS: usize = 20_000;

impl Workshop {
    pub(super) fn train(&self, training: &Training, on_progress: OnProgress) -> Result<Output> {
        let Training {
            encoder, schedule, ..
        } = training;
        let (checkpoint, tokenizer) = self.open(encoder)?;
        let lesson: Lesson = self.get_json(training.lesson)?;
        let (mut examples, loss) = self.examples(training, &lesson)?;
        ensure!(!examples.is_empty(), "there is nothing to train on");
        let steps = schedule.steps(examples.len());
        if training.objective == Objective::Shape {
            // Where the schedule would repeat answers, it gets what follows from them instead.
            let room = (steps as usize)
                .saturating_mul(schedule.batch.min(examples.len()))
                .min(MOST_IMPLIED_ANSWERS);
            let implied = implied_answers(
                &answers(&lesson),
                room.saturating_sub(examples.len().next_multiple_of(schedule.batch)),
                training.seed,
            );
            examples.extend(
                implied
                    .into_iter()
                    .map(|Answer { a, b, same }| Example::Pair { a, b, same }),
            );
        }
        let course = Course {
            tokens: self.tokens(&tokenizer, &training.shards)?,
            examples,
            loss,
            schedule: schedule.clone(),
            steps,
            seed: training.seed,
            token_budget: schedule
                .token_budget
                .unwrap_or(self.hardware.token_budget(&encoder.architecture)),
        };
        let mut trainer = Trainer::new(
            encoder,
            checkpoint,
            course,
            self.hardware.arithmetic(training.precision),
        );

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

    fn examples(&self, training: &Training, lesson: &Lesson) -> Result<(Vec<Example>, Loss)> {
        let width = training.encoder.architecture.width;
        let pairs = || {
            lesson
                .answers
                .iter()
                .map(|&(a, b, same)| Example::Pair { a, b, same })
                .collect()
        };
        Ok(match training.objective {
            Objective::Shape => (pairs(), Loss::Shape),
            Objective::Paper { loss, outputs } => (
                pairs(),
                Loss::Paper(Head::perceptron(width, outputs, training.seed), loss),
            ),
            Objective::Supervised => {
                let labelled = lesson
                    .labels
                    .iter()
                    .enumerate()
                    .filter_map(|(text, &label)| {
                        Some(Example::Text {
                            text,
                            class: label?,
                            weight: 1.0,
                        })
                    });
                let classes = lesson.label_names.len();
                let head = Head::perceptron(width, classes, training.seed);
                (
                    labelled.collect(),
                    Loss::Classes {
                        head,
                        class_of_row: (0..classes).collect(),
                    },
                )
            }
            Objective::Teach { findings, head } => {
                let findings: Findings = self.get_json(findings)?;
                let texts = findings
                    .topic_of_text
                    .iter()
                    .zip(&findings.weights)
                    .enumerate();
                let sure = texts.filter(|(_, (_, weight))| **weight > 0.0).map(
                    |(text, (&class, &weight))| Example::Text {
                        text,
                        class,
                        weight,
                    },
                );
                let head = Head::read(&self.get(head)?, HeadKind::Prototypes, width)?;
                (
                    sure.collect(),
                    Loss::Classes {
                        head,
                        class_of_row: findings.topic_of_prototype,
                    },
                )
            }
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
