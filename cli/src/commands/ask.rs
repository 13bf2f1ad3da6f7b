//! `cctop ask`.

use std::path::PathBuf;

use anyhow::Result;
use std::io::IsTerminal;

use cctop::active::{self, AskOptions, SimulateOptions, check_name};
use cctop::{Context, InputError, Questions};
use cctop_web::{AnnotationPage, PageOptions};
use clap::ArgGroup;
use clap::builder::Resettable;
use serde_json::json;

use crate::args::{
    ClassArgs, CleaningArgs, EncoderArgs, FileArgs, HardwareArgs, LlmArgs, SourceArgs,
    at_least_one, choices, share, tables,
};
use crate::stdout::{print, print_json, print_prompts};

const MAX_AT_ONCE: i64 = 10_000;

#[derive(clap::Args)]
#[command(
    group = ArgGroup::new("mode").args(["simulate", "export", "llm"]),
group = ArgGroup::new("program").args(["simulate", "llm"]),
mut_arg("llm", |llm| llm.requires("budget").conflicts_with_all(["audit", "output"])),
    group = ArgGroup::new("amount").args(["budget", "audit"]).multiple(true),
    group = ArgGroup::new("table").args(["export", "audit"]).multiple(true),
    mut_arg("output", |output| output.conflicts_with("simulate").requires("table").help("Where --export or --audit writes its questions; the extension chooses the format [default: stdout]")),
    mut_arg("json", |json| json.requires(Resettable::Reset)),
    mut_arg("label_column", |column| column.hide(true).value_parser(|_: &str| Err::<String, _>("`ask` uses no labels; give them to `cctop train` with the answers")))
)]
pub struct Args {
    /// The answers so far, if any. Repeat the flag for several files; new answers go to the first
    #[arg(long, value_name = "PAIRS", required = true)]
    pairs: Vec<PathBuf>,
    /// The kinds of question [default: auto on the page and with --llm, and pairs with --export and --simulate]
    #[arg(long, value_name = "KIND", value_parser = choices(&[
        (Questions::Auto, "Whichever is worth the most for the reading that it costs"),
        (Questions::Pairs, "Do these two texts belong together?"),
        (Questions::Picks, "Which topic is this text?"),
    ]))]
    questions: Option<Questions>,
    /// Carry on from this model's answers, and ask first about what fits none of its topics. The page can also edit it
    #[arg(long, conflicts_with_all = ["encoder", "max_tokens", "cleaning", "classes"])]
    model: Option<PathBuf>,
    /// Ask only about the texts in this topic or group of the model
    #[arg(long, requires = "model", conflicts_with = "audit")]
    topic: Option<String>,
    /// Measure the model instead, with N random questions that `cctop eval --pairs` scores; 300 is usual
    #[arg(long, value_name = "N", requires = "model", conflicts_with = "tune", value_parser = clap::value_parser!(u16).range(1..=MAX_AT_ONCE))]
    audit: Option<u16>,
    /// Open no page, and write the next N questions as a table; with the answers filled in, it is a PAIRS file
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=MAX_AT_ONCE))]
    export: Option<u16>,
    /// Open no page, and answer from this column of labels, which the choice of questions never sees
    #[arg(long, value_name = "COLUMN", requires = "amount")]
    simulate: Option<String>,
    /// With --llm, the most calls, counting those in PAIRS already. With --simulate, the answers that PAIRS is to hold
    #[arg(long, value_name = "N", requires = "program", conflicts_with = "export", value_parser = at_least_one)]
    budget: Option<usize>,
    /// Make this share of the simulated answers wrong
    #[arg(long, value_name = "SHARE", default_value_t = 0.0, requires = "simulate", conflicts_with_all = ["export", "llm"], value_parser = share)]
    wrong: f64,
    /// Mark the simulated answers as a language model's, to see how those are weighed
    #[arg(long, requires = "simulate", conflicts_with_all = ["export", "llm", "audit"])]
    as_llm: bool,
    /// The name beside your own answers, or the simulated ones; colleagues type theirs [default: your login, or on a
    /// shared page, what you type]
    #[arg(long, value_name = "NAME", value_parser = check_name, conflicts_with_all = ["export", "llm", "output"])]
    by: Option<String>,
    /// Tune the encoder between rounds even without a GPU
    #[arg(long)]
    tune: bool,
    /// Never tune the encoder, even on a GPU
    #[arg(long, conflicts_with = "tune")]
    frozen: bool,
    /// The source of all randomness
    #[arg(long, default_value_t = 0)]
    seed: u64,
    #[command(flatten)]
    classes: ClassArgs,
    #[command(flatten)]
    source: SourceArgs,
    #[command(flatten)]
    page: PageArgs,
    #[command(flatten)]
    llm: LlmArgs,
    #[command(flatten)]
    encoder: EncoderArgs,
    #[command(flatten)]
    cleaning: CleaningArgs,
    #[command(flatten)]
    file: FileArgs,
    #[command(flatten)]
    hardware: HardwareArgs,
}

#[derive(clap::Args)]
#[group(id = "page_options", multiple = true, conflicts_with_all = ["mode", "output"])]
#[command(next_help_heading = "Page")]
struct PageArgs {
    /// Where to serve the page [default: 127.0.0.1:8377, or a free port]
    #[arg(long, value_name = "HOST:PORT")]
    listen: Option<String>,
    /// The token in the page's link, also read from CCTOP_PAGE_TOKEN [default: a random one]
    #[arg(long, value_name = "TOKEN")]
    page_token: Option<String>,
    /// Only print the link, and start no browser
    #[arg(long)]
    no_open: bool,
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    let whole_audit = args.audit.filter(|_| args.file.output.is_some());
    let opens_page = args.export.or(whole_audit).is_none()
        && args.simulate.is_none()
        && args.llm.options().is_none();
    if opens_page && args.hardware.detach {
        let hint = "leave out --detach; the page's jobs can still run on a cluster";
        return Err(InputError::new("the page needs this program to keep running", hint).into());
    }
    let (client, as_json) = (args.hardware.client()?, args.file.json);
    let options = AskOptions {
        texts: args.source.into(),
        answers: args.pairs[0].clone(),
        other_answers: tables(args.pairs[1..].into()),
        model: args.model,
        topic: args.topic,
        classes: args.classes.into(),
        questions: args.questions,
        audit: args.audit.map(usize::from),
        encoder: args.encoder.into(),
        cleaning: args.cleaning.into(),
        tune: (args.tune || args.frozen).then_some(args.tune),
        seed: args.seed,
    };
    if let Some(count) = args.export.or(whole_audit) {
        if as_json && args.file.output.is_none() {
            let message = "the questions and --json cannot share stdout";
            return Err(InputError::new(message, "pass --output FILE").into());
        }
        let output = args.file.destination();
        active::export_questions(&client, options, count.into(), &output, context)?;
        if as_json {
            print_json(&json!({"output": output.name().display().to_string()}))?;
        }
    } else if let Some((llm, budget)) = args.llm.options().zip(args.budget) {
        if args.llm.dry_run {
            return print_prompts(
                &active::llm_prompts(&client, options, &llm, budget, context)?,
                as_json,
            );
        }
        let outcome = active::ask_llm(&client, options, &llm, budget, context)?;
        if as_json {
            print_json(&outcome)?;
        }
    } else if let Some(column) = args.simulate {
        let labels = SimulateOptions {
            column,
            wrong: args.wrong,
            by: args.by,
            as_llm: args.as_llm,
        };
        let done = active::simulate(
            &client,
            options,
            labels,
            args.budget.unwrap_or(usize::MAX),
            context,
        )?;
        if as_json {
            let path = args.pairs[0].display().to_string();
            print_json(&json!({"pairs": path, "answers": done.answers, "added": done.added}))?;
        }
    } else {
        let PageArgs {
            listen,
            page_token,
            no_open,
        } = args.page;
        let settings = PageOptions {
            listen,
            token: page_token,
            by: args.by,
            ..PageOptions::default()
        };
        let page = AnnotationPage::open(&client, options, &settings, context)?;
        eprintln!("Answer at this link, and press Ctrl-C here when you are done:");
        match as_json {
            true => print(&json!({"url": page.link}).to_string())?,
            false => print(&page.link)?,
        }
        if let Some(by) = settings.by.filter(|_| page.is_shared) {
            eprintln!(
                "It asks each person's name. This one is yours, as {by}: {}",
                page.own_link
            );
        }
        if !no_open && std::io::stderr().is_terminal() {
            page.open_in_browser().ok();
        }
        page.run()?;
    }
    Ok(())
}
