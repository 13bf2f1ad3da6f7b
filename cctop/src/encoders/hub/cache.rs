//! One model in Hugging Face's cache. Python reads it too, so only checked files go in.
//!
//! ```text
//! models--OWNER--NAME/refs/REVISION            a commit's hash
//! models--OWNER--NAME/blobs/ETAG               a file's content
//! models--OWNER--NAME/snapshots/COMMIT/FILE    a link to that
//! models--OWNER--NAME/.no_exist/COMMIT/FILE    says that the commit has no such file
//! .locks/models--OWNER--NAME/ETAG.lock         held while the blob is downloaded
//! ```

use std::collections::HashMap;
use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result};
use cctop_common::Context;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::client::HubClient;
use super::environment::{home, variable};
use cctop_common::model::is_plain_name;

/// Another process's download that has not grown for this long is not waited for.
const STALLED: Duration = Duration::from_secs(60);
const LOCK_INTERVAL: Duration = Duration::from_millis(200);
/// As in the safetensors library.
const MAX_HEADER_BYTES: u64 = 100_000_000;

#[derive(Clone)]
pub struct Repository {
    folder: PathBuf,
    locks: PathBuf,
}

pub struct Snapshot {
    pub commit: String,
    pub folder: PathBuf,
    repository: Repository,
}

impl Repository {
    pub fn of(model: &str) -> Result<Self> {
        let cache = variable("HF_HUB_CACHE")
            .or_else(|| variable("HUGGINGFACE_HUB_CACHE"))
            .map(PathBuf::from)
            .or_else(|| Some(home()?.join("hub")))
            .context("there is no folder for downloaded encoders; set HF_HOME")?;
        let name = format!("models--{}", model.replace('/', "--"));
        Ok(Self {
            folder: cache.join(&name),
            locks: cache.join(".locks").join(name),
        })
    }

    /// The commit that a branch, a tag or a hash last stood for.
    pub fn snapshot_at(&self, revision: &str) -> Option<Snapshot> {
        let named = fs::read_to_string(self.folder.join("refs").join(revision));
        let commit = named.as_deref().map_or(revision, str::trim);
        Some(self.snapshot(commit))
            .filter(|snapshot| is_plain_name(commit) && snapshot.folder.is_dir())
    }

    pub fn snapshot(&self, commit: &str) -> Snapshot {
        Snapshot {
            commit: commit.into(),
            folder: self.folder.join("snapshots").join(commit),
            repository: self.clone(),
        }
    }

    pub fn point(&self, revision: &str, commit: &str) -> io::Result<()> {
        if revision == commit {
            return Ok(());
        }
        let path = self.folder.join("refs").join(revision);
        replace(&path, |staged| fs::write(staged, commit))
    }

    /// Waits for another process's download of the blob. `None` if that stalls, or the disk has no locks.
    async fn lock(&self, etag: &str, context: &Context) -> Option<File> {
        fs::create_dir_all(&self.locks).ok()?;
        let lock = File::create(self.locks.join(format!("{etag}.lock"))).ok()?;
        let mut progress: Option<(u64, Instant)> = None;
        loop {
            match lock.try_lock() {
                Ok(()) => return Some(lock),
                Err(TryLockError::Error(_)) => return None,
                Err(TryLockError::WouldBlock) => {}
            }
            let blobs = self.folder.join("blobs").read_dir().into_iter().flatten();
            let bytes = (blobs.filter_map(|blob| Some(blob.ok()?.metadata().ok()?.len()))).sum();
            match progress {
                Some((before, since)) if before == bytes && since.elapsed() > STALLED => {
                    return None;
                }
                Some((before, _)) if before == bytes => {}
                _ => {
                    if progress.replace((bytes, Instant::now())).is_none() {
                        context.info("Waiting for another program's download of the same file.");
                    }
                }
            }
            tokio::time::sleep(LOCK_INTERVAL).await;
        }
    }
}

impl Snapshot {
    /// Whether the file is there, whatever its state.
    pub fn links(&self, file: &str) -> bool {
        self.folder.join(file).exists()
    }

    pub fn holds(&self, file: &str) -> bool {
        is_sound(&self.folder.join(file), file)
    }

    /// Whether it holds the file, or the commit is known to have none.
    pub fn knows(&self, file: &str) -> bool {
        self.holds(file) || (!self.links(file) && self.absence(file).exists())
    }

    fn absence(&self, file: &str) -> PathBuf {
        let marks = self.repository.folder.join(".no_exist");
        marks.join(&self.commit).join(file)
    }

    /// Makes the file known, and replaces a damaged copy.
    pub async fn fetch(&self, client: &HubClient, file: &str, context: &Context) -> Result<()> {
        if self.knows(file) {
            return Ok(());
        }
        let unwritable = || format!("cannot write to `{}`", self.repository.folder.display());
        let Some(remote) = client.describe(&self.commit, file).await? else {
            return replace(&self.absence(file), |staged| fs::write(staged, ""))
                .with_context(unwritable);
        };
        let (blobs, etag) = (self.repository.folder.join("blobs"), &remote.etag);
        fs::create_dir_all(&blobs).with_context(unwritable)?;
        let lock = self.repository.lock(etag, context).await;
        if !is_sound(&blobs.join(etag), file) {
            let staged = blobs.join(match lock {
                Some(_) => format!("{etag}.incomplete"),
                None => format!("{etag}.{:x}.incomplete", rand::random::<u32>()),
            });
            let check = || is_sound(&staged, file);
            if let Err(error) = client.download(&remote, &staged, check).await {
                fs::remove_file(&staged).ok();
                return Err(error.context(format!("its `{file}` could not be fetched")));
            }
            fs::rename(&staged, blobs.join(etag)).with_context(unwritable)?;
        }
        let target = format!("{}blobs/{etag}", "../".repeat(1 + file.split('/').count()));
        let link = |staged: &Path| {
            // Some shared disks have no links.
            std::os::unix::fs::symlink(&target, staged)
                .or_else(|_| fs::copy(blobs.join(etag), staged).map(drop))
        };
        replace(&self.folder.join(file), link).with_context(unwritable)
    }
}

/// Other processes see the old file or the new one.
fn replace(path: &Path, make: impl FnOnce(&Path) -> io::Result<()>) -> io::Result<()> {
    fs::create_dir_all(path.with_file_name(""))?;
    let staged = path.with_file_name(format!(".{:x}", rand::random::<u64>()));
    make(&staged).and_then(|()| fs::rename(&staged, path))
}

/// Whether the content has the form that `name` promises, and so is neither cut nor a server's error page.
/// Hashing the weights for every command would cost more than it finds.
fn is_sound(path: &Path, name: &str) -> bool {
    if name.ends_with(".safetensors") {
        return File::open(path).and_then(has_all_tensors).unwrap_or(false);
    }
    let json = fs::read(path).unwrap_or_default();
    match serde_json::from_slice::<HashMap<String, IgnoredAny>>(&json) {
        Ok(object) => !object.contains_key("error"),
        Err(_) => serde_json::from_slice::<Vec<IgnoredAny>>(&json).is_ok(),
    }
}

fn has_all_tensors(mut file: File) -> io::Result<bool> {
    #[derive(Deserialize)]
    struct Entry {
        /// The entry of metadata has none.
        #[serde(default)]
        data_offsets: (u64, u64),
    }
    let mut length = [0; 8];
    file.read_exact(&mut length)?;
    let length = u64::from_le_bytes(length);
    if length > MAX_HEADER_BYTES {
        return Err(ErrorKind::InvalidData.into());
    }
    let mut header = vec![0; length as usize];
    file.read_exact(&mut header)?;
    let entries: HashMap<String, Option<Entry>> = serde_json::from_slice(&header)?;
    let ends = entries.values().flatten().map(|entry| entry.data_offsets.1);
    Ok(ends.max() == file.metadata()?.len().checked_sub(8 + length))
}
