use std::os::unix::process::CommandExt;

use anyhow::{Context, Result};

use crate::crew;

/// This process becomes the server, so signals reach it directly.
pub fn run() -> Result<()> {
    let mut command = crew::worker_command()?;
    command.args(std::env::args_os().skip(1));
    Err(command.exec()).context("cannot start `cctop-worker`")
}
