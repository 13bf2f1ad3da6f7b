//! The worker's life: find the coordinator, run its tasks, and find it again when it has gone.

use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};
use cctop_common::digest::json;
use cctop_common::job::task::Task;
use cctop_common::retry::BRIEFLY;
use cctop_common::store::{Objects, Store, StoreError};
use cctop_common::{Digest, InputError};
use cctop_proto::assignment::Order;
use cctop_proto::report::News;
use cctop_proto::{Address, Failure, Hello, Nothing, Report};
use tokio::runtime::Runtime;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc::WeakUnboundedSender;
use tokio::sync::watch;

use crate::ffi::catch_panic;
use crate::link::{Interruption, Link, log};
use crate::tasks::{CachedTrainer, TaskRunner};
use crate::{BrokenCapture, Hardware, exit_now};

const RETRY_INTERVAL: Duration = Duration::from_millis(500);
const WELCOME_WITHIN: Duration = Duration::from_secs(15);

pub struct WorkerOptions {
    pub coordinator: Address,
    /// By default, the host's name and the process's id.
    pub name: Option<String>,
    /// By default, the one that the coordinator names.
    pub store: Option<String>,
    /// Whether that is the cache of a local command.
    pub store_is_cache: bool,
    /// Where other ranks reach this worker. By default, its address towards the coordinator.
    pub address: Option<IpAddr>,
    /// How long a failing call to the store is repeated.
    pub retry_for: Duration,
}

/// Works until SIGTERM, and then until the coordinator lets it go. `on_link` hears when it is connected.
pub fn work(
    runtime: &Runtime,
    settings: WorkerOptions,
    hardware: Hardware,
    on_link: &mut dyn FnMut(bool),
) -> Result<()> {
    let host = gethostname::gethostname();
    let name = settings
        .name
        .clone()
        .unwrap_or_else(|| format!("{}-{}", host.display(), std::process::id()));
    let hello = Hello {
        name: name.clone(),
        version: env!("CARGO_PKG_VERSION").into(),
        build: Digest::of_program()?.short(),
        device: hardware.name.clone(),
        gpu: hardware.device.is_cuda(),
        holding: String::new(),
        gpu_id: hardware.gpu_id.clone(),
        host: host.display().to_string(),
    };
    let (present_link, links) = watch::channel(None);
    let is_leaving = hear_eviction(runtime, name.clone(), links)?;
    let (mut epoch, mut cached_trainer, mut last_complaint) =
        (0, None::<CachedTrainer>, String::new());
    while !is_leaving.load(SeqCst) {
        let hello = Hello {
            holding: cached_trainer
                .as_ref()
                .map(|cached_trainer| cached_trainer.task.clone())
                .unwrap_or_default(),
            ..hello.clone()
        };
        let (link, store) = match runtime.block_on(join(&settings, hello, &mut epoch)) {
            Ok(joined) => joined,
            Err(error) if InputError::within(&error).is_some() => return Err(error),
            Err(error) => {
                let cause = error.root_cause().to_string();
                if cause != last_complaint {
                    tracing::warn!(
                        worker = name,
                        cause,
                        "cannot join {}; trying again",
                        settings.coordinator
                    );
                    last_complaint = cause;
                }
                std::thread::sleep(RETRY_INTERVAL);
                continue;
            }
        };
        tracing::info!(
            worker = name,
            epoch,
            device = hardware.name,
            "joined {}",
            settings.coordinator
        );
        last_complaint.clear();
        present_link.send_replace(Some(link.reports.downgrade()));
        on_link(true);

        if let Some(refusal) = runtime.block_on(refusal(&store)) {
            return Err(resign(&link, refusal));
        }
        let mut runner = TaskRunner::new(store, runtime.handle().clone(), hardware.clone());
        runner.cached_trainer = cached_trainer;
        run_tasks(&mut runner, &link)?;
        cached_trainer = runner.cached_trainer;
        tracing::info!(worker = name, "the coordinator hung up");
        on_link(false);
    }
    Ok(())
}

async fn join(settings: &WorkerOptions, hello: Hello, epoch: &mut u64) -> Result<(Link, Store)> {
    let opened = tokio::time::timeout(
        WELCOME_WITHIN,
        Link::open(&settings.coordinator, hello, settings.address),
    );
    let (link, welcome) =
        opened
            .await?
            .map_err(|error| match error.downcast_ref::<tonic::Status>() {
                Some(status) if status.code() == tonic::Code::Unauthenticated => {
                    InputError::new(status.message(), "set CCTOP_TOKEN to the coordinator's").into()
                }
                _ => error,
            })?;
    ensure!(
        welcome.epoch >= *epoch,
        "its epoch {} is older than {epoch}; if its store was replaced, restart this worker",
        welcome.epoch
    );
    *epoch = welcome.epoch;
    let objects = match &settings.store {
        Some(folder) if settings.store_is_cache => Objects::in_cache(folder.as_ref())?,
        Some(location) => Objects::open(location)?,
        None => Objects::open_existing(&welcome.store_url)?,
    };
    let objects = objects.retrying_for(settings.retry_for);
    link.store.get_or_init(|| objects.clone());
    Ok((link, Store::new(objects)))
}

/// Shows wrong keys at the start, and not at the first job. An outage is left for the tasks to wait out.
async fn refusal(store: &Store) -> Option<anyhow::Error> {
    let answer = tokio::time::timeout(2 * BRIEFLY, store.probe()).await;
    let error = answer.ok()?.err()?;
    StoreError::within(&error)?.is_refusal.then_some(error)
}

/// Hands any task back, and waits to be let go. The fault is this worker's, so it must not count against the task.
fn resign(link: &Link, error: anyhow::Error) -> anyhow::Error {
    link.report(News::Leaving(Nothing {}));
    loop {
        if !link.task().key.is_empty() {
            link.report(News::Warning(format!("{error:#}")));
            link.report(News::Released(Nothing {}));
        }
        loop {
            match link.wait() {
                Ok(Some(Order::TaskJson(_))) => break,
                Ok(_) => {}
                Err(_) => return error,
            }
        }
    }
}

/// Until the coordinator hangs up.
fn run_tasks(runner: &mut TaskRunner, link: &Link) -> Result<()> {
    while let Ok(order) = link.wait() {
        // Any other order is for a task that has ended.
        let Some(Order::TaskJson(task)) = order else {
            continue;
        };
        let outcome = catch_panic(|| {
            let task: Task = serde_json::from_str(&task)?;
            log!(debug, link, kind = task.kind(), "took a task");
            runner.run(&task, link)
        });
        let error = match outcome.unwrap_or_else(|panic| Err(anyhow!("the worker failed: {panic}")))
        {
            Ok(output) => {
                link.report(News::OutputJson(json(&output)));
                continue;
            }
            Err(error) => error,
        };
        match error.downcast_ref() {
            Some(Interruption::HungUp) => break,
            Some(Interruption::Released) => link.report(News::Released(Nothing {})),
            None if error.is::<BrokenCapture>() => return Err(error),
            None if StoreError::within(&error).is_some() => return Err(resign(link, error)),
            None => {
                let failure = Failure::new(
                    &error,
                    InputError::within(&error).map(|input| input.hint.as_str()),
                );
                log!(warn, link, cause = failure.message, "a task failed");
                // Such an error stays with the process, and would fail every job in the queue.
                if failure.message.contains("CUDA error") {
                    bail!("{}", failure.message);
                }
                link.report(News::Failure(failure));
            }
        }
    }
    Ok(())
}

/// At the first SIGTERM or Ctrl-C, tells the coordinator, which hangs up when the worker can go at no loss.
/// Without a coordinator, or at a second signal, the process ends at once.
///
/// A parent passes a stop on as SIGUSR1, which is never a second signal: systemd and Slurm signal both processes.
fn hear_eviction(
    runtime: &Runtime,
    worker: String,
    links: watch::Receiver<Option<WeakUnboundedSender<Report>>>,
) -> Result<Arc<AtomicBool>> {
    let _context = runtime.enter();
    let (mut terminate, mut interrupt, mut passed_on) = (
        signal(SignalKind::terminate())?,
        signal(SignalKind::interrupt())?,
        signal(SignalKind::user_defined1())?,
    );
    let is_leaving = Arc::new(AtomicBool::new(false));
    let told = is_leaving.clone();
    runtime.spawn(async move {
        let mut signals = 0;
        loop {
            signals += tokio::select! {
                _ = terminate.recv() => 1,
                _ = interrupt.recv() => 1,
                _ = passed_on.recv() => 0,
            };
            if signals > 1 {
                exit_now(1);
            } else if told.swap(true, SeqCst) {
                continue;
            }
            tracing::info!(worker, "leaving");
            let Some(reports) = links
                .borrow()
                .as_ref()
                .and_then(WeakUnboundedSender::upgrade)
            else {
                exit_now(0)
            };
            reports
                .send(Report {
                    news: Some(News::Leaving(Nothing {})),
                    ..Report::default()
                })
                .ok();
        }
    });
    Ok(is_leaving)
}
