use std::path::PathBuf;

use anyhow::Result;

use super::{patch, phases};
use crate::job_file::{JobFile, RunOptions};

#[derive(clap::Args)]
pub struct Args {
    #[arg(value_name = "JOB.toml")]
    job: PathBuf,
    #[command(flatten)]
    options: RunOptions,
}

pub fn run(args: Args) -> Result<()> {
    let file = JobFile::read(&args.job)?;
    match file.command.as_str() {
        "phases" => phases::run_file(&file, args.options),
        "patch-table" => patch::run_file(&file, args.options),
        other => Err(file.fault(format!("`{other}` is not a kind of job")).into()),
    }
}
