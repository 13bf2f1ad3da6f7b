mod interview;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::Result;
use cctop_common::options::{at_least_one, share};
use cctop_common::pairs::{self, BARE_COLUMNS, COLUMNS, Pair};
use cctop_common::table::{TableAppender, TableWriter};
use cctop_common::texts::{Corpus, Source};
use cctop_common::{Digest, InputError};
use rand::prelude::*;
use rand::rngs::ChaCha8Rng;
use serde_json::json;

use crate::encoders::EncoderArgs;
use crate::labels::Names;
use crate::local::Hardware;
use crate::material;
use crate::output::{FileArgs, print_json};
use crate::progress::spoken;
use interview::Interview;

const MOST_EXPORTED: i64 = 10_000;
const REPORT_INTERVAL: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
#[command(
    group = clap::ArgGroup::new("mode").args(["simulate", "export"]).required(true),
    mut_arg("output", |output| output.conflicts_with("simulate").help("Where --export writes; the extension chooses the format [default: stdout]")),
    mut_arg("json", |json| json.requires(clap::builder::Resettable::Reset)),
    mut_arg("label_column", |column| column.hide(true).conflicts_with("mode"))
)]
pub struct Args {
    /// The answers so far, if any. Repeat the flag for several files; new answers go to the first
    #[arg(long, value_name = "PAIRS", required = true)]
    pairs: Vec<PathBuf>,
    /// Carry on from this model's answers, and ask first about what fits none of its topics
    #[arg(long, conflicts_with_all = ["encoder", "max_tokens"])]
    model: Option<PathBuf>,
    /// Write the next N questions as a table; with `same` filled in, it is a PAIRS file
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=MOST_EXPORTED))]
    export: Option<u16>,
    /// Answer the questions from this column of labels, which the chooser never sees
    #[arg(long, value_name = "COLUMN", requires = "budget")]
    simulate: Option<String>,
    /// Stop simulating when PAIRS holds this many answers
    #[arg(long, value_name = "N", conflicts_with = "export", value_parser = at_least_one)]
    budget: Option<usize>,
    /// Flip this share of the simulated answers
    #[arg(long, value_name = "SHARE", default_value_t = 0.0, conflicts_with = "export", value_parser = share)]
    wrong: f64,
    /// Tune the encoder between rounds even without a GPU
    #[arg(long)]
    tune: bool,
    /// Never tune the encoder, even on a GPU
    #[arg(long, conflicts_with = "tune")]
    frozen: bool,
    #[arg(long, default_value_t = 0)]
    seed: u64,
    #[command(flatten)]
    source: Source,
    #[command(flatten)]
    encoder: EncoderArgs,
    #[command(flatten)]
    file: FileArgs,
    #[command(flatten)]
    hardware: Hardware,
}

pub fn run(mut args: Args) -> Result<()> {
    args.source.columns.label = args.simulate.clone();
    let mut corpus = Corpus::read(&args.source)?;
    material::announce(&corpus);
    if corpus.texts.len() < 2 {
        return Err(InputError::new("a question needs two distinct texts", "add texts").into());
    }
    match (args.export, args.budget) {
        (Some(count), _) => {
            let answers = answers_so_far(&args, &mut corpus)?;
            export(&args, &corpus, answers, count.into())
        }
        (None, budget) => simulate(&args, corpus, budget.expect("--simulate requires it")),
    }
}

/// The first file is where answers will go, so it need not have any yet.
fn answers_so_far(args: &Args, corpus: &mut Corpus) -> Result<Vec<Pair>> {
    let is_new = !args.pairs[0].metadata().is_ok_and(|file| file.len() > 0);
    if is_new {
        eprintln!("`{}` holds no answers yet.", args.pairs[0].display());
    }
    material::read_answers(&args.pairs[usize::from(is_new)..], &args.source, corpus)
}

fn export(args: &Args, corpus: &Corpus, answers: Vec<Pair>, count: usize) -> Result<()> {
    if args.file.json && args.file.output.is_none() {
        return Err(InputError::new(
            "the questions and --json cannot share stdout",
            "pass --output FILE",
        )
        .into());
    }
    let output = args
        .file
        .open(args.source.files.iter().chain(&args.pairs))?;
    let interview = Interview::prepare(args, corpus, answers)?;
    let texts: Vec<_> = corpus
        .texts
        .iter()
        .map(|text| (text.hash, &text.id))
        .collect();
    output.produce(Digest::of_work(&(interview.digest(), texts, count)), || {
        let mut interview = interview;
        let questions = interview.next(count)?;
        eprintln!(
            "Chose {} questions. Fill in `same` with yes or no, and pass the file with --pairs.",
            questions.len()
        );
        let name = &output.name;
        Ok(move |out| {
            let mut table = TableWriter::new(out, name, pairs::columns(BARE_COLUMNS))?;
            questions.iter().try_for_each(|question| {
                table.write(&pairs::cells(question, &corpus.texts)[..BARE_COLUMNS])
            })?;
            table.finish()
        })
    })?;
    if args.file.json {
        print_json(&json!({"output": output.name.display().to_string()}))?;
    }
    Ok(())
}

fn simulate(args: &Args, mut corpus: Corpus, budget: usize) -> Result<()> {
    // The labels leave the corpus here, so that nothing which chooses can read them.
    let mut names = Names::default();
    let classes: Vec<Option<usize>> = corpus
        .texts
        .iter_mut()
        .map(|text| text.label.take().map(|label| names.number(&label)))
        .collect();
    if let Some(unlabelled) = classes.iter().position(Option::is_none) {
        let message = format!(
            "the text with the id `{}` has no label to answer from",
            corpus.texts[unlabelled].id
        );
        return Err(InputError::new(message, "--simulate needs a label for every text").into());
    }
    if args.source.encoding.is_some()
        && args.pairs[0].exists()
        && std::str::from_utf8(&std::fs::read(&args.pairs[0])?).is_err()
    {
        let message = format!(
            "cannot add rows to `{}`: it is not UTF-8",
            args.pairs[0].display()
        );
        return Err(InputError::new(
            message,
            "name a new .csv file first, and pass this one after it",
        )
        .into());
    }
    let mut file = TableAppender::open(&args.pairs[0], pairs::columns(COLUMNS.len()))?;
    let answers = answers_so_far(args, &mut corpus)?;
    let mut interview = Interview::prepare(args, &corpus, answers)?;

    let (before, started) = (interview.answered(), Instant::now());
    let mut reported = started;
    while interview.answered() < budget {
        let Some(question) = interview.next(1)?.pop() else {
            eprintln!("There is nothing left to ask.");
            break;
        };
        // A text that only PAIRS holds has no label.
        let (Some(a), Some(b)) = (classes.get(question.a), classes.get(question.b)) else {
            continue;
        };
        let answer = Pair {
            same: Some((a == b) != slips(args, &corpus, &question)),
            by: "simulated".into(),
            ..question
        };
        file.append(&pairs::cells(&answer, &corpus.texts))?;
        interview.record(answer);
        if reported.elapsed() >= REPORT_INTERVAL && interview.answered() > before + 10 {
            let (done, left) = (interview.answered() - before, budget - interview.answered());
            let seconds = started.elapsed().as_secs_f64() * left as f64 / done as f64;
            eprintln!(
                "Asking: {}/{budget} answers, {} left",
                interview.answered(),
                spoken(seconds)
            );
            reported = Instant::now();
        }
    }
    file.sync()?;
    let (total, path) = (interview.answered(), args.pairs[0].display().to_string());
    eprintln!(
        "Added {} answers to `{path}`, for {total} in all.",
        total - before
    );
    if args.file.json {
        print_json(&json!({"pairs": path, "answers": total, "added": total - before}))?;
    }
    Ok(())
}

/// Whether the simulated person gets this pair wrong: the same in every run with this seed.
fn slips(args: &Args, corpus: &Corpus, question: &Pair) -> bool {
    let mut hashes = [question.a, question.b].map(|text| corpus.texts[text].hash);
    hashes.sort();
    ChaCha8Rng::from_seed(Digest::of(json!([args.seed, hashes]).to_string()).into())
        .random_bool(args.wrong)
}
