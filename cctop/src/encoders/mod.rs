//! Reads an encoder or a model, and adds its files to a job's inputs.

mod cleaning;
mod given;
mod hub;
mod language;

use std::path::Path;

use anyhow::{Context as _, Result};
use cctop_common::cleaning::{Cleaner, Cleaning};
use cctop_common::model::{
    Classifier, DEFAULT_ENCODER, EncoderFolder, EncoderSpec, GIVEN_VECTORS, GivenVectors,
    MULTILINGUAL_ENCODER, Model, ModelFolder,
};
use cctop_common::{Context, InputError, location};
use cctop_tables::texts::{Corpus, Source};

use crate::client::JobInputs;
pub use cleaning::CleaningOptions;

/// The texts whose languages are looked at.
const LANGUAGE_SAMPLE: usize = 500;

/// The encoder that turns texts into vectors.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct EncoderOptions {
    /// A Hugging Face name, which may end in `@REVISION`, or a folder. The default is [`DEFAULT_ENCODER`]; for
    /// learning on texts that are not in English, it is a multilingual one.
    pub name: Option<String>,
    /// Each text is truncated at this many tokens. The default is 128, or 64 in the paper's recipes.
    pub max_tokens: Option<usize>,
}

impl EncoderOptions {
    pub fn name(&self) -> &str {
        self.name.as_deref().unwrap_or(DEFAULT_ENCODER)
    }

    /// Names the encoder that suits the corpus, unless one is named.
    pub(crate) fn suit(
        &mut self,
        corpus: &Corpus,
        cleaning: Option<&Cleaning>,
        context: &Context,
    ) -> Result<()> {
        let cleaner = Cleaner::new(cleaning.unwrap_or(&Cleaning::default()))?;
        let texts = || {
            corpus
                .sample(LANGUAGE_SAMPLE)
                .into_iter()
                .map(|text| cleaner.clean(&corpus.texts[text].text).kept)
        };
        if self.name.is_none() && !language::is_english(texts()) {
            context.info(format!(
                "Many of the texts are not in English, so the encoder is the multilingual {MULTILINGUAL_ENCODER}. --encoder names another."
            ));
            self.name = Some(MULTILINGUAL_ENCODER.into());
        }
        Ok(())
    }

    /// Returns the encoder that stands for the source's vectors, if it has any.
    pub(crate) fn given(
        &mut self,
        source: &Source,
        cleaning: &CleaningOptions,
        inputs: &mut JobInputs,
        context: &Context,
    ) -> Result<Option<EncoderSpec>> {
        if source.vectors.is_none() {
            return Ok(None);
        }
        if *self != Self::default() || *cleaning != CleaningOptions::default() {
            let hint = "leave out --encoder, --max-tokens, --strip, --ignore-words and --raw-texts";
            return Err(InputError::new(
                "given vectors take the place of an encoder and its cleaning",
                hint,
            )
            .into());
        }
        self.name = Some(GIVEN_VECTORS.into());
        given::load(source, None, inputs, context).map(Some)
    }

    /// Downloads the encoder if need be, and adds its files to the `inputs`.
    pub fn load(
        &self,
        default_max_tokens: usize,
        inputs: &mut JobInputs,
        context: &Context,
    ) -> Result<EncoderSpec> {
        let name = self.name();
        let folder = if Path::new(name).is_dir() || location::is_url(name.as_ref()) {
            name.into()
        } else {
            hub::folder_of(name, context)?
        };
        let mut encoder = pack(&folder, name, inputs, context)?;
        encoder.limit_tokens(self.max_tokens, default_max_tokens)?;
        Ok(encoder)
    }

    /// As [`load`](Self::load), for an encoder that something will be learnt on.
    pub fn load_to_learn(
        &self,
        default_max_tokens: usize,
        inputs: &mut JobInputs,
        context: &Context,
    ) -> Result<EncoderSpec> {
        let encoder = self.load(default_max_tokens, inputs, context)?;
        if encoder.dense.is_some() {
            let message = format!("cannot learn on `{}`: it ends in a linear map", self.name());
            return Err(InputError::new(message, "pass the encoder that it was made from").into());
        }
        Ok(EncoderSpec {
            normalize: true,
            ..encoder
        })
    }
}

/// Refuses work that needs an encoder. `what` names it.
pub fn needs_encoder(what: &str) -> InputError {
    InputError::new(
        format!("{what} needs an encoder, and given vectors have none"),
        "use an encoder in place of --vectors",
    )
}

/// Reads a model's folder, and adds its files to the `inputs`. A model without an encoder takes the vectors of `texts`.
pub fn load_model(
    folder: &Path,
    texts: &Source,
    inputs: &mut JobInputs,
    context: &Context,
) -> Result<(Model, Classifier)> {
    let ModelFolder {
        model,
        mut classifier,
        mut blobs,
    } = ModelFolder::read(folder, &context.files)?;
    inputs.forgotten.extend(&model.forgotten);
    let encoder = &mut classifier.encoder;
    let held = blobs
        .extract_if(.., |(digest, _)| {
            encoder.is_given() && *digest == encoder.weights
        })
        .next();
    if let Some((_, path)) = held {
        let held = GivenVectors::read(&context.files.read(&path)?)
            .with_context(|| format!("`{}` is damaged", path.display()))?;
        let mut texts = texts.clone();
        texts.inherit_columns(&model.columns, context);
        texts.columns.label = None;
        *encoder = encoder.with_weights(given::load(&texts, Some(held), inputs, context)?.weights);
    } else if texts.vectors.is_some() {
        return Err(InputError::new(
            "this model has an encoder of its own",
            "leave out --vectors",
        )
        .into());
    }
    for (digest, path) in &blobs {
        inputs.add_file(*digest, path);
    }
    Ok((model, classifier))
}

fn pack(
    folder: &Path,
    name: &str,
    inputs: &mut JobInputs,
    context: &Context,
) -> Result<EncoderSpec> {
    let EncoderFolder { encoder, blobs } =
        EncoderFolder::read_published(folder, name, &context.files)?;
    blobs
        .iter()
        .for_each(|(digest, path)| inputs.add_file(*digest, path));
    Ok(encoder)
}
