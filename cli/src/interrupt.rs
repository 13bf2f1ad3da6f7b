//! On Ctrl-C or SIGTERM: stop the workers, remove what is half written, and exit.

use std::collections::BTreeMap;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use tokio::runtime::Runtime;
use tokio::signal::unix::{SignalKind, signal};

/// Runs the signal watcher, the local coordinator and every call to it.
pub static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| Runtime::new().expect("the system starts threads"));

type Action = Box<dyn FnOnce() + Send>;

static PENDING: Mutex<BTreeMap<u64, Action>> = Mutex::new(BTreeMap::new());

fn pending() -> MutexGuard<'static, BTreeMap<u64, Action>> {
    PENDING.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn watch() -> std::io::Result<()> {
    let _context = RUNTIME.enter();
    for kind in [SignalKind::interrupt(), SignalKind::terminate()] {
        let mut signals = signal(kind)?;
        RUNTIME.spawn(async move {
            signals.recv().await;
            // The lock is never released, so the main thread can start nothing new.
            let mut pending = pending();
            std::mem::take(&mut *pending)
                .into_values()
                .for_each(|action| action());
            eprintln!("\nInterrupted. The same command will carry on from where this one was.");
            std::process::exit(128 + kind.as_raw_value());
        });
    }
    Ok(())
}

/// Runs its action once: when it is dropped, or on an interrupt.
pub struct Cleanup(u64);

impl Cleanup {
    pub fn new(action: impl FnOnce() + Send + 'static) -> Self {
        let mut pending = pending();
        let key = pending.last_key_value().map_or(0, |(key, _)| key + 1);
        pending.insert(key, Box::new(action));
        Self(key)
    }
}

impl Drop for Cleanup {
    fn drop(&mut self) {
        let mut pending = pending();
        if let Some(action) = pending.remove(&self.0) {
            action();
        }
    }
}

/// An interrupt waits until `steps` are done.
pub fn undisturbed<T>(steps: impl FnOnce() -> T) -> T {
    let _held = pending();
    steps()
}
