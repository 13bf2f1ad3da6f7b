//! `cctop diff`.

use std::path::PathBuf;

use anyhow::Result;
use cctop::{Context, DiffOptions, Difference, Estimate, NamedTopic};
use cctop_common::error::excerpt;

use crate::args::{InferenceArgs, SourceArgs, share, tables};
use crate::exit::ExitWith;
use crate::stdout::{print, print_json};

const TOO_MANY_MOVED: u8 = 3;
const FLOWS_SHOWN: usize = 10;
const LINE_WIDTH: usize = 100;

#[derive(clap::Args)]
#[command(mut_arg("label_column", |column| column.hide(true)))]
pub struct Args {
    /// The model in use
    old: PathBuf,
    /// The model that would replace it
    new: PathBuf,
    /// Score both models on the answers of an audit
    #[arg(long, value_name = "PAIRS")]
    pairs: Vec<PathBuf>,
    /// Exit with 3 if more than this share of the texts has another topic
    #[arg(long, value_name = "SHARE", value_parser = share)]
    fail_above: Option<f64>,
    /// Print the result as one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    source: SourceArgs,
    #[command(flatten)]
    inference: InferenceArgs,
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    let options = DiffOptions {
        old: args.old,
        new: args.new,
        texts: args.source.into(),
        answers: tables(args.pairs),
        precision: args.inference.precision,
    };
    let difference = cctop::diff(&args.inference.hardware.client()?, options, context)?;
    match args.json {
        true => print_json(&difference)?,
        false => print(&lines(&difference).join("\n"))?,
    }
    match args
        .fail_above
        .filter(|&limit| difference.moved_share > limit)
    {
        Some(limit) => {
            eprintln!(
                "More of the texts have moved than the share {limit} that --fail-above allows."
            );
            Err(ExitWith(TOO_MANY_MOVED).into())
        }
        None => Ok(()),
    }
}

fn lines(difference: &Difference) -> Vec<String> {
    let Difference {
        texts,
        moved,
        unknown: [before, after],
        ..
    } = difference;
    let named = |topic: &NamedTopic| format!("{} `{}`", topic.id, excerpt(&topic.name, 50));
    let mut lines = vec![
        format!(
            "{moved} of {texts} texts ({:.1}%) have another topic.",
            100.0 * difference.moved_share
        ),
        format!("{after} are unknown, where {before} were."),
    ];
    lines.extend(difference.matched.then(|| {
        "The models do not share their ids, so their topics were matched by their texts.".into()
    }));
    for (which, scores) in ["old", "new"]
        .into_iter()
        .zip(difference.audit.iter().flatten())
    {
        if let Some((measure, Estimate { value, low, high }, is_audited)) = scores.headline() {
            let basis = if is_audited {
                "from the audit"
            } else {
                "on these answers only"
            };
            lines.push(format!("The {which} model's {measure} is {value:.3} (95% interval {low:.3} to {high:.3}), {basis}."));
        }
    }
    lines.extend(
        difference
            .added
            .iter()
            .map(|topic| format!("New:      {}", named(topic))),
    );
    lines.extend(
        difference
            .removed
            .iter()
            .map(|topic| format!("Gone:     {}", named(topic))),
    );
    lines.extend(
        difference
            .renamed
            .iter()
            .map(|[old, new]| format!("Renamed:  {} to {}", named(old), named(new))),
    );
    for flow in difference.flows.iter().take(FLOWS_SHOWN) {
        lines.push(format!(
            "\n{:>6}  from {} to {}",
            flow.texts,
            named(&flow.from),
            named(&flow.to)
        ));
        lines.extend(flow.examples.iter().map(|one| {
            format!(
                "        {}",
                excerpt(&format!("{}: {}", one.id, one.text), LINE_WIDTH)
            )
        }));
    }
    if let more @ 1.. = difference.flows.len().saturating_sub(FLOWS_SHOWN) {
        lines.push(format!("\n--json lists {more} smaller moves too."));
    }
    lines
}
