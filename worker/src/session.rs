//! The worker's life with a coordinator: take a task, run it, report.

use std::panic::{AssertUnwindSafe, catch_unwind};

use anyhow::{Context, Result, anyhow};
use cctop_common::InputError;
use cctop_common::digest::json;
use cctop_common::store::Store;
use cctop_proto::report::News;
use cctop_proto::{Failure, HEARTBEAT_INTERVAL, Report, Token};
use tokio::runtime::Runtime;
use tokio::sync::mpsc;
use tokio_stream::StreamExt;
use tokio_stream::wrappers::{IntervalStream, UnboundedReceiverStream};

use crate::Hardware;
use crate::tasks::Workshop;

/// Works until the coordinator hangs up. Tensors stay on the calling thread, and heartbeats go out
/// from another, so a long task does not look like a death.
pub fn serve(coordinator: &str, token: Token, store: Store, hardware: Hardware) -> Result<()> {
    let runtime = Runtime::new()?;
    let (reports, outbox) = mpsc::unbounded_channel();
    let mut assignments = runtime.block_on(async {
        let mut client = cctop_proto::connect(coordinator, token)
            .await
            .with_context(|| format!("cannot reach the coordinator at {coordinator}"))?;
        let heartbeats = IntervalStream::new(tokio::time::interval(HEARTBEAT_INTERVAL))
            .map(|_| Report::default());
        anyhow::Ok(
            client
                .work(UnboundedReceiverStream::new(outbox).merge(heartbeats))
                .await?
                .into_inner(),
        )
    })?;
    let mut workshop = Workshop::new(store, runtime.handle().clone(), hardware);
    while let Some(assignment) = runtime.block_on(assignments.message())? {
        // If the stream has closed, the next wait for an assignment says so.
        let report = |news| {
            drop(reports.send(Report {
                key: assignment.key.clone(),
                news: Some(news),
            }))
        };
        let run = || {
            workshop.run(&serde_json::from_str(&assignment.task_json)?, &|progress| {
                report(News::Progress(progress))
            })
        };
        let outcome = catch_unwind(AssertUnwindSafe(run)).unwrap_or_else(|panic| {
            let message = panic
                .downcast_ref::<String>()
                .map(String::as_str)
                .or(panic.downcast_ref().copied());
            Err(anyhow!(
                "the worker failed: {}",
                message
                    .and_then(|message| message.lines().next())
                    .unwrap_or("for no stated reason")
            ))
        });
        report(match outcome {
            Ok(output) => News::OutputJson(json(&output)),
            Err(error) => News::Failure(failure(&error)),
        });
    }
    Ok(())
}

fn failure(error: &anyhow::Error) -> Failure {
    let input = InputError::within(error);
    Failure {
        message: format!("{error:#}"),
        hint: input.map(|input| input.hint.clone()).unwrap_or_default(),
        bad_input: input.is_some(),
    }
}
