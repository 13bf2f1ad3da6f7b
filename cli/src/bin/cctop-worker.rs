//! The process that holds the tensors. `cctop` starts one for each device.

#![forbid(unsafe_code)]

use std::io;
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, ExitCode, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use anyhow::Result;
use axum::http::StatusCode;
use axum::routing::get;
use cctop_cli::args::{ServeArgs, WorkerArgs};
use cctop_cli::exit;
use cctop_common::device::{DeviceChoice, STORE_IS_LOST};
use cctop_common::digest::json;
use cctop_common::error::excerpt;
use cctop_common::net;
use cctop_common::retry;
use cctop_common::store::StoreError;
use cctop_worker::serve::{self, ServeOptions};
use cctop_worker::{BrokenCapture, GRAPHS_VARIABLE, Hardware, WorkerOptions, exit_now};
use clap::Parser;
use tokio::runtime::Runtime;

/// Runs a coordinator's tasks on one device, or serves a model there. Start it with `cctop worker` or `cctop serve`.
#[derive(Parser)]
#[command(name = "cctop-worker", version)]
struct Args {
    /// This worker's number among those on the machine, from 0
    #[arg(long, default_value_t = 0)]
    place: usize,
    /// Exit when standard input closes, as it does however the parent ends
    #[arg(long)]
    exit_with_stdin: bool,
    /// Serve one local command: describe the device once connected, and leave the talking to the client
    #[arg(long)]
    local: bool,
    #[command(flatten)]
    shared: WorkerArgs,
    #[command(subcommand)]
    alone: Option<Alone>,
}

/// What needs no coordinator.
#[derive(clap::Subcommand)]
enum Alone {
    /// Answer requests for predictions over HTTP
    Serve(ServeArgs),
    /// Check the driver, the GPUs and a sum between ranks, and write the result to a file as JSON
    Doctor { output: PathBuf },
    /// Try a GPU with some kernels, and print the result as JSON
    TryGpu { index: usize, kernels: String },
}

fn main() {
    let args = Args::parse();
    let (has_parent, mut is_store_lost) = (args.exit_with_stdin, false);
    let code = exit::after(if args.local { "error" } else { "info" }, || {
        run(args).inspect_err(|error| is_store_lost = StoreError::within(error).is_some())
    });
    if has_parent && is_store_lost {
        exit_now(STORE_IS_LOST);
    }
    exit_now(
        [0, 2]
            .into_iter()
            .find(|&known| code == ExitCode::from(known))
            .unwrap_or(1)
            .into(),
    )
}

fn run(
    Args {
        place,
        exit_with_stdin,
        local,
        shared: args,
        alone,
    }: Args,
) -> Result<()> {
    cctop_worker::check_libtorch()?;
    if let Some(Alone::Serve(args)) = alone {
        let options = ServeOptions {
            model: args.model,
            listen: args.listen,
            monitor: args.monitor,
            access: args.access.into(),
            strictness: args.strictness.strictness,
            queue: args.queue as usize,
            client_timeout: args.client_timeout,
            device: args.device,
            precision: args.precision,
        };
        return serve::run(options, &|url| println!("{url}"));
    }
    // A panic goes to the client as a task's failure, or to the user as a check's.
    std::panic::set_hook(Box::new(|panic| tracing::debug!("{panic}")));
    match alone {
        Some(Alone::Doctor { output }) => {
            return Ok(std::fs::write(output, json(&cctop_worker::diagnose()?))?);
        }
        Some(Alone::TryGpu { index, kernels }) => {
            println!("{}", cctop_worker::run_trial(index, &kernels)?);
            return Ok(());
        }
        _ => {}
    }
    let settings = WorkerOptions {
        coordinator: args.connection.address()?.resolve()?,
        name: args.name.map(|name| {
            if args.workers > 1 {
                format!("{name}-{place}")
            } else {
                name
            }
        }),
        store: args.store,
        address: args.address,
        store_is_cache: local,
        retry_for: match local {
            true => retry::BRIEFLY,
            false => retry::cluster_limit()?,
        },
    };
    let hardware = Hardware::claim(args.device, place, args.workers.into())?;
    if let Some((variable, value)) = &hardware.restart_with {
        return Err(this_command()?.env(variable, value).exec().into());
    }
    (hardware.warning.iter()).for_each(|warning| warn(warning, local));
    if exit_with_stdin {
        std::thread::spawn(|| {
            io::copy(&mut io::stdin(), &mut io::sink()).ok();
            exit_now(0)
        });
    }
    if hardware.gpus > args.workers.into()
        && place == 0
        && !local
        && !matches!(args.device, DeviceChoice::Gpu(_))
    {
        tracing::warn!(
            "this machine has {0} GPUs; --workers {0} would use them all",
            hardware.gpus
        );
    }

    let (runtime, is_ready) = (Runtime::new()?, Arc::new(AtomicBool::new(false)));
    if let Some(address) = args.monitor.filter(|_| place == 0) {
        runtime.block_on(monitor(&address, is_ready.clone()))?;
    }
    let mut report = local.then(|| hardware.report(place == 0)).transpose()?;
    // Both write to stdout, which nobody reads after the report: NCCL its warnings, and Gloo only greetings.
    let library_output = match hardware.is_gpu() {
        true => io::stderr().as_fd().try_clone_to_owned()?,
        false => std::fs::File::create("/dev/null")?.into(),
    };
    let served = cctop_worker::work(&runtime, settings, hardware, &mut |is_linked| {
        is_ready.store(is_linked, Relaxed);
        report.take().inspect(|report| println!("{}", json(report)));
        cctop_worker::redirect_stdout(library_output.as_fd());
    });
    match served {
        Err(error) if error.is::<BrokenCapture>() => {
            let cause = excerpt(&error.to_string(), 200);
            warn(
                &format!("{cause}; the worker starts again without CUDA graphs"),
                local,
            );
            Err(this_command()?
                .env(GRAPHS_VARIABLE, "0")
                .stdout(Stdio::null())
                .exec()
                .into())
        }
        served => served,
    }
}

fn this_command() -> io::Result<Command> {
    let mut command = Command::new(std::env::current_exe()?);
    command.args(std::env::args_os().skip(1));
    Ok(command)
}

/// A local worker's log is off, and its user reads the terminal.
fn warn(warning: &str, is_local: bool) {
    match is_local {
        true => eprintln!("warning: {warning}"),
        false => tracing::warn!("{warning}"),
    }
}

async fn monitor(address: &str, is_ready: Arc<AtomicBool>) -> Result<()> {
    let listener = net::bind(address).await?;
    let readiness = async move || {
        if is_ready.load(Relaxed) {
            StatusCode::OK
        } else {
            StatusCode::SERVICE_UNAVAILABLE
        }
    };
    let routes = axum::Router::new()
        .route("/healthz", get(async || StatusCode::OK))
        .route("/readyz", get(readiness));
    tokio::spawn(axum::serve(listener, routes).into_future());
    Ok(())
}
