//! Writes a job's result with nothing but its id.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use cctop_common::model::TOPICS_FILE;
use serde_json::json;

use super::OneJob;
use crate::commands::train::fetch_files;
use crate::output::{OutputModel, print_json};

#[derive(clap::Args)]
pub struct Args {
    /// Where to write: a folder for a model or several files, and otherwise a file
    #[arg(short, long, value_name = "PATH")]
    output: PathBuf,
    /// Replace an existing output, once the new one is complete
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    job: OneJob,
}

pub fn run(args: &Args) -> Result<()> {
    let mut session = args.job.connect()?;
    let report = args.job.report(&session)?;
    let output = OutputModel::open(&args.output, args.force)?;
    let files = session
        .follow(&args.job.id())?
        .pop()
        .context("the job has no result")?
        .files;
    let _ = TOPICS_FILE;
    output.produce(report.id.parse()?, || {
        Ok(|folder: &Path| fetch_files(&mut session, &files, folder))
    })?;
    if args.job.shared.json {
        print_json(&json!({"id": report.id, "output": args.output.display().to_string()}))?;
    }
    Ok(())
}
