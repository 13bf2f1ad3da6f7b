//! How `cctop topics` prints a model's topics.

use anyhow::Result;
use cctop::{Model, TopicView};
use cctop_common::error::excerpt;

use crate::stdout::{indented, print, print_json};

const LINE_WIDTH: usize = 100;

pub fn as_json(model: &Model) -> Result<()> {
    print_json(&model.listing())
}

pub fn list(model: &Model, examples: usize) -> Result<()> {
    let mut nodes = model.tree(|topic| topic.size);
    if !model.has_groups() {
        nodes.sort_by_key(|node| model.topics.iter().position(|topic| topic.id == node.id));
    }
    let is_spare = |id: u32| {
        model
            .topic(id)
            .is_some_and(|topic| topic.size == 0 && topic.labels.is_empty())
    };
    for node in nodes.iter().filter(|node| !is_spare(node.id)) {
        let (topic, indent) = (model.topic(node.id), "    ".repeat(node.depth));
        let share = 100.0 * node.size as f64 / model.origin.texts as f64;
        let origin = topic
            .and_then(|topic| topic.split_from)
            .map_or(String::new(), |id| format!("; split from {id}"));
        let (name, kind) = (
            excerpt(&node.name, LINE_WIDTH),
            if node.is_group { "a group of " } else { "" },
        );
        print(&format!(
            "{indent}{:>4}  {name}  ({kind}{} texts, {share:.1}%{origin})",
            node.id, node.size
        ))?;
        if !node.description.is_empty() {
            print(&format!(
                "{indent}      {}",
                excerpt(&node.description, 2 * LINE_WIDTH)
            ))?;
        }
        for example in topic
            .iter()
            .flat_map(|topic| &topic.examples)
            .take(examples)
        {
            print(&format!("{indent}        {}", excerpt(example, LINE_WIDTH)))?;
        }
    }
    for gone in &model.former_topics {
        let fate =
            (model.resolve(gone.id)).map_or("retired".into(), |id| format!("merged into {id}"));
        let name = excerpt(&gone.name, LINE_WIDTH);
        print(&format!("{:>4}  {name}  ({fate})", gone.id))?;
    }
    if let spare @ 1.. = nodes.iter().filter(|node| is_spare(node.id)).count() {
        eprintln!("{spare} more topics hold none of the training texts; --json lists them.");
    }
    Ok(())
}

pub fn show(view: &TopicView) -> Result<()> {
    let (node, short) = (&view.node, |text: &str| excerpt(text, LINE_WIDTH));
    let kind = if node.is_group { "Group" } else { "Topic" };
    let parent = view.parent_name.as_ref().map_or(String::new(), |name| {
        format!(", in the group `{}`", short(name))
    });
    let mut lines = vec![format!(
        "{kind} {}: {}  ({} texts{parent})",
        node.id,
        short(&node.name),
        node.size
    )];
    lines.extend(
        [node.description.clone(), view.phrases.join(", ")]
            .iter()
            .filter(|line| !line.is_empty())
            .map(|line| indented(line, 0)),
    );
    lines.extend(
        view.members
            .iter()
            .map(|one| format!("{:>6}  {}  ({} texts)", one.id, short(&one.name), one.size)),
    );
    for (title, texts) in [
        ("Typical", &view.typical),
        ("Varied", &view.varied),
        ("Borderline", &view.borderline),
    ] {
        lines.extend((!texts.is_empty()).then(|| format!("\n{title} texts:")));
        for text in texts {
            let second = text
                .second_topic_id
                .zip(text.second_topic_name.as_ref())
                .filter(|_| title == "Borderline");
            let second = second.map_or(String::new(), |(id, name)| {
                format!(", or topic {id}, `{}`", short(name))
            });
            lines.push(format!(
                "  id {}  ({:.0}% sure{second})\n{}",
                short(&text.id),
                100.0 * text.confidence,
                indented(&text.text, 6)
            ));
        }
    }
    lines.extend(
        (!view.nearest.is_empty())
            .then(|| "\nThe nearest topics, by the cosine of their centres:".into()),
    );
    lines.extend(view.nearest.iter().map(|near| {
        format!(
            "{:>6.2}  {:>4}  {}",
            near.similarity,
            near.id,
            short(&near.name)
        )
    }));
    print(&lines.join("\n"))
}
