//! The topics that picks have named, and those of a model, as a person chooses among them.

use std::collections::{BTreeMap, HashMap};

use cctop_common::error::excerpt;
use cctop_common::model::{ClassList, Model};
use cctop_common::names::normalize_label;
use serde::Serialize;

const EXAMPLE_CHARACTERS: usize = 160;

/// A topic that a pick may choose.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Choice {
    pub name: String,
    /// Its description, or else the start of one of its texts.
    pub example: String,
    /// Empty if nobody has described it.
    #[serde(skip)]
    pub description: String,
}

/// Gives each name a number. For a model's topic, that is its id.
#[derive(Clone, Default)]
pub struct Classes {
    numbers: HashMap<String, usize>,
    classes: BTreeMap<usize, Class>,
    /// Each former topic of the model, with the one that it was merged into.
    merged: Vec<(usize, usize)>,
    next: usize,
}

#[derive(Clone)]
struct Class {
    choice: Choice,
    /// Whether it comes from a model or a list, and so stays without any pick.
    is_given: bool,
    /// The text and the annotator of each standing pick. The first is the example.
    picks: Vec<(usize, usize)>,
}

impl Classes {
    /// Each class's number is its place in the list.
    pub fn of_list(list: &ClassList) -> Self {
        let mut this = Self {
            next: list.classes.len(),
            ..Self::default()
        };
        for (number, class) in list.classes.iter().enumerate() {
            let choice = Choice {
                name: class.name.clone(),
                example: class.description.clone(),
                description: class.description.clone(),
            };
            this.numbers.insert(normalize_label(&class.name), number);
            this.classes.insert(
                number,
                Class {
                    choice,
                    is_given: true,
                    picks: Vec::new(),
                },
            );
        }
        this
    }

    pub fn of_model(model: &Model) -> Self {
        let mut this = Self::default();
        for (name, id) in model.names() {
            this.next = this.next.max(id as usize + 1);
            if let Some(present) = model.resolve(id) {
                this.numbers
                    .entry(normalize_label(name))
                    .or_insert(present as usize);
            }
        }
        for topic in model
            .topics
            .iter()
            .filter(|topic| topic.size > 0 || !topic.labels.is_empty())
        {
            let example = excerpt(
                topic.examples.first().map_or("", String::as_str),
                EXAMPLE_CHARACTERS,
            );
            let choice = Choice {
                name: topic.name.clone(),
                description: topic.description.clone(),
                example: if topic.description.is_empty() {
                    example
                } else {
                    topic.description.clone()
                },
            };
            this.classes.insert(
                topic.id as usize,
                Class {
                    choice,
                    is_given: true,
                    picks: Vec::new(),
                },
            );
        }
        let merged = |id: u32| Some((id as usize, model.resolve(id)? as usize));
        this.merged = model
            .former_topics
            .iter()
            .filter_map(|former| merged(former.id))
            .collect();
        this
    }

    pub fn find(&self, name: &str) -> Option<usize> {
        self.numbers.get(&normalize_label(name)).copied()
    }

    pub fn name(&self, class: usize) -> Option<&str> {
        Some(&self.classes.get(&class)?.choice.name)
    }

    /// Adds an annotator's pick for a text, and returns its class. `wording` gives a text as the encoder reads it.
    pub fn add(
        &mut self,
        name: &str,
        pick: (usize, usize),
        wording: impl Fn(usize) -> String,
    ) -> usize {
        let number = *self
            .numbers
            .entry(normalize_label(name))
            .or_insert(self.next);
        self.next = self.next.max(number + 1);
        let class = self.classes.entry(number).or_insert_with(|| Class {
            choice: Choice {
                name: name.into(),
                description: String::new(),
                example: excerpt(&wording(pick.0), EXAMPLE_CHARACTERS),
            },
            is_given: false,
            picks: Vec::new(),
        });
        class.picks.push(pick);
        number
    }

    /// Withdraws a pick. A topic that only this pick named leaves the list.
    pub fn withdraw(&mut self, pick: (usize, usize), wording: impl Fn(usize) -> String) {
        self.classes.retain(|_, class| {
            let was_example = !class.is_given && class.picks.first() == Some(&pick);
            class.picks.retain(|&other| other != pick);
            if let Some(&(text, _)) = class.picks.first().filter(|_| was_example) {
                class.choice.example = excerpt(&wording(text), EXAMPLE_CHARACTERS);
            }
            class.is_given || !class.picks.is_empty()
        });
    }

    /// Every topic, likeliest first by a text's `scores`, and by name where those say nothing.
    pub fn ranked(&self, scores: &[f32]) -> Vec<Choice> {
        let score = |class: usize| scores.get(class).copied().unwrap_or_default();
        let mut totals =
            BTreeMap::from_iter(self.classes.keys().map(|&class| (class, score(class))));
        for &(former, present) in &self.merged {
            totals
                .entry(present)
                .and_modify(|total| *total += score(former).max(0.0));
        }
        let mut ranked = Vec::from_iter(
            totals
                .into_values()
                .zip(self.classes.values().map(|class| &class.choice)),
        );
        ranked.sort_by_cached_key(|(_, choice)| choice.name.to_lowercase());
        ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
        ranked
            .into_iter()
            .map(|(_, choice)| choice.clone())
            .collect()
    }
}

#[test]
fn a_topic_is_listed_for_as_long_as_a_pick_names_it() {
    let (mut classes, wording) = (Classes::default(), |text| format!("text {text}"));
    let listed = |classes: &Classes, scores| {
        Vec::from_iter(
            classes
                .ranked(scores)
                .into_iter()
                .map(|one| format!("{}: {}", one.name, one.example)),
        )
    };
    let picks = [("Refunds", 0), ("login", 1), ("REFUNDS ", 2)];
    assert_eq!(
        picks.map(|(name, text)| classes.add(name, (text, 0), wording)),
        [0, 1, 0]
    );
    assert_eq!(listed(&classes, &[]), ["login: text 1", "Refunds: text 0"]);
    assert_eq!(
        listed(&classes, &[0.5]),
        ["Refunds: text 0", "login: text 1"]
    );
    [0, 1]
        .into_iter()
        .for_each(|text| classes.withdraw((text, 0), wording));
    assert_eq!(listed(&classes, &[]), ["Refunds: text 2"]);
}
