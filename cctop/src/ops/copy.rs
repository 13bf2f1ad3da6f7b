//! Copies a whole model.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use anyhow::Result;
use cctop_common::Context;
use cctop_common::model::{Model, TOPICS_FILE};

use crate::output::{Manifest, OutputModel};

/// Copies the files that cctop wrote into a model. With `force` it replaces another, once the copy is complete.
pub fn copy_model(model: &Path, output: &Path, force: bool, context: &Context) -> Result<()> {
    let files = &context.files;
    let output = OutputModel::apart_from(model, output, force, context)?
        .made_from([model.join(TOPICS_FILE)])?;
    let folder = &files.complete_folder(model, TOPICS_FILE);
    let model = Model::read(folder, files)?;
    let write = |copy: &Path| {
        for name in Manifest::read(folder, files)
            .unwrap_or_default()
            .files
            .keys()
        {
            let (from, to) = (folder.join(name), copy.join(name));
            if !files.is_absent(&from) {
                fs::create_dir_all(to.with_file_name(""))?;
                let mut file = File::create(to)?;
                io::copy(&mut files.open(&from)?, &mut file)?;
                file.sync_all()?;
            }
        }
        Ok(())
    };
    output.produce_unless(|there| there == model, || Ok(write))
}
