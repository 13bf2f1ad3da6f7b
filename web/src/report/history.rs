//! How the model came to be: its training, its last update, and the edits.

use std::collections::BTreeSet;

use cctop_common::model::{Changes, Curve, Edit, Model, Topic};

use super::words::{counted, name, number, percent};
use super::{Named, ReportData};
use crate::charts::{Scale, Tick};

const FLOWS: usize = 8;

/// One line of what happened to a topic.
pub struct HistoryEntry {
    pub kind: &'static str,
    pub topic: Named,
    /// A word that leads to another topic.
    pub other: Option<(&'static str, Named)>,
    /// The name that a topic had until then.
    pub old_name: Option<String>,
}

pub struct UpdateSummary {
    pub parent: String,
    pub events: Vec<HistoryEntry>,
    pub compared: String,
    pub moved: String,
    /// From, to, and the texts.
    pub flows: Vec<(Named, Named, String)>,
    pub set_aside: Option<String>,
}

/// A line in a box of 100 × 100.
pub struct Plot {
    pub stage: String,
    pub points: Vec<(f64, f64)>,
    pub steps: Vec<Tick>,
    pub levels: Vec<Tick>,
}

impl HistoryEntry {
    fn new(
        data: &ReportData,
        kind: &'static str,
        id: u32,
        other: Option<(&'static str, u32)>,
    ) -> Self {
        Self {
            kind,
            topic: Named::new(data, id),
            other: other.map(|(word, id)| (word, Named::new(data, id))),
            old_name: None,
        }
    }
}

impl UpdateSummary {
    pub fn new(changes: &Changes, data: &ReportData) -> Self {
        let new = changes.new.iter().map(|&id| {
            match changes.split.iter().find(|split| split.topic == id) {
                Some(split) => HistoryEntry::new(data, "Split", id, Some(("from", split.from))),
                None => HistoryEntry::new(data, "New", id, None),
            }
        });
        let merged = (changes.merged.iter()).map(|merger| {
            HistoryEntry::new(data, "Merged", merger.topic, Some(("into", merger.into)))
        });
        let flows = changes.flows.iter().take(FLOWS).map(|flow| {
            let [from, to] = [flow.from, flow.to].map(|id| Named::new(data, id));
            (from, to, number(flow.texts))
        });
        Self {
            parent: changes.parent.short(),
            events: new.chain(merged).collect(),
            compared: counted(changes.texts, "text"),
            moved: format!(
                "{} ({})",
                number(changes.moved),
                percent(changes.moved as f64 / changes.texts.max(1) as f64)
            ),
            flows: flows.collect(),
            set_aside: (changes.set_aside > 0).then(|| counted(changes.set_aside, "text")),
        }
    }
}

/// The names that a topic has had, from the learnt one on, in the first `edits` of the log.
fn names(model: &Model, id: u32, edits: usize) -> impl Iterator<Item = &String> {
    let learnt = model.edits.iter().flat_map(|edits| &edits.learnt_topics);
    let log = model.edits.iter().flat_map(|edits| &edits.log);
    let given = log
        .take(edits)
        .flat_map(Edit::given_names)
        .filter(move |given| given.1 == id)
        .map(|given| given.0);
    let learnt = learnt.filter(move |topic| topic.id == id);
    learnt.map(|topic| &topic.name).chain(given)
}

/// Its own earlier names, and those of the topics that were merged into it.
pub fn former_names(model: &Model, topic: &Topic) -> Vec<String> {
    let merged =
        (model.former_topics.iter()).filter(|gone| model.resolve(gone.id) == Some(topic.id));
    let all = names(model, topic.id, usize::MAX).chain(merged.map(|gone| &gone.name));
    let former = BTreeSet::from_iter(all.filter(|name| **name != topic.name));
    former.into_iter().map(|former| name(former)).collect()
}

pub fn edits(data: &ReportData) -> Vec<HistoryEntry> {
    let model = &data.model;
    let events = |(place, edit): (usize, &Edit)| match edit {
        Edit::Rename { topic, name: given } => {
            let mut event = HistoryEntry::new(data, "Renamed", *topic, None);
            event.topic.name = name(given);
            event.old_name = names(model, *topic, place).last().map(|old| name(old));
            vec![event]
        }
        Edit::Merge { topics, into } => (topics.iter())
            .map(|&topic| HistoryEntry::new(data, "Merged", topic, Some(("into", *into))))
            .collect(),
        Edit::Retire { topic } => vec![HistoryEntry::new(data, "Retired", *topic, None)],
        Edit::Name { names, .. } => names
            .iter()
            .map(|one| HistoryEntry::new(data, "Named", one.id, None))
            .collect(),
        Edit::Group { members, .. } => {
            let groups = BTreeSet::from_iter(members.iter().filter_map(|member| member.1));
            let left = members
                .iter()
                .filter(|member| member.1.is_none())
                .map(|member| HistoryEntry::new(data, "Ungrouped", member.0, None));
            groups
                .into_iter()
                .map(|id| HistoryEntry::new(data, "Grouped", id, None))
                .chain(left)
                .collect()
        }
        Edit::Split(repair) => (repair.rule.to.iter())
            .map(|&part| {
                HistoryEntry::new(
                    data,
                    "Split",
                    part,
                    repair.from.first().map(|&from| ("from", from)),
                )
            })
            .collect(),
        Edit::Move(repair) => (repair.rule.to.iter())
            .map(|&to| HistoryEntry::new(data, "Moved to", to, None))
            .collect(),
    };
    let log = model.edits.iter().flat_map(|edits| &edits.log);
    log.enumerate().flat_map(events).collect()
}

impl Plot {
    pub fn new(curve: &Curve) -> Self {
        let points = || (curve.points.iter()).map(|&(step, loss)| (step as f64, f64::from(loss)));
        let (steps, most) =
            points().fold((0.0, 0.0), |(_, most), (step, loss)| (step, loss.max(most)));
        let (across, upwards) = (
            Scale::up_to(steps, (0.0, 100.0)),
            Scale::up_to(most, (100.0, 0.0)),
        );
        Self {
            stage: curve.stage.clone(),
            points: points()
                .map(|(step, loss)| (across.at(step), upwards.at(loss)))
                .collect(),
            steps: across.ticks(1.0),
            levels: upwards.ticks(1e-6),
        }
    }
}
