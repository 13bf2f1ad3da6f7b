//! `cctop update`.

use std::path::{Path, PathBuf};

use anyhow::Context as _;
use anyhow::Result;
use cctop::{Context, Forget, Precision, UpdateOptions, Updated};
use cctop_common::error::excerpt;
use cctop_common::location::Place;
use cctop_common::model::{Changes, Model};
use serde_json::json;

use crate::args::{CleaningArgs, HardwareArgs, SourceArgs, TuningArgs, precisions, tables};
use crate::stdout::{print, print_json};

const FLOWS_SHOWN: usize = 5;

#[derive(clap::Args)]
#[command(
    mut_arg("files", |files| files.required(false).required_unless_present_any(["pairs", "forget", "encoder", "strip", "ignore_words", "raw_texts"])),
    mut_arg("label_column", |column| column.help("The column of corrections: a topic's name or id, or a new topic's name"))
)]
pub struct Args {
    /// The model to start from, which is never changed
    model: PathBuf,
    /// The answers; those that the model has already count once. Repeat the flag for several files
    #[arg(long, value_name = "PAIRS")]
    pairs: Vec<PathBuf>,
    /// Take answers that have only row numbers as being about these TEXTS, even if they do not seem to be
    #[arg(long, requires = "pairs")]
    trust_row_numbers: bool,
    /// The folder to write the next model to
    #[arg(short, long, value_name = "NEW")]
    output: PathBuf,
    /// Remove these texts from the next model and from the cache: ids with commas between, or a file of ids or of texts
    #[arg(long, value_name = "IDS")]
    forget: Vec<String>,
    /// Replace an existing model, once the new one is complete
    #[arg(long)]
    force: bool,
    /// Print the result as one JSON object
    #[arg(long)]
    json: bool,
    /// Move to this encoder, a Hugging Face name or a folder
    #[arg(long, value_name = "NAME|DIR", help_heading = "Learning")]
    encoder: Option<String>,
    /// Cut each text at this many tokens [default: the model's]
    #[arg(long, value_name = "N", help_heading = "Learning")]
    max_tokens: Option<usize>,
    /// Keep the encoder fixed, even if the model tuned it
    #[arg(long, help_heading = "Learning")]
    frozen: bool,
    /// Tune the encoder, even if the model is frozen
    #[arg(long, conflicts_with = "frozen", help_heading = "Learning")]
    tune: bool,
    /// The source of all randomness [default: the model's]
    #[arg(long, help_heading = "Learning")]
    seed: Option<u64>,
    /// The encoder's arithmetic [default: the model's]
    #[arg(long, value_parser = precisions(), help_heading = "Learning")]
    precision: Option<Precision>,
    #[command(flatten)]
    source: SourceArgs,
    #[command(flatten)]
    cleaning: CleaningArgs,
    #[command(flatten)]
    tuning: TuningArgs,
    #[command(flatten)]
    hardware: HardwareArgs,
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    let options = UpdateOptions {
        model: args.model,
        texts: args.source.into(),
        answers: tables(args.pairs),
        trust_row_numbers: args.trust_row_numbers,
        forget: args.forget.iter().map(|value| forget(value)).collect(),
        encoder: args.encoder,
        max_tokens: args.max_tokens,
        cleaning: args.cleaning.into(),
        frozen: (args.frozen || args.tune).then_some(args.frozen),
        seed: args.seed,
        precision: args.precision,
        tuning: args.tuning.into(),
        output: args.output.clone(),
        force: args.force,
    };
    let updated = cctop::update(&args.hardware.client()?, options, context)?;
    match args.json {
        true => as_json(&updated, &args.output),
        false => in_words(&updated.model, &args.output),
    }
}

/// A value of `--forget` is a file if there is one, and otherwise a list of ids.
fn forget(value: &str) -> Forget {
    match Place::of(value.as_ref()) {
        Place::Local(path) if !path.exists() || path.is_dir() => {
            Forget::Ids(value.split(',').map(String::from).collect())
        }
        _ => Forget::Table(value.into()),
    }
}

fn changes(model: &Model) -> Result<&Changes> {
    (model.changes.as_ref()).context("the model records no update")
}

fn as_json(
    Updated {
        model,
        new_answers,
        new_labels,
        forgotten,
    }: &Updated,
    path: &Path,
) -> Result<()> {
    let changes = changes(model)?;
    let new = changes.new.iter().filter_map(|&id| model.topic(id));
    print_json(&json!({
        "model": path.display().to_string(),
        "id": model.id,
        "parent": changes.parent,
        "topics": model.topics_with_texts(),
        "answers": model.origin.answers,
        "new_answers": new_answers,
        "new_labels": new_labels,
        "forgotten": forgotten,
        "new": Vec::from_iter(new),
        "merged": changes.merged,
        "split": changes.split,
        "texts": changes.texts,
        "moved": changes.moved,
        "held_out": changes.held_out,
        "held_out_moved": changes.held_out_moved,
        "flows": changes.flows,
        "set_aside": changes.set_aside,
    }))
}

fn in_words(model: &Model, path: &Path) -> Result<()> {
    let changes = changes(model)?;
    let named = |id: u32| format!("{id} ({})", excerpt(model.name_of(id), 60));
    for topic in changes.new.iter().filter_map(|&id| model.topic(id)) {
        let (name, size) = (named(topic.id), topic.size);
        print(&match topic.split_from {
            Some(from) => format!("Split   {name} from {}, with {size} texts", named(from)),
            None => format!("New     {name}, with {size} texts"),
        })?;
    }
    for merger in &changes.merged {
        print(&format!(
            "Merged  {} into {}",
            named(merger.topic),
            named(merger.into)
        ))?;
    }
    if changes.new.is_empty() && changes.merged.is_empty() {
        print("No topic is new, merged or split.")?;
    }
    let between_old = || {
        changes
            .flows
            .iter()
            .filter(|flow| !changes.new.contains(&flow.to))
    };
    print(&format!(
        "Moved   {} of {} texts",
        changes.moved, changes.texts
    ))?;
    for flow in between_old().take(FLOWS_SHOWN) {
        let (from, to) = (named(flow.from), named(flow.to));
        print(&format!("        {} from {from} to {to}", flow.texts))?;
    }
    if changes.held_out > 0 {
        let (moved, all) = (changes.held_out_moved, changes.held_out);
        let share = 100.0 * moved as f64 / all as f64;
        print(&format!(
            "Churn   {moved} of {all} texts that the update did not train on changed topic ({share:.1}%)"
        ))?;
    }
    let path = path.display();
    if changes.set_aside > 0 {
        eprintln!(
            "{} texts are in groups that fit no topic and have no answers; `cctop ask --model {path}` asks about them.",
            changes.set_aside
        );
    }
    eprintln!(
        "The model has {} topics. See them with: cctop topics list {path}",
        model.topics_with_texts()
    );
    Ok(())
}
