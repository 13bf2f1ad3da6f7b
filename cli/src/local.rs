//! Local mode: the real coordinator on a loopback port, real worker processes, and a store in the cache.

use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, bail};
use cctop_common::InputError;
use cctop_common::device::{DeviceChoice, DeviceReport};
use cctop_common::store::Store;
use cctop_proto::Token;
use tokio::net::TcpListener;

use crate::interrupt::{Cleanup, RUNTIME};

const MOST_WORKERS: i64 = 64;

/// Settings that libtorch's libraries take only from the environment, some of them before `main`.
const LIBTORCH_DEFAULTS: [(&str, &str); 3] = [
    // Threads would spin for milliseconds after each operator, which makes a step ten times slower as
    // soon as another program wants a core.
    ("GOMP_SPINCOUNT", "2000"),
    // Two caches of compiled products, keyed by shape. Packed batches seldom repeat one, and the usual
    // 1,024 entries fragment the heap by a gigabyte or more.
    ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "32"),
    ("LRU_CACHE_CAPACITY", "32"),
];

#[derive(clap::Args, Clone)]
#[command(next_help_heading = "Hardware")]
pub struct Hardware {
    /// auto, cpu, cuda or cuda:N
    #[arg(long, default_value_t)]
    device: DeviceChoice,
    /// Worker processes [default: one for each GPU, or one on the CPU]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=MOST_WORKERS))]
    workers: Option<u16>,
}

pub fn cache_folder() -> Result<PathBuf> {
    let chosen = std::env::var_os("CCTOP_CACHE")
        .filter(|path| !path.is_empty())
        .map(PathBuf::from);
    let folder = chosen
        .or_else(|| Some(dirs::cache_dir()?.join("cctop")))
        .context("there is no cache folder; set CCTOP_CACHE")?;
    // It holds the user's texts.
    let mut builder = std::fs::DirBuilder::new();
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700)
        .recursive(true)
        .create(&folder)
        .map_err(|error| {
            InputError::new(
                format!(
                    "cannot make the cache folder `{}`: {error}",
                    folder.display()
                ),
                "set CCTOP_CACHE to a folder that you can write to",
            )
        })?;
    Ok(folder)
}

pub struct Cluster {
    pub url: String,
    secret: String,
    store: PathBuf,
    device: DeviceChoice,
    count: usize,
    workers: Arc<Mutex<Vec<Child>>>,
    _stop_workers: Cleanup,
}

impl Cluster {
    /// Returns once every worker has its device, with what the first says of its own.
    pub fn start(hardware: &Hardware) -> Result<(Self, DeviceReport)> {
        let listener = RUNTIME.block_on(TcpListener::bind("127.0.0.1:0"))?;
        let workers = Arc::new(Mutex::new(Vec::<Child>::new()));
        let to_stop = workers.clone();
        let mut cluster = Self {
            url: format!("http://{}", listener.local_addr()?),
            secret: format!("{:032x}", rand::random::<u128>()),
            store: cache_folder()?.join("store"),
            device: hardware.device,
            count: hardware.workers.unwrap_or(1).into(),
            workers,
            _stop_workers: Cleanup::new(move || {
                for mut worker in to_stop.lock().expect("no holder panics").drain(..) {
                    worker.kill().and_then(|()| worker.wait()).ok();
                }
            }),
        };
        RUNTIME.spawn(cctop_coordinator::serve(
            listener,
            Store::in_folder(&cluster.store)?,
            cluster.token(),
        ));

        // Only a worker can count the GPUs.
        let (first, report) = ready(cluster.spawn(0)?)?;
        cluster.workers().push(first);
        if hardware.workers.is_none() && !matches!(hardware.device, DeviceChoice::Gpu(_)) {
            cluster.count = report.gpus.max(1);
        }
        for worker in (1..cluster.count)
            .map(|place| cluster.spawn(place))
            .collect::<Result<Vec<_>>>()?
        {
            let (worker, _) = ready(worker)?;
            cluster.workers().push(worker);
        }
        Ok((cluster, report))
    }

    pub fn token(&self) -> Token {
        Token::new(&self.secret).expect("hexadecimal is a valid header")
    }

    /// Starts again each worker that has died. The coordinator fails a job that keeps killing them.
    pub fn replace_dead_workers(&self) -> Result<()> {
        for (place, worker) in self.workers().iter_mut().enumerate() {
            if let Some(status) = worker.try_wait()? {
                eprintln!("warning: a worker ended ({status}); starting another");
                *worker = ready(self.spawn(place)?)?.0;
            }
        }
        Ok(())
    }

    fn workers(&self) -> std::sync::MutexGuard<'_, Vec<Child>> {
        self.workers.lock().expect("no holder panics")
    }

    fn spawn(&self, place: usize) -> Result<Child> {
        // An installer links to this program, and the worker lies beside the real file.
        let program = std::env::current_exe()?
            .canonicalize()?
            .with_file_name("cctop-worker");
        let mut command = Command::new(&program);
        command.args([
            "--coordinator",
            &self.url,
            "--device",
            &self.device.to_string(),
            "--exit-with-stdin",
        ]);
        command
            .args([
                "--place",
                &place.to_string(),
                "--workers",
                &self.count.to_string(),
            ])
            .arg("--store")
            .arg(&self.store);
        command.envs(
            LIBTORCH_DEFAULTS
                .into_iter()
                .filter(|(name, _)| std::env::var_os(name).is_none()),
        );
        // Its own process group keeps the terminal's Ctrl-C from looking like a crash.
        command
            .env("CCTOP_TOKEN", &self.secret)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .process_group(0);
        command
            .spawn()
            .with_context(|| format!("cannot start `{}`", program.display()))
    }
}

fn ready(mut worker: Child) -> Result<(Child, DeviceReport)> {
    let mut line = String::new();
    BufReader::new(worker.stdout.as_mut().expect("it is piped")).read_line(&mut line)?;
    if line.is_empty() {
        let status = worker.wait()?;
        if status.code() == Some(2) {
            return Err(
                InputError::new("the worker could not start", "see its message above").into(),
            );
        }
        bail!("the worker could not start ({status})");
    }
    Ok((worker, serde_json::from_str(&line)?))
}
