//! The few texts that the page shows, chosen as all of them stream past.

use std::collections::BTreeMap;

use cctop_common::Digest;
use cctop_common::error::excerpt;

use super::calendar::Slot;

const UNIFORM: usize = 3000;
/// However rare a topic is, its latest texts are kept.
const LATEST_OF_A_TOPIC: usize = 4;
const LATEST_UNKNOWN: usize = 40;
/// More than an encoder reads.
pub const KEPT_CHARACTERS: usize = 4000;

/// What is known of a text.
#[derive(Clone, Copy)]
pub struct Observation {
    pub topic: usize,
    pub unknown: bool,
    pub slot: Option<Slot>,
}

/// What the search for rises needs of a text, in few bytes.
#[derive(Clone, Copy)]
pub struct TextRecord {
    pub topic: u32,
    pub confidence: f32,
    /// The days from its date to the last day.
    pub age: Option<u32>,
    pub unknown: bool,
    pub is_trained_on: bool,
}

/// A text that the page may show.
pub struct SampledText {
    /// The id of one of its rows.
    pub id: String,
    pub text: String,
    pub topic: usize,
    pub unknown: bool,
    /// The days from its latest date to the last day.
    pub age: usize,
}

/// Texts are drawn by their hash, so the order of the rows makes no difference and a repeat counts once.
pub struct Sample {
    uniform: BottomK,
    /// For each topic.
    latest: Vec<BottomK>,
    latest_unknown: BottomK,
}

/// Keeps the sampled texts of the least keys.
struct BottomK {
    room: usize,
    kept: BTreeMap<(usize, Digest), SampledText>,
}

impl Sample {
    pub fn new(topics: usize) -> Self {
        Self {
            uniform: BottomK::new(UNIFORM),
            latest: (0..topics)
                .map(|_| BottomK::new(LATEST_OF_A_TOPIC))
                .collect(),
            latest_unknown: BottomK::new(LATEST_UNKNOWN),
        }
    }

    pub fn offer(&mut self, id: &str, text: &str, hash: Digest, observation: Observation) {
        let age = observation
            .slot
            .and_then(|slot| slot.age)
            .unwrap_or(usize::MAX);
        let sampled = || SampledText {
            id: id.into(),
            text: excerpt(text, KEPT_CHARACTERS),
            topic: observation.topic,
            unknown: observation.unknown,
            age,
        };
        self.uniform.offer((0, hash), age, sampled);
        match observation.unknown {
            true => self.latest_unknown.offer((age, hash), age, sampled),
            false => self.latest[observation.topic].offer((age, hash), age, sampled),
        }
    }

    /// In hash order.
    pub fn finish(self) -> Vec<SampledText> {
        let mut distinct = BTreeMap::new();
        let latest_first = self
            .latest
            .into_iter()
            .chain([self.latest_unknown, self.uniform]);
        for ((_, hash), sampled) in latest_first.flat_map(|least| least.kept) {
            distinct.entry(hash).or_insert(sampled);
        }
        distinct.into_values().collect()
    }
}

impl BottomK {
    fn new(room: usize) -> Self {
        let kept = BTreeMap::new();
        Self { room, kept }
    }

    fn offer(&mut self, key: (usize, Digest), age: usize, sampled: impl FnOnce() -> SampledText) {
        let is_full = self.kept.len() == self.room;
        if is_full && self.kept.keys().next_back().is_some_and(|last| key > *last) {
            return;
        }
        let kept = self.kept.entry(key).or_insert_with(sampled);
        kept.age = kept.age.min(age);
        if self.kept.len() > self.room {
            self.kept.pop_last();
        }
    }
}
