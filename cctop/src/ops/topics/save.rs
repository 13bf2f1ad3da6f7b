//! Changes a model's `topics.json` in place, in one atomic write.

use std::fs::{self, File};
use std::path::Path;

use anyhow::{Context as _, Result};
use cctop_common::location::Place;
use cctop_common::model::{Model, TOPICS_FILE};
use cctop_common::{Context, InputError};

use crate::output::{Privacy, Staging};

/// The edited model, and a sentence about the edit.
pub(super) type Edited = Result<(Model, String), InputError>;

/// Saves what `change` makes of the model as it is now. No other edit comes between the two.
pub(super) fn change_model(
    model: &Path,
    change: impl FnOnce(Model) -> Edited,
    context: &Context,
) -> Result<(Model, String)> {
    let cannot_write = |place: &Path| format!("cannot write to `{}`", place.display());
    let Place::Local(folder) = Place::of(model) else {
        let (edited, message) = change(Model::read(model, &context.files)?)?;
        (context
            .files
            .rewrite(&model.join(TOPICS_FILE), edited.to_file().into()))
        .with_context(|| cannot_write(model))?;
        return Ok((edited, message));
    };
    Model::read(&folder, &context.files)?;
    let lock = File::open(&folder)?;
    lock.lock()?;
    let (edited, message) = change(Model::read(&folder, &context.files)?)?;
    (Staging::within(&folder, &context.cancel).map_err(Into::into))
        .and_then(|staging| save(&edited, &folder, &staging.new))
        .with_context(|| cannot_write(&folder))?;
    lock.sync_all()?;
    Ok((edited, message))
}

fn save(model: &Model, folder: &Path, staged: &Path) -> Result<()> {
    let path = folder.join(TOPICS_FILE);
    fs::write(staged, model.to_file())?;
    fs::set_permissions(staged, path.metadata()?.permissions())?;
    Privacy::default().and([&path]).apply(staged)?;
    File::open(staged)?.sync_all()?;
    Ok(fs::rename(staged, path)?)
}
