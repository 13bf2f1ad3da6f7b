//! The place that an output takes, on this machine or in an object store.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use cctop_common::InputError;
use cctop_common::cache::cache_folder;
use cctop_common::location::{self, Place};

use crate::interrupt::{Cleanup, undisturbed};

/// Marks a folder in a store as our own while its sign is missing, so that it can be written again.
const UNFINISHED: &str = "cctop-unfinished";

pub struct Target {
    /// A URL; or a path with links followed, so that a link to the output stays a link.
    pub path: PathBuf,
    name: String,
    force: bool,
    /// For a folder: the file which shows that it is whole.
    sign: Option<&'static str>,
}

/// Equal for two names of one place, which need not exist.
pub fn resolved(name: &Path) -> io::Result<PathBuf> {
    let Place::Local(path) = Place::of(name) else {
        return Ok(name.into());
    };
    let path = std::path::absolute(path)?;
    let found = path.ancestors().find_map(|known| {
        let mut resolved = known.canonicalize().ok()?;
        resolved.extend(path.strip_prefix(known).ok()?);
        Some(resolved)
    });
    Ok(found.unwrap_or(path))
}

impl Target {
    pub fn new(path: &Path, force: bool, sign: Option<&'static str>) -> Result<Self> {
        let target = Self {
            path: resolved(path)?,
            name: path.display().to_string(),
            force,
            sign,
        };
        let refusal = |why: &dyn std::fmt::Display, hint| {
            InputError::new(format!("cannot write `{}`: {why}", target.name), hint)
        };
        if target.is_in_store() {
            location::list(path).map_err(|error| refusal(&error, location::URL_HINT))?;
        } else {
            let hint = "choose an --output in a folder that exists and that you can write to";
            staging(target.folder()).map_err(|error| refusal(&error.kind(), hint))?;
        }
        Ok(target)
    }

    fn is_in_store(&self) -> bool {
        location::is_url(&self.path)
    }

    fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }

    /// An empty folder or file, as `mktemp` makes, holds nothing to lose.
    pub fn is_taken(&self) -> io::Result<bool> {
        Ok(match (self.is_in_store(), self.sign) {
            (true, Some(sign)) => {
                let names = location::list(&self.path)?;
                let has = |wanted| names.iter().any(|name| name == wanted);
                has(sign) || !(names.is_empty() || has(UNFINISHED))
            }
            (true, None) => !location::is_vacant(&self.path),
            (false, _) => match fs::read_dir(&self.path) {
                Ok(mut entries) => entries.next().is_some(),
                Err(_) => self.path.metadata().is_ok_and(|file| file.len() > 0),
            },
        })
    }

    pub fn check_free(&self) -> Result<()> {
        if !self.force && self.is_taken()? {
            let message = format!("`{}` exists, and is not this command's result", self.name);
            let hint = "pass --force to replace it, or choose another --output";
            return Err(InputError::new(message, hint).into());
        }
        Ok(())
    }

    pub fn up_to_date(&self) -> Result<()> {
        eprintln!("`{}` is up to date.", self.name);
        Ok(())
    }

    pub fn replace(&self, write: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
        let staging = match self.is_in_store() {
            true => staging(&cache_folder()?)?,
            false => staging(self.folder())?,
        };
        let (new, spare) = (staging.path().join("new"), staging.path().join("spare"));
        let _remove_staging = Cleanup::new(move || drop(staging));
        write(&new).with_context(|| format!("cannot write `{}`", self.name))?;
        self.check_free()?;
        match (self.is_in_store(), self.sign) {
            (true, Some(sign)) => self.upload_folder(&new, sign, &spare),
            (true, None) => location::upload(&self.path, &new),
            (false, _) => undisturbed(|| self.swap(&new, &spare)),
        }
        .with_context(|| format!("cannot put `{}` in place", self.name))
    }

    fn swap(&self, new: &Path, old: &Path) -> io::Result<()> {
        // A rename cannot replace a folder that has files.
        if new.is_dir() && self.path.exists() {
            fs::rename(&self.path, old)?;
            return fs::rename(new, &self.path)
                .or_else(|error| fs::rename(old, &self.path).and(Err(error)));
        }
        fs::rename(new, &self.path)
    }

    /// A store cannot rename. The old sign goes first and the new one comes last, so a mixture never passes for whole.
    fn upload_folder(&self, new: &Path, sign: &str, spare: &Path) -> io::Result<()> {
        let url = &self.path;
        fs::write(spare, "")?;
        location::upload(&url.join(UNFINISHED), spare)?;
        location::remove(url, sign)?;
        for name in location::list(url)? {
            if name != UNFINISHED && !new.join(&name).exists() {
                location::remove(url, &name)?;
            }
        }
        let mut names = files_under(new, Path::new(""))?;
        names.sort_by_key(|name| name == Path::new(sign));
        for name in names {
            location::upload(&url.join(&name), &new.join(&name))?;
        }
        location::remove(url, UNFINISHED)
    }
}

/// A hidden folder, from which a rename can move things into the `folder` around it.
fn staging(folder: &Path) -> io::Result<tempfile::TempDir> {
    tempfile::Builder::new()
        .prefix(".cctop-")
        .tempdir_in(folder)
}

/// The files at any depth in `root`'s folder `inner`, named from `root`.
fn files_under(root: &Path, inner: &Path) -> io::Result<Vec<PathBuf>> {
    let mut names = Vec::new();
    for entry in fs::read_dir(root.join(inner))? {
        let name = inner.join(entry?.file_name());
        match root.join(&name).is_dir() {
            true => names.extend(files_under(root, &name)?),
            false => names.push(name),
        }
    }
    Ok(names)
}
