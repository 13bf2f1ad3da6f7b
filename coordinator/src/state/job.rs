//! One job's way through its stages.

use cctop_common::Digest;
use cctop_common::digest::json;
use cctop_common::job::Job;
use cctop_common::task::{Output, Task};
use cctop_proto::job_status::State as Status;
use cctop_proto::{Failure, Progress, Running};

use crate::plan::next_stage;

/// A task of the present stage.
struct Slot {
    key: Digest,
    progress: Progress,
    output: Option<Output>,
}

pub struct Run {
    job: Job,
    finished: Vec<Vec<Output>>,
    title: String,
    unit: &'static str,
    slots: Vec<Slot>,
    end: Option<Status>,
}

impl Run {
    pub fn new(job: Job) -> Self {
        Self {
            job,
            finished: Vec::new(),
            title: String::new(),
            unit: "",
            slots: Vec::new(),
            end: None,
        }
    }

    /// The next stage's tasks, once the present stage has none left.
    pub fn advance(&mut self) -> Vec<Task> {
        while self.slots.is_empty() && self.end.is_none() {
            match next_stage(&self.job, &self.finished) {
                Ok(Some(stage)) if stage.tasks.is_empty() => self.finished.push(Vec::new()),
                Ok(Some(stage)) => {
                    self.title = stage.title;
                    self.unit = if stage.tasks[0].texts() > 0 {
                        "texts"
                    } else {
                        "steps"
                    };
                    self.slots = stage.tasks.iter().map(Slot::new).collect();
                    return stage.tasks;
                }
                Ok(None) => self.end = Some(Status::OutputsJson(json(&self.finished.last()))),
                Err(error) => {
                    let message = format!("{error:#}");
                    self.end = Some(Status::Failure(Failure {
                        message,
                        ..Failure::default()
                    }));
                }
            }
        }
        Vec::new()
    }

    pub fn progress(&mut self, key: Digest, progress: Progress) {
        for slot in self.slots.iter_mut().filter(|slot| slot.key == key) {
            slot.progress = progress;
        }
    }

    pub fn complete(&mut self, key: Digest, output: &Output) {
        for slot in self.slots.iter_mut().filter(|slot| slot.key == key) {
            slot.progress.done = slot.progress.total;
            slot.output = Some(output.clone());
        }
        if self.unfinished().next().is_none() {
            self.finished.push(
                self.slots
                    .drain(..)
                    .filter_map(|slot| slot.output)
                    .collect(),
            );
        }
    }

    pub fn unfinished(&self) -> impl Iterator<Item = Digest> {
        self.slots
            .iter()
            .filter(|slot| slot.output.is_none())
            .map(|slot| slot.key)
    }

    pub fn status(&self) -> Status {
        let progress = || self.slots.iter().map(|slot| slot.progress);
        self.end.clone().unwrap_or_else(|| {
            Status::Running(Running {
                stage: self.finished.len() as u32 + 1,
                title: self.title.clone(),
                unit: self.unit.into(),
                done: progress().map(|progress| progress.done).sum(),
                total: progress().map(|progress| progress.total).sum(),
                loss: progress().find_map(|progress| progress.loss),
            })
        })
    }
}

impl Slot {
    fn new(task: &Task) -> Self {
        let progress = Progress {
            total: task.texts(),
            ..Progress::default()
        };
        Self {
            key: task.key(),
            progress,
            output: None,
        }
    }
}
