//! The recipes, as stages. A plan is run again from its start whenever a stage has finished, and
//! stops at the first stage that has not.

mod patch;

use cctop_common::Digest;
use cctop_common::job::{Job, Shard, TrainJob};
use cctop_common::model::{Encoder, HeadKind};
use cctop_common::options::{Precision, Recipe};
use cctop_common::schedule::Schedule;
use cctop_common::task::{
    CUT, DENSE, Description, FINDINGS, Grouping, GroupingMethod, HEAD, Objective, Output, TOPICS,
    Task, Training, VECTORS, WEIGHTS,
};

/// The paper's number of outputs for overclustering.
const OVERCLUSTERING_OUTPUTS: usize = 30;
/// The "same" answers for each topic at which shaping runs at its full learning rate.
const FULL_EVIDENCE: f64 = 20.0;
/// A weaker shaping is not worth its time before teaching.
const WORTH_SHAPING: f64 = 0.2;

/// Tasks that can run at the same time: one for each shard in a map stage, and otherwise one.
#[derive(Debug, PartialEq)]
pub struct Stage {
    pub title: String,
    pub tasks: Vec<Task>,
}

/// The stage after those that have `finished`, or `None` once the job is done.
pub fn next_stage(job: &Job, finished: &[Vec<Output>]) -> anyhow::Result<Option<Stage>> {
    match (Plan { finished }).job(job) {
        Ok(()) => Ok(None),
        Err(Stop::Run(stage)) => Ok(Some(stage)),
        Err(Stop::Broken(error)) => Err(error),
    }
}

enum Stop {
    Run(Stage),
    Broken(anyhow::Error),
}

impl From<anyhow::Error> for Stop {
    fn from(error: anyhow::Error) -> Self {
        Self::Broken(error)
    }
}

/// An encoder and a head, ready to be described.
struct Learnt {
    encoder: Encoder,
    head_kind: HeadKind,
    head: Digest,
    findings: Option<Digest>,
    /// How many grouping found.
    topics: u64,
}

struct Plan<'a> {
    finished: &'a [Vec<Output>],
}

impl<'a> Plan<'a> {
    fn job(&mut self, job: &Job) -> Result<(), Stop> {
        match job {
            Job::Train(job) => {
                let learnt = self.learn(job)?;
                self.describe(job, learnt)?;
            }
            Job::Reshape(job) => {
                let first_look = self.group(job, &job.encoder, GroupingMethod::ForTuning)?;
                let shaped = self.shape(job, shaping_strength(job, &first_look))?;
                self.embed(&shaped, &job.shards(), job.learning.precision)?;
            }
            Job::Embed {
                encoder,
                shards,
                precision,
            } => {
                self.embed(encoder, shards, *precision)?;
            }
            Job::Predict {
                classifier,
                shards,
                precision,
            } => {
                let task = |&shard| Task::Predict {
                    classifier: classifier.clone(),
                    shard,
                    precision: *precision,
                };
                self.map("Predicting", shards.iter().map(task))?;
            }
            Job::Patch(job) => self.patch(job)?,
            Job::Bench(benchmark) => {
                self.single("Timing", Task::Bench(benchmark.clone()))?;
            }
        }
        Ok(())
    }

    fn learn(&mut self, job: &TrainJob) -> Result<Learnt, Stop> {
        let (learning, architecture) = (&job.learning, &job.encoder.architecture);
        match learning.recipe {
            Recipe::Default if learning.frozen => {
                self.group(job, &job.encoder, GroupingMethod::Frozen)
            }
            Recipe::Default => self.tune(job),
            Recipe::Kmeans => self.group(job, &job.encoder, GroupingMethod::Kmeans),
            Recipe::CcTop => {
                let outputs = learning
                    .head_size
                    .or(learning.num_topics)
                    .unwrap_or(OVERCLUSTERING_OUTPUTS);
                let objective = Objective::Paper {
                    loss: learning.loss.unwrap_or_default(),
                    outputs,
                };
                self.perceptron(job, objective, Schedule::paper())
            }
            Recipe::Supervised => self.perceptron(
                job,
                Objective::Supervised,
                Schedule::supervised(architecture),
            ),
        }
    }

    fn tune(&mut self, job: &TrainJob) -> Result<Learnt, Stop> {
        let mut grouped = self.group(job, &job.encoder, GroupingMethod::ForTuning)?;
        let strength = shaping_strength(job, &grouped);
        if strength >= WORTH_SHAPING {
            let shaped = self.shape(job, strength)?;
            grouped = self.group(job, &shaped, GroupingMethod::ForTuning)?;
        }
        let findings = grouped.findings.expect("grouping always has findings");
        let objective = Objective::Teach {
            findings,
            head: grouped.head,
        };
        let schedule = Schedule::teach(&job.encoder.architecture);
        let taught = self.train(
            "Teaching the topics",
            job,
            &grouped.encoder,
            objective,
            schedule,
        )?;
        Ok(Learnt {
            encoder: tuned(job, taught)?,
            head: taught.file(HEAD)?,
            ..grouped
        })
    }

    fn shape(&mut self, job: &TrainJob, strength: f64) -> Result<Encoder, Stop> {
        let mut schedule = Schedule::shape(&job.encoder.architecture);
        schedule.learning_rate *= strength;
        tuned(
            job,
            self.train(
                "Shaping the space",
                job,
                &job.encoder,
                Objective::Shape,
                schedule,
            )?,
        )
    }

    fn group(
        &mut self,
        job: &TrainJob,
        encoder: &Encoder,
        method: GroupingMethod,
    ) -> Result<Learnt, Stop> {
        let embedded = self.embed(encoder, &job.shards(), job.learning.precision)?;
        let grouping = Grouping {
            vectors: vectors(embedded)?,
            width: encoder.architecture.width,
            lesson: job.lesson,
            method,
            num_topics: job.learning.num_topics,
            seed: job.learning.seed,
        };
        let grouped = self.single("Finding the topics", Task::Group(grouping))?;
        Ok(Learnt {
            encoder: Encoder {
                dense: grouped.files.get(DENSE).copied(),
                ..encoder.clone()
            },
            head_kind: HeadKind::Prototypes,
            head: grouped.file(HEAD)?,
            findings: Some(grouped.file(FINDINGS)?),
            topics: Output::total([grouped], TOPICS),
        })
    }

    fn perceptron(
        &mut self,
        job: &TrainJob,
        objective: Objective,
        schedule: Schedule,
    ) -> Result<Learnt, Stop> {
        let trained = self.train("Training", job, &job.encoder, objective, schedule)?;
        Ok(Learnt {
            encoder: tuned(job, trained)?,
            head_kind: HeadKind::Perceptron,
            head: trained.file(HEAD)?,
            findings: None,
            topics: 0,
        })
    }

    fn train(
        &mut self,
        title: &str,
        job: &TrainJob,
        from: &Encoder,
        objective: Objective,
        schedule: Schedule,
    ) -> Result<&'a Output, Stop> {
        let training = Training {
            encoder: from.clone(),
            shards: job.shards(),
            lesson: job.lesson,
            objective,
            schedule: schedule.changed_by(&job.learning.tuning),
            precision: job.learning.precision,
            seed: job.learning.seed,
        };
        self.single(title, Task::Train(training))
    }

    fn describe(&mut self, job: &TrainJob, learnt: Learnt) -> Result<&'a Output, Stop> {
        // Without its linear map, a frozen encoder's vectors are the ones that grouping read.
        let unmapped = Encoder {
            dense: None,
            ..learnt.encoder.clone()
        };
        let embedded = self.embed(&unmapped, &job.sample, job.learning.precision)?;
        let description = Description {
            job: job.clone(),
            encoder: learnt.encoder,
            vectors: vectors(embedded)?,
            cut: Output::total(embedded, CUT),
            head_kind: learnt.head_kind,
            head: learnt.head,
            findings: learnt.findings,
        };
        self.single("Naming the topics", Task::Describe(description.into()))
    }

    fn embed(
        &mut self,
        encoder: &Encoder,
        shards: &[Shard],
        precision: Precision,
    ) -> Result<&'a [Output], Stop> {
        self.map(
            "Embedding",
            shards.iter().map(|&shard| Task::Embed {
                encoder: encoder.clone(),
                shard,
                precision,
            }),
        )
    }

    fn single(&mut self, title: &str, task: Task) -> Result<&'a Output, Stop> {
        Ok(&self.map(title, [task])?[0])
    }

    fn map(
        &mut self,
        title: &str,
        tasks: impl IntoIterator<Item = Task>,
    ) -> Result<&'a [Output], Stop> {
        let outputs = self.finished.split_off_first();
        Ok(outputs.ok_or_else(|| {
            Stop::Run(Stage {
                title: title.into(),
                tasks: tasks.into_iter().collect(),
            })
        })?)
    }
}

/// From 0 to 1. Many answers about few topics can move the space to the user's view. A few answers
/// about each of many topics are only learnt by heart, which bends the space around their texts.
fn shaping_strength(job: &TrainJob, first_look: &Learnt) -> f64 {
    (job.same_answers as f64 / first_look.topics.max(1) as f64 / FULL_EVIDENCE).min(1.0)
}

fn tuned(job: &TrainJob, trained: &Output) -> Result<Encoder, Stop> {
    Ok(Encoder {
        weights: trained.file(WEIGHTS)?,
        ..job.encoder.clone()
    })
}

fn vectors(embedded: &[Output]) -> anyhow::Result<Vec<Digest>> {
    embedded.iter().map(|output| output.file(VECTORS)).collect()
}
