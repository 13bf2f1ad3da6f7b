//! `cctop withdraw`.

use std::path::PathBuf;

use anyhow::Result;
use cctop::Context;
use serde_json::json;

use crate::stdout::print_json;

#[derive(clap::Args)]
pub struct Args {
    /// The answers file, which gets an `undo` row for each answer
    pairs: PathBuf,
    /// The person or the language model whose answers are withdrawn
    #[arg(long, value_name = "NAME")]
    by: String,
    /// Print the result as one JSON object
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    let withdrawn = cctop::active::withdraw(&args.pairs, &args.by, context)?;
    eprintln!(
        "Withdrew {withdrawn} answers. A model that has learnt from them keeps its topics until you train it again."
    );
    if args.json {
        print_json(&json!({"withdrawn": withdrawn}))?;
    }
    Ok(())
}
