//! How the model came to be: its training, its last update, and the edits.

use cctop_common::model::{Changes, Curve, Edit, Model};

use super::Named;
use super::words::{counted, name, number, percent};
use crate::charts::{Scale, Tick};

const FLOWS: usize = 8;

/// One line of what happened to a topic.
pub struct Event {
    pub kind: &'static str,
    pub topic: Named,
    /// A word that leads to another topic.
    pub other: Option<(&'static str, Named)>,
}

pub struct Update {
    pub parent: String,
    pub events: Vec<Event>,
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

impl Event {
    fn new(model: &Model, kind: &'static str, id: u32, other: Option<(&'static str, u32)>) -> Self {
        Self {
            kind,
            topic: Named::new(model, id),
            other: other.map(|(word, id)| (word, Named::new(model, id))),
        }
    }
}

impl Update {
    pub fn new(changes: &Changes, model: &Model) -> Self {
        let new = changes.new.iter().map(|&id| {
            match changes.split.iter().find(|split| split.topic == id) {
                Some(split) => Event::new(model, "Split", id, Some(("from", split.from))),
                None => Event::new(model, "New", id, None),
            }
        });
        let merged = (changes.merged.iter())
            .map(|merger| Event::new(model, "Merged", merger.topic, Some(("into", merger.into))));
        let flows = changes.flows.iter().take(FLOWS).map(|flow| {
            let [from, to] = [flow.from, flow.to].map(|id| Named::new(model, id));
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

pub fn edits(model: &Model) -> Vec<Event> {
    let events = |edit: &Edit| match edit {
        Edit::Rename { topic, name: given } => {
            let mut event = Event::new(model, "Named", *topic, None);
            event.topic.name = name(given);
            vec![event]
        }
        Edit::Merge { topics, into } => (topics.iter())
            .map(|&topic| Event::new(model, "Merged", topic, Some(("into", *into))))
            .collect(),
        Edit::Retire { topic } => vec![Event::new(model, "Retired", *topic, None)],
    };
    let log = model.edits.iter().flat_map(|edits| &edits.log);
    log.flat_map(events).collect()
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
