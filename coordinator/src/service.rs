//! The gRPC service: it checks and decodes messages, and leaves every decision to the state machine.

use std::fmt::Display;

use cctop_common::Digest;
use cctop_common::store::Store;
use cctop_proto::coordinator_server::{Coordinator, CoordinatorServer};
use cctop_proto::job_status::State;
use cctop_proto::report::News;
use cctop_proto::{
    Assignment, BlobId, Chunk, HasBlobReply, JobId, JobSpec, JobStatus, MAX_MESSAGE_BYTES, Report,
    Token,
};
use futures::stream::{self, BoxStream, StreamExt};
use tokio::net::TcpListener;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::{Server, server::TcpIncoming};
use tonic::{Request, Response, Status, Streaming};

use crate::driver::Driver;
use crate::state::{Event, WorkerId};

/// Above the largest supported encoder's weights.
const MAX_BLOB_BYTES: usize = 4 << 30;

type Reply<T> = Result<Response<T>, Status>;
type Replies<T> = BoxStream<'static, Result<T, Status>>;

/// Serves clients and workers that know the token, until the future is dropped.
pub async fn serve(listener: TcpListener, store: Store, token: Token) -> anyhow::Result<()> {
    let driver = Driver::new(store);
    let service = CoordinatorServer::new(Service(driver.clone()))
        .max_decoding_message_size(MAX_MESSAGE_BYTES);
    let guarded = InterceptedService::new(service, move |request: Request<()>| {
        match token.admits(&request) {
            true => Ok(request),
            false => Err(Status::unauthenticated("the token is missing or wrong")),
        }
    });
    let incoming = TcpIncoming::from(listener).with_nodelay(Some(true));
    tokio::select! {
        served = Server::builder().serve_with_incoming(guarded, incoming) => Ok(served?),
        never = driver.keep_time() => never,
    }
}

struct Service(Driver);

#[tonic::async_trait]
impl Coordinator for Service {
    type GetBlobStream = Replies<Chunk>;
    type WatchStream = Replies<JobStatus>;
    type WorkStream = Replies<Assignment>;

    async fn has_blob(&self, request: Request<BlobId>) -> Reply<HasBlobReply> {
        let present = self
            .0
            .store
            .has(digest(&request.get_ref().digest)?)
            .await
            .map_err(internal)?;
        Ok(HasBlobReply { present }.into())
    }

    async fn put_blob(&self, request: Request<Streaming<Chunk>>) -> Reply<BlobId> {
        let (mut chunks, mut blob) = (request.into_inner(), Vec::new());
        while let Some(chunk) = chunks.message().await? {
            if blob.len() + chunk.data.len() > MAX_BLOB_BYTES {
                return Err(Status::out_of_range(format!(
                    "a blob may hold {} GiB",
                    MAX_BLOB_BYTES >> 30
                )));
            }
            blob.extend_from_slice(&chunk.data);
        }
        let digest = self.0.store.put(blob.into()).await.map_err(internal)?;
        Ok(BlobId {
            digest: digest.to_string(),
        }
        .into())
    }

    async fn get_blob(&self, request: Request<BlobId>) -> Reply<Self::GetBlobStream> {
        let blob = self
            .0
            .store
            .get(digest(&request.get_ref().digest)?)
            .await
            .map_err(internal)?;
        Ok(stream::iter(cctop_proto::chunks(blob).map(Ok))
            .boxed()
            .into())
    }

    async fn submit(&self, request: Request<JobSpec>) -> Reply<JobId> {
        let job = serde_json::from_str(&request.get_ref().job_json).map_err(invalid)?;
        Ok(JobId {
            id: self.0.submit(job).to_string(),
        }
        .into())
    }

    async fn watch(&self, request: Request<JobId>) -> Reply<Self::WatchStream> {
        let mut statuses = self
            .0
            .watch(digest(&request.get_ref().id)?)
            .ok_or_else(|| Status::not_found("there is no such job"))?;
        statuses.mark_changed();
        let until_the_end = stream::unfold(Some(statuses), |statuses| async {
            let mut statuses = statuses?;
            statuses.changed().await.ok()?;
            let status = statuses.borrow_and_update().clone();
            let running = matches!(status.state, Some(State::Running(_)));
            Some((Ok(status), running.then_some(statuses)))
        });
        Ok(until_the_end.boxed().into())
    }

    async fn work(&self, request: Request<Streaming<Report>>) -> Reply<Self::WorkStream> {
        let (driver, mut reports) = (self.0.clone(), request.into_inner());
        let (worker, assignments) = driver.admit();
        tokio::spawn(async move {
            while let Ok(Some(report)) = reports.message().await {
                match event(worker, report) {
                    Ok(event) => driver.send(event),
                    Err(error) => {
                        tracing::warn!(worker, %error, "dismissed a worker for a malformed report");
                        break;
                    }
                }
            }
            driver.release(worker);
        });
        Ok(UnboundedReceiverStream::new(assignments)
            .map(Ok)
            .boxed()
            .into())
    }
}

fn event(worker: WorkerId, report: Report) -> anyhow::Result<Event> {
    let Some(news) = report.news else {
        return Ok(Event::Heartbeat(worker));
    };
    let key = report.key.parse()?;
    Ok(match news {
        News::Progress(progress) => Event::Progressed(worker, key, progress),
        News::OutputJson(output) => Event::Ended(worker, key, Ok(serde_json::from_str(&output)?)),
        News::Failure(failure) => Event::Ended(worker, key, Err(failure)),
    })
}

fn digest(hex: &str) -> Result<Digest, Status> {
    hex.parse().map_err(invalid)
}

fn invalid(error: impl Display) -> Status {
    Status::invalid_argument(error.to_string())
}

fn internal(error: anyhow::Error) -> Status {
    Status::internal(format!("{error:#}"))
}
