//! A whole model, ready to predict with.

use std::path::{Path, PathBuf};

use super::{Classifier, EncoderFolder, HEAD_FILE, HeadConfig, Model, TOPICS_FILE};
use crate::location::FileSystem;
use crate::{Digest, InputError};

pub struct ModelFolder {
    pub model: Model,
    pub classifier: Classifier,
    /// The file of each blob that the classifier names.
    pub blobs: Vec<(Digest, PathBuf)>,
}

impl ModelFolder {
    pub fn read(folder: &Path, files: &FileSystem) -> Result<Self, InputError> {
        let folder = &files.complete_folder(folder, TOPICS_FILE);
        let model = Model::read(folder, files)?;
        let EncoderFolder { encoder, mut blobs } =
            EncoderFolder::read(folder, &folder.display().to_string(), files)?;
        let head = folder.join(HEAD_FILE);
        let head_weights = files
            .open(&head)
            .and_then(Digest::of_file)
            .map_err(|error| {
                InputError::new(
                    format!("cannot read `{}`: {error}", head.display()),
                    "copy the model's whole folder",
                )
            })?;
        blobs.push((head_weights, head));
        let scored = model.head.topic_of_score.iter();
        let classifier = Classifier {
            encoder,
            head: HeadConfig {
                topic_of_score: scored.map(|&topic| model.resolve(topic?)).collect(),
                ..model.head.clone()
            },
            ranks: None,
            head_weights,
        };
        Ok(Self {
            model,
            classifier,
            blobs,
        })
    }
}
