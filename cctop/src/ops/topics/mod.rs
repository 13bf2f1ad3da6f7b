//! Reads a model's taxonomy, looks inside its topics, and edits it in place.

mod edit;
mod editor;
mod llm_names;
mod name_file;
mod repairs;
mod save;
mod show;

use std::path::Path;

use anyhow::Result;
use cctop_common::Context;
use cctop_common::model::{Model, TopicResolver};
use cctop_tables::texts::Source;

use crate::client::Client;
use crate::data::model_texts::ModelTexts;
pub use edit::{NameChange, TopicEdit};
pub use editor::{Revision, TextOrder, TextPage, TextQuery, TopicEditor, TopicTree};
pub use llm_names::{NamingOptions, name_topics, naming_prompts};
pub use name_file::read_names;
pub use show::{NearTopic, PlacedText, TopicView};

/// Reads the taxonomy of the model in a folder or at an object-store URL.
pub fn read_model(model: &Path, context: &Context) -> Result<Model> {
    Ok(Model::read(model, &context.files)?)
}

/// Changes the model in place, and returns its taxonomy as it is then.
///
/// Splits, moves and proposed groups learn from the model's own texts and from `texts`, which may have no tables.
/// The other edits start no worker.
pub fn edit_topics(
    client: &Client,
    model: &Path,
    edit: &TopicEdit,
    texts: &Source,
    context: &Context,
) -> Result<Model> {
    let mut read = None;
    if let Some(ids) = edit.text_ids() {
        edit.check(&read_model(model, context)?)?;
        read = Some(ModelTexts::read(client, model, texts, ids, context)?);
    }
    let (edited, message) =
        save::change_model(model, |model| edit.apply(model, read.as_ref()), context)?;
    context.info(message);
    Ok(edited)
}

/// Looks inside a topic or a group, with `count` texts of each kind. They are the model's own, and any of `texts`.
pub fn show_topic(
    client: &Client,
    model: &Path,
    topic: &str,
    count: usize,
    texts: &Source,
    context: &Context,
) -> Result<TopicView> {
    let taxonomy = read_model(model, context)?;
    let id = TopicResolver::new(&taxonomy).of_topic_or_group(topic)?;
    let texts = ModelTexts::read(client, model, texts, &[], context)?;
    texts.check(&taxonomy)?;
    Ok(show::Placement::new(taxonomy, &texts).view(id, count, &texts))
}
