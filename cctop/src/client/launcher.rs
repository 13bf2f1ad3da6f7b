//! Starts `cctop-worker` with the environment that libtorch needs.

use crate::llm::KEY_VARIABLES;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result};

use super::libtorch;

/// The file name of the worker's program.
pub const WORKER_PROGRAM: &str = "cctop-worker";

/// Settings that libtorch's libraries take only from the environment, some of them before `main`.
const LIBTORCH_DEFAULTS: [(&str, &str); 5] = [
    // Threads would spin for milliseconds after each operator, which makes a step ten times slower as
    // soon as another program wants a core.
    ("GOMP_SPINCOUNT", "2000"),
    // Two caches of compiled products, keyed by shape. Packed batches seldom repeat one, and the usual
    // 1,024 entries fragment the heap by a gigabyte or more.
    ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "32"),
    ("LRU_CACHE_CAPACITY", "32"),
    // NCCL's errors name only a kind, and its warnings say why.
    ("NCCL_DEBUG", "WARN"),
    // Aborting waits for a communicator that is still connecting, by default for half an hour.
    ("TORCH_NCCL_NONBLOCKING_TIMEOUT", "120"),
];

/// These replace the environment's. Left alone, c10d ends every survivor of a dead peer.
const NCCL_SETTINGS: [(&str, &str); 4] = [
    ("TORCH_NCCL_BLOCKING_WAIT", "1"),
    ("TORCH_NCCL_ASYNC_ERROR_HANDLING", "0"),
    ("TORCH_NCCL_ENABLE_MONITORING", "0"),
    // So that connecting ends after the timeout above.
    ("TORCH_NCCL_USE_COMM_NONBLOCKING", "1"),
];

/// The command that runs the `worker` program, with no arguments yet.
pub fn worker_command(worker: &Path) -> Result<Command> {
    let mut command = Command::new(worker);
    command.envs(libtorch::search_path_for(worker)?.map(|path| (libtorch::SEARCH_PATH, path)));
    command.envs(
        LIBTORCH_DEFAULTS
            .into_iter()
            .filter(|(name, _)| std::env::var_os(name).is_none()),
    );
    command.envs(NCCL_SETTINGS);
    KEY_VARIABLES
        .iter()
        .for_each(|(name, _)| _ = command.env_remove(name));
    Ok(command)
}

/// Starts a worker that ends when this process does.
pub fn spawn(command: &mut Command, local_rank: usize) -> Result<Child> {
    command
        .args(["--exit-with-stdin", "--place", &local_rank.to_string()])
        .stdin(Stdio::piped());
    // Its own process group keeps the terminal's Ctrl-C from reaching it twice.
    command
        .process_group(0)
        .spawn()
        .with_context(|| format!("cannot start `{}`", command.get_program().display()))
}
