//! Encoders by their Hugging Face name, through the cache that its own clients use.

use std::path::PathBuf;

use anyhow::{Context, Result};
use cctop_common::InputError;
use cctop_common::model::{DEFAULT_ENCODER, EncoderFolder, OPTIONAL_FILES, REQUIRED_FILES};
use hf_hub::{HFClient, HFError, HFRepository, RepoTypeModel};

use crate::interrupt::RUNTIME;

/// The encoder's folder in the cache. One that is whole is used as it is, so that results do not
/// shift with the hub.
pub fn folder_of(name: &str) -> Result<PathBuf> {
    let is_word = |part: &str| {
        part.starts_with(char::is_alphanumeric)
            && part
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    };
    if !name.splitn(2, '/').all(is_word) {
        return Err(not_found(name, "there is no such folder"));
    }
    let (owner, model) = hf_hub::split_id(name);
    let repository = Repository(HFClient::new()?.model(owner, model));
    let cached = REQUIRED_FILES
        .iter()
        .try_fold(PathBuf::new(), |_, file| {
            repository.fetch(file, Source::Cache)
        })
        .ok();
    // transformers alone does not fetch the files that say how to pool.
    let is_whole = OPTIONAL_FILES
        .iter()
        .all(|file| repository.fetch_if_any(file, Source::Cache).is_ok());
    match &cached {
        Some(folder) if is_whole || is_offline() => return Ok(folder.clone()),
        None if is_offline() => {
            return Err(not_found(
                name,
                "it is not in the cache, and HF_HUB_OFFLINE is set",
            ));
        }
        _ => {}
    }
    repository
        .download(name, cached.is_none())
        .or_else(|error| match (error.downcast_ref(), cached) {
            (None, _) => Err(error),
            (Some(_), Some(folder)) => Ok(folder),
            (
                Some(
                    HFError::RepoNotFound { .. }
                    | HFError::EntryNotFound { .. }
                    | HFError::AuthRequired { .. }
                    | HFError::Forbidden { .. },
                ),
                None,
            ) => Err(not_found(
                name,
                "there is no such folder, and Hugging Face has no such model that you may read",
            )),
            (Some(_), None) => Err(error).with_context(|| {
                format!("cannot download `{name}`; with no network, pass --encoder a folder")
            }),
        })
}

#[derive(Clone, Copy, PartialEq)]
enum Source {
    Cache,
    Hub,
}

struct Repository(HFRepository<RepoTypeModel>);

impl Repository {
    fn download(&self, name: &str, is_new: bool) -> Result<PathBuf> {
        let [config, large_files @ ..] = REQUIRED_FILES;
        let folder = self.fetch(config, Source::Hub)?;
        EncoderFolder::check(&folder, name)?;
        if is_new {
            eprintln!("Downloading {name} from Hugging Face");
        }
        // The weights come last, so that an interrupted download never passes for an encoder.
        // Reading the folder names any file that is needed and missing.
        for file in OPTIONAL_FILES.into_iter().chain(large_files) {
            self.fetch_if_any(file, Source::Hub)?;
        }
        Ok(folder)
    }

    /// The folder that the file is now in.
    fn fetch(&self, file: &str, source: Source) -> Result<PathBuf, HFError> {
        let request = self
            .0
            .download_file()
            .filename(file)
            .local_files_only(source == Source::Cache);
        Ok(RUNTIME.block_on(request.send())?.with_file_name(""))
    }

    /// Succeeds too if the model is known to have no such file.
    fn fetch_if_any(&self, file: &str, source: Source) -> Result<(), HFError> {
        match self.fetch(file, source) {
            Ok(_) | Err(HFError::EntryNotFound { .. }) => Ok(()),
            Err(error) => Err(error),
        }
    }
}

/// hf-hub does not read this variable itself.
fn is_offline() -> bool {
    std::env::var("HF_HUB_OFFLINE")
        .is_ok_and(|value| ["1", "on", "yes", "true"].contains(&value.to_lowercase().as_str()))
}

fn not_found(name: &str, why: &str) -> anyhow::Error {
    let hint = format!("pass a folder, or a Hugging Face name such as {DEFAULT_ENCODER}");
    InputError::new(format!("cannot find the encoder `{name}`: {why}"), hint).into()
}
