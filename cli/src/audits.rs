//! Which pairs can measure a model. `ask --audit` draws them, and `eval` scores them.

use std::collections::HashSet;
use std::path::Path;

use anyhow::Result;
use cctop_common::digest::json;
use cctop_common::model::{ANSWERS_FILE, Classifier};
use cctop_common::pairs::{Pair, Pairs};
use cctop_common::texts::Corpus;
use cctop_common::{Digest, location};

/// Changes whenever a text's topic could, and so not when a topic is renamed.
pub fn mark(classifier: &Classifier) -> String {
    let deciding = (classifier.head_weights, &classifier.head.topic_of_row);
    Digest::of(json(&deciding)).short()
}

pub fn is_drawn_for(mark: &str, pair: &Pair) -> bool {
    pair.draw.as_ref().is_some_and(|draw| draw.model == mark)
}

pub fn trained_on(model: &Path, corpus: &mut Corpus) -> Result<HashSet<(usize, usize)>> {
    let mut stored = Pairs::default();
    if !location::is_absent(&model.join(ANSWERS_FILE)) {
        stored.read(&model.join(ANSWERS_FILE), None, corpus)?;
    }
    let trained = stored.rows.iter().filter(|pair| !pair.test);
    Ok(trained.map(Pair::ends).collect())
}
