//! Feeds the state machine and carries out its commands.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use cctop_common::Digest;
use cctop_common::digest::json;
use cctop_common::job::Job;
use cctop_common::store::Store;
use cctop_common::task::Output;
use cctop_proto::{Assignment, Failure, JobStatus};
use tokio::sync::{mpsc, watch};

use crate::state::{Command, Event, State, WorkerId};

const TICK: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Driver {
    pub store: Store,
    started: Instant,
    shared: Arc<Mutex<Shared>>,
}

#[derive(Default)]
struct Shared {
    state: State,
    next_worker: WorkerId,
    workers: HashMap<WorkerId, mpsc::UnboundedSender<Assignment>>,
    statuses: HashMap<Digest, watch::Sender<JobStatus>>,
}

impl Driver {
    pub fn new(store: Store) -> Self {
        Self {
            store,
            started: Instant::now(),
            shared: Arc::default(),
        }
    }

    pub async fn keep_time(&self) -> ! {
        loop {
            tokio::time::sleep(TICK).await;
            self.send(Event::Tick);
        }
    }

    pub fn submit(&self, job: Job) -> Digest {
        let id = job.id();
        self.send(Event::Submitted(job.into()));
        id
    }

    pub fn watch(&self, job: Digest) -> Option<watch::Receiver<JobStatus>> {
        self.lock().statuses.get(&job).map(watch::Sender::subscribe)
    }

    /// The new worker's assignments, which end when it is dismissed.
    pub fn admit(&self) -> (WorkerId, mpsc::UnboundedReceiver<Assignment>) {
        let (sender, assignments) = mpsc::unbounded_channel();
        let id = {
            let mut shared = self.lock();
            shared.next_worker += 1;
            let id = shared.next_worker;
            shared.workers.insert(id, sender);
            id
        };
        self.send(Event::Joined(id));
        (id, assignments)
    }

    pub fn release(&self, worker: WorkerId) {
        self.lock().workers.remove(&worker);
        self.send(Event::Left(worker));
    }

    pub fn send(&self, event: Event) {
        let mut shared = self.lock();
        for command in shared.state.handle(self.started.elapsed(), event) {
            let store = self.store.clone();
            match command {
                Command::Recall(task) => {
                    self.ask_store(task.key(), async move { store.recall(&task).await })
                }
                Command::Commit(task, output) => self.ask_store(task.key(), async move {
                    store.commit(&task, output).await.map(Some)
                }),
                Command::Assign(worker, task) => {
                    let key = task.key();
                    tracing::debug!(worker, task = %key, kind = task.kind(), "assigned");
                    if let Some(sender) = shared.workers.get(&worker) {
                        // If the stream has closed, `release` follows and hands the task on.
                        sender
                            .send(Assignment {
                                key: key.to_string(),
                                task_json: json(&task),
                            })
                            .ok();
                    }
                }
                Command::Dismiss(worker) => {
                    tracing::warn!(worker, "dismissed a silent worker");
                    shared.workers.remove(&worker);
                }
                Command::Publish(job, state) => {
                    shared
                        .statuses
                        .entry(job)
                        .or_default()
                        .send_replace(JobStatus { state: Some(state) });
                }
            }
        }
    }

    fn ask_store(
        &self,
        key: Digest,
        answer: impl Future<Output = anyhow::Result<Option<Output>>> + Send + 'static,
    ) {
        let driver = self.clone();
        tokio::spawn(async move {
            let failure = |error| Failure {
                message: format!("the store failed: {error:#}"),
                ..Failure::default()
            };
            driver.send(Event::Stored(key, answer.await.map_err(failure)));
        });
    }

    fn lock(&self) -> std::sync::MutexGuard<'_, Shared> {
        self.shared
            .lock()
            .expect("the state machine does not panic")
    }
}
