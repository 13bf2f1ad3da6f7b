use anyhow::{Result, bail};

use crate::job_file::{JobFile, RunOptions};

pub fn run_file(_: &JobFile, _: RunOptions) -> Result<()> {
    bail!("this kind of job file is not built yet")
}
