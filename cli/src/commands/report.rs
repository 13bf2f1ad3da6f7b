//! `cctop report`.

use std::path::PathBuf;

use anyhow::Result;
use cctop::Context;
use cctop::report::{Period, ReportOptions};

use crate::args::choices;

use crate::args::{FileArgs, InferenceArgs, SourceArgs, StrictnessArgs, destination, tables};
use crate::stdout::print_json;

#[derive(clap::Args)]
#[command(mut_arg("output", |output| output.required(true).value_name("FILE.html").help("Where to write the page")))]
pub struct Args {
    /// The model whose topics the texts get
    model: PathBuf,
    /// The period to count by [default: day for up to a month of texts, week for up to two years, then month]
    #[arg(long, value_parser = choices(&[(Period::Day, ""), (Period::Week, "Monday to Sunday"), (Period::Month, "")]), value_name = "PERIOD", ignore_case = true)]
    by: Option<Period>,
    /// The page's heading [default: "Topics in" and the file's name]
    #[arg(long, value_name = "TEXT")]
    title: Option<String>,
    /// Break the topics down by the values of this column of TEXTS
    #[arg(long, value_name = "COLUMN")]
    breakdown: Option<String>,
    /// Give the model's score on the answers of an audit
    #[arg(long, value_name = "PAIRS")]
    pairs: Vec<PathBuf>,
    /// Leave out every text, phrase and id of a text, so that the page can be shared widely
    #[arg(long)]
    no_quotes: bool,
    #[command(flatten)]
    strictness: StrictnessArgs,
    #[command(flatten)]
    source: SourceArgs,
    #[command(flatten)]
    file: FileArgs,
    /// Also write a table of each topic's texts in each period
    #[arg(long, value_name = "FILE.csv")]
    counts: Option<PathBuf>,
    /// Also write a table of every topic's id, with where it came from or went
    #[arg(long, value_name = "FILE.csv")]
    lineage: Option<PathBuf>,
    #[command(flatten)]
    inference: InferenceArgs,
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    let beside = |path: Option<PathBuf>| path.map(|path| destination(Some(&path), args.file.force));
    let options = ReportOptions {
        model: args.model,
        texts: args.source.into(),
        period: args.by,
        title: args.title,
        breakdown: args.breakdown,
        answers: tables(args.pairs),
        no_quotes: args.no_quotes,
        strictness: args.strictness.strictness,
        precision: args.inference.precision,
        page: args.file.destination(),
        counts: beside(args.counts),
        lineage: beside(args.lineage),
        needs_summary: args.file.json,
    };
    let summary = cctop_web::report(&args.inference.hardware.client()?, options, context)?;
    summary
        .filter(|_| args.file.json)
        .map_or(Ok(()), |summary| print_json(&summary))
}
