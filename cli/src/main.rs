//! The `cctop` command. It never loads libtorch: tensors live in `cctop-worker`.

#![forbid(unsafe_code)]

mod commands;
mod forecast;
mod interrupt;
mod job_file;
mod progress;
mod stdout;

use std::process::ExitCode;

use cctop::{Context, Detached};
use cctop_cli::{args, exit};
use clap::{CommandFactory, Parser};

use commands::*;

const FIRST_STEPS: &str = "To start:
  cctop ask tickets.csv --pairs answers.csv
  cctop train tickets.csv --pairs answers.csv --frozen -o model
  cctop predict model tickets.csv -o topics.csv";

/// Learn topics from answers to "do these two texts belong together?"
#[derive(Parser)]
#[command(name = "cctop", version, after_help = FIRST_STEPS)]
enum Command {
    /// Put the questions most worth answering to people on a page, or to a language model
    Ask(ask::Args),
    /// Withdraw all the answers of one person or language model
    Withdraw(withdraw::Args),
    /// Learn topics from answers, and from partial labels if given
    Train(train::Args),
    /// Give every text a topic
    Predict(predict::Args),
    /// Score a model, or another tool's predictions, against labels or answers
    Eval(eval::Args),
    /// List groups of texts that fit no topic yet
    Discover(discover::Args),
    /// Learn from new texts and answers: new topics appear, and old ids hold
    Update(update::Args),
    /// Tell what two models do differently on the same texts
    Diff(diff::Args),
    /// Say why a text has its topic
    Explain(explain::Args),
    /// See a model's topics, repair them, name them and group them
    #[command(subcommand)]
    Topics(topics::Command),
    /// Write one page on the texts' topics: sizes, a map, and what is rising
    Report(report::Args),
    /// Write a copy of a model that holds nobody's texts
    Export(export::Args),
    /// Answer requests for predictions over HTTP
    Serve(args::ServeArgs),
    /// Find extra rows that steer a k-means which cannot be changed
    Patch(patch::Args),
    /// Write the texts' vectors as a NumPy array
    Embed(embed::Args),
    /// Draw random pairs and answer them from labels, as the CC-Top paper does
    SamplePairs(sample_pairs::Args),
    /// Time training and prediction on this machine
    Bench(bench::Args),
    /// Check the driver, the GPUs and the sums between workers
    Doctor(doctor::Args),
    /// Run the job that a file describes
    Submit(submit::Args),
    /// List, follow, cancel and fetch a cluster's jobs
    #[command(subcommand)]
    Jobs(jobs::Command),
    /// Run a cluster's coordinator
    Coordinator(coordinator::Args),
    /// Work for a cluster's coordinator
    Worker(args::WorkerArgs),
    /// Print a script that lets a shell complete commands and flags
    Completions(completions::Args),
    /// Print the command reference as Markdown
    #[command(hide = true)]
    Reference,
}

fn main() -> ExitCode {
    match Command::parse() {
        Command::Coordinator(args) => exit::after("info", || coordinator::run(args)),
        Command::Worker(args) => exit::after("info", || worker::run(&args)),
        Command::Serve(_) => exit::after("info", serve::run),
        // A client hears of the local coordinator's warnings through the job's status.
        command => exit::after(
            "warn,cctop_coordinator=error,cctop_common::store=error",
            || {
                let context = Context::new(progress::Terminal::default());
                interrupt::watch(context.cancel.clone())?;
                let ended = run(command, &context);
                interrupt::yield_to_watcher(&context.cancel);
                ended.or_else(|error| stdout::print(&error.downcast::<Detached>()?.job_id))
            },
        ),
    }
}

fn run(command: Command, context: &Context) -> anyhow::Result<()> {
    match command {
        Command::Ask(args) => ask::run(args, context),
        Command::Train(args) => train::run(args, context),
        Command::Predict(args) => predict::run(args, context),
        Command::Eval(args) => eval::run(args, context),
        Command::Discover(args) => discover::run(args, context),
        Command::Update(args) => update::run(args, context),
        Command::Diff(args) => diff::run(args, context),
        Command::Explain(args) => explain::run(args, context),
        Command::Withdraw(args) => withdraw::run(args, context),
        Command::Report(args) => report::run(args, context),
        Command::Export(args) => export::run(args, context),
        Command::Patch(args) => patch::run(args, context),
        Command::Submit(args) => submit::run(args, context),
        Command::Topics(command) => topics::run(command, context),
        Command::Embed(args) => embed::run(args, context),
        Command::SamplePairs(args) => sample_pairs::run(args, context),
        Command::Bench(args) => bench::run(args, context),
        Command::Doctor(args) => doctor::run(args, context),
        Command::Jobs(command) => jobs::run(command, context),
        Command::Completions(args) => completions::run(args, Command::command()),
        Command::Reference => reference::run(&Command::command()),
        Command::Coordinator(_) | Command::Worker(_) | Command::Serve(_) => {
            unreachable!("the services handle signals for themselves")
        }
    }
}
