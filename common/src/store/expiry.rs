//! Removes from the store what has grown old.

use std::collections::HashSet;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;

use super::{BLOBS, CHECKPOINTS, OUTPUTS, Store};
use crate::Digest;

const DAY: Duration = Duration::from_secs(24 * 3600);

impl Store {
    /// Removes what has expired, unless its path holds a digest that is `in_use`. Returns how many went.
    pub async fn sweep(&self, in_use: impl Fn() -> HashSet<Digest>) -> Result<usize> {
        // What was reused at the last moment stays long enough for its job to claim it.
        let limit = self.keep + self.keep.min(DAY);
        let mut removed = 0;
        for folder in [OUTPUTS, CHECKPOINTS, BLOBS] {
            let (objects, in_use) = (self.objects.list(folder).await?, in_use());
            for object in objects.iter().filter(|object| object.age > limit) {
                let mut digests = object.path.split('/').filter_map(|part| part.parse().ok());
                // It may have been written again since it was listed.
                if !digests.any(|digest| in_use.contains(&digest))
                    && self
                        .objects
                        .age(&object.path)
                        .await?
                        .is_some_and(|age| age > limit)
                {
                    self.objects.delete(&object.path).await?;
                    removed += 1;
                }
            }
        }
        self.remove_vectors(|_, age| age > limit)?;
        if let Some(folder) = &self.objects.folder {
            for part in [OUTPUTS, CHECKPOINTS, BLOBS] {
                remove_leftovers(&folder.join(part), limit);
            }
        }
        Ok(removed)
    }
}

/// A listing shows neither empty folders nor the `NAME#1` files that a killed writer leaves.
fn remove_leftovers(folder: &Path, limit: Duration) {
    for entry in folder.read_dir().into_iter().flatten().flatten() {
        let modified = entry.metadata().and_then(|entry| entry.modified());
        let is_old = modified.is_ok_and(|time| time.elapsed().is_ok_and(|age| age > limit));
        // Failures are left to the next sweep.
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            remove_leftovers(&entry.path(), limit);
            if is_old {
                std::fs::remove_dir(entry.path()).ok();
            }
        } else if is_old && entry.file_name().as_encoded_bytes().contains(&b'#') {
            std::fs::remove_file(entry.path()).ok();
        }
    }
}
