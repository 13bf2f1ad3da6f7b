//! The hub's two calls that we need. The hf-hub crate sets no deadline, and stores a body whatever its status.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use reqwest::redirect::Policy;
use reqwest::{Method, Response, StatusCode};
use sha2::{Digest, Sha256};

use super::environment::{home, variable};
use cctop_common::model::is_plain_name;

const DEFAULT_ENDPOINT: &str = "https://huggingface.co";
/// How long the hub may say nothing.
const SILENCE: Duration = Duration::from_secs(20);
/// Between the tries of a call that may fare better.
const PAUSES: [Duration; 3] = [
    Duration::from_millis(200),
    Duration::from_secs(1),
    Duration::from_secs(3),
];
const MAX_REDIRECTS: usize = 10;

#[derive(Debug, thiserror::Error)]
pub enum HubError {
    #[error("the hub has no such model")]
    NotFound,
    #[error("the model is gated")]
    Gated,
    #[error("the hub answered {0}")]
    Refused(StatusCode),
    #[error("the hub timed out, after saying nothing for {} s", .0.as_secs())]
    Silent(Duration),
    /// The only kind that is worth another try.
    #[error("{0}")]
    Passing(String),
}

impl From<reqwest::Error> for HubError {
    fn from(error: reqwest::Error) -> Self {
        // The URL may be a signed one.
        Self::Passing(format!("{:#}", anyhow::Error::from(error.without_url())))
    }
}

/// A file as the hub describes it.
pub struct Remote {
    pub etag: String,
    commit: String,
    bytes: Option<u64>,
    url: String,
}

pub struct HubClient {
    /// Stops at the hub's own answer, whose headers describe the file.
    heads: reqwest::Client,
    bodies: reqwest::Client,
    model_url: String,
    token: Option<String>,
    /// How long the start of a file may take. A mirror may have to fetch all of it first.
    start_within: Duration,
}

impl HubClient {
    pub fn new(model: &str) -> Result<Self> {
        let builder =
            || reqwest::Client::builder().user_agent(concat!("cctop/", env!("CARGO_PKG_VERSION")));
        let endpoint = variable("HF_ENDPOINT").unwrap_or(DEFAULT_ENDPOINT.into());
        let seconds = variable("HF_HUB_DOWNLOAD_TIMEOUT").and_then(|text| text.parse().ok());
        Ok(Self {
            heads: builder().redirect(Policy::none()).build()?,
            bodies: builder().build()?,
            model_url: format!("{}/{model}", endpoint.trim_end_matches('/')),
            token: token(),
            start_within: seconds.map_or(SILENCE, Duration::from_secs),
        })
    }

    /// The commit that a revision stands for, if it has this small file.
    pub async fn commit_of(&self, revision: &str, file: &str) -> Result<Option<String>> {
        let wait = SILENCE.min(self.start_within);
        let remote = retrying(async || self.head(revision, file, wait).await).await?;
        Ok(remote.map(|remote| remote.commit))
    }

    pub async fn describe(&self, commit: &str, file: &str) -> Result<Option<Remote>> {
        retrying(async || self.head(commit, file, self.start_within).await).await
    }

    /// Succeeds once `path` has what the hub described, and that `is_sound`.
    pub async fn download(
        &self,
        remote: &Remote,
        path: &Path,
        is_sound: impl Fn() -> bool,
    ) -> Result<()> {
        retrying(async || {
            let (bytes, hash) = self.get(&remote.url, path).await?;
            // A large file's tag is its SHA-256.
            let is_right = remote.bytes.is_none_or(|expected| expected == bytes)
                && (remote.etag.len() != hash.len() || remote.etag == hash)
                && is_sound();
            let damaged = "what arrived is damaged, or is a proxy's page";
            anyhow::ensure!(is_right, HubError::Passing(damaged.into()));
            Ok(())
        })
        .await
    }

    async fn head(&self, revision: &str, file: &str, wait: Duration) -> Result<Option<Remote>> {
        let revision = revision.replace('/', "%2F");
        let url = format!("{}/resolve/{revision}/{file}", self.model_url);
        let mut response = self.send(Method::HEAD, &url, wait).await?;
        // A model that was renamed. Another host gets neither the token nor a say.
        for _ in 0..MAX_REDIRECTS {
            let moved = header(&response, "location")
                .filter(|_| header(&response, "x-linked-etag").is_none())
                .and_then(|location| response.url().join(location).ok())
                .filter(|moved| moved.origin() == response.url().origin());
            let Some(moved) = moved else { break };
            response = self.send(Method::HEAD, moved.as_str(), wait).await?;
        }
        let (status, header) = (response.status(), |name| header(&response, name));
        match (status, header("x-error-code")) {
            (_, Some("GatedRepo")) => return Err(HubError::Gated.into()),
            (StatusCode::NOT_FOUND, _) => return Ok(None),
            (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN, _) => {
                return Err(HubError::Refused(status).into());
            }
            _ if status.is_success() || status.is_redirection() => {}
            _ => return Err(answered(status).into()),
        }
        let etag = (header("x-linked-etag").or(header("etag")))
            .map(|etag| etag.trim_start_matches("W/").trim_matches('"'));
        let (etag, commit) = (etag.zip(header("x-repo-commit")))
            .filter(|(etag, commit)| is_plain_name(etag) && is_plain_name(commit))
            .context("the answer is not a hub's; check HF_ENDPOINT and any proxy")?;
        let own_length = header("content-length").filter(|_| status.is_success());
        Ok(Some(Remote {
            etag: etag.into(),
            commit: commit.into(),
            bytes: (header("x-linked-size").or(own_length)).and_then(|bytes| bytes.parse().ok()),
            url,
        }))
    }

    /// Returns the body's length and SHA-256.
    async fn get(&self, url: &str, path: &Path) -> Result<(u64, String)> {
        let mut response = self.send(Method::GET, url, self.start_within).await?;
        if response.status() != StatusCode::OK {
            return Err(answered(response.status()).into());
        }
        let unwritable = || format!("cannot write `{}`", path.display());
        let mut file = File::create(path).with_context(unwritable)?;
        let mut hash = Sha256::new();
        let stalled = |_| HubError::Passing("the download timed out".into());
        while let Some(chunk) =
            tokio::time::timeout(SILENCE.min(self.start_within), response.chunk())
                .await
                .map_err(stalled)?
                .map_err(HubError::from)?
        {
            hash.update(&chunk);
            file.write_all(&chunk).with_context(unwritable)?;
        }
        file.sync_all().with_context(unwritable)?;
        let hex = hash
            .finalize()
            .into_iter()
            .map(|byte| format!("{byte:02x}"));
        Ok((file.metadata()?.len(), hex.collect()))
    }

    async fn send(&self, method: Method, url: &str, wait: Duration) -> Result<Response, HubError> {
        let client = match method {
            Method::HEAD => &self.heads,
            _ => &self.bodies,
        };
        let mut request = client
            .request(method, url)
            .header("accept-encoding", "identity");
        if let Some(token) = &self.token {
            request = request.bearer_auth(token);
        }
        let answer = tokio::time::timeout(wait, request.send()).await;
        Ok(answer.map_err(|_| HubError::Silent(wait))??)
    }
}

async fn retrying<T>(call: impl AsyncFn() -> Result<T>) -> Result<T> {
    for pause in PAUSES {
        match call().await {
            Err(error) if matches!(error.downcast_ref(), Some(HubError::Passing(_))) => {
                tokio::time::sleep(pause).await;
            }
            done => return done,
        }
    }
    call().await
}

fn answered(status: StatusCode) -> HubError {
    HubError::Passing(format!("the hub or a proxy answered {status}"))
}

fn header<'a>(response: &'a Response, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}

/// From the environment, or from `hf auth login`.
fn token() -> Option<String> {
    if variable("HF_HUB_DISABLE_IMPLICIT_TOKEN").is_some() {
        return None;
    }
    let token = variable("HF_TOKEN").or_else(|| {
        let path = variable("HF_TOKEN_PATH").map(PathBuf::from);
        fs::read_to_string(path.or_else(|| Some(home()?.join("token")))?).ok()
    })?;
    Some(token.trim().to_owned()).filter(|token| !token.is_empty())
}
