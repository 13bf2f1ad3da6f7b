//! Outputs appear whole or not at all, and replace something else only with `--force`.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use cctop_common::model::{EncoderFolder, HEAD_FILE, Model, TOPICS_FILE};
use cctop_common::{Digest, InputError};

use crate::interrupt::{Cleanup, undisturbed};
use crate::local::cache_folder;

#[derive(clap::Args)]
#[command(next_help_heading = "Output")]
pub struct FileArgs {
    /// Where to write; the extension chooses the format [default: stdout]
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// Replace an existing output, once the new one is complete
    #[arg(long)]
    force: bool,
    /// Print the result as one JSON object
    #[arg(long, requires = "output")]
    pub json: bool,
}

/// A table or an array that is to be written.
pub struct OutputFile {
    /// As the user gave it; its extension is the format.
    pub name: PathBuf,
    /// `None` for a stream, which has nothing to replace.
    target: Option<Target>,
}

impl FileArgs {
    pub fn new(output: Option<PathBuf>, force: bool, json: bool) -> Self {
        Self {
            output,
            force,
            json,
        }
    }

    /// Another output of the same command.
    pub fn beside(&self, name: &Path) -> Self {
        Self::new(Some(name.into()), self.force, self.json)
    }

    /// Checks, before any work, that the output can be written and is none of the `inputs`.
    pub fn open<'a>(&self, inputs: impl IntoIterator<Item = &'a PathBuf>) -> Result<OutputFile> {
        let name = self.output.clone().unwrap_or_else(|| "-".into());
        if name.is_dir() {
            return Err(InputError::new(
                format!("`{}` is a folder", name.display()),
                "give --output the name of a file",
            )
            .into());
        }
        if name == Path::new("-") || name.metadata().is_ok_and(|existing| !existing.is_file()) {
            return Ok(OutputFile { name, target: None });
        }
        let target = Target::new(&name, self.force)?;
        if inputs
            .into_iter()
            .any(|input| input.canonicalize().is_ok_and(|input| input == target.path))
        {
            return Err(InputError::new(
                format!("`{}` is also an input", name.display()),
                "write to another file",
            )
            .into());
        }
        Ok(OutputFile {
            name,
            target: Some(target),
        })
    }
}

impl OutputFile {
    /// Has `prepare` do the work and return a writer of its result, unless the file holds that result
    /// already. `work` names everything that the content depends on.
    pub fn produce<W: FnOnce(Box<dyn Write + Send>) -> Result<()>>(
        &self,
        work: Digest,
        prepare: impl FnOnce() -> Result<W>,
    ) -> Result<()> {
        let Some(target) = &self.target else {
            let write = prepare()?;
            return write(if self.name == Path::new("-") {
                Box::new(io::stdout())
            } else {
                Box::new(File::create(&self.name)?)
            });
        };
        let content = |path: &Path| File::open(path).and_then(Digest::of_reader);
        // A receipt says that some work once gave some content.
        let receipts = cache_folder()?.join("receipts");
        let receipt =
            |content: Digest| receipts.join(Digest::of_work(&(work, content)).to_string());
        if content(&target.path).is_ok_and(|content| receipt(content).exists()) {
            return target.up_to_date();
        }
        target.check_free()?;
        let write = prepare()?;
        target.replace(|staged| {
            write(Box::new(File::create(staged)?))?;
            File::open(staged)?.sync_all()?;
            fs::create_dir_all(&receipts)?;
            Ok(fs::write(receipt(content(staged)?), "")?)
        })
    }
}

/// A folder that is to be written.
pub struct OutputFolder(Target);

impl OutputFolder {
    /// A folder with the file `sign` is `what` this command writes, and nothing else is ever replaced.
    pub fn open(path: &Path, force: bool, sign: &str, what: &str) -> Result<Self> {
        let target = Target::new(path, force)?;
        if target.is_taken() && !path.join(sign).exists() {
            return Err(InputError::new(
                format!("`{}` exists and is not a cctop {what}", path.display()),
                format!("choose another --output; even --force replaces only a {what}"),
            )
            .into());
        }
        Ok(Self(target))
    }

    /// As [`OutputFile::produce`], unless the folder `is_done`. The writer fills an empty folder.
    pub fn produce<W: FnOnce(&Path) -> Result<()>>(
        &self,
        is_done: impl FnOnce(&Path) -> bool,
        prepare: impl FnOnce() -> Result<W>,
    ) -> Result<()> {
        if is_done(&self.0.path) {
            return self.0.up_to_date();
        }
        self.0.check_free()?;
        let write = prepare()?;
        self.0.replace(|staged| {
            fs::create_dir(staged)?;
            write(staged)
        })
    }
}

/// A model's folder that is to be written.
pub struct OutputModel(OutputFolder);

impl OutputModel {
    pub fn open(path: &Path, force: bool) -> Result<Self> {
        OutputFolder::open(path, force, TOPICS_FILE, "model").map(Self)
    }

    /// For a model that is made from `source`, which must stay as it is.
    pub fn apart_from(source: &Path, path: &Path, force: bool) -> Result<Self> {
        let (source, target) = (source.canonicalize()?, std::path::absolute(path)?);
        let resolved = |folder: &Path| folder.canonicalize().ok();
        let is_inside = target
            .ancestors()
            .find_map(resolved)
            .is_some_and(|found| found.starts_with(&source));
        if is_inside || resolved(&target).is_some_and(|target| source.starts_with(target)) {
            return Err(InputError::new(
                format!(
                    "writing `{}` would change the model that it is made from",
                    path.display()
                ),
                "choose an --output beside that model",
            )
            .into());
        }
        Self::open(path, force)
    }

    /// As [`OutputFolder::produce`], for the model of the job `id`.
    pub fn produce<W: FnOnce(&Path) -> Result<()>>(
        &self,
        id: Digest,
        prepare: impl FnOnce() -> Result<W>,
    ) -> Result<()> {
        self.produce_unless(|model| model.id == id && !model.origin.exported, prepare)
    }

    /// As [`OutputFolder::produce`], unless a whole model is there that `is_wanted`.
    pub fn produce_unless<W: FnOnce(&Path) -> Result<()>>(
        &self,
        is_wanted: impl FnOnce(Model) -> bool,
        prepare: impl FnOnce() -> Result<W>,
    ) -> Result<()> {
        let is_done = |path: &Path| {
            Model::read(path).is_ok_and(is_wanted)
                && path.join(HEAD_FILE).exists()
                && EncoderFolder::read(path, "").is_ok()
        };
        self.0.produce(is_done, prepare)
    }
}

struct Target {
    /// With links followed, so that a link to the output stays a link.
    path: PathBuf,
    name: String,
    force: bool,
}

impl Target {
    fn new(path: &Path, force: bool) -> Result<Self> {
        let name = path.display().to_string();
        if name.contains("://") {
            return Err(InputError::new(
                format!("cannot write to the URL `{name}`"),
                "give --output a path on this machine",
            )
            .into());
        }
        let target = Self {
            path: path.canonicalize().or_else(|_| std::path::absolute(path))?,
            name,
            force,
        };
        target.staging().map_err(|error| {
            let message = format!("cannot write `{}`: {}", target.name, error.kind());
            InputError::new(
                message,
                "choose an --output in a folder that exists and that you can write to",
            )
        })?;
        Ok(target)
    }

    /// A hidden folder beside the output, so that a rename can move things in and out.
    fn staging(&self) -> io::Result<tempfile::TempDir> {
        tempfile::Builder::new()
            .prefix(".cctop-")
            .tempdir_in(self.path.parent().unwrap_or(&self.path))
    }

    /// An empty folder or file, as `mktemp` makes, holds nothing to lose.
    fn is_taken(&self) -> bool {
        match fs::read_dir(&self.path) {
            Ok(mut entries) => entries.next().is_some(),
            Err(_) => self.path.metadata().is_ok_and(|file| file.len() > 0),
        }
    }

    fn check_free(&self) -> Result<(), InputError> {
        if self.is_taken() && !self.force {
            let message = format!("`{}` exists, and is not this command's result", self.name);
            return Err(InputError::new(
                message,
                "pass --force to replace it, or choose another --output",
            ));
        }
        Ok(())
    }

    fn up_to_date(&self) -> Result<()> {
        eprintln!("`{}` is up to date.", self.name);
        Ok(())
    }

    fn replace(&self, write: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
        let staging = self.staging()?;
        let (new, old) = (staging.path().join("new"), staging.path().join("old"));
        let _remove_staging = Cleanup::new(move || drop(staging));
        write(&new).with_context(|| format!("cannot write `{}`", self.name))?;
        self.check_free()?;
        let swap = || {
            // A rename cannot replace a folder that has files.
            if new.is_dir() && self.path.exists() {
                fs::rename(&self.path, &old)?;
                return fs::rename(&new, &self.path)
                    .or_else(|error| fs::rename(&old, &self.path).and(Err(error)));
            }
            fs::rename(&new, &self.path)
        };
        undisturbed(swap).with_context(|| format!("cannot put `{}` in place", self.name))
    }
}

/// Prints a command's result for a program to read.
pub fn print_json(result: &impl serde::Serialize) -> Result<()> {
    print(&serde_json::to_string_pretty(result)?)
}

/// Unlike `println!`, this does not panic when the reader has gone.
pub fn print(text: &str) -> Result<()> {
    Ok(writeln!(io::stdout(), "{text}")?)
}
