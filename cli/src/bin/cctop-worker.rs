//! The process that holds the tensors. `cctop` starts one for each device.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use cctop_common::device::DeviceChoice;
use cctop_common::digest::json;
use cctop_common::store::Store;
use cctop_proto::Token;
use cctop_worker::Hardware;
use clap::Parser;

#[path = "../exit.rs"]
mod exit;

/// Runs a coordinator's tasks on one device. cctop starts it; there is no need to do so by hand.
#[derive(Parser)]
#[command(name = "cctop-worker", version)]
struct Args {
    #[arg(long, value_name = "URL")]
    coordinator: String,
    #[arg(long, env = "CCTOP_TOKEN", hide_env_values = true)]
    token: String,
    #[arg(long, value_name = "FOLDER")]
    store: PathBuf,
    #[arg(long, default_value_t)]
    device: DeviceChoice,
    /// This worker's number among those on the machine, from 0
    #[arg(long, default_value_t = 0)]
    place: usize,
    /// How many workers share the machine's cores
    #[arg(long, default_value_t = 1, value_parser = cctop_common::options::at_least_one)]
    workers: usize,
    /// Exit when standard input closes, as it does however the parent ends
    #[arg(long)]
    exit_with_stdin: bool,
}

fn main() -> ExitCode {
    exit::after(|| run(Args::parse()))
}

fn run(args: Args) -> Result<()> {
    if args.exit_with_stdin {
        std::thread::spawn(|| {
            io::copy(&mut io::stdin(), &mut io::sink()).ok();
            // Not `exit`: libtorch's destructors must not run under a thread that is computing.
            // SAFETY: `_exit` touches none of the process's state.
            unsafe { libc::_exit(0) }
        });
    }
    // A task's panic goes to its client as a failure.
    std::panic::set_hook(Box::new(|panic| tracing::debug!("{panic}")));
    let hardware = Hardware::claim(args.device, args.place, args.workers)?;
    writeln!(io::stdout(), "{}", json(&hardware.report()))?;
    cctop_worker::serve(
        &args.coordinator,
        Token::new(&args.token)?,
        Store::in_folder(&args.store)?,
        hardware,
    )
}
