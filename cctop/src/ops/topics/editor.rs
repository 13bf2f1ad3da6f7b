//! A model that several people look into and edit at once. Its texts stay in memory, so an edit shows at once.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, Once, OnceLock, PoisonError};

use anyhow::{Result, anyhow};
use cctop_clustering::linalg::most_typical_first;
use cctop_common::digest::json;
use cctop_common::model::{Edit, Model, Node};
use cctop_common::{Context, Digest, InputError};
use cctop_tables::texts::Source;
use serde::{Deserialize, Serialize};

use super::edit::TopicEdit;
use super::save::change_model;
use super::show::{NearTopic, PlacedText, Placement};
use crate::client::Client;
use crate::data::model_texts::ModelTexts;

const PAGE_TEXTS: usize = 50;
/// Far more than anyone reads, and little enough to lay out at once.
const SHOWN_CHARACTERS: usize = 10_000;

/// Clones share everything. Texts are read in the background from the first call on.
#[derive(Clone)]
pub struct TopicEditor(Arc<Shared>);

struct Shared {
    client: Client,
    folder: PathBuf,
    source: Source,
    context: Context,
    reading: Once,
    /// With each text in lower case, to search in.
    texts: OnceLock<Result<(ModelTexts, Vec<String>), String>>,
    placement: Mutex<Option<Arc<Placement>>>,
}

/// The edits that somebody has seen.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Revision {
    edits: usize,
    digest: Digest,
}

/// The topics and groups as they stand.
#[derive(Clone, Debug, Serialize)]
pub struct TopicTree {
    pub revision: Revision,
    /// Once the texts are read, sizes count those.
    pub nodes: Vec<Node>,
    /// How many texts there are, once they are read.
    pub texts: Option<usize>,
    /// What an undo would take back.
    pub last_edit: Option<String>,
}

/// Which texts to list.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct TextQuery {
    /// A topic or a group. Without one, all texts are searched.
    pub topic: Option<u32>,
    /// Words that a text must all have, or its id.
    pub search: String,
    pub order: TextOrder,
    /// How many to pass over.
    pub offset: usize,
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TextOrder {
    #[default]
    Typical,
    Borderline,
    Random,
}

/// Some of the texts that a query finds.
#[derive(Clone, Debug, Default, Serialize)]
pub struct TextPage {
    pub total: usize,
    /// Each with its hash, which an edit takes in place of an id.
    pub texts: Vec<(Digest, PlacedText)>,
    pub phrases: Vec<String>,
    pub nearest: Vec<NearTopic>,
}

impl Revision {
    fn of(model: &Model, edits: usize) -> Self {
        Self {
            edits,
            digest: Digest::of(json(&(model.id, model.log().get(..edits)))),
        }
    }
}

impl TopicEditor {
    pub fn new(client: &Client, model: PathBuf, texts: Source, context: &Context) -> Self {
        Self(Arc::new(Shared {
            client: client.clone(),
            folder: model,
            source: texts,
            context: context.clone(),
            reading: Once::new(),
            texts: OnceLock::new(),
            placement: Mutex::default(),
        }))
    }

    pub fn tree(&self) -> Result<TopicTree> {
        let (model, mut sizes) = (self.model()?, HashMap::new());
        let placement = self.placement(&model)?;
        for prediction in placement
            .iter()
            .flat_map(|placement| &placement.predictions)
        {
            *sizes.entry(prediction.topic).or_insert(0) += 1;
        }
        Ok(TopicTree {
            revision: Revision::of(&model, model.log().len()),
            nodes: model.tree(|topic| {
                if placement.is_some() {
                    sizes.get(&topic.id).copied().unwrap_or(0)
                } else {
                    topic.size
                }
            }),
            texts: placement.map(|placement| placement.predictions.len()),
            last_edit: model.log().last().map(Edit::summary),
        })
    }

    /// There are none while the texts are being read.
    pub fn texts(&self, query: &TextQuery) -> Result<TextPage> {
        let (Some(placement), Some((texts, lower))) =
            (self.placement(&self.model()?)?, self.read_texts()?)
        else {
            return Ok(TextPage::default());
        };
        let mut rows = query
            .topic
            .map_or_else(|| (0..lower.len()).collect(), |id| placement.rows(id));
        let search = query.search.to_lowercase();
        rows.retain(|&row| {
            search
                .split_whitespace()
                .all(|word| lower[row].contains(word))
                || texts.text(row).id == query.search.trim()
        });
        let rows = match query.order {
            TextOrder::Typical => most_typical_first(texts.scored.vectors.view(), &rows),
            TextOrder::Borderline => placement.least_sure_first(rows),
            TextOrder::Random => rows,
        };
        let shown = |&row: &usize| {
            let mut placed = placement.placed(row, texts);
            if let Some((end, _)) = placed.text.char_indices().nth(SHOWN_CHARACTERS) {
                placed.text.replace_range(end.., "…");
            }
            (texts.scored.hashes[row], placed)
        };
        Ok(TextPage {
            total: rows.len(),
            texts: rows
                .iter()
                .skip(query.offset)
                .take(PAGE_TEXTS)
                .map(shown)
                .collect(),
            phrases: query
                .topic
                .and_then(|id| placement.model.topic(id))
                .map_or(Vec::new(), |topic| topic.phrases.clone()),
            nearest: query.topic.map_or(Vec::new(), |id| placement.nearest(id)),
        })
    }

    /// Saves the edit of someone who has `seen` the topics, and returns a sentence about it. It is refused if another
    /// person has since changed any of the same topics.
    pub fn edit(&self, edit: &TopicEdit, seen: Revision) -> Result<String> {
        let texts = self.read_texts()?.map(|(texts, _)| texts);
        let change = |model: Model| {
            let clash = || {
                InputError::new(
                    "someone else has just changed these topics",
                    "look at them again, and repeat the edit if it is still needed",
                )
            };
            let unseen = model
                .log()
                .get(seen.edits..)
                .filter(|_| Revision::of(&model, seen.edits) == seen)
                .ok_or_else(clash)?;
            let (changed, before) = (
                Vec::from_iter(unseen.iter().flat_map(Edit::subjects)),
                model.log().len(),
            );
            let (edited, message) = edit.apply(model, texts)?;
            let is_clear = match edit {
                TopicEdit::Undo => changed.is_empty(),
                _ => !edited.log()[before..]
                    .iter()
                    .flat_map(Edit::subjects)
                    .any(|id| changed.contains(&id)),
            };
            is_clear.then_some((edited, message)).ok_or_else(clash)
        };
        // Copies of a store's files must not be shared between edits.
        let mut context = self.0.context.clone();
        context.files = Default::default();
        let (_, message) = change_model(&self.0.folder, change, &context)?;
        context.info(&message);
        Ok(message)
    }

    /// As it is now, since a command may have edited it too.
    fn model(&self) -> Result<Model> {
        Ok(Model::read(&self.0.folder, &Default::default())?)
    }

    fn read_texts(&self) -> Result<Option<&(ModelTexts, Vec<String>)>> {
        self.0.reading.call_once(|| {
            let shared = self.0.clone();
            std::thread::spawn(move || {
                let read = ModelTexts::read(
                    &shared.client,
                    &shared.folder,
                    &shared.source,
                    &[],
                    &shared.context,
                );
                let with_lower = |texts: ModelTexts| {
                    let lower = (0..texts.cleaned.len())
                        .map(|row| texts.text(row).text.to_lowercase())
                        .collect();
                    (texts, lower)
                };
                shared
                    .texts
                    .get_or_init(|| read.map(with_lower).map_err(|error| format!("{error:#}")));
            });
        });
        self.0
            .texts
            .get()
            .map(|read| {
                read.as_ref()
                    .map_err(|why| anyhow!("cannot read the texts: {why}"))
            })
            .transpose()
    }

    fn placement(&self, model: &Model) -> Result<Option<Arc<Placement>>> {
        let Some((texts, _)) = self.read_texts()? else {
            return Ok(None);
        };
        texts.check(model)?;
        let mut latest = self
            .0
            .placement
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        latest.take_if(|placement| placement.model != *model);
        Ok(Some(
            latest
                .get_or_insert_with(|| Placement::new(model.clone(), texts).into())
                .clone(),
        ))
    }
}
