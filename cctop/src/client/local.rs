//! Local mode: the real coordinator on a loopback port, real worker processes, and a store in the cache.

use std::path::PathBuf;
use std::process::{ExitStatus, Stdio};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Result, bail};
use cctop_common::cache::cache_folder;
use cctop_common::device::{DeviceChoice, DeviceReport, STORE_IS_LOST};
use cctop_common::duration::duration_from_environment;
use cctop_common::retry::BRIEFLY;
use cctop_common::store::{Objects, Store};
use cctop_common::{Context, InputError};
use cctop_coordinator::{Coordinator, CoordinatorOptions};
use cctop_proto::{Address, Token};
use tokio::net::TcpListener;
use tokio::runtime::Handle;
use tokio::task::AbortHandle;

use super::process::WorkerProcess;
use super::{LocalOptions, launcher, lock};

/// The environment variable for how long a store keeps things, and its default.
pub const KEEP: (&str, &str) = ("CCTOP_KEEP", "14d");
/// The environment variable for the time between checkpoints, and its default.
pub const CHECKPOINT_EVERY: (&str, &str) = ("CCTOP_CHECKPOINT_EVERY", "60s");

/// A receipt is an empty file, which lets a repeated command know its own output.
const RECEIPTS_KEPT: Duration = Duration::from_secs(400 * 24 * 3600);
const MAX_STARTS: usize = 3;

/// A coordinator and its workers, which end when this is dropped.
pub struct LocalCluster {
    pub address: Address,
    /// What the first worker says of its device.
    pub device: DeviceReport,
    options: LocalOptions,
    secret: String,
    store: PathBuf,
    count: usize,
    serving: AbortHandle,
    /// They are in the order of their local ranks.
    workers: Arc<Mutex<Vec<WorkerProcess>>>,
    /// The operation that hears what the workers write.
    listener: Arc<Mutex<Context>>,
}

impl LocalCluster {
    /// Returns once every worker has joined.
    pub fn start(options: &LocalOptions, runtime: &Handle, context: &Context) -> Result<Self> {
        let store = cache_folder()?.join("store");
        let secret = format!("{:032x}", rand::random::<u128>());
        let settings = CoordinatorOptions {
            store: Store {
                objects: Objects::in_cache(&store)?,
                keep: duration_from_environment(KEEP.0, KEEP.1)?,
            },
            log: Objects::in_memory(),
            retry_for: BRIEFLY,
            token: Token::new(&secret)?,
            identity: None,
            checkpoint_interval: duration_from_environment(CHECKPOINT_EVERY.0, CHECKPOINT_EVERY.1)?,
            takes_every_gpu: options.workers.is_some(),
        };
        let socket = runtime.block_on(TcpListener::bind("127.0.0.1:0"))?;
        let url = format!("http://{}", socket.local_addr()?);
        let address = Address::new(&url, settings.token.clone(), None)?;
        let coordinator = Arc::new(runtime.block_on(Coordinator::open(settings))?);
        let server = coordinator.clone();
        let receipts = cache_folder()?.join("receipts");
        runtime.spawn_blocking(move || remove_old_files(receipts));
        let serving = runtime.spawn(async move { server.serve(socket, None).await });

        let mut cluster = Self {
            address,
            device: DeviceReport::default(),
            options: options.clone(),
            secret,
            store,
            count: options.workers.unwrap_or(1).into(),
            serving: serving.abort_handle(),
            workers: Arc::default(),
            listener: Arc::new(Mutex::new(context.clone())),
        };
        let starting = context.cancel.defer(cluster.stopper())?;
        cluster.device = cluster.add_workers(context)?.remove(0);
        coordinator.set_worker_platform(&cluster.device.platform);
        // Only a worker can count the GPUs.
        if options.workers.is_none() && !matches!(options.device, DeviceChoice::Gpu(_)) {
            cluster.count = cluster.device.gpus.max(1);
            cluster.add_workers(context)?;
        }
        starting.dismiss()?;
        Ok(cluster)
    }

    /// From now on, what the workers write goes to this operation.
    pub fn report_to(&self, context: Context) {
        *lock(&self.listener) = context;
    }

    /// A function that ends the coordinator and the workers, from any thread.
    pub fn stopper(&self) -> impl FnOnce() + Send + use<> {
        let (serving, workers) = (self.serving.clone(), self.workers.clone());
        move || {
            serving.abort();
            lock(&workers).iter_mut().for_each(WorkerProcess::kill);
        }
    }

    /// Starts again each worker that has died. The coordinator fails a job that keeps killing them.
    pub fn replace_dead_workers(&self, context: &Context) -> Result<()> {
        for rank in 0..self.count {
            let Some(status) = lock(&self.workers)[rank].exit_status()? else {
                continue;
            };
            self.restart(rank, status, context)?;
            self.wait_until_ready(rank, context)?;
        }
        Ok(())
    }

    pub fn unusable_cache(&self) -> String {
        format!(
            "cannot use the cache in `{}`; make room on its disk, or set CCTOP_CACHE to another folder",
            self.store.display()
        )
    }

    /// Starts all the missing workers at once, and returns their reports.
    fn add_workers(&self, context: &Context) -> Result<Vec<DeviceReport>> {
        let ranks = lock(&self.workers).len()..self.count;
        for rank in ranks.clone() {
            let worker = self.spawn(rank)?;
            lock(&self.workers).push(worker);
        }
        (ranks.map(|rank| self.wait_until_ready(rank, context))).collect()
    }

    /// Waits for a worker's report, and replaces a worker that dies before it.
    fn wait_until_ready(&self, rank: usize, context: &Context) -> Result<DeviceReport> {
        let mut starts = 1;
        loop {
            let first_line = lock(&self.workers)[rank].first_line();
            if let Some(report) = first_line.wait()? {
                return Ok(serde_json::from_str(&report)?);
            }
            let status = lock(&self.workers)[rank].wait()?;
            if starts == MAX_STARTS {
                bail!("the worker could not start ({status})");
            }
            self.restart(rank, status, context)?;
            starts += 1;
        }
    }

    /// Replaces a worker that has ended, unless its `status` shows that the next would fail too.
    fn restart(&self, rank: usize, status: ExitStatus, context: &Context) -> Result<()> {
        context.cancel.check()?;
        match status.code() {
            Some(2) => Err(InputError::new(
                "the worker could not start",
                "see its message above",
            ))?,
            Some(STORE_IS_LOST) => bail!(self.unusable_cache()),
            _ => context.warn(format!("a worker ended ({status}); starting another")),
        }
        let worker = self.spawn(rank)?;
        lock(&self.workers)[rank] = worker;
        Ok(context.cancel.check()?)
    }

    fn spawn(&self, rank: usize) -> Result<WorkerProcess> {
        let mut command = launcher::worker_command(&self.options.worker_program)?;
        command
            .args(["--local", "--name", "worker"])
            .args(["--coordinator", &self.address.to_string()])
            .args(["--device", &self.options.device.to_string()])
            .args(["--workers", &self.count.to_string()])
            .arg("--store")
            .arg(&self.store)
            .env("CCTOP_TOKEN", &self.secret)
            .env_remove("CCTOP_TLS_CA")
            .env("NCCL_SOCKET_IFNAME", "lo")
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let listener = self.listener.clone();
        Ok(WorkerProcess::new(
            launcher::spawn(&mut command, rank)?,
            move |event| {
                let context = lock(&listener).clone();
                context.emit(event);
            },
        ))
    }
}

impl Drop for LocalCluster {
    fn drop(&mut self) {
        self.stopper()();
    }
}

fn remove_old_files(folder: PathBuf) {
    for file in folder.read_dir().into_iter().flatten().flatten() {
        let written = file.metadata().and_then(|file| file.modified());
        if written.is_ok_and(|time| time.elapsed().is_ok_and(|age| age > RECEIPTS_KEPT)) {
            std::fs::remove_file(file.path()).ok();
        }
    }
}
