//! `cctop train`.

use std::path::PathBuf;

use anyhow::Result;
use cctop::{Context, TrainOptions};
use cctop_common::model::MAX_EXEMPLARS;
use serde_json::json;

use crate::args::{
    ClassArgs, CleaningArgs, EncoderArgs, HardwareArgs, LearningArgs, SourceArgs, tables,
};
use crate::stdout::print_json;

/// With fewer answers, the estimated share of wrong ones is mostly its prior.
const ENOUGH_TO_JUDGE: usize = 100;

#[derive(clap::Args)]
pub struct Args {
    /// The answers; repeat the flag for several files. Without any, the topics are a first map
    #[arg(long, value_name = "PAIRS")]
    pairs: Vec<PathBuf>,
    /// Take answers that have only row numbers as being about these TEXTS, even if they do not seem to be
    #[arg(long, requires = "pairs")]
    trust_row_numbers: bool,
    /// The folder to write the model to
    #[arg(short, long, value_name = "MODEL")]
    output: PathBuf,
    /// Replace an existing model, once the new one is complete
    #[arg(long)]
    force: bool,
    /// Print the result as one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    classes: ClassArgs,
    #[command(flatten)]
    source: SourceArgs,
    #[command(flatten)]
    encoder: EncoderArgs,
    #[command(flatten)]
    cleaning: CleaningArgs,
    #[command(flatten)]
    learning: LearningArgs,
    #[command(flatten)]
    hardware: HardwareArgs,
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    let options = TrainOptions {
        texts: args.source.into(),
        answers: tables(args.pairs),
        trust_row_numbers: args.trust_row_numbers,
        classes: args.classes.into(),
        encoder: args.encoder.into(),
        cleaning: args.cleaning.into(),
        learning: args.learning.into(),
        output: args.output.clone(),
        force: args.force,
    };
    let model = cctop::train(&args.hardware.client()?, options, context)?;
    let (origin, topics, path) = (
        &model.origin,
        model.topics_with_texts(),
        args.output.display(),
    );
    if let Some(share) = origin
        .estimated_wrong_share
        .filter(|_| origin.answers >= ENOUGH_TO_JUDGE)
    {
        eprintln!("About {:.1}% of the answers seem wrong.", 100.0 * share);
    }
    eprintln!(
        "The model holds the answered texts, and up to {MAX_EXEMPLARS} others for its updates; `cctop export` writes a copy that holds none."
    );
    eprintln!("The model has {topics} topics. See them with: cctop topics list {path}");
    if args.json {
        print_json(&json!({
            "model": path.to_string(),
            "id": model.id,
            "topics": topics,
            "texts": origin.texts,
            "answers": origin.answers,
            "estimated_wrong_share": origin.estimated_wrong_share,
        }))?;
    }
    Ok(())
}
