//! Writes a copy of a model that holds nobody's texts.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use anyhow::Result;
use cctop_common::model::{
    Edit, EncoderFolder, GivenVectors, HEAD_FILE, Model, TOPICS_FILE, Topic, WEIGHTS_FILE,
};
use cctop_common::names::normalize_label;
use cctop_common::{Context, Digest};
use cctop_tables::texts::Corpus;

use crate::data::replay_buffer::ReplayBuffer;
use crate::output::OutputModel;

/// Which model to copy, and where to.
#[derive(Clone, Debug, Default)]
pub struct ExportOptions {
    pub model: PathBuf,
    pub output: PathBuf,
    /// Replaces an existing model, once the copy is complete.
    pub force: bool,
}

/// Writes a copy that predicts as the model does, and returns its taxonomy.
pub fn export(mut options: ExportOptions, context: &Context) -> Result<Model> {
    let files = &context.files;
    let copy_file =
        |from: &Path, to: &Path| io::copy(&mut files.open(from)?, &mut File::create(to)?).map(drop);
    let output = OutputModel::apart_from(&options.model, &options.output, options.force, context)?;
    options.model = files.complete_folder(&options.model, TOPICS_FILE);
    let model = Model::read(&options.model, files)?;
    let folder = EncoderFolder::read(&options.model, &options.model.display().to_string(), files)?;
    let model = without_texts(model, &options.model, context)?;
    let write = |copy: &Path| {
        // Only what a model is known to need is copied, whatever else lies in its folder.
        let (stored, small) = folder.encoder.folder();
        let path = |name: &str| {
            let path = copy.join(name);
            fs::create_dir_all(path.parent().unwrap_or(copy)).map(|()| path)
        };
        let sources: HashMap<Digest, PathBuf> = folder.blobs.into_iter().collect();
        for (name, blob) in stored {
            match name.ends_with("config.json") {
                _ if folder.encoder.is_given() && name == WEIGHTS_FILE => {
                    let none = GivenVectors {
                        width: folder.encoder.width(),
                        of_text: Default::default(),
                    };
                    fs::write(path(&name)?, none.write()?)?
                }
                true => write_settings(
                    &path(&name)?,
                    serde_json::from_slice(&files.read(&sources[&blob])?)?,
                )?,
                false => copy_file(&sources[&blob], &path(&name)?)?,
            }
        }
        for (name, settings) in small {
            write_settings(&path(&name)?, settings)?;
        }
        copy_file(&options.model.join(HEAD_FILE), &path(HEAD_FILE)?)?;
        Ok(fs::write(path(TOPICS_FILE)?, model.to_file())?)
    };
    output.produce_unless(|there| there == model, || Ok(write))?;
    Ok(model)
}

/// transformers notes where it loaded a model from, which may be a person's home folder.
fn write_settings(path: &Path, mut settings: serde_json::Value) -> Result<()> {
    if let Some(keys) = settings.as_object_mut() {
        keys.retain(|key, _| !key.ends_with("name_or_path") && !key.ends_with("_file"));
    }
    Ok(fs::write(
        path,
        serde_json::to_string_pretty(&settings)? + "\n",
    )?)
}

pub(super) fn without_texts(mut model: Model, folder: &Path, context: &Context) -> Result<Model> {
    if model.origin.exported {
        return Ok(model);
    }
    let mut corpus = Corpus::default();
    let replay_buffer = ReplayBuffer::read(folder, &model, &mut corpus, context)?;
    let people = replay_buffer.answers.iter().map(|pair| pair.by.as_str());
    let private: HashSet<String> = (corpus.texts.iter().map(|text| text.text.as_str()))
        .chain(people.flat_map(|name| name.split_whitespace().chain([name])))
        .map(normalize_label)
        .collect();
    // A name that cctop made of phrases may spell out a whole short text, a part of only one text, or the name of
    // someone who answered.
    let chosen: Vec<String> = (model.log().iter().flat_map(Edit::given_names))
        .map(|(name, _)| name.clone())
        .chain(model.topics.iter().flat_map(|topic| topic.labels.clone()))
        .collect();
    let lower = Vec::from_iter(corpus.texts.iter().map(|text| text.text.to_lowercase()));
    let is_shared = |phrase: &str| {
        lower
            .iter()
            .filter(|text| text.contains(phrase))
            .nth(1)
            .is_some()
    };
    let safe_name = |name: &mut String, kind: &str, id: u32| {
        if !chosen.contains(name)
            && name
                .split(", ")
                .any(|phrase| private.contains(&normalize_label(phrase)) || !is_shared(phrase))
        {
            *name = format!("{kind} {id}");
        }
    };
    for topic in &mut model.topics {
        safe_name(&mut topic.name, "topic", topic.id);
        *topic = Topic {
            id: topic.id,
            name: std::mem::take(&mut topic.name),
            size: topic.size,
            split_from: topic.split_from,
            parent: topic.parent,
            description: std::mem::take(&mut topic.description),
            ..Topic::default()
        };
    }
    let names = Vec::from_iter(model.topics.iter().map(|topic| topic.name.clone()));
    for group in model.groups.iter_mut().filter(|group| group.proposed) {
        if !group
            .name
            .split(", ")
            .all(|part| names.iter().any(|name| name.contains(part)))
        {
            safe_name(&mut group.name, "group", group.id);
        }
    }
    for former in &mut model.former_topics {
        former.name = format!("topic {}", former.id);
    }
    let encoder = Path::new(&model.origin.encoder);
    if let Some(name) = encoder
        .file_name()
        .filter(|_| encoder.components().count() > 2)
    {
        model.origin.encoder = name.to_string_lossy().into();
    }
    (model.edits, model.forgotten) = Default::default();
    model.origin.annotators.clear();
    model.origin.exported = true;
    Ok(model)
}
