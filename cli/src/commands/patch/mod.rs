use anyhow::{Result, bail};

use crate::job_file::{JobFile, RunOptions};

#[derive(clap::Args)]
pub struct Args {}

pub fn run(_: Args) -> Result<()> {
    bail!("this command is not built yet")
}

pub fn run_file(_: &JobFile, _: RunOptions) -> Result<()> {
    bail!("this kind of job file is not built yet")
}
