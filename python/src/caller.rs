//! Runs an operation on a thread of its own, while the calling thread waits without the GIL.
//!
//! Only the calling thread runs Python. So Ctrl-C, warnings and a notebook's output behave as in any other call.

use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::Duration;

use anyhow::Result;
use cctop::{CancelToken, Cancelled, Context, Event};
use pyo3::prelude::*;
use serde_json::{Value, json};

use crate::errors;

const SIGNAL_INTERVAL: Duration = Duration::from_millis(50);

/// An operation's way to the listener, which takes a message as JSON and replies as JSON.
#[derive(Clone)]
pub struct Caller(Sender<Message>);

enum Message {
    ToListener(Value, Option<Sender<String>>),
    Done,
}

impl Caller {
    pub fn tell(&self, message: Value) {
        self.0.send(Message::ToListener(message, None)).ok();
    }

    pub fn ask(&self, message: Value) -> Result<Value> {
        let (sender, reply) = mpsc::channel();
        self.0.send(Message::ToListener(message, Some(sender))).ok();
        Ok(serde_json::from_str(&reply.recv().map_err(|_| Cancelled)?)?)
    }

    fn report(&self, event: Event) {
        self.tell(match event {
            Event::Info(text) | Event::WorkerOutput(text) => json!({"kind": "info", "text": text}),
            Event::Warning(text) => json!({"kind": "warning", "text": text}),
            Event::Progress(at) => json!({
                "kind": "progress", "title": at.title, "unit": at.unit, "done": at.done, "total": at.total, "waiting": at.waiting,
            }),
            Event::JobEnded { .. } => json!({"kind": "ended"}),
            _ => return,
        });
    }
}

/// Says that the operation has ended, even by a panic.
struct Ending(Caller);

impl Drop for Ending {
    fn drop(&mut self) {
        self.0.0.send(Message::Done).ok();
    }
}

/// An exception from a signal or from the listener cancels the operation, and is raised once its workers have ended.
pub fn call<T: Send + 'static>(
    listener: &Bound<PyAny>,
    cancel: CancelToken,
    operation: impl FnOnce(&Context, &Caller) -> Result<T> + Send + 'static,
) -> PyResult<T> {
    let (py, (sender, mut messages)) = (listener.py(), mpsc::channel());
    let (caller, ending) = (Caller(sender.clone()), Ending(Caller(sender)));
    let mut context = Context::new(move |event| caller.report(event));
    context.cancel = cancel.clone();
    let thread = std::thread::Builder::new()
        .stack_size(8 << 20)
        .spawn(move || {
            let ending = ending;
            operation(&context, &ending.0)
        })?;
    let mut listen = || loop {
        py.check_signals()?;
        let messages = &mut messages;
        match py.detach(move || messages.recv_timeout(SIGNAL_INTERVAL)) {
            Ok(Message::ToListener(message, reply_to)) => {
                let reply: String = listener.call1((message.to_string(),))?.extract()?;
                reply_to.map(|sender| sender.send(reply));
            }
            Err(RecvTimeoutError::Timeout) => {}
            Ok(Message::Done) | Err(RecvTimeoutError::Disconnected) => return PyResult::Ok(()),
        }
    };
    let listened = listen();
    drop(messages);
    let ended = py.detach(|| {
        if listened.is_err() {
            cancel.cancel();
        }
        thread.join()
    });
    listened?;
    ended
        .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        .map_err(errors::to_python)
}
