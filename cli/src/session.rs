//! The client's side of a job: upload, submit, watch, fetch.

use std::io::Write;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use cctop_common::device::DeviceReport;
use cctop_common::digest::json;
use cctop_common::job::Job;
use cctop_common::task::Output;
use cctop_common::{Digest, InputError};
use cctop_proto::job_status::State;
use cctop_proto::{BlobId, Client, Failure, JobSpec};

use crate::interrupt::RUNTIME;
use crate::local::{Cluster, Hardware};
use crate::parcel::Parcel;
use crate::progress::Progress;

/// How long a job may be quiet before we look after its workers.
const PATIENCE: Duration = Duration::from_millis(500);

pub struct Session {
    pub device: DeviceReport,
    client: Client,
    cluster: Cluster,
}

impl Session {
    pub fn start(hardware: &Hardware) -> Result<Self> {
        let (cluster, device) = Cluster::start(hardware)?;
        let client = RUNTIME.block_on(cctop_proto::connect(&cluster.url, cluster.token()))?;
        Ok(Self {
            device,
            client,
            cluster,
        })
    }

    /// The outputs of the job's last stage.
    pub fn run(&mut self, job: &Job, inputs: &Parcel) -> Result<Vec<Output>> {
        self.upload(inputs)?;
        RUNTIME.block_on(async {
            let id = self
                .client
                .submit(JobSpec {
                    job_json: json(job),
                })
                .await
                .map_err(refused)?
                .into_inner();
            let mut statuses = self.client.watch(id).await.map_err(refused)?.into_inner();
            let mut progress = Progress::default();
            loop {
                self.cluster.replace_dead_workers()?;
                let Ok(status) = tokio::time::timeout(PATIENCE, statuses.message()).await else {
                    progress.tick();
                    continue;
                };
                match status
                    .map_err(refused)?
                    .and_then(|status| status.state)
                    .context("the coordinator hung up")?
                {
                    State::Running(running) => progress.show(running),
                    State::Failure(failure) => return Err(failed(failure)),
                    State::OutputsJson(outputs) => {
                        progress.finish_stage();
                        return Ok(serde_json::from_str(&outputs)?);
                    }
                }
            }
        })
    }

    pub fn fetch_into(&mut self, blob: Digest, out: &mut impl Write) -> Result<()> {
        RUNTIME.block_on(async {
            let mut chunks = self
                .client
                .get_blob(blob_id(blob))
                .await
                .map_err(refused)?
                .into_inner();
            while let Some(chunk) = chunks.message().await.map_err(refused)? {
                out.write_all(&chunk.data)?;
            }
            Ok(())
        })
    }

    pub fn fetch(&mut self, blob: Digest) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.fetch_into(blob, &mut bytes)?;
        Ok(bytes)
    }

    fn upload(&mut self, inputs: &Parcel) -> Result<()> {
        RUNTIME.block_on(async {
            for (digest, read) in inputs.blobs() {
                if !self
                    .client
                    .has_blob(blob_id(digest))
                    .await
                    .map_err(refused)?
                    .get_ref()
                    .present
                {
                    let stored = self
                        .client
                        .put_blob(tokio_stream::iter(cctop_proto::chunks(read()?.into())))
                        .await
                        .map_err(refused)?;
                    ensure!(
                        *stored.get_ref() == blob_id(digest),
                        "an input changed while it was being read"
                    );
                }
            }
            Ok(())
        })
    }
}

fn blob_id(digest: Digest) -> BlobId {
    BlobId {
        digest: digest.to_string(),
    }
}

fn refused(status: tonic::Status) -> anyhow::Error {
    anyhow!("the coordinator answered: {}", status.message())
}

fn failed(failure: Failure) -> anyhow::Error {
    match failure {
        Failure {
            message,
            hint,
            bad_input: true,
        } => InputError::new(message, hint).into(),
        Failure { message, hint, .. } if hint.is_empty() => anyhow!(message),
        Failure { message, hint, .. } => anyhow!("{message}; {hint}"),
    }
}
