//! Takes texts out of a corpus, a replay buffer and a model's names, for good.

use std::collections::{BTreeSet, HashMap, HashSet};

use cctop_common::error::excerpt;
use cctop_common::model::{Edit, Model};
use cctop_common::text::id_hash;
use cctop_common::{Context, Digest, InputError};
use cctop_tables::texts::Corpus;

use super::ReplayBuffer;

/// Two texts under one id are wordings of one ticket if they share this much of their words.
const MIN_OVERLAP_OF_AN_EDIT: f32 = 0.5;
/// A phrase that fewer of a topic's texts hold does not describe the topic.
const MIN_TEXTS_WITH_A_PHRASE: usize = 2;

/// The ids and the normalised texts that are to be forgotten.
#[derive(Default)]
pub struct ForgetRequest {
    pub ids: Vec<String>,
    pub texts: Vec<String>,
}

impl ForgetRequest {
    /// Adds what it names to the corpus's forgotten texts and ids. The corpus must hold the model's texts.
    pub fn apply(&self, corpus: &mut Corpus, context: &Context) -> Result<(), InputError> {
        let mut texts_of: HashMap<&str, BTreeSet<usize>> = HashMap::new();
        texts_of.extend(self.ids.iter().map(|id| (id.as_str(), BTreeSet::new())));
        for (id, index) in corpus.every_id() {
            texts_of.get_mut(id).map(|texts| texts.insert(index));
        }
        let mut hashes: Vec<Digest> = self.texts.iter().map(Digest::of).collect();
        let mut unknown = Vec::new();
        for id in &self.ids {
            let texts = Vec::from_iter(
                texts_of[id.as_str()]
                    .iter()
                    .map(|&text| &corpus.texts[text]),
            );
            let is_edit =
                |a: &str, b: &str| !is_number(id) && overlap(a, b) >= MIN_OVERLAP_OF_AN_EDIT;
            if let Some(other) =
                (texts.iter().skip(1)).find(|other| !is_edit(&other.text, &texts[0].text))
            {
                let [id, one, other] =
                    [id, &texts[0].text, &other.text].map(|cell| excerpt(cell, 40));
                return Err(InputError::new(
                    format!(
                        "the id `{id}` stands for {} texts, such as `{one}` and `{other}`",
                        texts.len()
                    ),
                    "give --forget a table with a column `text`, which holds the very texts to forget",
                ));
            }
            if texts.is_empty() && !corpus.forgotten.contains(&id_hash(id)) {
                unknown.push(id);
            }
            hashes.extend(texts.iter().map(|text| text.hash).chain([id_hash(id)]));
        }
        let is_known = |text: &String| {
            corpus.find(text).is_some() || corpus.forgotten.contains(&Digest::of(text))
        };
        if unknown.len() == self.ids.len() && !self.texts.iter().any(is_known) {
            let first = self.ids.iter().chain(&self.texts).next();
            let example = first.map_or(String::new(), |first| excerpt(first, 60));
            return Err(InputError::new(
                format!(
                    "nothing to forget: `{example}` is no file, and is not in the model, TEXTS or PAIRS"
                ),
                "check the spelling; the model holds only a sample, so pass the TEXTS that have the ids",
            ));
        } else if let Some(example) = unknown.first() {
            context.warn(format!("{} ids to forget, such as `{}`, are not in the model, TEXTS or PAIRS. Pass TEXTS that have them, to clear them from the cache too.",
                unknown.len(), excerpt(example, 40))            );
        }
        corpus.forgotten.extend(hashes);
        Ok(())
    }
}

impl ReplayBuffer {
    /// Takes the forgotten texts out of both, and returns them. A text that comes with a forgotten id is forgotten
    /// too, unless the id could be a row's number, which means something else in each file.
    pub fn withdraw_forgotten(&mut self, corpus: &mut Corpus) -> Vec<usize> {
        if corpus.forgotten.is_empty() {
            return Vec::new();
        }
        let known = self.known();
        let is_row_number = |id: &str| id.parse().is_ok_and(|number: u64| number <= corpus.rows);
        let under_forgotten_ids: Vec<Digest> = (corpus.every_id())
            .filter(|(id, text)| !is_row_number(id) && !known.contains_key(text))
            .filter(|(id, _)| corpus.forgotten.contains(&id_hash(id)))
            .map(|(_, text)| corpus.texts[text].hash)
            .collect();
        corpus.forgotten.extend(under_forgotten_ids);

        let gone: Vec<usize> = (0..corpus.texts.len())
            .filter(|&text| corpus.is_forgotten(text))
            .collect();
        gone.iter().for_each(|&text| corpus.withdraw(text));
        *self =
            std::mem::take(self).renumbered(|text| (!corpus.is_forgotten(text)).then_some(text));
        gone
    }

    /// The model without what it made of the texts that are `gone`, and the names that it lost.
    /// `sample` is this buffer's from before they went.
    pub fn scrub(
        &self,
        model: &Model,
        sample: &[(usize, Option<u32>)],
        gone: &[usize],
        corpus: &Corpus,
    ) -> (Model, Vec<String>) {
        let (mut learnt, mut edits) = model.clone().unedited();
        let lower = |text: usize| corpus.texts[text].text.to_lowercase();
        let gone: Vec<String> = gone.iter().map(|&text| lower(text)).collect();
        let given = edits
            .iter()
            .flat_map(Edit::given_names)
            .map(|(name, _)| name);
        let labels = learnt.topics.iter().flat_map(|topic| &topic.labels);
        let chosen: HashSet<String> = given.chain(labels).cloned().collect();
        let rests_on_the_gone = |name: &str, topic: Option<u32>| {
            let left = || self.sample.iter().filter(|(_, own)| *own == topic);
            let is_lost = |phrase: &str| {
                gone.iter().any(|text| text.contains(phrase))
                    && left()
                        .filter(|(text, _)| lower(*text).contains(phrase))
                        .count()
                        < MIN_TEXTS_WITH_A_PHRASE
            };
            !chosen.contains(name) && name.split(", ").any(is_lost)
        };

        let (before, mut lost) = (learnt.clone(), Vec::new());
        for topic in &mut learnt.topics {
            if rests_on_the_gone(&topic.name, Some(topic.id)) {
                lost.push(std::mem::take(&mut topic.name));
            }
            let is_own = |(_, own): &&(usize, Option<u32>)| *own == Some(topic.id);
            let count = |sample: &[_]| sample.iter().filter(is_own).count() as u64;
            topic.size = topic
                .size
                .saturating_sub(count(sample) - count(&self.sample));
        }
        for former in &mut learnt.former_topics {
            if rests_on_the_gone(&former.name, before.resolve(former.id)) {
                lost.push(std::mem::replace(
                    &mut former.name,
                    format!("topic {}", former.id),
                ));
            }
        }
        for topic in edits
            .iter_mut()
            .filter_map(Edit::repair_mut)
            .flat_map(|repair| &mut repair.topics)
        {
            let learnt = [Some(topic.id), topic.split_from]
                .into_iter()
                .find_map(|id| before.resolve(id?));
            if rests_on_the_gone(&topic.name, learnt) {
                lost.push(std::mem::take(&mut topic.name));
            }
        }
        let made = edits.iter_mut().flat_map(|edit| match edit {
            Edit::Group { groups, .. } => &mut groups[..],
            _ => &mut [],
        });
        for group in learnt
            .groups
            .iter_mut()
            .chain(made)
            .filter(|group| group.proposed)
        {
            if lost
                .iter()
                .flat_map(|name| name.split(", "))
                .any(|phrase| group.name.contains(phrase))
            {
                lost.push(std::mem::replace(
                    &mut group.name,
                    format!("group {}", group.id),
                ));
            }
        }
        (learnt.edited(edits), lost)
    }
}

fn is_number(id: &str) -> bool {
    id.parse::<u64>().is_ok()
}

/// The share of the words of either text that are in both.
fn overlap(a: &str, b: &str) -> f32 {
    let [a, b] = [a, b].map(|text| HashSet::<&str>::from_iter(text.split_whitespace()));
    a.intersection(&b).count() as f32 / a.union(&b).count() as f32
}
