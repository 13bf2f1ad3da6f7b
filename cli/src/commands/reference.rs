//! Writes `docs/reference.md` from what `--help` says.

use anyhow::Result;
use clap::{Arg, Command};

use crate::output::print;

const PREFACE: &str = "# Command reference

`make reference` writes this page from `cctop --help`. [Commands](commands.md) says what they all share, and
[Files](files.md) describes TEXTS, PAIRS and MODEL.";

/// A command's arguments under one heading of its help.
#[derive(Clone, PartialEq)]
struct Group {
    heading: Option<String>,
    rows: Vec<String>,
}

pub fn run(mut cctop: Command) -> Result<()> {
    cctop.build();
    let commands = leaves(&cctop);
    let shared = shared_groups(&commands);
    let index = commands.iter().map(|command| {
        let name = name(command);
        format!(
            "| [`{name}`](#{}) | {} |",
            anchor(name),
            cell(&about(command))
        )
    });
    let mut blocks = vec![PREFACE.into(), table("Command", index)];
    for command in &commands {
        blocks.extend(section(command, &shared));
    }
    blocks.push("## Shared flags".into());
    for group in shared {
        blocks.push(format!("### {}", group.heading.unwrap_or_default()));
        blocks.push(table("Flag", group.rows));
    }
    print(&blocks.join("\n\n"))
}

fn leaves(command: &Command) -> Vec<&Command> {
    let listed = |inner: &&Command| !inner.is_hide_set() && inner.get_name() != "help";
    match command.has_subcommands() {
        true => command
            .get_subcommands()
            .filter(listed)
            .flat_map(leaves)
            .collect(),
        false => vec![command],
    }
}

/// For each heading, the form that most commands have, if several do.
fn shared_groups(commands: &[&Command]) -> Vec<Group> {
    let mut all: Vec<Group> = commands
        .iter()
        .flat_map(|command| groups(command))
        .collect();
    all.retain(|group| group.heading.is_some());
    all.sort_by(|a, b| a.heading.cmp(&b.heading));
    let commonest = |forms: &[Group]| {
        let uses = |group: &&Group| forms.iter().filter(|other| other == group).count();
        forms
            .iter()
            .max_by_key(uses)
            .filter(|group| uses(group) > 1)
            .cloned()
    };
    all.chunk_by(|a, b| a.heading == b.heading)
        .filter_map(commonest)
        .collect()
}

fn section(command: &Command, shared: &[Group]) -> Vec<String> {
    let usage = command.clone().render_usage().to_string();
    let mut blocks = vec![
        format!("## {}", name(command)),
        format!("{}.", about(command)),
        format!("```text\n{}\n```", usage.trim_start_matches("Usage: ")),
    ];
    let (linked, own): (Vec<_>, Vec<_>) =
        (groups(command).into_iter()).partition(|group| shared.contains(group));
    if !own.is_empty() {
        blocks.push(table(
            "Argument",
            own.into_iter().flat_map(|group| group.rows),
        ));
    }
    let links: Vec<String> = (linked.iter().filter_map(|group| group.heading.as_ref()))
        .map(|heading| format!("[{heading}](#{})", anchor(heading)))
        .collect();
    if !links.is_empty() {
        blocks.push(format!("Shared flags: {}.", links.join(", ")));
    }
    blocks
}

fn groups(command: &Command) -> Vec<Group> {
    let mut arguments: Vec<&Arg> = command.get_arguments().collect();
    arguments.retain(|argument| !argument.is_hide_set() && argument.get_id() != "help");
    arguments.sort_by_key(|argument| {
        (
            argument.get_index().is_none(),
            argument.get_index(),
            argument.get_display_order(),
        )
    });
    let mut groups: Vec<Group> = Vec::new();
    for argument in arguments {
        let heading = argument.get_help_heading().map(String::from);
        match groups.iter_mut().find(|group| group.heading == heading) {
            Some(group) => group.rows.push(row(argument)),
            None => groups.push(Group {
                heading,
                rows: vec![row(argument)],
            }),
        }
    }
    groups
}

fn row(argument: &Arg) -> String {
    let mut meaning = argument
        .get_help()
        .map(ToString::to_string)
        .unwrap_or_default();
    if argument.get_action().takes_values() {
        let choices: Vec<String> = (argument.get_possible_values().iter())
            .map(|choice| match choice.get_help() {
                Some(help) => format!("`{}` ({help})", choice.get_name()),
                None => format!("`{}`", choice.get_name()),
            })
            .collect();
        if !choices.is_empty() {
            meaning += &format!(" [one of: {}]", choices.join(", "));
        }
        for default in argument.get_default_values() {
            meaning += &format!(" [default: {}]", default.display());
        }
    }
    meaning.extend(
        argument
            .get_env()
            .map(|name| format!(" [env: {}]", name.display())),
    );
    let short = argument.get_short().map(|letter| format!("-{letter}, "));
    let form = short.unwrap_or_default() + &argument.to_string();
    format!("| `{}` | {} |", cell(&form), cell(&meaning))
}

fn table(subject: &str, rows: impl IntoIterator<Item = String>) -> String {
    let rows = Vec::from_iter(rows).join("\n");
    format!("| {subject} | Meaning |\n| --- | --- |\n{rows}")
}

fn name(command: &Command) -> &str {
    command.get_bin_name().unwrap_or_default()
}

fn about(command: &Command) -> String {
    command
        .get_about()
        .map(ToString::to_string)
        .unwrap_or_default()
}

fn cell(text: &str) -> String {
    text.replace('|', "\\|")
}

fn anchor(heading: &str) -> String {
    let kept = heading.replace(|c: char| !c.is_alphanumeric() && !" -".contains(c), "");
    kept.to_lowercase().replace(' ', "-")
}
