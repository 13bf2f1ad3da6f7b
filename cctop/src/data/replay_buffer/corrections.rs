//! Labels and picks in an update. One that is a topic's name or id puts its text there, and any other names a
//! new topic.

use crate::data::training_set::by_text;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use anyhow::Result;
use cctop_common::error::excerpt;
use cctop_common::job::supervision::Supervision;
use cctop_common::job::update::UpdateContext;
use cctop_common::model::{CORRECTIONS_FILE, Model, TopicResolver};
use cctop_common::names::{self, near_miss, normalize_label};
use cctop_common::options::MAX_TOPICS;
use cctop_common::{Context, InputError};
use cctop_tables::pairs::AnswerRow;
use cctop_tables::records::record;
use cctop_tables::table::{Cell, Column};
use cctop_tables::texts::Corpus;

use super::{Answers, ReplayBuffer};

const MIN_TEXTS_OF_A_NEAR_MISS: usize = 5;

pub(super) struct Correction {
    pub label: String,
    /// `None` if no topic had that name when it was given.
    pub topic: Option<u32>,
    pub is_new: bool,
    pub is_new_pick: bool,
}

impl ReplayBuffer {
    /// Moves the corpus's labels here, and returns how many are new. Without the `model`, the worker looks them up.
    pub fn take_labels(
        &mut self,
        corpus: &mut Corpus,
        model: Option<&Model>,
        context: &Context,
    ) -> Result<usize> {
        let trained_on: HashMap<usize, String> = (self.labels.iter().rev())
            .map(|(text, label)| (*text, normalize_label(label)))
            .collect();
        let resolver = model.map(TopicResolver::new);
        let (old_sets, mut new_sets) = (by_text(&self.labels), BTreeMap::new());
        let (mut count, mut retired, mut names) = (0, 0, BTreeMap::new());
        for (index, text) in corpus.texts.iter_mut().enumerate() {
            let labels = std::mem::take(&mut text.labels);
            let Some(label) = labels.first().cloned() else {
                continue;
            };
            if labels.len() > 1 || old_sets.get(&index).is_some_and(|old| old.len() > 1) {
                new_sets.insert(index, labels);
            }
            let corrected = self
                .corrections
                .get(&index)
                .map(|old| normalize_label(&old.label));
            if corrected.as_ref().or(trained_on.get(&index)) == Some(&normalize_label(&label)) {
                continue;
            }
            let topic = resolver
                .as_ref()
                .map_or(Ok(None), |known| known.of_label(&label))?;
            if model
                .zip(topic)
                .is_some_and(|(model, id)| model.resolve(id).is_none())
            {
                retired += 1;
                continue;
            }
            if topic.is_none() {
                names
                    .entry(normalize_label(&label))
                    .or_insert((label.clone(), 0))
                    .1 += 1;
            }
            let correction = Correction {
                label,
                topic,
                is_new: true,
                is_new_pick: false,
            };
            self.corrections.insert(index, correction);
            count += 1;
        }
        self.labels.retain(|(text, _)| !new_sets.contains_key(text));
        for (text, labels) in new_sets {
            self.labels
                .extend(labels.into_iter().map(|label| (text, label)));
        }
        if retired > 0 {
            context.warn(format!(
                "left out {retired} labels that name a retired topic."
            ));
        }
        if names.len() + model.map_or(0, |model| model.topics.len()) > MAX_TOPICS {
            return Err(InputError::new(
                format!(
                    "{} labels name no topic, and a model has {MAX_TOPICS} topics at most",
                    names.len()
                ),
                "check that --label-column names the right column",
            )
            .into());
        }
        if let Some(model) = model {
            names
                .values()
                .try_for_each(|(name, _)| check_open(model, name))?;
            check_spelling(names.into_values(), model, context)?;
        }
        Ok(count)
    }

    /// Makes a correction of each text whose picks have changed, by the commonest of them. Old picks are in the topics
    /// already.
    pub fn take_picks(
        &mut self,
        answers: &Answers,
        model: Option<&Model>,
        context: &Context,
    ) -> Result<(), InputError> {
        let (before, now) = (
            commonest_picks(&self.answers),
            commonest_picks(&answers.all),
        );
        for (text, old) in before.iter().filter(|(text, _)| !now.contains_key(text)) {
            if self
                .corrections
                .get(text)
                .is_some_and(|one| names::same(&one.label, old))
            {
                self.corrections.remove(text);
            }
        }
        let (resolver, mut new_names) = (model.map(TopicResolver::new), BTreeSet::new());
        for (text, label) in now {
            if before
                .get(&text)
                .is_some_and(|old| names::same(old, &label))
            {
                continue;
            }
            let topic = (resolver.as_ref()).and_then(|known| known.of_label(&label).ok().flatten());
            model
                .filter(|_| topic.is_none())
                .map(|model| check_open(model, &label))
                .transpose()?;
            let known = model
                .into_iter()
                .flat_map(|model| model.names().map(|(name, _)| name));
            if model
                .zip(topic)
                .is_some_and(|(model, id)| model.resolve(id).is_none())
            {
                context.warn_once(format!(
                    "left out the picks of the retired topic `{}`.",
                    excerpt(&label, 60)
                ));
                continue;
            } else if topic.is_none()
                && new_names.insert(normalize_label(&label))
                && let Some(meant) = near_miss(&label, known)
            {
                let [label, meant] = [&label, meant].map(|name| excerpt(name, 60));
                context.warn(format!("the picked topic `{label}` is new, and is nearly `{meant}`. If they are one, `cctop topics merge` can join them."));
            }
            self.corrections.insert(
                text,
                Correction {
                    label,
                    topic,
                    is_new: true,
                    is_new_pick: true,
                },
            );
        }
        match new_names.len() + model.map_or(0, |model| model.topics.len()) > MAX_TOPICS {
            true => Err(InputError::new(
                format!(
                    "the picks name {} new topics, and a model has {MAX_TOPICS} at most",
                    new_names.len()
                ),
                "check the column `topic`",
            )),
            false => Ok(()),
        }
    }

    pub(super) fn new_picks(&self) -> usize {
        self.corrections
            .values()
            .filter(|one| one.is_new_pick)
            .count()
    }

    /// Whether every new correction names a topic that the model has.
    pub fn names_no_new_topic(&self) -> bool {
        (self.corrections.values()).all(|one| !one.is_new || one.topic.is_some())
    }

    /// Makes the corrections the labels of the `supervision` over the `texts`. Its picks become the language models'
    /// among the `new` answers, which are evidence and correct nothing, with people's earlier picks of those texts.
    pub(super) fn label_corrections(
        &self,
        texts: &[usize],
        (new, model): (&[AnswerRow], Option<&Model>),
        supervision: &mut Supervision,
        update: &mut UpdateContext,
    ) {
        let (mut numbers, mut names) = (HashMap::new(), Vec::new());
        let mut number = |label: &String, topic: Option<u32>| {
            *numbers
                .entry(topic.ok_or_else(|| normalize_label(label)))
                .or_insert_with(|| {
                    names.push(label.clone());
                    update.topic_of_label.push(topic);
                    names.len() - 1
                })
        };
        for (text, own) in texts.iter().zip(&mut supervision.labels) {
            *own = self
                .corrections
                .get(text)
                .map(|one| number(&one.label, one.topic));
        }
        let (new, resolver) = (
            HashSet::<usize>::from_iter(
                new.iter()
                    .filter(|one| one.by_model && one.is_pick())
                    .map(|one| one.a),
            ),
            model.map(TopicResolver::new),
        );
        let labelled = HashSet::<usize>::from_iter(self.labels.iter().map(|label| label.0));
        supervision.picks.retain_mut(|pick| {
            let label = &supervision.label_names[pick.class];
            let topic = resolver.as_ref().and_then(|known| known.named(label));
            let is_allowed = model.is_none_or(|model| {
                topic.map_or(!model.origin.closed, |id| model.resolve(id).is_some())
            });
            let text = &texts[pick.row];
            let is_settled = self.corrections.contains_key(text) || labelled.contains(text);
            let is_kept = is_allowed && !is_settled && new.contains(text);
            pick.class = if is_kept { number(label, topic) } else { 0 };
            is_kept
        });
        supervision.label_names = names;
    }

    pub(super) fn corrections_file(&self, corpus: &Corpus) -> Result<Vec<u8>> {
        let mut columns = Vec::from(["id", "text", "label"].map(|name| Column::Text(name.into())));
        columns.push(Column::Integer("topic_id".into()));
        record(CORRECTIONS_FILE, columns, |table| {
            self.corrections
                .iter()
                .try_for_each(|(&index, correction)| {
                    let text = &corpus.texts[index];
                    table.write(&[
                        Cell::Text(&text.id),
                        Cell::Text(&text.text),
                        Cell::Text(&correction.label),
                        (correction.topic).map_or(Cell::Blank, |id| Cell::Integer(id.into())),
                    ])
                })
        })
    }
}

/// Each text's commonest topic among people's picks, or the latest of equally common ones.
fn commonest_picks(answers: &[AnswerRow]) -> BTreeMap<usize, String> {
    let mut given: BTreeMap<usize, Vec<&str>> = BTreeMap::new();
    for answer in answers
        .iter()
        .filter(|answer| !answer.test && !answer.by_model)
    {
        answer
            .topic()
            .inspect(|&topic| given.entry(answer.a).or_default().push(topic));
    }
    let commonest = |(text, topics): (usize, Vec<&str>)| {
        let votes = |topic: &&&str| {
            topics
                .iter()
                .filter(|other| names::same(other, topic))
                .count()
        };
        Some((text, topics.iter().max_by_key(votes)?.to_string()))
    };
    given.into_iter().filter_map(commonest).collect()
}

/// Each new name comes with its number of texts. One that is nearly a topic's is most likely misspelt.
fn check_spelling(
    new: impl Iterator<Item = (String, usize)>,
    model: &Model,
    context: &Context,
) -> Result<(), InputError> {
    for (label, texts) in new {
        let Some(meant) = near_miss(&label, model.names().map(|(name, _)| name)) else {
            continue;
        };
        let [label, meant] = [&label, meant].map(|name| excerpt(name, 60));
        let message =
            format!("the label `{label}` names no topic, and is nearly the topic `{meant}`");
        if texts < MIN_TEXTS_OF_A_NEAR_MISS {
            let hint = format!(
                "spell it as the topic is spelt; for a new topic, give it to {MIN_TEXTS_OF_A_NEAR_MISS} texts or more"
            );
            return Err(InputError::new(message, hint));
        }
        context.warn(format!("{message}. Its {texts} texts may make a new topic, which `cctop topics merge` can join to that one."));
    }
    Ok(())
}

/// Refuses a new topic's `name` if the model's list of classes is closed.
fn check_open(model: &Model, name: &str) -> Result<(), InputError> {
    match model.origin.closed {
        true => Err(InputError::new(
            format!(
                "`{}` is no topic, and the model's list of classes is closed",
                excerpt(name, 60)
            ),
            "correct the name, or make that topic first with `cctop topics move --new`",
        )),
        false => Ok(()),
    }
}
