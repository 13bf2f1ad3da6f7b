//! From a request's body to its texts, within limits of size and time.

use cctop_common::model::MAX_RANKED;
use std::fmt;
use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::http::StatusCode;
use cctop_common::error::excerpt;
use cctop_common::text::normalize_text;
use futures::TryStreamExt;
use serde::de::{IgnoredAny, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use tokio::sync::Semaphore;

use super::refusal::Refusal;

const MAX_TEXTS: usize = 10_000;
const MAX_MEBIBYTES: usize = 8;
const MAX_BYTES: usize = MAX_MEBIBYTES << 20;
/// Of all the bodies that are arriving at once.
const MAX_BYTES_ARRIVING: usize = 16 * MAX_BYTES;

pub struct BodyReader {
    arriving: Semaphore,
    timeout: Duration,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object")]
pub struct Request {
    /// They are tidy, as those of a file are.
    #[serde(deserialize_with = "first_texts")]
    pub texts: Vec<String>,
    /// How many topics to rank for each.
    #[serde(default)]
    pub top: usize,
    /// Whether to name all the topics that apply.
    #[serde(default)]
    pub multi: bool,
}

impl BodyReader {
    pub fn new(timeout: Duration) -> Self {
        Self {
            arriving: Semaphore::new(MAX_BYTES_ARRIVING),
            timeout,
        }
    }

    pub async fn request(&self, body: Body) -> Result<Request, Refusal> {
        let body = tokio::time::timeout(self.timeout, self.read(body)).await;
        let late = |_| Refusal::new(StatusCode::REQUEST_TIMEOUT, "the body came too slowly");
        let request: Request = serde_json::from_slice(&body.map_err(late)??).map_err(|error| {
            let cause = excerpt(&error.to_string(), 200);
            let reason = format!(r#"the body is not {{"texts": ["...", ...]}}: {cause}"#);
            Refusal::new(StatusCode::BAD_REQUEST, reason)
        })?;
        match request.texts.len() {
            _ if request.top > MAX_RANKED => Err(Refusal::new(
                StatusCode::BAD_REQUEST,
                format!("`top` is {MAX_RANKED} at most"),
            )),
            ..=MAX_TEXTS => Ok(request),
            _ => Err(too_large()),
        }
    }

    async fn read(&self, body: Body) -> Result<Vec<u8>, Refusal> {
        if body.size_hint().lower() > MAX_BYTES as u64 {
            return Err(too_large());
        }
        // Room is taken as bytes come, so that merely announcing a large body keeps nobody out.
        let room_for = |bytes: usize| {
            let room = self.arriving.try_acquire_many(bytes as u32);
            room.map_err(|_| Refusal::overloaded())
        };
        let (mut chunks, mut bytes, mut room) = (body.into_data_stream(), Vec::new(), room_for(0)?);
        let broken = |_| Refusal::new(StatusCode::BAD_REQUEST, "the body broke off");
        while let Some(chunk) = chunks.try_next().await.map_err(broken)? {
            if bytes.len() + chunk.len() > MAX_BYTES {
                return Err(too_large());
            }
            room.merge(room_for(chunk.len())?);
            bytes.extend_from_slice(&chunk);
        }
        Ok(bytes)
    }
}

fn too_large() -> Refusal {
    let reason = format!("a request may hold {MAX_TEXTS} texts and {MAX_MEBIBYTES} MiB");
    Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, reason)
}

/// Keeps one text past the limit at most: millions of empty ones would take eight times their body's memory.
fn first_texts<'de, D: Deserializer<'de>>(list: D) -> Result<Vec<String>, D::Error> {
    struct Texts;

    impl<'de> Visitor<'de> for Texts {
        type Value = Vec<String>;

        fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
            f.write_str("a list of texts")
        }

        fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Self::Value, A::Error> {
            let mut texts = Vec::new();
            while texts.len() <= MAX_TEXTS {
                match list.next_element::<Option<String>>()? {
                    Some(text) => texts.push(normalize_text(&text.unwrap_or_default())),
                    None => return Ok(texts),
                }
            }
            IgnoredAny.visit_seq(list).map(|_| texts)
        }
    }

    list.deserialize_seq(Texts)
}
