//! `cctop explain`.

use std::path::PathBuf;

use anyhow::Result;
use cctop::{Context, ExplainOptions, Explanation};
use cctop_common::error::excerpt;
use serde_json::json;

use crate::args::{HardwareArgs, SourceArgs};
use crate::stdout::{indented, print, print_json};

const LINE_WIDTH: usize = 100;

#[derive(clap::Args)]
#[command(
    mut_arg("label_column", |column| column.hide(true)),
    mut_arg("files", |files| files.num_args(1).action(clap::ArgAction::Set).index(2))
)]
pub struct Args {
    /// The model whose predictions to explain
    #[arg(index = 1)]
    model: PathBuf,
    /// The ids of the texts
    #[arg(value_name = "ID", required = true, index = 3)]
    ids: Vec<String>,
    /// Print the explanations as one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    source: SourceArgs,
    #[command(flatten)]
    hardware: HardwareArgs,
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    let options = ExplainOptions {
        model: args.model,
        texts: args.source.into(),
        ids: args.ids,
    };
    let explanations = cctop::explain(&args.hardware.client()?, options, context)?;
    match args.json {
        true => print_json(&json!({"texts": explanations})),
        false => print(
            &Vec::from_iter(explanations.iter().map(|one| lines(one).join("\n"))).join("\n\n"),
        ),
    }
}

fn lines(explanation: &Explanation) -> Vec<String> {
    let Explanation {
        id,
        text,
        topics,
        answered,
        words,
        dropped,
        ..
    } = explanation;
    let short = |text: &str| excerpt(text, LINE_WIDTH);
    let mut lines = vec![format!("Text {}", short(id)), indented(text, 4)];
    let mut section = |title: &str, rows: Vec<String>| {
        lines.extend((!rows.is_empty()).then(|| format!("\n{title}\n{}", rows.join("\n"))));
    };
    let title = match explanation {
        Explanation { moved: true, .. } => "It was moved by hand. Its likeliest topics:",
        Explanation { unknown: true, .. } => {
            "It is unknown, since it fits no topic well. The nearest:"
        }
        _ => "Its likeliest topics:",
    };
    section(
        title,
        topics
            .iter()
            .map(|one| {
                format!(
                    "{:>8.1}%  {:>4}  {}",
                    100.0 * one.score,
                    one.id,
                    short(&one.name)
                )
            })
            .collect(),
    );
    let title =
        "The words that decided, by how much each speaks for the first topic against the second:";
    section(
        title,
        words
            .iter()
            .map(|one| format!("{:>+9.1}  {}", one.effect, short(&one.word)))
            .collect(),
    );
    let neighbours = answered.iter().map(|one| {
        let (id, said, text) = (
            short(&one.id),
            short(&one.answers.join("; ")),
            short(&one.text),
        );
        format!(
            "{:>9.2}  text {id}, in topic {}: {said}\n{:11}{text}",
            one.similarity, one.topic_id, ""
        )
    });
    section(
        "The nearest answered texts, by their cosine:",
        neighbours.collect(),
    );
    let parts = dropped.iter().map(|part| {
        format!(
            "    {:12} {}",
            format!("{:?}", part.reason).to_lowercase(),
            short(&part.text)
        )
    });
    section("Dropped before encoding:", parts.collect());
    let cut = explanation.cut.iter().map(|rest| {
        format!(
            "    {} ({} words)",
            short(rest),
            rest.split_whitespace().count()
        )
    });
    section(
        "Cut off, so that the encoder did not read it:",
        cut.collect(),
    );
    lines
}
