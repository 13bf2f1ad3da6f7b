//! The texts that a model's topics are seen and repaired by: its own, and a sample of any others.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use anyhow::Result;
use cctop_clustering::classify::decision::ScoredTexts;
use cctop_common::cleaning::Cleaner;
use cctop_common::error::excerpt;
use cctop_common::job::SHARD_TEXTS;
use cctop_common::model::Model;
use cctop_common::{Context, Digest, InputError};
use cctop_tables::texts::{Corpus, Referent, Source, Text};

use super::predictions::scored_texts;
use super::replay_buffer::ReplayBuffer;
use crate::client::{Client, JobInputs};
use crate::encoders::load_model;

/// Whole shards of training's sample, whose vectors are then shared.
pub const FULL_SAMPLE: usize = 15 * SHARD_TEXTS;
/// No phrase and no example comes from further on.
const CLEANED_CHARACTERS: usize = 500;

pub struct ModelTexts {
    corpus: Corpus,
    /// Each row's text in the corpus.
    rows: Vec<usize>,
    row_of: HashMap<Digest, usize>,
    model: Digest,
    pub scored: ScoredTexts,
    /// The start of what the encoder reads of each row.
    pub cleaned: Vec<String>,
}

impl ModelTexts {
    /// `source` may have no tables. The texts with the `ids` are among the rows, whatever the sample.
    pub fn read(
        client: &Client,
        folder: &Path,
        source: &Source,
        ids: &[String],
        context: &Context,
    ) -> Result<Self> {
        let (mut inputs, mut source) = (JobInputs::new(context)?, source.clone());
        let (model, classifier) = load_model(folder, &source, &mut inputs, context)?;
        source.inherit_columns(&model.columns, context);
        source.columns.label = None;
        let mut corpus = Corpus::read_any(&source, context)?;
        let mut replay_buffer = ReplayBuffer::read(folder, &model, &mut corpus, context)?;
        replay_buffer.withdraw_forgotten(&mut corpus);
        let named = ids
            .iter()
            .map(|id| text_with_id(&corpus, id))
            .collect::<Result<_, _>>()?;

        let (mut rows, mut shards, mut taken) = (Vec::new(), Vec::new(), HashSet::new());
        for mut part in [corpus.sample(FULL_SAMPLE), replay_buffer.exemplars(), named] {
            part.retain(|&text| taken.insert(text));
            shards.extend(
                inputs.add_texts(part.iter().map(|&text| corpus.texts[text].text.as_str()))?,
            );
            rows.extend(part);
        }
        let settings = (&classifier, model.origin.learning.precision);
        let (scored, _) = scored_texts(
            &mut client.session(context)?,
            settings,
            &shards,
            false,
            &inputs,
        )?;
        let cleaner = Cleaner::new(&classifier.encoder.cleaning.unwrap_or_default())?;
        let clean = |&text: &usize| {
            excerpt(
                &cleaner.clean(&corpus.texts[text].text).kept,
                CLEANED_CHARACTERS,
            )
        };
        Ok(Self {
            cleaned: rows.iter().map(clean).collect(),
            row_of: scored.hashes.iter().copied().zip(0..).collect(),
            model: model.id,
            scored,
            rows,
            corpus,
        })
    }

    /// Refuses a model that has replaced the one which scored these texts.
    pub fn check(&self, model: &Model) -> Result<(), InputError> {
        match model.id == self.model {
            true => Ok(()),
            false => Err(InputError::new(
                "the model has been replaced by another",
                "start the command again",
            )),
        }
    }

    pub fn text(&self, row: usize) -> &Text {
        &self.corpus.texts[self.rows[row]]
    }

    /// The row of the text that has this id, or this hash.
    pub fn row(&self, id: &str) -> Result<usize, InputError> {
        if let Some(&row) = id.parse().ok().and_then(|hash| self.row_of.get(&hash)) {
            return Ok(row);
        }
        let row = self
            .row_of
            .get(&self.corpus.texts[text_with_id(&self.corpus, id)?].hash);
        row.copied().ok_or_else(|| {
            InputError::new(
                format!("the text `{}` has not been read", excerpt(id, 60)),
                HINT,
            )
        })
    }
}

const HINT: &str =
    "a model keeps only a sample of its texts, so pass the file that has this one with --texts";

/// The one text of the corpus that has this id.
pub fn text_with_id(corpus: &Corpus, id: &str) -> Result<usize, InputError> {
    let fault = |what: &str, hint| {
        Err(InputError::new(
            format!("the id `{}` {what}", excerpt(id, 60)),
            hint,
        ))
    };
    match corpus.by_id(id.trim()) {
        Some(Referent::Text(text)) if !corpus.is_forgotten(text) => Ok(text),
        Some(Referent::SeveralTexts) => fault(
            "belongs to several different texts",
            "pass a file of texts in which only one has it",
        ),
        Some(_) => fault("has no text, or one that was forgotten", "name another"),
        None => fault("is not among the texts", HINT),
    }
}
