//! The edits that learn from texts, and what to say of them.

use std::collections::BTreeSet;

use cctop_clustering::hierarchy;
use cctop_clustering::repair::{Reach, Repairer, Target};
use cctop_common::InputError;
use cctop_common::error::excerpt;
use cctop_common::model::{Edit, Model};

use crate::data::model_texts::ModelTexts;

pub fn split(
    model: &Model,
    texts: &ModelTexts,
    topic: u32,
    parts: usize,
) -> Result<(Option<Edit>, String), InputError> {
    let edit = Repairer::new(model, &texts.scored, &texts.cleaned).split(topic, parts)?;
    let mut parts = Vec::from_iter(edit.repair().into_iter().flat_map(|repair| &repair.topics));
    parts.sort_by_key(|part| part.id);
    let parts = parts.iter().map(|part| {
        format!(
            "{} `{}` ({} texts)",
            part.id,
            excerpt(&part.name, 60),
            part.size
        )
    });
    let message = format!("Topic {topic} is now {}.", Vec::from_iter(parts).join(", "));
    Ok((Some(edit), message))
}

pub fn move_texts(
    model: &Model,
    texts: &ModelTexts,
    ids: &[String],
    target: Target,
    reach: Reach,
) -> Result<(Option<Edit>, String), InputError> {
    let rows = Vec::from_iter(
        ids.iter()
            .map(|id| texts.row(id))
            .collect::<Result<BTreeSet<_>, _>>()?,
    );
    let repairer = Repairer::new(model, &texts.scored, &texts.cleaned);
    let edit = repairer.move_texts(&rows, target, reach);
    let next = model.clone().edited([edit.clone()]);
    let after = texts.scored.topics(&next.head);
    let followers = (0..after.len())
        .filter(|row| after[*row] != repairer.topics[*row] && !rows.contains(row))
        .count();
    if let Reach::Topic(topic) = reach
        && !after.contains(&topic)
    {
        return Err(InputError::new(
            format!("topic {topic} has too few texts to split: none would be left"),
            "rename it instead",
        ));
    }
    let (to, count) = (after[rows[0]], rows.len());
    let moved = if count == 1 {
        "The text is".into()
    } else {
        format!("The {count} texts are")
    };
    let others = match followers {
        0 => "No other text follows".into(),
        1 => "One more of their subject follows".into(),
        _ => format!("{followers} more of their subject follow, as will new texts like them"),
    };
    Ok((
        Some(edit),
        format!(
            "{moved} in topic {to}, `{}`. {others}.",
            excerpt(next.name_of(to), 60)
        ),
    ))
}

pub fn propose_groups(model: &Model, texts: &ModelTexts, count: usize) -> (Option<Edit>, String) {
    let centres = hierarchy::topic_centres(
        model,
        texts.scored.vectors.view(),
        &texts.scored.topics(&model.head),
    );
    (
        Some(hierarchy::propose_groups(model, centres.view(), count)),
        format!("The topics are now in {count} groups."),
    )
}
