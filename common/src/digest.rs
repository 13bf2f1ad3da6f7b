//! Content hashes, which name texts, blobs, tasks and jobs.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::{Mutex, OnceLock, PoisonError};
use std::{fmt, io, str::FromStr};

use serde::{Deserialize, Serialize};

/// Changes when a task's checkpoints no longer fit it. Until then they carry over from release to
/// release, while finished results belong to the build that made them.
const WORK_REVISION: &str = "0.1.0";

const MIN_REMEMBERED_BYTES: u64 = 256 << 10;
const MAX_REMEMBERED: usize = 10_000;
/// A file that changed this recently could change again and keep its time.
const CLOCK_TICK_SECONDS: i64 = 1;

static LIBRARY: OnceLock<PathBuf> = OnceLock::new();

/// Blobs by their path in a folder.
pub type Files = BTreeMap<String, Digest>;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Digest([u8; 32]);

impl Digest {
    pub fn of(bytes: impl AsRef<[u8]>) -> Self {
        Self(blake3::hash(bytes.as_ref()).into())
    }

    pub fn of_reader(reader: impl io::Read) -> io::Result<Self> {
        Ok(Self(
            blake3::Hasher::new()
                .update_reader(reader)?
                .finalize()
                .into(),
        ))
    }

    /// As [`of_reader`](Self::of_reader), but a large file is read again only once it has changed.
    pub fn of_file(file: File) -> io::Result<Self> {
        static KNOWN: Mutex<BTreeMap<[i64; 5], Digest>> = Mutex::new(BTreeMap::new());
        let known = || KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
        let (stat, now) = (file.metadata()?, jiff::Timestamp::now().as_second());
        let key = [
            stat.dev() as i64,
            stat.ino() as i64,
            stat.size() as i64,
            stat.ctime(),
            stat.ctime_nsec(),
        ];
        if let Some(&digest) = known().get(&key) {
            return Ok(digest);
        }
        let digest = Self::of_reader(file)?;
        if stat.size() >= MIN_REMEMBERED_BYTES && now - stat.ctime() > CLOCK_TICK_SECONDS {
            let mut known = known();
            if known.len() == MAX_REMEMBERED {
                known.clear();
            }
            known.insert(key, digest);
        }
        Ok(digest)
    }

    /// Names the build of the running program.
    pub fn of_program() -> io::Result<Self> {
        static BUILD: OnceLock<Digest> = OnceLock::new();
        if let Some(&build) = BUILD.get() {
            return Ok(build);
        }
        let program = LIBRARY
            .get()
            .cloned()
            .map_or_else(std::env::current_exe, Ok)?;
        let build = Self::of_reader(File::open(program)?)?;
        Ok(*BUILD.get_or_init(|| build))
    }

    /// For a shared library, whose own file names the build, and not that of the program which loaded it.
    pub fn set_program(library: PathBuf) {
        LIBRARY.get_or_init(|| library);
    }

    /// The name of some work.
    pub fn of_work(work: &impl Serialize) -> Self {
        Self::of(json(&(WORK_REVISION, work)))
    }

    /// Every digest that some JSON holds as a string.
    pub fn all_in(json: &str) -> impl Iterator<Item = Self> {
        json.split('"').filter_map(|chunk| chunk.parse().ok())
    }

    /// Enough of it for people to tell it from others.
    pub fn short(&self) -> String {
        self.to_string()[..12].into()
    }
}

/// The JSON of one of our own types, none of which can fail to serialise.
pub fn json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("our types have only string keys")
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        blake3::Hash::from(self.0).fmt(f)
    }
}

impl fmt::Debug for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.short())
    }
}

impl FromStr for Digest {
    type Err = blake3::HexError;

    fn from_str(hex: &str) -> Result<Self, Self::Err> {
        Ok(Self(blake3::Hash::from_hex(hex)?.into()))
    }
}

impl TryFrom<String> for Digest {
    type Error = blake3::HexError;

    fn try_from(hex: String) -> Result<Self, Self::Error> {
        hex.parse()
    }
}

impl From<Digest> for String {
    fn from(digest: Digest) -> Self {
        digest.to_string()
    }
}

impl From<Digest> for [u8; 32] {
    fn from(digest: Digest) -> Self {
        digest.0
    }
}

impl From<[u8; 32]> for Digest {
    fn from(bytes: [u8; 32]) -> Self {
        Self(bytes)
    }
}

#[test]
fn a_file_that_changes_in_place_is_read_again() {
    let path = tempfile::NamedTempFile::new().unwrap().into_temp_path();
    for (byte, pause) in [(1, CLOCK_TICK_SECONDS + 1), (2, 0), (3, 0)] {
        let content = vec![byte; MIN_REMEMBERED_BYTES as usize];
        std::fs::write(&path, &content).unwrap();
        std::thread::sleep(std::time::Duration::from_secs(pause as u64));
        assert_eq!(
            Digest::of_file(File::open(&path).unwrap()).unwrap(),
            Digest::of(content)
        );
    }
}
