//! `cctop bench`.

use anyhow::Result;
use cctop::{BenchOptions, Context, Precision};

use crate::args::{EncoderArgs, HardwareArgs, SourceArgs, at_least_one, precisions};
use crate::stdout::{print, print_json};

#[derive(clap::Args)]
#[command(mut_arg("label_column", |column| column.hide(true)))]
#[command(mut_arg("vectors", |vectors| vectors.hide(true)))]
pub struct Args {
    /// Pairs in a step
    #[arg(long, value_name = "N", default_value_t = 32, value_parser = clap::value_parser!(u16).range(1..))]
    batch: u16,
    /// Steps to time, after some that warm up
    #[arg(long, value_name = "N", default_value_t = 20, value_parser = clap::value_parser!(u16).range(1..=1000))]
    steps: u16,
    /// Tokens in a micro-batch [default: by device and encoder]
    #[arg(long, value_name = "N", value_parser = at_least_one)]
    token_budget: Option<usize>,
    /// The encoder's arithmetic
    #[arg(long, value_parser = precisions(), default_value_t)]
    precision: Precision,
    /// Print the result as one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    source: SourceArgs,
    #[command(flatten)]
    encoder: EncoderArgs,
    #[command(flatten)]
    hardware: HardwareArgs,
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    let options = BenchOptions {
        texts: args.source.into(),
        encoder: args.encoder.into(),
        batch: args.batch,
        steps: args.steps,
        token_budget: args.token_budget,
        precision: args.precision,
    };
    let speed = cctop::bench(&args.hardware.client()?, options, context)?;
    if args.json {
        return print_json(&speed);
    }
    print(&format!("{}, {} threads", speed.device, speed.threads))?;
    print(&format!(
        "Training    {:8.1} pairs/s  {:.1} ms for a step of {} pairs and {:.0} tokens, {}",
        speed.pairs_per_second, speed.step_ms, speed.batch, speed.tokens_per_step, speed.precision
    ))?;
    print(&format!(
        "Prediction  {:8.1} texts/s  {}",
        speed.texts_per_second, speed.prediction_precision
    ))
}
