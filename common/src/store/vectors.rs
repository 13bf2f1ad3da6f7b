//! The vectors of texts that an encoder has seen, so that it need not encode them again.
//!
//! Only a store in a folder keeps them, where reading one vector is cheap. A segment holds the new vectors of one shard
//! of texts, and bears that shard's name, by which it is forgotten. It has all its keys first, and then each vector
//! with a checksum. Whatever cannot be read or written is simply encoded again.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::Store;
use crate::{Digest, arrays};

const VECTORS: &str = "v1/vectors";
/// The oldest segments go when all of them take more.
const MAX_BYTES: u64 = 2 << 30;
/// A segment counts as at least this, which bounds their number.
const MIN_SEGMENT_BYTES: u64 = 256 << 10;
const KEY_BYTES: usize = 16;
const CHECK_BYTES: usize = 8;

/// A hash of a text's tokens.
pub type Key = [u8; KEY_BYTES];

/// One encoder's vectors.
pub struct VectorCache {
    root: PathBuf,
    /// It starts the name of each of its segments.
    prefix: String,
    width: usize,
    max_bytes: u64,
    /// Each segment that has been indexed, with its number of vectors.
    segments: Vec<(PathBuf, usize)>,
    /// Each key's segment and row.
    index: HashMap<Key, (u32, u32)>,
}

impl Store {
    /// `encoder` names all that decides the vectors.
    pub fn vector_cache(&self, encoder: Digest, width: usize) -> Option<VectorCache> {
        Some(VectorCache {
            root: self.objects.folder.as_ref()?.join(VECTORS),
            prefix: format!("{encoder}."),
            width,
            max_bytes: MAX_BYTES,
            segments: Vec::new(),
            index: HashMap::new(),
        })
    }

    /// Removes each segment for which `goes` holds, given its shard and its age.
    pub(super) fn remove_vectors(
        &self,
        goes: impl Fn(Option<Digest>, Duration) -> bool,
    ) -> io::Result<()> {
        let folders = self.objects.folder.iter();
        for segment in folders.flat_map(|folder| Segment::all_in(&folder.join(VECTORS))) {
            let name = segment
                .path
                .file_name()
                .unwrap_or_default()
                .to_string_lossy();
            let shard = name.split('.').nth(1).and_then(|shard| shard.parse().ok());
            if goes(shard, segment.written.elapsed().unwrap_or_default()) {
                fs::remove_file(&segment.path).or_else(|error| match error.kind() {
                    io::ErrorKind::NotFound => Ok(()),
                    _ => Err(error),
                })?;
            }
        }
        Ok(())
    }
}

impl VectorCache {
    pub fn key(tokens: &[u32]) -> Key {
        hash(&[bytemuck::cast_slice(tokens)])
    }

    /// Returns each key's vector, if it is kept.
    pub fn get(&mut self, keys: &[Key]) -> Vec<Option<Vec<f32>>> {
        self.index_new_segments();
        let mut places = Vec::from_iter(
            (0..keys.len()).filter_map(|at| Some((*self.index.get(&keys[at])?, at))),
        );
        places.sort_unstable();
        let (mut found, mut record) = (vec![None; keys.len()], vec![0; self.record_bytes()]);
        for places in places.chunk_by(|a, b| a.0.0 == b.0.0) {
            let (path, count) = &self.segments[places[0].0.0 as usize];
            let Ok(file) = File::open(path) else { continue };
            for &((_, row), at) in places {
                let offset = count * KEY_BYTES + row as usize * record.len();
                let is_read = file.read_exact_at(&mut record, offset as u64).is_ok();
                let (check, values) = record.split_at(CHECK_BYTES);
                if is_read && check == hash::<CHECK_BYTES>(&[&keys[at], values]) {
                    found[at] = Some(arrays::from_bytes(values).collect());
                }
            }
        }
        found
    }

    /// Keeps `vectors`, which are those of texts in the `shard`, end to end.
    pub fn put(&self, shard: Digest, keys: &[Key], vectors: &[f32]) -> io::Result<()> {
        let mut bytes = keys.concat();
        for (key, vector) in keys.iter().zip(vectors.chunks_exact(self.width)) {
            let values = arrays::to_bytes(vector);
            bytes.extend(hash::<CHECK_BYTES>(&[key, &values]));
            bytes.extend(values);
        }
        fs::create_dir_all(&self.root)?;
        let mut file = tempfile::Builder::new()
            .prefix(&format!("new.{shard}."))
            .tempfile_in(&self.root)?;
        file.write_all(&bytes)?;
        let unique = Digest::of(file.path().as_os_str().as_encoded_bytes()).short();
        file.persist(self.root.join(format!("{}{shard}.{unique}", self.prefix)))?;

        let mut segments = Vec::from_iter(Segment::all_in(&self.root));
        segments.sort_by_key(|segment| std::cmp::Reverse(segment.written));
        let mut total = 0;
        for segment in segments {
            total += segment.bytes.max(MIN_SEGMENT_BYTES);
            if total > self.max_bytes {
                // Another worker may have been first.
                fs::remove_file(segment.path).ok();
            }
        }
        Ok(())
    }

    fn record_bytes(&self) -> usize {
        CHECK_BYTES + 4 * self.width
    }

    fn index_new_segments(&mut self) {
        let is_own = |segment: &Segment| {
            let name = segment.path.file_name().unwrap_or_default();
            name.as_encoded_bytes().starts_with(self.prefix.as_bytes())
        };
        let mut present = Vec::from_iter(Segment::all_in(&self.root).filter(is_own));
        // The keys of removed segments must not pile up.
        if self.segments.len() > 2 * present.len() {
            (self.segments, self.index) = Default::default();
        }
        let known: HashSet<&PathBuf> = self.segments.iter().map(|(path, _)| path).collect();
        present.retain(|segment| !known.contains(&segment.path));
        // A later copy of a vector replaces one that was damaged.
        present.sort_by_key(|segment| segment.written);
        for Segment { path, bytes, .. } in present {
            let count = bytes as usize / (KEY_BYTES + self.record_bytes());
            let mut keys = vec![Key::default(); count];
            if File::open(&path)
                .and_then(|file| file.read_exact_at(keys.as_flattened_mut(), 0))
                .is_ok()
            {
                let segment = self.segments.len() as u32;
                self.index
                    .extend(keys.into_iter().zip((0..).map(|row| (segment, row))));
                self.segments.push((path, count));
            }
        }
    }
}

struct Segment {
    path: PathBuf,
    bytes: u64,
    written: SystemTime,
}

impl Segment {
    fn all_in(root: &Path) -> impl Iterator<Item = Self> + use<> {
        root.read_dir().into_iter().flatten().filter_map(|entry| {
            let entry = entry.ok()?;
            let metadata = entry.metadata().ok()?;
            Some(Self {
                path: entry.path(),
                bytes: metadata.len(),
                written: metadata.modified().ok()?,
            })
        })
    }
}

fn hash<const BYTES: usize>(parts: &[&[u8]]) -> [u8; BYTES] {
    let (mut hasher, mut hash) = (blake3::Hasher::new(), [0; BYTES]);
    parts.iter().for_each(|part| _ = hasher.update(part));
    hasher.finalize_xof().fill(&mut hash);
    hash
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::Objects;

    fn cache_in(folder: &Path, encoder: &str) -> VectorCache {
        let store = Store::new(Objects::in_folder(folder).unwrap());
        store.vector_cache(Digest::of(encoder), 2).unwrap()
    }

    #[test]
    fn vectors_come_back_in_any_order_for_their_encoder_and_never_damaged() {
        let folder = tempfile::tempdir().unwrap();
        let [a, b, c] = [1, 2, 3].map(|token| VectorCache::key(&[token]));
        let mut cache = cache_in(folder.path(), "one");
        cache
            .put(Digest::of("shard"), &[a, b], &[1.0, 2.0, 3.0, 4.0])
            .unwrap();
        assert_eq!(
            cache.get(&[b, c, a]),
            [Some(vec![3.0, 4.0]), None, Some(vec![1.0, 2.0])]
        );
        assert_eq!(cache_in(folder.path(), "other").get(&[a]), [None]);

        let path = cache.segments[0].0.clone();
        let whole = fs::read(&path).unwrap();
        for at in 0..whole.len() {
            let mut damaged = whole.clone();
            damaged[at] ^= 1;
            fs::write(&path, damaged).unwrap();
            let found = cache_in(folder.path(), "one").get(&[a, b]);
            assert!(found == [None, Some(vec![3.0, 4.0])] || found == [Some(vec![1.0, 2.0]), None]);
        }
    }

    #[test]
    fn the_oldest_go_at_the_limit() {
        let folder = tempfile::tempdir().unwrap();
        let mut cache = cache_in(folder.path(), "one");
        cache.max_bytes = 2 * MIN_SEGMENT_BYTES;
        let keys = [1, 2, 3].map(|token| VectorCache::key(&[token]));
        for key in keys {
            for segment in Segment::all_in(&cache.root) {
                let file = File::options().write(true).open(segment.path).unwrap();
                file.set_modified(segment.written - Duration::from_secs(9))
                    .unwrap();
            }
            cache.put(Digest::of(key), &[key], &[0.0; 2]).unwrap();
        }
        assert_eq!(
            Vec::from_iter(cache.get(&keys).iter().map(Option::is_some)),
            [false, true, true]
        );
    }
}
