//! The tasks that a worker runs, with a module for each kind. A task reads blobs, computes, and writes blobs.

mod bench;
mod cluster;
mod context;
mod describe;
mod embed;
mod inspect;
mod patch;
mod predict;
mod predict_parent;
mod score;
mod summarize;
mod train;

use anyhow::Result;
use cctop_common::job::output::Output;
use cctop_common::job::task::Task;
use cctop_common::store::Store;
use cctop_proto::report::News;
use tokio::runtime::Handle;

pub use train::CachedTrainer;

use crate::device::Hardware;
use crate::link::Link;
use context::{OnProgress, TaskContext};

/// Runs one task after another, and keeps what the next task of the same kind is likely to need.
pub struct TaskRunner {
    context: TaskContext,
    pub cached_trainer: Option<CachedTrainer>,
    vectorizer: Option<embed::CachedVectorizer>,
    predictor: Option<predict::CachedPredictor>,
    patch_setup: Option<patch::CachedSetup>,
}

impl TaskRunner {
    pub fn new(store: Store, runtime: Handle, hardware: Hardware) -> Self {
        Self {
            context: TaskContext {
                store,
                runtime,
                hardware,
            },
            cached_trainer: None,
            vectorizer: None,
            predictor: None,
            patch_setup: None,
        }
    }

    pub fn run(&mut self, task: &Task, link: &Link) -> Result<Output> {
        self.evict_for(task, link);
        let context = &self.context;
        let on_progress: OnProgress = &|progress| link.report(News::Progress(progress));
        Ok(match task {
            Task::Embed {
                encoder,
                shard,
                precision,
            } => embed::run(context, &mut self.vectorizer, encoder, *shard, *precision)?.into(),
            Task::Predict {
                classifier,
                shard,
                precision,
            } => predict::run(context, &mut self.predictor, classifier, *shard, *precision)?.into(),
            Task::Train(task) => train::run(context, &mut self.cached_trainer, task, link)?.into(),
            Task::Score(task) => score::run(context, task)?,
            Task::Summarize(task) => summarize::run(context, task)?,
            Task::Patch(task) => patch::run(context, &mut self.patch_setup, task, on_progress)?,
            Task::Bench(benchmark) => bench::run(context, benchmark, on_progress)?.into(),
            Task::Cluster(task) => cluster::run(context, task)?.into(),
            Task::Describe(task) => describe::run(context, task)?,
            Task::PredictParent {
                parent,
                vectors,
                words,
                shards,
            } => predict_parent::run(context, parent, vectors, words, shards)?.into(),
            Task::Inspect(task) => inspect::run(context, task)?.into(),
        })
    }

    /// Frees the memory of whatever `task` cannot reuse, before it allocates its own.
    fn evict_for(&mut self, task: &Task, link: &Link) {
        self.cached_trainer
            .take_if(|cached| cached.task != link.task().key);
        (self.vectorizer).take_if(|_| !matches!(task, Task::Embed { .. }));
        (self.predictor).take_if(|_| !matches!(task, Task::Predict { .. }));
        (self.patch_setup).take_if(|_| !matches!(task, Task::Patch(_)));
    }
}
