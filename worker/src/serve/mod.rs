//! `cctop serve`: predictions over HTTP. The main thread holds the model, and a small runtime the clients.

mod batching;
mod connection_limit;
mod connections;
mod metrics;
mod refusal;
mod request;
mod responses;
mod routes;

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use anyhow::{Context, Result};
use cctop_common::device::DeviceChoice;
use cctop_common::location::FileSystem;
use cctop_common::model::{MAX_RANKED, ModelFolder};
use cctop_common::net::{Access, StopSignals, raise_file_limit};
use cctop_common::options::Precision;
use tokio::sync::watch;

use crate::device::Hardware;
use crate::ffi::process::exit_now;
use crate::inference::Predictor;
use connection_limit::ConnectionLimit;
use connections::Connections;
use metrics::Metrics;
use request::BodyReader;
use responses::Responses;
use routes::Service;

/// Two are enough for JSON and TLS, and leave the cores to the model.
const HTTP_THREADS: usize = 2;

/// What to serve, where, and within which limits.
pub struct ServeOptions {
    pub model: PathBuf,
    /// The address for predictions, as `HOST:PORT`.
    pub listen: String,
    /// A second address, for probes and scrapers.
    pub monitor: Option<String>,
    pub access: Access,
    /// The share of the training texts that would count as unknown, if not the model's own.
    pub strictness: Option<f64>,
    /// How many texts may wait for their topics.
    pub queue: usize,
    pub client_timeout: Duration,
    pub device: DeviceChoice,
    pub precision: Precision,
}

/// Serves until the process is told to stop. `on_ready` is given the server's URL.
pub fn run(options: ServeOptions, on_ready: &dyn Fn(&str)) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(HTTP_THREADS)
        .enable_all()
        .build()?;
    let _context = runtime.enter();
    // As a container's first process, it would never hear a signal that it has no handler for.
    let (mut signals, (stop, stopping)) = (StopSignals::catch()?, watch::channel(false));
    let is_ready = Arc::new(AtomicBool::new(false));
    let has_callers = is_ready.clone();
    runtime.spawn(async move {
        signals.next().await;
        if !has_callers.load(SeqCst) {
            exit_now(0);
        }
        tracing::info!("stopping once the open requests are answered");
        stop.send_replace(true);
        signals.next().await;
        tracing::warn!("stopping at once");
        exit_now(1)
    });
    let hardware = Hardware::claim(options.device, 0, 1)?;
    (hardware.warning.iter()).for_each(|warning| tracing::warn!("{warning}"));
    let ports = runtime.block_on(
        options
            .access
            .listen(&options.listen, options.monitor.as_deref()),
    )?;
    let tls = ports.identity.map(connections::tls).transpose()?;

    let files = FileSystem::default();
    let mut folder = ModelFolder::read(&options.model, &files)?;
    if folder.classifier.encoder.is_given() {
        let message = "this model was learnt from given vectors, and has no encoder to serve with";
        return Err(cctop_common::InputError::new(
            message,
            "use `cctop predict --vectors`, or move to an encoder with `cctop update --encoder`",
        )
        .into());
    }
    folder.classifier.head.set_strictness(options.strictness)?;
    folder.classifier.ranks = Some(MAX_RANKED);
    let mut predictor =
        Predictor::load(&folder.classifier, options.precision, &hardware, &|blob| {
            let file = folder.blobs.iter().find(|(digest, _)| *digest == blob);
            let (_, path) = file.context("the model lacks a file")?;
            let content = files.read(path);
            Ok((content.with_context(|| format!("cannot read `{}`", path.display()))?).into())
        })?;
    // A model that cannot predict fails here, and not at its first caller.
    predictor.predict(&["ready".into()], None)?;

    let (queue, batcher) = batching::queue(options.queue);
    let metrics = Arc::new(Metrics::new(folder.model.id));
    let service = Arc::new(Service {
        queue,
        body_reader: BodyReader::new(options.client_timeout),
        responses: Responses::new(&folder.model),
        metrics: metrics.clone(),
        answers_to_any_name: ports.token.is_set() || options.access.insecure,
        token: ports.token,
    });
    is_ready.store(true, SeqCst);
    let limit = Arc::new(ConnectionLimit::new(raise_file_limit()));
    let connections = |routes, tls| Connections {
        limit: limit.clone(),
        routes,
        tls,
        timeout: options.client_timeout,
        stopping: stopping.clone(),
    };
    if let Some(monitor) = ports.monitor {
        runtime.spawn(connections(routes::monitor(service.clone()), None).accept(monitor));
    }
    runtime.spawn(connections(routes::main(service), tls).accept(ports.main));
    tracing::info!(
        url = ports.url,
        model = folder.model.id.to_string(),
        topics = folder.model.topics.len(),
        device = hardware.name,
        monitor = ports.monitor_at,
        "listening"
    );
    on_ready(&ports.url);
    // The routes hold the queue, so this returns when the last connection has closed.
    batcher.run(
        |texts| predictor.predict(texts, None),
        |batch| metrics.count_batch(&batch),
    )
}
