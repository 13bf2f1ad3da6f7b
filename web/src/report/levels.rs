//! The tree of groups, and the topics by the values of a column.

use cctop::report::Breakdown;

use super::bars::{Bars, Timeline};
use super::topics::evidence;
use super::words::{counted, name, number, percent};
use super::{Named, ReportData};

/// A row of the tree.
pub struct Branch {
    pub node: Named,
    pub description: String,
    pub is_group: bool,
    pub depth: usize,
    /// How many groups end after this row.
    pub closes: usize,
    pub texts: String,
    pub share: String,
    pub rise: Option<String>,
    pub bars: Option<Bars>,
}

/// It is empty for a model without groups.
pub fn tree(data: &ReportData, timeline: Option<&Timeline>) -> Vec<Branch> {
    let nodes = if data.model.has_groups() {
        data.tree()
    } else {
        Vec::new()
    };
    let branch = |(place, node): (usize, &cctop::Node)| {
        let of_topics = data
            .rises
            .topics
            .iter()
            .filter(|rise| data.model.topics[rise.topic].id == node.id);
        let rise = of_topics
            .chain(
                data.rises
                    .groups
                    .iter()
                    .filter(|rise| rise.topic == node.id as usize),
            )
            .next();
        Branch {
            node: Named::new(data, node.id),
            description: node.description.clone(),
            is_group: node.is_group,
            depth: node.depth,
            closes: (node.depth + usize::from(node.is_group))
                .saturating_sub(nodes.get(place + 1).map_or(0, |next| next.depth)),
            texts: number(node.size),
            share: percent(node.size as f64 / f64::from(data.texts.total().max(1))),
            rise: rise
                .zip(data.calendar.as_ref())
                .map(|(rise, calendar)| evidence(rise, calendar)),
            bars: timeline.filter(|_| node.is_group).map(|timeline| {
                timeline.counts(data.rolled_up(&data.texts.by_period, node.id).view())
            }),
        }
    };
    nodes.iter().enumerate().map(branch).collect()
}

pub struct BreakdownTable {
    pub column: String,
    pub values: Vec<String>,
    pub rows: Vec<BreakdownRow>,
}

pub struct BreakdownRow {
    pub node: Named,
    pub depth: usize,
    pub is_group: bool,
    /// The texts, and their percentage of the row's.
    pub cells: Vec<(String, u32)>,
}

impl BreakdownTable {
    pub fn new(breakdown: &Breakdown, data: &ReportData) -> Self {
        let values = breakdown.values.iter().map(|value| {
            if value.is_empty() {
                "(blank)".into()
            } else {
                name(value)
            }
        });
        let row = |node: cctop::Node| {
            let cell = |&count: &u32| {
                (
                    number(count),
                    (100 * u64::from(count)).div_ceil(node.size) as u32,
                )
            };
            let cells = data
                .rolled_up(&breakdown.counts, node.id)
                .iter()
                .map(cell)
                .collect();
            BreakdownRow {
                node: Named::new(data, node.id),
                depth: node.depth,
                is_group: node.is_group,
                cells,
            }
        };
        Self {
            column: name(&breakdown.column),
            values: values
                .chain((breakdown.others > 0).then(|| counted(breakdown.others, "other")))
                .collect(),
            rows: data
                .tree()
                .into_iter()
                .filter(|node| node.size > 0)
                .map(row)
                .collect(),
        }
    }
}
