use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use cctop_common::InputError;
use cctop_common::store::{Objects, Store, parse_duration};
use cctop_coordinator::{Coordinator, Settings};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tonic::transport::Identity;

use crate::connection::{read_pem, token};
use crate::interrupt::RUNTIME;
use crate::output::print;

/// A time that local mode takes from the environment too.
pub struct Setting {
    pub variable: &'static str,
    pub default: &'static str,
}

pub const KEEP: Setting = Setting {
    variable: "CCTOP_KEEP",
    default: "14d",
};
pub const CHECKPOINT_EVERY: Setting = Setting {
    variable: "CCTOP_CHECKPOINT_EVERY",
    default: "60s",
};

/// What is not in the store by then is computed again by the next coordinator.
const SETTLES_WITHIN: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub struct Args {
    /// A folder, s3://BUCKET/PREFIX, gs://BUCKET/PREFIX or az://CONTAINER/PREFIX
    #[arg(long, value_name = "URL", env = "CCTOP_STORE", hide_env_values = true)]
    store: String,
    /// Any address but loopback needs TLS and a token
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:7450")]
    listen: String,
    /// What clients and workers must present. Prefer the variable: other users can see a command line
    #[arg(long, env = "CCTOP_TOKEN", hide_env_values = true)]
    token: Option<String>,
    /// The certificate chain
    #[arg(long, value_name = "FILE.pem", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// Its private key
    #[arg(long, value_name = "FILE.pem", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Listen beyond loopback without TLS or without a token
    #[arg(long)]
    insecure: bool,
    /// Serve GET /metrics and gRPC health here, with no TLS or token
    #[arg(long, value_name = "HOST:PORT")]
    monitor: Option<String>,
    /// How long inputs, results and ended jobs are kept
    #[arg(long, value_name = "TIME", env = KEEP.variable, default_value = KEEP.default, value_parser = parse_duration)]
    keep: Duration,
    /// The time between a training stage's checkpoints
    #[arg(long, value_name = "TIME", env = CHECKPOINT_EVERY.variable, default_value = CHECKPOINT_EVERY.default, value_parser = parse_duration)]
    checkpoint_every: Duration,
}

pub fn run(args: Args) -> Result<()> {
    RUNTIME.block_on(serve(args))
}

async fn serve(args: Args) -> Result<()> {
    let token = token(args.token.as_deref())?;
    let identity = match args.tls_cert.as_ref().zip(args.tls_key.as_ref()) {
        Some((certificate, key)) => {
            Some(Identity::from_pem(read_pem(certificate)?, read_pem(key)?))
        }
        None => None,
    };
    let scheme = if identity.is_some() { "https" } else { "http" };
    let mut addresses = tokio::net::lookup_host(&args.listen)
        .await
        .map_err(|error| unusable(&args.listen, &error))?;
    let is_guarded = identity.is_some() && token.is_set();
    if !(is_guarded || args.insecure || addresses.all(|address| address.ip().is_loopback())) {
        return Err(InputError::new(
            format!("listening on {} needs TLS and a token", args.listen),
            "pass --tls-cert and --tls-key and set CCTOP_TOKEN; on a network that you trust, pass --insecure",
        )
        .into());
    }
    // The ports come first: opening the store ends the coordinator that holds it.
    let listener = bind(&args.listen).await?;
    let monitor = futures::future::OptionFuture::from(args.monitor.as_deref().map(bind))
        .await
        .transpose()?;
    let url = format!("{scheme}://{}", listener.local_addr()?);
    let monitor_at = monitor.as_ref().map(TcpListener::local_addr).transpose()?;

    let objects = Objects::open(&args.store)?;
    let store = objects.url.clone();
    let settings = Settings {
        log: objects.clone(),
        store: Store {
            objects,
            keep: args.keep,
        },
        token,
        identity,
        checkpoint_interval: args.checkpoint_every,
    };
    let coordinator = Coordinator::open(settings)
        .await
        .context("the coordinator cannot start")?;
    let (mut terminate, mut interrupt) = (
        signal(SignalKind::terminate())?,
        signal(SignalKind::interrupt())?,
    );
    tracing::info!(
        url,
        store,
        epoch = coordinator.epoch(),
        monitor = monitor_at.map(|at| at.to_string()),
        "listening"
    );
    print(&url)?;
    let stop = async {
        tokio::select! { _ = terminate.recv() => (), _ = interrupt.recv() => () }
        tracing::info!("stopping; the next coordinator on this store takes the jobs up");
        tokio::time::timeout(SETTLES_WITHIN, coordinator.settle())
            .await
            .ok();
    };
    tokio::select! {
        served = coordinator.serve(listener, monitor) => served,
        () = stop => Ok(()),
    }
}

async fn bind(address: &str) -> Result<TcpListener, InputError> {
    TcpListener::bind(address)
        .await
        .map_err(|error| unusable(address, &error))
}

fn unusable(address: &str, error: &std::io::Error) -> InputError {
    InputError::new(
        format!("cannot listen on `{address}`: {error}"),
        "give a free address of this machine as HOST:PORT",
    )
}
