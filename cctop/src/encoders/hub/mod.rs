//! Encoders by their Hugging Face name, through the cache that its own clients use.

mod cache;
mod client;
mod environment;

use std::path::PathBuf;

use anyhow::{Context as _, Result};
use cctop_common::location::FileSystem;
use cctop_common::model::{
    CONFIG_FILE, DEFAULT_ENCODER, EncoderFolder, MODULES_FILE, OPTIONAL_FILES, WEIGHTS_FILE,
    WEIGHTS_INDEX, is_plain_name,
};
use cctop_common::{Context, InputError};

use cache::{Repository, Snapshot};
use client::{HubClient, HubError};

const DEFAULT_REVISION: &str = "main";

/// The folder of `NAME` or `NAME@REVISION` in the cache, which holds files of one commit. A commit that is
/// cached is kept to, so that results do not shift with the hub.
pub fn folder_of(name: &str, context: &Context) -> Result<PathBuf> {
    let (model, revision) = name.split_once('@').unwrap_or((name, DEFAULT_REVISION));
    if !(model.splitn(2, '/').all(is_plain_name) && revision.split('/').all(is_plain_name)) {
        return Err(not_found(name, "there is no such folder"));
    }
    let repository = Repository::of(model)?;
    let cached = repository.snapshot_at(revision).filter(|snapshot| {
        required_files(snapshot)
            .iter()
            .all(|file| snapshot.links(file))
    });
    if let Some(snapshot) = cached.as_ref().filter(|snapshot| is_whole(snapshot)) {
        return Ok(snapshot.folder.clone());
    }
    let failure = match is_offline() {
        true if cached.is_none() => {
            let why = "it is not in the cache, and HF_HUB_OFFLINE is set";
            return Err(not_found(name, why));
        }
        true => anyhow::anyhow!("HF_HUB_OFFLINE is set"),
        false => {
            let download = download(name, model, revision, &repository, cached.as_ref(), context);
            let runtime = tokio::runtime::Builder::new_current_thread()
                .enable_all()
                .build()?;
            match runtime.block_on(context.cancel.until_cancelled(download))? {
                Err(error) if InputError::within(&error).is_none() => error,
                done => return done,
            }
        }
    };
    match (cached, failure.downcast_ref()) {
        (Some(snapshot), _) => as_cached(name, snapshot, &failure),
        (None, Some(HubError::NotFound)) => Err(not_found(
            name,
            "there is no such folder, and Hugging Face has no such model or revision",
        )),
        (None, Some(HubError::Gated)) => Err(InputError::new(
            format!("the encoder `{name}` is gated"),
            format!("accept its terms at huggingface.co/{model}, and set HF_TOKEN to your token"),
        )
        .into()),
        (None, Some(HubError::Refused(status))) => Err(InputError::new(
            format!(
                "cannot find the encoder `{name}`: there is no such folder, and Hugging Face has no such \
                 model that you may read ({status})"
            ),
            "check the name and any proxy; a private or gated model needs your token in HF_TOKEN",
        )
        .into()),
        (None, _) => Err(failure).with_context(|| {
            format!("cannot download `{name}`; with no network, pass --encoder a folder")
        }),
    }
}

fn required_files(snapshot: &Snapshot) -> Vec<String> {
    let further = EncoderFolder::required_files(&snapshot.folder, &FileSystem::default());
    [vec![CONFIG_FILE.into()], further].concat()
}

fn is_whole(snapshot: &Snapshot) -> bool {
    required_files(snapshot)
        .iter()
        .all(|file| snapshot.holds(file))
        && optional_files(snapshot).all(|file| snapshot.knows(file))
}

/// The index of the shards matters only where the weights are not one file.
fn optional_files(snapshot: &Snapshot) -> impl Iterator<Item = &'static str> {
    let index = (!snapshot.links(WEIGHTS_FILE)).then_some(WEIGHTS_INDEX);
    OPTIONAL_FILES.into_iter().chain(index)
}

async fn download(
    name: &str,
    model: &str,
    revision: &str,
    repository: &Repository,
    cached: Option<&Snapshot>,
    context: &Context,
) -> Result<PathBuf> {
    let client = HubClient::new(model)?;
    let mut commit = None;
    if let Some(cached) = cached {
        // A mirror may lack an older commit, and a history may have been rewritten.
        commit = client.commit_of(&cached.commit, CONFIG_FILE).await?;
    }
    if commit.is_none() {
        commit = client.commit_of(revision, CONFIG_FILE).await?;
    }
    let snapshot = repository.snapshot(&commit.ok_or(HubError::NotFound)?);
    snapshot.fetch(&client, CONFIG_FILE, context).await?;
    EncoderFolder::check(&snapshot.folder, name, &context.files)?;
    if !required_files(&snapshot)
        .iter()
        .all(|file| snapshot.holds(file))
    {
        let commit = &snapshot.commit;
        context.info(format!("Downloading {model}@{commit} from Hugging Face"));
    }
    // The weights come last, so that an interrupted download never passes for an encoder.
    // Reading the folder names any file that is needed and missing.
    for file in optional_files(&snapshot) {
        snapshot.fetch(&client, file, context).await?;
    }
    for file in required_files(&snapshot) {
        snapshot.fetch(&client, &file, context).await?;
    }
    repository.point(revision, &snapshot.commit)?;
    Ok(snapshot.folder)
}

/// A snapshot that cannot be completed serves only if it gives the right vectors as it is.
fn as_cached(name: &str, snapshot: Snapshot, failure: &anyhow::Error) -> Result<PathBuf> {
    let required = required_files(&snapshot);
    let mut files = required.iter().map(String::as_str).chain(OPTIONAL_FILES);
    let hint = "run the command once with access to Hugging Face";
    if let Some(file) = files.find(|file| snapshot.links(file) && !snapshot.holds(file)) {
        let message = format!("the cached `{file}` of `{name}` is damaged, and {failure:#}");
        return Err(InputError::new(message, hint).into());
    }
    // transformers alone does not fetch the files that say how to pool.
    if !snapshot.knows(MODULES_FILE)
        && !EncoderFolder::has_task_head(&snapshot.folder, &FileSystem::default())
    {
        let folder = snapshot.folder.display();
        return Err(InputError::new(
            format!("the cache does not say how `{name}` pools its tokens, and {failure:#}"),
            format!("{hint}, or pass --encoder {folder} to take their mean"),
        )
        .into());
    }
    Ok(snapshot.folder)
}

fn is_offline() -> bool {
    std::env::var("HF_HUB_OFFLINE")
        .is_ok_and(|value| ["1", "on", "yes", "true"].contains(&value.to_lowercase().as_str()))
}

fn not_found(name: &str, why: &str) -> anyhow::Error {
    let hint = format!("pass a folder, or a Hugging Face name such as {DEFAULT_ENCODER}");
    InputError::new(format!("cannot find the encoder `{name}`: {why}"), hint).into()
}
