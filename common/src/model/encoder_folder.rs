//! Reads an encoder from the files that sentence-transformers or transformers saves.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::Value;

use super::encoder::*;
use super::projection::{DenseConfig, Projection};
use super::{Architecture, TOPICS_FILE};
use crate::location::FileSystem;
use crate::{Digest, InputError};

/// Files for Python's tokenizer classes.
const COMPANIONS: [&str; 2] = ["tokenizer_config.json", "special_tokens_map.json"];
pub const OPTIONAL_FILES: [&str; 6] = [
    MODULES_FILE,
    SETTINGS,
    PROMPTS,
    POOLING,
    COMPANIONS[0],
    COMPANIONS[1],
];

/// What E5's makers put before a text that is to be clustered or classified.
const E5_PROMPT: &str = "query: ";

/// An encoder in a folder, with the files that a job needs uploaded.
pub struct EncoderFolder {
    pub encoder: EncoderSpec,
    pub blobs: Vec<(Digest, PathBuf)>,
}

impl EncoderFolder {
    /// Checks that `config.json` describes a supported encoder, before its weights are fetched.
    pub fn check(folder: &Path, name: &str, files: &FileSystem) -> Result<(), InputError> {
        let config = required_json(folder, CONFIG, files).map_err(|why| unsupported(name, &why))?;
        Architecture::from_config(&config).map_err(|why| unsupported(name, &why))?;
        Ok(())
    }

    /// Whether it is a checkpoint such as `BertForMaskedLM`, which sentence-transformers never saves.
    pub fn has_task_head(folder: &Path, files: &FileSystem) -> bool {
        let config = optional_json(folder, CONFIG, files).unwrap_or_default();
        (config["architectures"][0].as_str()).is_some_and(|class| !class.ends_with("Model"))
    }

    /// As [`read`](Self::read), for an encoder from its makers. E5's give its prompt only in the model's card.
    pub fn read_published(
        folder: &Path,
        name: &str,
        files: &FileSystem,
    ) -> Result<Self, InputError> {
        let mut read = Self::read(folder, name, files)?;
        let declared = optional_json(folder, PROMPTS, files).unwrap_or_default();
        let origin = read.encoder.config["_name_or_path"].as_str();
        let is_e5 = [name].into_iter().chain(origin).any(names_e5)
            || declared["prompts"]["query"] == E5_PROMPT;
        // A model of ours has learnt with the prompt that it declares.
        if is_e5 && declared["default_prompt_name"].is_null() && !is_model(folder, files) {
            read.encoder.prompt = E5_PROMPT.into();
        }
        Ok(read)
    }

    /// `name` is what the user calls this encoder.
    pub fn read(folder: &Path, name: &str, files: &FileSystem) -> Result<Self, InputError> {
        Self::check(folder, name, files)?;
        Self::parse(folder, files).map_err(|why| unsupported(name, &why))
    }

    /// The files that the folder needs beside its `config.json`, as far as its [`OPTIONAL_FILES`] tell. The
    /// weights come last.
    pub fn required_files(folder: &Path, files: &FileSystem) -> Vec<String> {
        let mut names = vec![TOKENIZER.into()];
        for module in Module::list(folder, files).unwrap_or_default() {
            match module.kind() {
                "Pooling" => names.push(module.file(CONFIG)),
                "Dense" => names.extend([module.file(CONFIG), module.file(WEIGHTS)]),
                _ => {}
            }
        }
        let shards = Self::shard_names(folder, files).unwrap_or_default();
        names.extend(shards.is_empty().then(|| WEIGHTS.into()));
        names.extend(shards);
        names
    }

    /// It is empty if the weights are one file, which transformers too prefers.
    fn shard_names(folder: &Path, files: &FileSystem) -> Result<BTreeSet<String>, String> {
        if !files.is_absent(&folder.join(WEIGHTS)) {
            return Ok(BTreeSet::new());
        }
        let index = optional_json(folder, WEIGHTS_INDEX, files)?;
        let names = index["weight_map"]
            .as_object()
            .into_iter()
            .flat_map(|map| map.values());
        let checked = |name: &Value| match name.as_str() {
            Some(name) if is_plain_name(name) && name.ends_with(".safetensors") => Ok(name.into()),
            _ => Err(format!(
                "its `{WEIGHTS_INDEX}` names {name}, which is no file of weights in its folder"
            )),
        };
        names.map(checked).collect()
    }

    fn parse(folder: &Path, files: &FileSystem) -> Result<Self, String> {
        let config = required_json(folder, CONFIG, files)?;
        let mut blobs = Vec::new();
        let mut blob = |name: &str| {
            let path = folder.join(name);
            let digest = files.open(&path).and_then(Digest::of_file);
            let digest = digest.map_err(|error| format!("its `{name}` cannot be read: {error}"))?;
            blobs.push((digest, path));
            Ok::<_, String>(digest)
        };
        let settings = optional_json(folder, SETTINGS, files)?;
        let prompts = optional_json(folder, PROMPTS, files)?;
        let prompt = prompts["default_prompt_name"]
            .as_str()
            .and_then(|name| prompts["prompts"][name].as_str());
        let shards = Self::shard_names(folder, files)?;
        let weights = blob(if shards.is_empty() {
            WEIGHTS
        } else {
            WEIGHTS_INDEX
        })?;
        let mut encoder = EncoderSpec::new(config, weights, weights)?;
        if !encoder.is_given() {
            encoder.tokenizer = blob(TOKENIZER)?;
        }
        for name in shards {
            let digest = blob(&name)?;
            encoder.shards.insert(name, digest);
        }
        encoder.prompt = prompt.unwrap_or_default().into();
        encoder.cleaning = serde_json::from_value(optional_json(folder, CLEANING, files)?)
            .map_err(|error| format!("its `{CLEANING}` cannot be read: {error}"))?;
        encoder.lower_case = settings["do_lower_case"] == true;
        let tokenizer = optional_json(folder, COMPANIONS[0], files).unwrap_or_default();
        let declared = settings["max_seq_length"].as_u64();
        if let Some(limit) = declared.or(tokenizer["model_max_length"].as_u64()) {
            encoder.max_tokens = encoder.max_tokens.min(limit as usize);
        }
        for name in COMPANIONS
            .into_iter()
            .filter(|name| !files.is_absent(&folder.join(name)))
        {
            encoder.companions.insert(name.into(), blob(name)?);
        }
        let modules = Module::list(folder, files)?;
        for (place, module) in modules.iter().enumerate() {
            let settings = || required_json(folder, &module.file(CONFIG), files);
            match module.kind() {
                "Transformer" if module.path.is_empty() => {}
                "Pooling" => encoder.pooling = pooling(&settings()?)?,
                "Normalize" => encoder.normalize |= encoder.dense.is_none(),
                "Dense" => {
                    let (config, width) =
                        (dense_config(settings()?, encoder.width())?, encoder.width());
                    let weights = blob(&module.file(WEIGHTS))?;
                    let is_linear_map = is_model(folder, files)
                        && !module.name.starts_with(PUBLISHED)
                        && config == DenseConfig::linear_map(width)
                        && matches!(&modules[place + 1..], [last] if last.kind() == "Normalize");
                    if is_linear_map {
                        encoder.dense = Some(weights);
                    } else {
                        let normalizes_input = std::mem::take(&mut encoder.normalize);
                        encoder.projections.push(Projection {
                            config,
                            weights,
                            normalizes_input,
                        });
                    }
                }
                other => return Err(format!("it has a `{other}` module that cctop cannot run")),
            }
        }
        Ok(Self { encoder, blobs })
    }
}

/// Such as `intfloat/multilingual-e5-base`, a folder of that name, or its snapshot in the hub's cache.
fn names_e5(name: &str) -> bool {
    let name = name.to_lowercase();
    let model = name.split("/snapshots/").next().unwrap_or_default();
    let model = model.trim_end_matches('/').rsplit('/').next();
    let words: Vec<&str> = (model.unwrap_or_default().split(['-', '_', '@'])).collect();
    let is_e5 = |pair: &[&str]| matches!(pair, ["e5", "small" | "base" | "large"]);
    words.windows(2).any(is_e5) && !words.contains(&"instruct")
}

/// An entry of `modules.json`.
#[derive(Deserialize)]
struct Module {
    #[serde(default)]
    name: String,
    #[serde(default)]
    path: String,
    #[serde(rename = "type")]
    class: String,
}

impl Module {
    fn list(folder: &Path, files: &FileSystem) -> Result<Vec<Self>, String> {
        let modules: Option<Vec<Self>> =
            serde_json::from_value(optional_json(folder, MODULES_FILE, files)?)
                .map_err(|error| format!("its `{MODULES_FILE}` cannot be read: {error}"))?;
        let modules = modules.unwrap_or_default();
        match modules
            .iter()
            .find(|it| !it.path.is_empty() && !is_plain_name(&it.path))
        {
            Some(module) => Err(format!("its module `{}` is not in its folder", module.path)),
            None => Ok(modules),
        }
    }

    fn kind(&self) -> &str {
        self.class.rsplit('.').next().unwrap_or_default()
    }

    fn file(&self, name: &str) -> String {
        format!("{}/{name}", self.path)
    }
}

/// Whether it is safe in a path and in a URL.
pub fn is_plain_name(part: &str) -> bool {
    part.starts_with(|c: char| c.is_ascii_alphanumeric())
        && part
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}

fn is_model(folder: &Path, files: &FileSystem) -> bool {
    !files.is_absent(&folder.join(TOPICS_FILE))
}

fn dense_config(settings: Value, width: usize) -> Result<DenseConfig, String> {
    let is_on_vectors = |key| {
        settings[key]
            .as_str()
            .is_none_or(|name| name == "sentence_embedding")
    };
    if !is_on_vectors("module_input_name") || !is_on_vectors("module_output_name") {
        return Err("its Dense module does not work on the pooled vector".into());
    }
    let config: DenseConfig = serde_json::from_value(settings)
        .map_err(|error| format!("its Dense module cannot be run: {error}"))?;
    match config.in_features == width && config.out_features > 0 {
        true => Ok(config),
        false => Err("its Dense module does not fit its vectors".into()),
    }
}

/// sentence-transformers writes either one `pooling_mode` or a flag for each mode.
fn pooling(settings: &Value) -> Result<Pooling, String> {
    if settings["include_prompt"] == false {
        return Err("its pooling leaves the prompt out".into());
    }
    let flags = settings.as_object().into_iter().flatten();
    let flagged = flags
        .filter(|(_, on)| **on == true)
        .filter_map(|(key, _)| key.strip_prefix("pooling_mode_"));
    let modes: Vec<&str> = flagged.chain(settings["pooling_mode"].as_str()).collect();
    match modes[..] {
        ["mean" | "mean_tokens"] => Ok(Pooling::Mean),
        ["cls" | "cls_token"] => Ok(Pooling::Cls),
        _ => Err("its pooling is neither the mean nor [CLS]".into()),
    }
}

/// `Null` if there is no such file.
fn optional_json(folder: &Path, name: &str, files: &FileSystem) -> Result<Value, String> {
    match files.read(&folder.join(name)) {
        Ok(bytes) => serde_json::from_slice(&bytes)
            .map_err(|error| format!("its `{name}` is not JSON: {error}")),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Value::Null),
        Err(error) => Err(format!("its `{name}` cannot be read: {error}")),
    }
}

fn required_json(folder: &Path, name: &str, files: &FileSystem) -> Result<Value, String> {
    Some(optional_json(folder, name, files)?)
        .filter(Value::is_object)
        .ok_or_else(|| format!("it has no `{name}`"))
}

fn unsupported(name: &str, why: &str) -> InputError {
    InputError::new(
        format!("cannot use the encoder `{name}`: {why}"),
        format!(
            "cctop runs BERT, RoBERTa, XLM-R, DistilBERT, MPNet and ModernBERT encoders that have {CONFIG}, {TOKENIZER}, {WEIGHTS}"
        ),
    )
}
