//! `cctop sample-pairs`.

use anyhow::Result;
use cctop::{Context, SamplePairsOptions};
use serde_json::json;

use crate::args::{FileArgs, SourceArgs, at_least_one, share};
use crate::stdout::print_json;

#[derive(clap::Args)]
#[command(mut_arg("label_column", |column| column.help("The column of labels to answer from [default: label]")))]
#[command(mut_arg("vectors", |vectors| vectors.hide(true)))]
pub struct Args {
    /// How many pairs to draw
    #[arg(short = 'n', long, value_name = "N", value_parser = at_least_one)]
    count: usize,
    /// Flip this share of the answers
    #[arg(long, value_name = "SHARE", default_value_t = 0.0, value_parser = share)]
    wrong: f64,
    /// The source of all randomness
    #[arg(long, default_value_t = 0)]
    seed: u64,
    #[command(flatten)]
    source: SourceArgs,
    #[command(flatten)]
    file: FileArgs,
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    let options = SamplePairsOptions {
        texts: args.source.into(),
        count: args.count,
        wrong: args.wrong,
        seed: args.seed,
    };
    let output = args.file.destination();
    let same = cctop::sample_pairs_to(options, &output, context)?;
    if args.file.json {
        print_json(
            &json!({"output": output.name().display().to_string(), "pairs": args.count, "same": same}),
        )?;
    }
    Ok(())
}
