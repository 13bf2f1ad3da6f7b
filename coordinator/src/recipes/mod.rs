//! The recipes, as stages. A plan is run again from its start whenever a stage has finished, and
//! stops at the first stage that has not.

mod learn;
mod patch;
mod phases;
mod validation;

use cctop_common::Digest;
use cctop_common::job::output::{EmbedOutput, Output};
use cctop_common::job::task::{InspectTask, Task};
use cctop_common::job::{Job, Shard};
use cctop_common::model::EncoderSpec;
use cctop_common::options::Precision;

use learn::RecipeState;

/// Tasks that can run at the same time: one for each shard in a map stage, and otherwise one.
#[derive(Debug, PartialEq)]
pub struct Stage {
    pub title: String,
    pub tasks: Vec<Task>,
}

/// The stage after those that have `finished`, or `None` once the job is done.
pub fn next_stage(job: &Job, finished: &[Vec<Output>]) -> anyhow::Result<Option<Stage>> {
    let mut plan = Plan {
        finished,
        heading: String::new(),
    };
    match plan.job(job) {
        Ok(()) => Ok(None),
        Err(Stop::RunningJob(stage)) => Ok(Some(stage)),
        Err(Stop::Broken(error)) => Err(error),
    }
}

/// Why a run of a plan ended before the job did.
enum Stop {
    RunningJob(Stage),
    Broken(anyhow::Error),
}

impl From<anyhow::Error> for Stop {
    fn from(error: anyhow::Error) -> Self {
        Self::Broken(error)
    }
}

struct Plan<'a> {
    finished: &'a [Vec<Output>],
    /// Goes before each stage's title.
    heading: String,
}

impl<'a> Plan<'a> {
    fn job(&mut self, job: &Job) -> Result<(), Stop> {
        match job {
            Job::Train(train) => {
                self.model(job.id(), &mut RecipeState::new(train))?;
            }
            Job::Update(update) => {
                let state = &mut RecipeState::new(&update.next);
                self.update(job.id(), state, &update.parent, update.learns)?;
            }
            Job::Phases(phases) => self.phases(job.id(), phases)?,
            Job::FineTune(job) => self.fine_tune_and_embed(&mut RecipeState::new(job))?,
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
            Job::Inspect {
                classifier,
                shards,
                precision,
                finds_cuts,
            } => {
                let embedded = self.embed_unmapped(&classifier.encoder, shards, *precision)?;
                let task = |(embedded, &shard): (EmbedOutput, _)| {
                    Task::Inspect(Box::new(InspectTask {
                        encoder: classifier.encoder.clone(),
                        head: classifier.head_weights,
                        head_kind: classifier.head.kind,
                        vectors: embedded.vectors,
                        words: embedded.words,
                        shard: finds_cuts.then_some(shard),
                    }))
                };
                self.map("Predicting", embedded.into_iter().zip(shards).map(task))?;
            }
            Job::Patch(job) => self.patch(job)?,
            Job::Bench(benchmark) => {
                self.single("Timing", Task::Bench(benchmark.clone()))?;
            }
        }
        Ok(())
    }

    fn embed(
        &mut self,
        encoder: &EncoderSpec,
        shards: &[Shard],
        precision: Precision,
    ) -> Result<Vec<EmbedOutput>, Stop> {
        let outputs = self.map(
            "Embedding",
            shards.iter().map(|&shard| Task::Embed {
                encoder: encoder.clone(),
                shard,
                precision,
            }),
        )?;
        Ok(Output::parse_all(outputs)?)
    }

    /// Gives the vectors before the encoder's linear map, which frozen models of one encoder share.
    fn embed_unmapped(
        &mut self,
        encoder: &EncoderSpec,
        shards: &[Shard],
        precision: Precision,
    ) -> Result<Vec<EmbedOutput>, Stop> {
        let unmapped = EncoderSpec {
            dense: None,
            ..encoder.clone()
        };
        self.embed(&unmapped, shards, precision)
    }

    fn single(&mut self, title: &str, task: Task) -> Result<&'a Output, Stop> {
        let output = self.map(title, [task])?.first();
        Ok(output.ok_or_else(|| anyhow::anyhow!("a task gave no output"))?)
    }

    fn map(
        &mut self,
        title: &str,
        tasks: impl IntoIterator<Item = Task>,
    ) -> Result<&'a [Output], Stop> {
        let outputs = self.finished.split_off_first();
        Ok(outputs.ok_or_else(|| {
            Stop::RunningJob(Stage {
                title: format!("{}{title}", self.heading),
                tasks: tasks.into_iter().collect(),
            })
        })?)
    }
}

fn vectors(embedded: &[EmbedOutput]) -> Vec<Digest> {
    embedded.iter().map(|output| output.vectors).collect()
}

fn words(embedded: &[EmbedOutput]) -> Vec<Digest> {
    embedded.iter().filter_map(|output| output.words).collect()
}
