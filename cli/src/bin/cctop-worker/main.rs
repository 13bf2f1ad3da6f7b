//! The process that holds the tensors. `cctop` starts one for each device.

use std::io;
use std::net::SocketAddr;
use std::os::fd::AsRawFd;
use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use anyhow::{Context, Result};
use axum::http::StatusCode;
use axum::routing::get;
use cctop_common::device::DeviceChoice;
use cctop_common::digest::json;
use cctop_shared::{exit, serve_args, worker_args};
use cctop_worker::{Hardware, Settings, exit_now};
use clap::Parser;
use tokio::runtime::Runtime;

mod serve;

static IS_LINKED: AtomicBool = AtomicBool::new(false);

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
    shared: worker_args::WorkerArgs,
    #[command(subcommand)]
    alone: Option<Alone>,
}

/// What needs no coordinator.
#[derive(clap::Subcommand)]
enum Alone {
    /// Answer requests for predictions over HTTP
    Serve(serve_args::ServeArgs),
}

fn main() {
    let args = Args::parse();
    let code = exit::after(if args.local { "error" } else { "info" }, || run(args));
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
    if let Some(Alone::Serve(args)) = alone {
        return serve::run(args);
    }
    let settings = Settings {
        coordinator: args.connection.address()?,
        name: args.name.map(|name| {
            if args.workers > 1 {
                format!("{name}-{place}")
            } else {
                name
            }
        }),
        store: args.store,
        address: args.address,
    };
    // A task's panic goes to its client as a failure.
    std::panic::set_hook(Box::new(|panic| tracing::debug!("{panic}")));
    let hardware = Hardware::claim(args.device, place, args.workers.into())?;
    if exit_with_stdin {
        std::thread::spawn(|| {
            io::copy(&mut io::stdin(), &mut io::sink()).ok();
            exit_now(0)
        });
    }
    if hardware.gpus() > args.workers.into()
        && place == 0
        && !local
        && !matches!(args.device, DeviceChoice::Gpu(_))
    {
        tracing::warn!(
            "this machine has {0} GPUs; --workers {0} would use them all",
            hardware.gpus()
        );
    }

    let runtime = Runtime::new()?;
    if let Some(address) = args.monitor.filter(|_| place == 0) {
        runtime.block_on(monitor(address))?;
    }
    let mut report = local.then(|| hardware.report(place == 0));
    let nowhere = std::fs::File::create("/dev/null")?;
    cctop_worker::serve(&runtime, settings, hardware, |is_linked| {
        IS_LINKED.store(is_linked, Relaxed);
        report.take().inspect(|report| println!("{}", json(report)));
        // Gloo greets each new group on stdout, which nobody reads from here on.
        // SAFETY: both descriptors are open.
        unsafe { libc::dup2(nowhere.as_raw_fd(), libc::STDOUT_FILENO) };
    })
}

async fn monitor(address: SocketAddr) -> Result<()> {
    let listener = tokio::net::TcpListener::bind(address)
        .await
        .with_context(|| format!("cannot listen on {address}"))?;
    let readiness = async || {
        if IS_LINKED.load(Relaxed) {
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
