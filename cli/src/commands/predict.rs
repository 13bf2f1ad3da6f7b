//! `cctop predict`.

use std::path::PathBuf;

use anyhow::Result;
use cctop::{Context, PredictOptions};
use serde_json::json;

use crate::args::{FileArgs, InferenceArgs, SourceArgs, StrictnessArgs};
use crate::stdout::print_json;

#[derive(clap::Args)]
#[command(mut_arg("label_column", |column| column.hide(true)))]
pub struct Args {
    /// The model to predict with
    model: PathBuf,
    /// Columns of TEXTS to copy into the predictions
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',')]
    keep: Vec<String>,
    /// Add the id, the name and the score of each of the N likeliest topics
    #[arg(long, value_name = "N")]
    top: Option<usize>,
    /// Add the column `topics`: the names of all the topics that apply, joined by |
    #[arg(long)]
    multi: bool,
    #[command(flatten)]
    strictness: StrictnessArgs,
    #[command(flatten)]
    source: SourceArgs,
    #[command(flatten)]
    file: FileArgs,
    #[command(flatten)]
    inference: InferenceArgs,
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    let options = PredictOptions {
        model: args.model,
        texts: args.source.into(),
        keep: args.keep,
        top: args.top,
        multi: args.multi,
        strictness: args.strictness.strictness,
        precision: args.inference.precision,
    };
    let output = args.file.destination();
    let written = cctop::predict_to(
        &args.inference.hardware.client()?,
        options,
        &output,
        context,
    )?;
    if args.file.json {
        let output = output.name().display().to_string();
        print_json(
            &json!({"output": output, "model": written.model, "texts": written.texts, "empty": written.empty}),
        )?;
    }
    Ok(())
}
