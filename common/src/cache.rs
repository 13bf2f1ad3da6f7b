//! This user's cache folder.

use std::fs::{DirBuilder, File};
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;

use anyhow::{Context, Result};

use crate::InputError;

pub fn cache_folder() -> Result<PathBuf> {
    let chosen = std::env::var_os("CCTOP_CACHE")
        .filter(|path| !path.is_empty())
        .map(PathBuf::from);
    let folder = chosen
        .or_else(|| Some(dirs::cache_dir()?.join("cctop")))
        .context("there is no cache folder; set CCTOP_CACHE")?;
    // It holds the user's texts.
    DirBuilder::new()
        .mode(0o700)
        .recursive(true)
        .create(&folder)
        .map_err(|error| {
            InputError::new(
                format!(
                    "cannot make the cache folder `{}`: {error}",
                    folder.display()
                ),
                "set CCTOP_CACHE to a folder that you can write to",
            )
        })?;
    Ok(folder)
}

/// A file with no name, which no way of ending the program can leave behind. The system's temporary
/// folder is often memory.
pub fn scratch_file() -> Result<File> {
    let folder = cache_folder()?;
    tempfile::tempfile_in(&folder)
        .with_context(|| format!("cannot write to the cache folder `{}`", folder.display()))
}
