//! An encoder, read from and written as the files that sentence-transformers loads.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use crate::cleaning::Cleaning;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Architecture, TOPICS_FILE};
use crate::digest::Files;
use crate::location::FileSystem;
use crate::{Digest, InputError};

const CONFIG: &str = "config.json";
const WEIGHTS: &str = "model.safetensors";
const TOKENIZER: &str = "tokenizer.json";
pub const MODULES_FILE: &str = "modules.json";
const SETTINGS: &str = "sentence_bert_config.json";
const PROMPTS: &str = "config_sentence_transformers.json";
const POOLING: &str = "1_Pooling/config.json";
const CLEANING: &str = "cleaning.json";
/// Files for Python's tokenizer classes.
const COMPANIONS: [&str; 2] = ["tokenizer_config.json", "special_tokens_map.json"];

pub const REQUIRED_FILES: [&str; 3] = [CONFIG, TOKENIZER, WEIGHTS];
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

const MODULE_PREFIX: &str = "sentence_transformers.models.";
const IDENTITY: &str = "torch.nn.modules.linear.Identity";

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Pooling {
    Mean,
    Cls,
}

/// Everything that decides a text's vector.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EncoderSpec {
    pub architecture: Architecture,
    pub config: Value,
    pub weights: Digest,
    pub tokenizer: Digest,
    pub companions: Files,
    /// Goes before every text.
    pub prompt: String,
    pub lower_case: bool,
    pub max_tokens: usize,
    pub pooling: Pooling,
    pub normalize: bool,
    /// A linear map over the pooled vector, whose result is normalised.
    pub dense: Option<Digest>,
    /// What is dropped from a text first. Only an encoder that has this also counts each text's words.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cleaning: Option<Cleaning>,
}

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
        let is_ours = !files.is_absent(&folder.join(TOPICS_FILE));
        if is_e5 && declared["default_prompt_name"].is_null() && !is_ours {
            read.encoder.prompt = E5_PROMPT.into();
        }
        Ok(read)
    }

    /// `name` is what the user calls this encoder.
    pub fn read(folder: &Path, name: &str, files: &FileSystem) -> Result<Self, InputError> {
        Self::check(folder, name, files)?;
        Self::parse(folder, files).map_err(|why| unsupported(name, &why))
    }

    fn parse(folder: &Path, files: &FileSystem) -> Result<Self, String> {
        let config = required_json(folder, CONFIG, files)?;
        let mut blobs = Vec::new();
        let mut blob = |name: &str| {
            let path = folder.join(name);
            let digest = files.open(&path).and_then(Digest::of_reader);
            let digest = digest.map_err(|error| format!("its `{name}` cannot be read: {error}"))?;
            blobs.push((digest, path));
            Ok::<_, String>(digest)
        };
        let settings = optional_json(folder, SETTINGS, files)?;
        let prompts = optional_json(folder, PROMPTS, files)?;
        let prompt = prompts["default_prompt_name"]
            .as_str()
            .and_then(|name| prompts["prompts"][name].as_str());
        let mut encoder = EncoderSpec::new(config, blob(WEIGHTS)?, blob(TOKENIZER)?)?;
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
        let modules = optional_json(folder, MODULES_FILE, files)?;
        let modules = modules.as_array().map_or(&[][..], Vec::as_slice);
        let kind = |module: &Value| {
            module["type"]
                .as_str()
                .and_then(|path| path.rsplit('.').next())
                .unwrap_or_default()
                .to_owned()
        };
        for module in modules {
            let path = module["path"].as_str().unwrap_or_default();
            let settings = || required_json(folder, &format!("{path}/{CONFIG}"), files);
            match kind(module).as_str() {
                "Transformer" if path.is_empty() => {}
                "Pooling" => encoder.pooling = pooling(&settings()?)?,
                "Normalize" => encoder.normalize |= encoder.dense.is_none(),
                "Dense"
                    if encoder.dense.is_none()
                        && modules.last().is_some_and(|last| kind(last) == "Normalize")
                        && settings().is_ok_and(|dense| {
                            dense == dense_config(encoder.architecture.width)
                        }) =>
                {
                    encoder.dense = Some(blob(&format!("{path}/{WEIGHTS}"))?);
                }
                other => return Err(format!("it has a `{other}` module that cctop cannot run")),
            }
        }
        Ok(Self { encoder, blobs })
    }
}

impl EncoderSpec {
    /// A bare transformers model, as sentence-transformers would use it. The error says what is unsupported.
    pub fn new(config: Value, weights: Digest, tokenizer: Digest) -> Result<Self, String> {
        let architecture = Architecture::from_config(&config)?;
        Ok(Self {
            max_tokens: architecture.max_tokens(),
            architecture,
            config,
            weights,
            tokenizer,
            companions: Files::new(),
            prompt: String::new(),
            lower_case: false,
            pooling: Pooling::Mean,
            normalize: false,
            dense: None,
            cleaning: None,
        })
    }

    /// Cuts texts at `asked` tokens, or else at `default` or the encoder's own limit, whichever is less.
    pub fn limit_tokens(&mut self, asked: Option<usize>, default: usize) -> Result<(), InputError> {
        // The two markers around a text, and one token of it.
        const LEAST: usize = 3;
        let most = self.architecture.max_tokens();
        self.max_tokens = asked.unwrap_or(default.min(self.max_tokens));
        if !(LEAST..=most).contains(&self.max_tokens) {
            return Err(InputError::new(
                format!(
                    "this encoder cannot cut texts at {} tokens",
                    self.max_tokens
                ),
                format!("choose --max-tokens from {LEAST} to {most}"),
            ));
        }
        Ok(())
    }

    /// The folder's files that are in the store already, and the small ones that are not.
    pub fn folder(&self) -> (Files, Vec<(String, Value)>) {
        let width = self.architecture.width;
        let mut stored = self.companions.clone();
        stored.extend([
            (WEIGHTS.into(), self.weights),
            (TOKENIZER.into(), self.tokenizer),
        ]);
        // Otherwise transformers would compute in the precision that the original was saved in.
        let mut config = self.config.clone();
        for key in ["dtype", "torch_dtype"] {
            config[key] = "float32".into();
        }
        let prompts = match self.prompt.as_str() {
            "" => json!({"prompts": {}, "default_prompt_name": null}),
            prompt => json!({"prompts": {"text": prompt}, "default_prompt_name": "text"}),
        };
        let pooling = json!({
            "word_embedding_dimension": width,
            "pooling_mode_cls_token": self.pooling == Pooling::Cls,
            "pooling_mode_mean_tokens": self.pooling == Pooling::Mean,
        });
        let mut written = vec![
            (CONFIG.into(), config),
            (
                SETTINGS.into(),
                json!({"max_seq_length": self.max_tokens, "do_lower_case": self.lower_case}),
            ),
            (PROMPTS.into(), prompts),
            (POOLING.into(), pooling),
        ];
        written.extend((self.cleaning.iter()).map(|rules| (CLEANING.into(), json!(rules))));
        let mut kinds = vec!["Transformer", "Pooling"];
        kinds.extend(self.normalize.then_some("Normalize"));
        if let Some(dense) = self.dense {
            let path = format!("{}_Dense", kinds.len());
            stored.insert(format!("{path}/{WEIGHTS}"), dense);
            written.push((format!("{path}/{CONFIG}"), dense_config(width)));
            kinds.extend(["Dense", "Normalize"]);
        }
        let modules = kinds.iter().enumerate().map(|(index, kind)| {
            let path = if index == 0 { String::new() } else { format!("{index}_{kind}") };
            json!({"idx": index, "name": index.to_string(), "path": path, "type": format!("{MODULE_PREFIX}{kind}")})
        });
        written.push((MODULES_FILE.into(), modules.collect()));
        (stored, written)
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

fn dense_config(width: usize) -> Value {
    json!({"in_features": width, "out_features": width, "bias": true, "activation_function": IDENTITY})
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
            "cctop runs BERT, RoBERTa, XLM-R and DistilBERT encoders that have {}",
            REQUIRED_FILES.join(", ")
        ),
    )
}
