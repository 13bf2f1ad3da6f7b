//! Finds an encoder or a model on this machine, fetching an encoder from Hugging Face if need be.

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use cctop_common::model::{
    Classifier, DEFAULT_ENCODER, Encoder, EncoderFolder, HEAD_FILE, Model, OPTIONAL_FILES,
    REQUIRED_FILES,
};
use cctop_common::{Digest, InputError};
use hf_hub::{HFClient, HFError};

use crate::interrupt::RUNTIME;
use crate::parcel::Parcel;

#[derive(clap::Args)]
#[group(id = "encoder_choice")]
#[command(next_help_heading = "Encoder")]
pub struct EncoderArgs {
    /// A Hugging Face name or a folder
    #[arg(long, value_name = "NAME|DIR", default_value = DEFAULT_ENCODER)]
    pub encoder: String,
    /// Cut each text at this many tokens [default: 128, or 64 in the paper's recipes]
    #[arg(long, value_name = "N")]
    max_tokens: Option<usize>,
}

impl EncoderArgs {
    pub fn load(&self, default_max_tokens: usize, parcel: &mut Parcel) -> Result<Encoder> {
        let name = &self.encoder;
        let folder = if Path::new(name).is_dir() {
            name.into()
        } else {
            RUNTIME.block_on(from_hub(name))?
        };
        let mut encoder = pack(&folder, name, parcel)?;
        encoder.limit_tokens(self.max_tokens, default_max_tokens)?;
        Ok(encoder)
    }

    /// As [`load`](Self::load), for an encoder that something will be learnt on.
    pub fn load_to_learn(&self, default_max_tokens: usize, parcel: &mut Parcel) -> Result<Encoder> {
        let encoder = self.load(default_max_tokens, parcel)?;
        if encoder.dense.is_some() {
            let message = format!(
                "cannot learn on `{}`: it ends in a linear map",
                self.encoder
            );
            return Err(InputError::new(message, "pass the encoder that it was made from").into());
        }
        Ok(Encoder {
            normalize: true,
            ..encoder
        })
    }
}

pub fn load_model(folder: &Path, parcel: &mut Parcel) -> Result<(Model, Classifier)> {
    let model = Model::read(folder)?;
    let encoder = pack(folder, &folder.display().to_string(), parcel)?;
    let head = folder.join(HEAD_FILE);
    let head_weights = File::open(&head)
        .and_then(Digest::of_reader)
        .map_err(|error| {
            InputError::new(
                format!("cannot read `{}`: {error}", head.display()),
                "copy the model's whole folder",
            )
        })?;
    parcel.add_file(head_weights, &head);
    let classifier = Classifier {
        encoder,
        head: model.head.clone(),
        head_weights,
    };
    Ok((model, classifier))
}

fn pack(folder: &Path, name: &str, parcel: &mut Parcel) -> Result<Encoder> {
    let EncoderFolder { encoder, blobs } = EncoderFolder::read(folder, name)?;
    blobs
        .iter()
        .for_each(|(digest, path)| parcel.add_file(*digest, path));
    Ok(encoder)
}

/// The encoder's folder in Hugging Face's cache. One that is there is used as it is, so that results
/// do not shift with the hub, and no network is needed.
async fn from_hub(name: &str) -> Result<PathBuf> {
    let unknown = |why: &str| {
        let hint = format!("pass a folder, or a Hugging Face name such as {DEFAULT_ENCODER}");
        InputError::new(format!("cannot find the encoder `{name}`: {why}"), hint)
    };
    let is_word = |part: &str| {
        part.starts_with(char::is_alphanumeric)
            && part
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    };
    if !name.splitn(2, '/').all(is_word) {
        return Err(unknown("there is no such folder").into());
    }
    let (owner, model) = hf_hub::split_id(name);
    let repository = HFClient::new()?.model(owner, model);
    let fetch = async |file: &str, cached_only| {
        repository
            .download_file()
            .filename(file)
            .local_files_only(cached_only)
            .send()
            .await
    };
    let folder_of = |file: PathBuf| file.with_file_name("");

    let [config, tokenizer, weights] = REQUIRED_FILES;
    let offline = std::env::var("HF_HUB_OFFLINE")
        .is_ok_and(|value| ["1", "on", "yes", "true"].contains(&value.to_lowercase().as_str()));
    let cached = fetch(weights, true)
        .await
        .ok()
        .map(folder_of)
        .filter(|folder| REQUIRED_FILES.iter().all(|file| folder.join(file).exists()));
    // transformers alone does not fetch the files that say how to pool.
    match cached
        .clone()
        .filter(|folder| offline || folder.join(OPTIONAL_FILES[0]).exists())
    {
        Some(folder) => return Ok(folder),
        None if offline => {
            return Err(unknown("it is not in the cache, and HF_HUB_OFFLINE is set").into());
        }
        None => {}
    }
    let download = async {
        let folder = folder_of(fetch(config, false).await?);
        EncoderFolder::check(&folder, name)?;
        if cached.is_none() {
            eprintln!("Downloading {name} from Hugging Face");
        }
        // The list of modules comes last, as the sign that the rest has arrived.
        for file in [tokenizer, weights]
            .into_iter()
            .chain(OPTIONAL_FILES.into_iter().rev())
        {
            match fetch(file, false).await {
                Ok(_) | Err(HFError::EntryNotFound { .. }) => {}
                Err(error) => return Err(error.into()),
            }
        }
        anyhow::Ok(folder)
    };
    download
        .await
        .or_else(|error| match (error.downcast_ref(), cached) {
            (
                Some(
                    HFError::RepoNotFound { .. }
                    | HFError::EntryNotFound { .. }
                    | HFError::AuthRequired { .. }
                    | HFError::Forbidden { .. },
                ),
                None,
            ) => Err(unknown(
                "there is no such folder, and Hugging Face has no such model that you may read",
            )
            .into()),
            (Some(_), Some(folder)) => Ok(folder),
            (Some(_), None) => Err(error).with_context(|| {
                format!("cannot download `{name}`; with no network, pass --encoder a folder")
            }),
            (None, _) => Err(error),
        })
}
