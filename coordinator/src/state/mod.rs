//! The coordinator's decisions. Events and the time go in, commands come out, and nothing waits.
//!
//! A task is first looked up in the store. If it is not there it waits for a worker, runs under that
//! worker's lease, and is committed. Jobs that need the same task share it.

mod job;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use cctop_common::Digest;
use cctop_common::job::Job;
use cctop_common::task::{Output, Task};
use cctop_proto::job_status::State as Status;
use cctop_proto::{Failure, Progress};

use job::Run;

/// A worker that is silent this long has lost its lease.
const LEASE: Duration = Duration::from_secs(30);
/// A task that has cost this many workers is taken to be the cause.
const MOST_LOST_WORKERS: u32 = 3;

pub type WorkerId = u64;

#[derive(Debug)]
pub enum Event {
    Submitted(Box<Job>),
    /// The store's answer to a recall or a commit: the output that stands, if any.
    Stored(Digest, Result<Option<Output>, Failure>),
    Joined(WorkerId),
    Left(WorkerId),
    Heartbeat(WorkerId),
    Progressed(WorkerId, Digest, Progress),
    Ended(WorkerId, Digest, Result<Output, Failure>),
    Tick,
}

#[derive(Debug, PartialEq)]
pub enum Command {
    Recall(Task),
    Commit(Task, Output),
    Assign(WorkerId, Task),
    Dismiss(WorkerId),
    Publish(Digest, Status),
}

struct Wanted {
    task: Task,
    jobs: BTreeSet<Digest>,
    lost_workers: u32,
}

struct Worker {
    heard: Duration,
    task: Option<Digest>,
}

#[derive(Default)]
pub struct State {
    jobs: BTreeMap<Digest, Run>,
    tasks: BTreeMap<Digest, Wanted>,
    queue: VecDeque<Digest>,
    workers: BTreeMap<WorkerId, Worker>,
    last_tick: Duration,
    commands: Vec<Command>,
}

impl State {
    /// `now` counts from any fixed moment.
    pub fn handle(&mut self, now: Duration, event: Event) -> Vec<Command> {
        match event {
            Event::Submitted(job) => {
                let id = job.id();
                if !self.jobs.contains_key(&id) {
                    self.advance(id, Run::new(*job));
                }
            }
            Event::Stored(key, Ok(None)) => self.queue.push_back(key),
            Event::Stored(key, Ok(Some(output))) => self.complete(key, &output),
            Event::Stored(key, Err(failure)) => self.fail(key, &failure),
            Event::Joined(id) => {
                self.workers.insert(
                    id,
                    Worker {
                        heard: now,
                        task: None,
                    },
                );
            }
            Event::Left(id) => self.lose(id),
            Event::Heartbeat(id) => {
                self.workers
                    .entry(id)
                    .and_modify(|worker| worker.heard = now);
            }
            Event::Progressed(id, key, progress) if self.holds(id, key) => {
                self.progress(key, progress)
            }
            Event::Ended(id, key, result) if self.holds(id, key) => {
                self.workers
                    .entry(id)
                    .and_modify(|worker| worker.task = None);
                match result {
                    Ok(output) => self
                        .commands
                        .push(Command::Commit(self.tasks[&key].task.clone(), output)),
                    Err(failure) => self.fail(key, &failure),
                }
            }
            Event::Progressed(..) | Event::Ended(..) => {}
            Event::Tick => self.expire_leases(now),
        }
        self.assign();
        std::mem::take(&mut self.commands)
    }

    fn holds(&self, worker: WorkerId, key: Digest) -> bool {
        self.workers
            .get(&worker)
            .is_some_and(|worker| worker.task == Some(key))
    }

    /// Starts the job's next stage if the present one is complete, and publishes its status.
    fn advance(&mut self, id: Digest, mut run: Run) {
        for task in run.advance() {
            let wanted = self.tasks.entry(task.key()).or_insert_with(|| {
                self.commands.push(Command::Recall(task.clone()));
                Wanted {
                    task,
                    jobs: BTreeSet::new(),
                    lost_workers: 0,
                }
            });
            wanted.jobs.insert(id);
        }
        let status = run.status();
        if matches!(status, Status::Running(_)) {
            self.jobs.insert(id, run);
        }
        self.commands.push(Command::Publish(id, status));
    }

    fn progress(&mut self, key: Digest, progress: Progress) {
        for &id in &self.tasks[&key].jobs {
            let run = self
                .jobs
                .get_mut(&id)
                .expect("a task lists only running jobs");
            run.progress(key, progress);
            self.commands.push(Command::Publish(id, run.status()));
        }
    }

    fn complete(&mut self, key: Digest, output: &Output) {
        for id in self
            .tasks
            .remove(&key)
            .map(|wanted| wanted.jobs)
            .unwrap_or_default()
        {
            let mut run = self
                .jobs
                .remove(&id)
                .expect("a task lists only running jobs");
            run.complete(key, output);
            self.advance(id, run);
        }
    }

    fn fail(&mut self, key: Digest, failure: &Failure) {
        for id in self
            .tasks
            .remove(&key)
            .map(|wanted| wanted.jobs)
            .unwrap_or_default()
        {
            let run = self
                .jobs
                .remove(&id)
                .expect("a task lists only running jobs");
            for other in run.unfinished() {
                self.tasks.entry(other).and_modify(|wanted| {
                    wanted.jobs.remove(&id);
                });
            }
            self.commands
                .push(Command::Publish(id, Status::Failure(failure.clone())));
        }
    }

    fn lose(&mut self, id: WorkerId) {
        let Some(key) = self.workers.remove(&id).and_then(|worker| worker.task) else {
            return;
        };
        let wanted = self.tasks.get_mut(&key).expect("a leased task is wanted");
        wanted.lost_workers += 1;
        if wanted.lost_workers < MOST_LOST_WORKERS {
            return self.queue.push_front(key);
        }
        let failure = Failure {
            message: format!(
                "{MOST_LOST_WORKERS} workers died on one {} task",
                wanted.task.kind()
            ),
            hint: "if memory ran out, lower --token-budget or --max-tokens".into(),
            bad_input: false,
        };
        self.fail(key, &failure);
    }

    fn expire_leases(&mut self, now: Duration) {
        // After a pause of our own, as when a laptop sleeps, silence says nothing about the workers.
        if now.saturating_sub(std::mem::replace(&mut self.last_tick, now)) > LEASE / 2 {
            self.workers
                .values_mut()
                .for_each(|worker| worker.heard = now);
        }
        let silent = self
            .workers
            .iter()
            .filter(|(_, worker)| now.saturating_sub(worker.heard) > LEASE);
        for id in silent.map(|(&id, _)| id).collect::<Vec<_>>() {
            self.commands.push(Command::Dismiss(id));
            self.lose(id);
        }
    }

    fn assign(&mut self) {
        for (&id, worker) in self
            .workers
            .iter_mut()
            .filter(|(_, worker)| worker.task.is_none())
        {
            while worker.task.is_none() {
                let Some(key) = self.queue.pop_front() else {
                    return;
                };
                if self.tasks[&key].jobs.is_empty() {
                    self.tasks.remove(&key);
                } else {
                    worker.task = Some(key);
                    self.commands
                        .push(Command::Assign(id, self.tasks[&key].task.clone()));
                }
            }
        }
    }
}
