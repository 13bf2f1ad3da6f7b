//! The object store: blobs named by their content, and one committed output for each task.
//!
//! ```text
//! v1/blobs/DIGEST         anyone writes; the name proves the content
//! v1/outputs/KIND/KEY     the coordinator alone writes, by create-if-absent
//! ```

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use bytes::Bytes;
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{Error, ObjectStore, ObjectStoreExt, PutMode};

use crate::Digest;
use crate::digest::json;
use crate::task::{Output, Task};

const LAYOUT_VERSION: &str = "v1";

#[derive(Clone)]
pub struct Store(Arc<dyn ObjectStore>);

impl Store {
    pub fn in_folder(folder: &std::path::Path) -> Result<Self> {
        let open = || -> Result<_> {
            std::fs::create_dir_all(folder)?;
            Ok(LocalFileSystem::new_with_prefix(folder)?.with_fsync(true))
        };
        let files =
            open().with_context(|| format!("cannot open the store in `{}`", folder.display()))?;
        Ok(Self(Arc::new(files)))
    }

    pub async fn has(&self, digest: Digest) -> Result<bool> {
        match self.0.head(&blob_path(digest)).await {
            Ok(_) => Ok(true),
            Err(Error::NotFound { .. }) => Ok(false),
            Err(error) => Err(error.into()),
        }
    }

    pub async fn put(&self, blob: Bytes) -> Result<Digest> {
        let digest = Digest::of(&blob);
        self.0.put(&blob_path(digest), blob.into()).await?;
        Ok(digest)
    }

    /// A damaged blob is removed, so that the next run uploads or computes it again.
    pub async fn get(&self, digest: Digest) -> Result<Bytes> {
        let path = blob_path(digest);
        let blob = self.0.get(&path).await?.bytes().await?;
        if Digest::of(&blob) != digest {
            self.0.delete(&path).await?;
            bail!("`{path}` was damaged in the store and has been removed; run the command again");
        }
        Ok(blob)
    }

    /// A task's committed output. One that has lost a blob is withdrawn, and the task runs again.
    pub async fn recall(&self, task: &Task) -> Result<Option<Output>> {
        let path = output_path(task);
        let record = match self.0.get(&path).await {
            Ok(found) => found.bytes().await?,
            Err(Error::NotFound { .. }) => return Ok(None),
            Err(error) => return Err(error.into()),
        };
        if let Ok(output) = serde_json::from_slice::<Output>(&record) {
            let present = output.files.values().map(|&digest| self.has(digest));
            if !futures::future::try_join_all(present)
                .await?
                .contains(&false)
            {
                return Ok(Some(output));
            }
        }
        self.0.delete(&path).await?;
        Ok(None)
    }

    /// Returns the output that stands, which is an earlier one if another run got there first.
    pub async fn commit(&self, task: &Task, output: Output) -> Result<Output> {
        let record = json(&output).into();
        match self
            .0
            .put_opts(&output_path(task), record, PutMode::Create.into())
            .await
        {
            Ok(_) => Ok(output),
            Err(Error::AlreadyExists { .. }) => Ok(self.recall(task).await?.unwrap_or(output)),
            Err(error) => Err(error.into()),
        }
    }
}

fn blob_path(digest: Digest) -> Path {
    format!("{LAYOUT_VERSION}/blobs/{digest}").into()
}

fn output_path(task: &Task) -> Path {
    format!("{LAYOUT_VERSION}/outputs/{}/{}", task.kind(), task.key()).into()
}
