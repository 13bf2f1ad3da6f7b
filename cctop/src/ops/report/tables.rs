//! The report's numbers, for dashboards and programs.

use std::io::Write;
use std::path::Path;

use anyhow::Result;
use cctop_clustering::describe::trends::Rise;
use cctop_common::model::Model;
use cctop_tables::table::{Cell, Column, TableWriter};
use ndarray::{ArrayView1, Axis};
use serde_json::{Value, json};

use super::counts::{Counts, ReportData};

/// A row for each topic in each period that has any text, and then for the texts without a date.
pub fn write_counts(out: Box<dyn Write + Send>, name: &Path, data: &ReportData) -> Result<()> {
    let mut columns = vec![
        Column::Text("period".into()),
        Column::Integer("topic_id".into()),
        Column::Text("topic_name".into()),
        Column::Integer("texts".into()),
        Column::Integer("unknown".into()),
        Column::Number("share".into()),
        Column::Flag("partial".into()),
    ];
    if data.model.has_groups() {
        columns.extend([
            Column::Integer("parent_id".into()),
            Column::Text("parent_name".into()),
        ]);
    }
    let width = columns.len();
    let mut table = TableWriter::new(out, name, columns)?;
    let mut topics = data.listed_topics();
    topics.sort_by_key(|&topic| data.model.topics[topic].id);
    let mut write = |period: Cell, [texts, unknown]: [ArrayView1<u32>; 2], partial: bool| {
        let total = f64::from(texts.sum());
        topics.iter().try_for_each(|&place| {
            let topic = &data.model.topics[place];
            let parent = data.model.parent_of(topic.id);
            table.write(
                &[
                    period,
                    Cell::Integer(topic.id.into()),
                    Cell::Text(&topic.name),
                    Cell::Integer(texts[place].into()),
                    Cell::Integer(unknown[place].into()),
                    Cell::Number((f64::from(texts[place]) / total * 1e6).round() / 1e6),
                    Cell::Flag(partial),
                    parent.map_or(Cell::Blank, |group| Cell::Integer(group.id.into())),
                    parent.map_or(Cell::Blank, |group| Cell::Text(&group.name)),
                ][..width],
            )
        })
    };
    let both = [&data.texts, &data.unknown];
    if let Some(calendar) = &data.calendar {
        for (period, &start) in calendar.starts.iter().enumerate() {
            let counts = both.map(|counts| counts.by_period.column(period));
            let partial = calendar.is_partial(start);
            write(Cell::Text(&start.to_string()), counts, partial)?;
        }
    }
    let undated = both.map(|counts: &Counts| &counts.of_topic - counts.by_period.sum_axis(Axis(1)));
    if undated[0].sum() > 0 {
        write(Cell::Blank, [undated[0].view(), undated[1].view()], false)?;
    }
    table.finish()
}

/// A row for each id that the model or its ancestors have given out.
pub fn write_lineage(out: Box<dyn Write + Send>, name: &Path, model: &Model) -> Result<()> {
    let columns = vec![
        Column::Integer("topic_id".into()),
        Column::Text("topic_name".into()),
        Column::Text("status".into()),
        Column::Integer("split_from".into()),
        Column::Integer("merged_into".into()),
        Column::Integer("resolves_to".into()),
        Column::Text("model".into()),
        Column::Text("parent_model".into()),
    ];
    let changes = model.changes.as_ref();
    let present = model.topics.iter().map(|topic| {
        let is_new = changes.is_some_and(|changes| changes.new.contains(&topic.id));
        let status = if is_new { "new" } else { "current" };
        (topic.id, &topic.name, status, topic.split_from, None)
    });
    let former = model.former_topics.iter().map(|gone| {
        let status = gone.merged_into.map_or("retired", |_| "merged");
        (gone.id, &gone.name, status, None, gone.merged_into)
    });
    let mut rows = Vec::from_iter(present.chain(former));
    rows.sort_unstable();

    let mut table = TableWriter::new(out, name, columns)?;
    let (own, parent) = (
        model.id.to_string(),
        changes.map(|changes| changes.parent.to_string()),
    );
    let topic = |id: Option<u32>| id.map_or(Cell::Blank, |id| Cell::Integer(id.into()));
    for (id, name, status, split_from, merged_into) in rows {
        table.write(&[
            topic(Some(id)),
            Cell::Text(name),
            Cell::Text(status),
            topic(split_from),
            topic(merged_into),
            topic(model.resolve(id)),
            Cell::Text(&own),
            parent.as_deref().map_or(Cell::Blank, Cell::Text),
        ])?;
    }
    table.finish()
}

/// What `--json` prints.
pub fn summary(output: &str, data: &ReportData) -> Value {
    let (model, calendar) = (&data.model, data.calendar.as_ref());
    let evidence = |rise: &Rise| {
        let expected = (rise.expected * 10.0).round() / 10.0;
        json!({"days": rise.days, "texts": rise.texts, "expected": expected})
    };
    let rising = data.rises.topics.iter().map(|rise| {
        let (topic, mut entry) = (&model.topics[rise.topic], evidence(rise));
        (entry["topic_id"], entry["topic_name"]) = (json!(topic.id), json!(topic.name));
        entry
    });
    let rising_groups = data.rises.groups.iter().map(|rise| {
        let mut entry = evidence(rise);
        (entry["parent_id"], entry["parent_name"]) =
            (json!(rise.topic), json!(model.name_of(rise.topic as u32)));
        entry
    });
    let groups = data.tree().into_iter().filter(|node| node.is_group);
    let groups = groups.map(
        |node| json!({"id": node.id, "name": node.name, "parent": node.parent, "texts": node.size}),
    );
    let breakdown = data.breakdown.as_ref().map(|breakdown| {
        let topic = |place: usize| json!({"topic_id": model.topics[place].id, "texts": breakdown.counts.row(place).to_vec()});
        let topics = Vec::from_iter(data.listed_topics().into_iter().map(topic));
        json!({"column": breakdown.column, "values": breakdown.values, "other_values": breakdown.others, "topics": topics})
    });
    let agreement = data.agreement.as_ref();
    let scored = agreement.filter(|agreement| agreement.scores.is_some());
    let scores = scored.and_then(|agreement| agreement.scores);
    json!({
        "output": output,
        "model": model.id,
        "texts": u64::from(data.texts.total()) + data.empty,
        "empty": data.empty,
        "topics": data.topics_with_texts(),
        "unknown": data.unknown.total(),
        "unknown_share": data.unknown_share(),
        "period": calendar.map(|calendar| calendar.period),
        "first_day": calendar.map(|calendar| calendar.first),
        "last_day": calendar.map(|calendar| calendar.last),
        "stray_dates": calendar.map(|calendar| calendar.strays),
        "rising": Vec::from_iter(rising),
        "groups": Vec::from_iter(groups),
        "rising_groups": Vec::from_iter(rising_groups),
        "breakdown": breakdown,
        "audit": data.audit.as_ref().map(|audit| audit.to_json()),
        "unknown_rising": data.rises.unknown.as_ref().map(evidence),
        "trained_on": data.text_records.iter().filter(|text_record| text_record.is_trained_on).count(),
        "scored": scored.map_or(0, |agreement| agreement.counts.sum()),
        "acc": scores.map(|scores| scores.accuracy),
        "nmi": scores.map(|scores| scores.nmi),
        "ari": scores.map(|scores| scores.ari),
    })
}
