//! Outputs appear whole or not at all, and replace something else only when that is forced.

mod folder;
mod manifest;
mod privacy;
mod staging;
mod target;

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context as _, Result};
use cctop_common::cache::cache_folder;
use cctop_common::location::{FileSystem, Place};
use cctop_common::{Context, Digest, InputError};

pub use folder::{OutputFolder, OutputModel};
pub use manifest::Manifest;
pub use privacy::Privacy;
pub use staging::Staging;
use target::{Target, also_an_input, resolved};

/// Where an operation writes a table, an array or a page.
#[derive(Clone)]
pub enum Destination {
    /// A path or an object-store URL, whose extension chooses the format. It is not written again if it
    /// holds the result already.
    File {
        path: PathBuf,
        /// Replaces an existing file, once the new one is complete.
        force: bool,
    },
    /// A stream, such as standard output. A table is written to it as CSV.
    Stream(Arc<Mutex<dyn Write + Send>>),
}

impl Destination {
    /// The path or URL, or `-` for a stream.
    pub fn name(&self) -> &Path {
        match self {
            Self::File { path, .. } => path,
            Self::Stream(_) => Path::new("-"),
        }
    }

    pub(crate) fn force(&self) -> bool {
        matches!(self, Self::File { force: true, .. })
    }
}

/// A destination that has been checked.
pub struct OutputFile {
    /// The name as the user gave it, or `-` for a stream. Its extension is the format.
    pub name: PathBuf,
    sink: Sink,
}

enum Sink {
    Stream(SharedStream),
    /// A pipe or a device, which has nothing to replace.
    Special,
    File(Target),
}

#[derive(Clone)]
struct SharedStream(Arc<Mutex<dyn Write + Send>>);

impl Write for SharedStream {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        (self.0.lock().unwrap_or_else(PoisonError::into_inner)).write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        (self.0.lock().unwrap_or_else(PoisonError::into_inner)).flush()
    }
}

impl OutputFile {
    /// Checks, before any work, that the destination can be written and is none of the `inputs`.
    pub fn open<'a>(
        destination: &Destination,
        inputs: impl IntoIterator<Item = &'a Path>,
        context: &Context,
    ) -> Result<Self> {
        let (name, force) = match destination {
            Destination::File { path, force } => (path.clone(), *force),
            Destination::Stream(stream) => {
                let sink = Sink::Stream(SharedStream(stream.clone()));
                return Ok(Self {
                    name: "-".into(),
                    sink,
                });
            }
        };
        if Place::of(&name) == Place::StandardInput {
            return Err(
                InputError::new("`-` is not the name of a file", "write to a stream").into(),
            );
        }
        if name.is_dir() {
            return Err(InputError::new(
                format!("`{}` is a folder", name.display()),
                "give --output the name of a file",
            )
            .into());
        }
        if name.metadata().is_ok_and(|existing| !existing.is_file()) {
            return Ok(Self {
                name,
                sink: Sink::Special,
            });
        }
        let mut target = Target::new(&name, force, context)?;
        for input in inputs {
            if resolved(input).is_ok_and(|input| input == target.path) {
                return Err(also_an_input(&name).into());
            }
            target.privacy = target.privacy.and([input]);
        }
        if !context.files.is_vacant(&target.path)
            && let Some(folder) = manifest::owner(&target.path, &context.files)
        {
            let message = format!(
                "`{}` is part of `{}`, which cctop wrote",
                name.display(),
                folder.display()
            );
            return Err(InputError::new(message, "write to another file").into());
        }
        Ok(Self {
            name,
            sink: Sink::File(target),
        })
    }

    /// Has `prepare` do the work and return a writer of its result, unless the file holds that result
    /// already. `work` names everything that the content depends on.
    pub fn produce<W: FnOnce(Box<dyn Write + Send>) -> Result<()>>(
        &self,
        work: Digest,
        prepare: impl FnOnce() -> Result<W>,
    ) -> Result<()> {
        let target = match &self.sink {
            Sink::Stream(stream) => return prepare()?(Box::new(stream.clone())),
            Sink::Special => return prepare()?(Box::new(File::create(&self.name)?)),
            Sink::File(target) => target,
        };
        let Context { files, cancel, .. } = &target.context;
        if !target.force && self.is_done(work)? {
            return target.up_to_date();
        }
        let write = prepare()?;
        let staging = target.staging()?;
        let staged = &staging.new;
        let stage = || {
            write(Box::new(File::create(staged)?))?;
            target.privacy.clone().and([&target.path]).apply(staged)?;
            File::open(staged)?.sync_all()?;
            let receipt = receipt(work, staged, files)?;
            fs::create_dir_all(receipt.with_file_name(""))?;
            anyhow::Ok(fs::write(receipt, "")?)
        };
        let written = stage();
        cancel.check()?;
        written.with_context(|| format!("cannot write `{}`", target.name))?;
        // An equal command may have got there first.
        files.invalidate(&target.path);
        let content = |file| files.open(file).and_then(Digest::of_reader).ok();
        let is_there = match target.force {
            true => content(&target.path) == content(staged),
            false => self.is_done(work)?,
        };
        if is_there {
            return target.up_to_date();
        }
        match target.is_in_store() {
            true => files.upload(&target.path, staged),
            false => cancel.uninterrupted(|| fs::rename(staged, &target.path))?,
        }
        .with_context(|| format!("cannot put `{}` in place", target.name))
    }

    /// Refuses two outputs of one operation that would go to the same place.
    pub fn check_apart_from(&self, other: &Self) -> Result<()> {
        if resolved(&self.name)? == resolved(&other.name)? {
            let message = format!(
                "two outputs would go to the same place, `{}`",
                self.name.display()
            );
            return Err(InputError::new(message, "give each a file of its own").into());
        }
        Ok(())
    }

    /// Whether the file holds the result of `work`. It is an error if it holds something else to keep.
    pub fn is_done(&self, work: Digest) -> Result<bool> {
        let Sink::File(target) = &self.sink else {
            return Ok(false);
        };
        let files = &target.context.files;
        if receipt(work, &target.path, files).is_ok_and(|receipt| receipt.exists()) {
            return Ok(true);
        }
        // An empty file, as `mktemp` makes, holds nothing to lose.
        (target.check_free(!files.is_vacant(&target.path))).map(|()| false)
    }
}

/// An empty file in the cache, which says that this build's work once gave this file's content.
fn receipt(work: Digest, file: &Path, files: &FileSystem) -> Result<PathBuf> {
    let content = Digest::of_reader(files.open(file)?)?;
    let name = Digest::of_work(&(work, content, Digest::of_program()?)).to_string();
    Ok(cache_folder()?.join("receipts").join(name))
}
