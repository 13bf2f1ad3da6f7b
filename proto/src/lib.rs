//! The gRPC contract between clients, the coordinator and workers.

use std::time::Duration;

use tonic::metadata::{Ascii, MetadataValue};
use tonic::service::{Interceptor, interceptor::InterceptedService};
use tonic::transport::{Channel, Endpoint};
use tonic::{Request, Status};

tonic::include_proto!("cctop.v1");

/// Blobs travel in chunks well under gRPC's default message limit.
const CHUNK_BYTES: usize = 1 << 20;
/// A job or its outputs list every shard, which can outgrow that default.
pub const MAX_MESSAGE_BYTES: usize = 64 << 20;
pub const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(2);

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const AUTHORIZATION: &str = "authorization";

pub type Client = coordinator_client::CoordinatorClient<InterceptedService<Channel, Token>>;

/// The shared secret that admits a client or a worker.
#[derive(Clone)]
pub struct Token(MetadataValue<Ascii>);

impl Token {
    pub fn new(secret: &str) -> Result<Self, tonic::metadata::errors::InvalidMetadataValue> {
        let mut value: MetadataValue<Ascii> = format!("Bearer {secret}").parse()?;
        value.set_sensitive(true);
        Ok(Self(value))
    }

    /// Takes the same time wherever the first difference lies.
    pub fn admits<T>(&self, request: &Request<T>) -> bool {
        request.metadata().get(AUTHORIZATION).is_some_and(|given| {
            constant_time_eq::constant_time_eq(given.as_bytes(), self.0.as_bytes())
        })
    }
}

impl Interceptor for Token {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        request.metadata_mut().insert(AUTHORIZATION, self.0.clone());
        Ok(request)
    }
}

pub async fn connect(url: &str, token: Token) -> Result<Client, tonic::transport::Error> {
    let channel = Endpoint::from_shared(url.to_owned())?
        .connect_timeout(CONNECT_TIMEOUT)
        .connect()
        .await?;
    Ok(
        coordinator_client::CoordinatorClient::with_interceptor(channel, token)
            .max_decoding_message_size(MAX_MESSAGE_BYTES),
    )
}

pub fn chunks(mut blob: prost::bytes::Bytes) -> impl Iterator<Item = Chunk> {
    std::iter::from_fn(move || {
        let data = blob.split_to(blob.len().min(CHUNK_BYTES));
        (!data.is_empty()).then_some(Chunk { data })
    })
}
