//! Objects by path, in whichever kind of store: large ones in parts, and failures waited out for a time.

use std::path::PathBuf;
use std::pin::pin;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime};

use anyhow::Result;
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use object_store::path::Path;
use object_store::{Error, ObjectMeta, ObjectStore, ObjectStoreExt, PutMode};
use tokio::time::{sleep, timeout};

use super::StoreError;
use crate::retry::{BRIEFLY, Backoff};

pub(super) const PART_BYTES: usize = 16 << 20;
pub(super) const PARTS_AT_ONCE: usize = 4;
const MAX_UNSYNCED_BYTES: usize = 1 << 20;
/// Ends a call to a mount that hangs. A cloud's requests have deadlines of their own.
const DISK_TIMEOUT: Duration = Duration::from_secs(15 * 60);
/// A call that takes longer is trouble, and trouble that is not seen again for longer has passed.
const SLOW: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct Objects {
    pub(super) backend: Arc<dyn ObjectStore>,
    /// The same objects in a cache, written without waiting for the disk.
    pub(super) unsynced: Option<Arc<dyn ObjectStore>>,
    /// Holds no secret.
    pub url: String,
    pub(super) folder: Option<PathBuf>,
    retries_for: Duration,
    last_error: Arc<Mutex<Option<(Instant, String)>>>,
    /// A long call is no trouble while its parts are moving.
    parts_moved: Arc<AtomicU64>,
}

pub struct Listed {
    pub path: String,
    pub bytes: u64,
    pub age: Duration,
}

impl Objects {
    pub(super) fn new(backend: impl ObjectStore, url: String, folder: Option<PathBuf>) -> Self {
        Self {
            backend: Arc::new(backend),
            unsynced: None,
            url,
            folder,
            retries_for: Duration::ZERO,
            last_error: Arc::default(),
            parts_moved: Arc::default(),
        }
    }

    /// The same objects, on which a failing call is repeated for this long. A refusal is soon final.
    pub fn retrying_for(&self, limit: Duration) -> Self {
        Self {
            retries_for: limit,
            ..self.clone()
        }
    }

    /// The same objects, for writing so many `bytes` that can be computed again.
    pub(super) fn for_result(&self, bytes: usize) -> Self {
        let unsynced = self
            .unsynced
            .as_ref()
            .filter(|_| bytes <= MAX_UNSYNCED_BYTES);
        Self {
            backend: unsynced.unwrap_or(&self.backend).clone(),
            ..self.clone()
        }
    }

    /// What a call is waiting for just now.
    pub fn last_error(&self) -> Option<String> {
        let last_error = self.last_error.lock().expect("no holder panics").clone();
        last_error
            .filter(|(seen, _)| seen.elapsed() < SLOW + Duration::from_secs(1))
            .map(|(_, what)| what)
    }

    pub async fn age(&self, path: &str) -> Result<Option<Duration>> {
        let path = &Path::from(path);
        let found = self
            .call(|| async { unless_absent(self.backend.head(path).await) })
            .await?;
        Ok(found.as_ref().map(age))
    }

    pub async fn get(&self, path: &str) -> Result<Option<Bytes>> {
        Ok(self.get_with_age(path).await?.map(|(body, _)| body))
    }

    pub async fn get_with_age(&self, path: &str) -> Result<Option<(Bytes, Duration)>> {
        let path = &Path::from(path);
        self.call(|| async { unless_absent(self.download(path).await) })
            .await
    }

    pub async fn put(&self, path: &str, body: Bytes) -> Result<()> {
        let path = &Path::from(path);
        self.call(|| self.upload(path, body.clone())).await
    }

    /// Create-if-absent. Returns the body that stands, which shows who won: a retried write can
    /// collide with its own first attempt.
    pub async fn create(&self, path: &str, body: Bytes) -> Result<Bytes> {
        let path = &Path::from(path);
        self.call(|| async {
            match self
                .backend
                .put_opts(path, body.clone().into(), PutMode::Create.into())
                .await
            {
                Ok(_) => Ok(body.clone()),
                Err(Error::AlreadyExists { .. }) => Ok(self.download(path).await?.0),
                Err(error) => Err(error),
            }
        })
        .await
    }

    /// Some stores that speak S3 take the condition and ignore it.
    pub async fn can_create_if_absent(&self, path: &str) -> Result<bool> {
        let first = self.create(path, "first".into()).await?;
        let standing = self.create(path, "second".into()).await?;
        let stored = self.get(path).await?;
        self.delete(path).await?;
        Ok(standing == first && stored == Some(first))
    }

    pub async fn delete(&self, path: &str) -> Result<()> {
        let path = &Path::from(path);
        self.call(|| async { unless_absent(self.backend.delete(path).await).map(drop) })
            .await
    }

    /// In the order of their paths.
    pub async fn list(&self, folder: &str) -> Result<Vec<Listed>> {
        let folder = &Path::from(folder);
        let listed = |object: ObjectMeta| Listed {
            age: age(&object),
            bytes: object.size,
            path: object.location.into(),
        };
        let mut all: Vec<Listed> = self
            .call(|| self.backend.list(Some(folder)).map_ok(listed).try_collect())
            .await?;
        all.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(all)
    }

    fn needs_parts(&self, bytes: usize) -> bool {
        self.folder.is_none() && bytes > PART_BYTES
    }

    async fn download(&self, path: &Path) -> Result<(Bytes, Duration), Error> {
        let found = self.backend.get(path).await?;
        let (size, age) = (found.meta.size, age(&found.meta));
        if !self.needs_parts(size as usize) {
            return Ok((found.bytes().await?, age));
        }
        drop(found);
        let mut parts = stream::iter((0..size).step_by(PART_BYTES))
            .map(|start| {
                self.backend
                    .get_range(path, start..size.min(start + PART_BYTES as u64))
            })
            .buffered(PARTS_AT_ONCE);
        let mut body = Vec::with_capacity(size as usize);
        while let Some(part) = parts.try_next().await? {
            body.extend_from_slice(&part);
            self.parts_moved.fetch_add(1, Relaxed);
        }
        Ok((body.into(), age))
    }

    async fn upload(&self, path: &Path, mut body: Bytes) -> Result<(), Error> {
        if !self.needs_parts(body.len()) {
            return self.backend.put(path, body.into()).await.map(drop);
        }
        let mut upload = self.backend.put_multipart(path).await?;
        let mut parts = Vec::new();
        while !body.is_empty() {
            parts.push(upload.put_part(body.split_to(body.len().min(PART_BYTES)).into()));
        }
        if let Err(error) = stream::iter(parts)
            .buffered(PARTS_AT_ONCE)
            .inspect_ok(|()| {
                self.parts_moved.fetch_add(1, Relaxed);
            })
            .try_collect::<()>()
            .await
        {
            upload.abort().await.ok();
            return Err(error);
        }
        upload.complete().await.map(drop)
    }

    pub(super) async fn call<T, F: Future<Output = Result<T, Error>>>(
        &self,
        attempt: impl Fn() -> F,
    ) -> Result<T> {
        let mut backoff = Backoff::default();
        loop {
            let (mut answer, started) = (pin!(attempt()), Instant::now());
            let failure = loop {
                let parts = self.parts_moved.load(Relaxed);
                match timeout(SLOW, &mut answer).await {
                    Ok(Ok(value)) => return Ok(value),
                    Ok(Err(error)) => break StoreError::from(error),
                    Err(_) if self.parts_moved.load(Relaxed) > parts => {}
                    Err(_) if self.folder.is_some() && started.elapsed() > DISK_TIMEOUT => {
                        return Err(StoreError::stalled().into());
                    }
                    Err(_) => self.record_error("the store is slow to answer".into()),
                }
            };
            let limit = match failure.is_refusal {
                true => self.retries_for.min(BRIEFLY),
                false => self.retries_for,
            };
            let Some(pause) = backoff.pause(limit) else {
                return Err(failure.into());
            };
            self.record_error(failure.to_string());
            sleep(pause).await;
        }
    }

    fn record_error(&self, what: String) {
        if self.last_error().is_none() {
            tracing::warn!(cause = what, "waiting for the store");
        }
        *self.last_error.lock().expect("no holder panics") = Some((Instant::now(), what));
    }
}

fn age(object: &ObjectMeta) -> Duration {
    SystemTime::from(object.last_modified)
        .elapsed()
        .unwrap_or_default()
}

pub(super) fn unless_absent<T>(result: Result<T, Error>) -> Result<Option<T>, Error> {
    match result {
        Err(Error::NotFound { .. }) => Ok(None),
        other => other.map(Some),
    }
}
