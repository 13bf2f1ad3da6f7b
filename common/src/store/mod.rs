//! The object store: blobs named by their content, and one committed output for each task.
//!
//! ```text
//! v1/blobs/DIGEST                 anyone writes; the name proves the content
//! v1/outputs/KIND/KEY             the coordinator alone writes, by create-if-absent
//! v1/checkpoints/KEY/DIGEST       a training task's state, from one of its workers
//! v1/checkpoints/KEY/STEP.json    the coordinator's commit of that state
//! v1/log/NUMBER                   the coordinator's log
//! v1/vectors/ENCODER.SHARD.ID     texts' vectors, which workers keep for each other
//! ```

mod checkpoints;
mod expiry;
mod failure;
mod forgetting;
mod objects;
mod open;
mod timeouts;
mod vectors;
mod whole;

use std::time::Duration;

use anyhow::{Context, Result, bail};
use bytes::Bytes;

pub use checkpoints::Checkpoint;
pub use failure::StoreError;
pub use objects::Objects;
pub use vectors::VectorCache;

use crate::Digest;
use crate::digest::json;
use crate::output::Output;

const BLOBS: &str = "v1/blobs";
const OUTPUTS: &str = "v1/outputs";
const CHECKPOINTS: &str = "v1/checkpoints";
const FIRST_LOG_ENTRY: &str = "v1/log/00000000000000000001";

#[derive(Clone)]
pub struct Store {
    pub objects: Objects,
    /// How long an input or an output is reused after it was written.
    pub keep: Duration,
}

/// Where a task's output is committed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TaskName {
    pub kind: &'static str,
    pub key: Digest,
}

/// A committed output, with every digest that its task names.
#[derive(serde::Serialize, serde::Deserialize)]
struct Record {
    #[serde(flatten)]
    output: Output,
    inputs: Option<Vec<Digest>>,
}

impl Store {
    /// For a worker, which leaves expiry to the coordinator.
    pub fn new(objects: Objects) -> Self {
        Self {
            objects,
            keep: Duration::MAX,
        }
    }

    /// See [`Objects::retrying_for`].
    pub fn retrying_for(&self, limit: Duration) -> Self {
        Self {
            objects: self.objects.retrying_for(limit),
            keep: self.keep,
        }
    }

    /// Reads the log's first entry, which is never removed, to see whether the store lets us in.
    pub async fn probe(&self) -> Result<()> {
        self.objects.get(FIRST_LOG_ENTRY).await.map(drop)
    }

    /// A blob that is about to expire counts as absent, so that it is written afresh.
    pub async fn has(&self, digest: Digest) -> Result<bool> {
        let age = self.objects.age(&blob_path(digest)).await?;
        Ok(age.is_some_and(|age| age < self.keep) && !self.is_damaged(digest).await?)
    }

    /// Asked before a blob is reused, so that it is made again. A cloud checks its objects itself.
    async fn is_damaged(&self, digest: Digest) -> Result<bool> {
        let Some(folder) = &self.objects.folder else {
            return Ok(false);
        };
        let path = folder.join(blob_path(digest));
        let hash = move || std::fs::File::open(path).and_then(Digest::of_file);
        Ok(tokio::task::spawn_blocking(hash).await?.ok() != Some(digest))
    }

    pub async fn put(&self, blob: Bytes) -> Result<Digest> {
        let digest = Digest::of(&blob);
        self.objects
            .for_result(blob.len())
            .put(&blob_path(digest), blob)
            .await?;
        Ok(digest)
    }

    pub async fn get(&self, digest: Digest) -> Result<Bytes> {
        let blob = self.find(digest).await?;
        blob.with_context(|| {
            format!("the store has lost the blob {digest:?}; run the command again")
        })
    }

    /// A damaged blob is removed, so that the next run uploads or computes it again.
    pub async fn find(&self, digest: Digest) -> Result<Option<Bytes>> {
        let path = blob_path(digest);
        let blob = self.objects.get(&path).await?;
        if blob.as_ref().is_some_and(|blob| Digest::of(blob) != digest) {
            self.objects.delete(&path).await?;
            tracing::warn!(path, "removed a damaged blob from the store");
            return Ok(None);
        }
        Ok(blob)
    }

    /// A task's committed output. One that has expired, or whose blobs are lost or damaged, is withdrawn.
    pub async fn look_up(&self, task: TaskName) -> Result<Option<Output>> {
        let path = output_path(task);
        let Some((record, age)) = self.objects.get_with_age(&path).await? else {
            return Ok(None);
        };
        if let (Ok(output), true) = (serde_json::from_slice::<Output>(&record), age < self.keep) {
            let are_sound = output.files.values().map(|&blob| async move {
                let is_there = self.objects.age(&blob_path(blob)).await?.is_some();
                anyhow::Ok(is_there && !self.is_damaged(blob).await?)
            });
            if !futures::future::try_join_all(are_sound)
                .await?
                .contains(&false)
            {
                return Ok(Some(output));
            }
        }
        self.objects.delete(&path).await?;
        Ok(None)
    }

    /// Returns the output that stands, which is an earlier one if another run got there first.
    pub async fn commit(
        &self,
        task: TaskName,
        output: Output,
        inputs: Vec<Digest>,
    ) -> Result<Output> {
        let inputs = Some(inputs);
        let record = Bytes::from(json(&Record { output, inputs }));
        let standing = self
            .objects
            .for_result(record.len())
            .create(&output_path(task), record)
            .await?;
        match serde_json::from_slice(&standing) {
            Ok(standing) => Ok(standing),
            Err(error) => bail!("the record of {} is damaged: {error}", output_path(task)),
        }
    }
}

fn blob_path(digest: Digest) -> String {
    format!("{BLOBS}/{digest}")
}

fn output_path(task: TaskName) -> String {
    format!("{OUTPUTS}/{}/{}", task.kind, task.key)
}
