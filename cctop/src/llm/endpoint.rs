//! One call to a chat endpoint, with its retries.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail};
use cctop_common::duration::format_duration;
use cctop_common::error::excerpt;
use cctop_common::{Context, InputError};
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderValue};
use serde::Serialize;
use serde_json::{Value, json};
use url::Url;

use super::failure::{self, Failure};
use super::options::{LlmOptions, is_loopback, key_for};

/// A small model on a busy CPU takes minutes.
const TIMEOUT: Duration = Duration::from_secs(600);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
/// Rate limits are waited out for this long. Outages are tried so many times, with waits that double.
const MAX_WAITING: Duration = Duration::from_secs(3600);
const MAX_TRIES: u32 = 7;
const FIRST_WAIT: Duration = Duration::from_millis(500);
const MAX_REPLY_BYTES: usize = 1 << 20;
/// A reply is a few dozen tokens. A reasoning model's thoughts count against the limit too.
const REPLY_TOKENS: u64 = 300;
const REASONING_TOKENS: u64 = 8_000;

/// What is sent for one question. Users' texts are only ever JSON strings within `user`.
#[derive(Clone, Debug, Serialize)]
pub struct Prompt {
    pub system: String,
    pub user: String,
    /// The JSON schema of the reply.
    #[serde(skip)]
    pub(crate) schema: Value,
}

impl Prompt {
    /// Each of the `fields` of the reply has its name and its schema.
    pub(crate) fn new(system: String, user: &Value, fields: Value) -> Self {
        let names = Vec::from_iter(
            fields
                .as_object()
                .into_iter()
                .flat_map(|fields| fields.keys()),
        );
        let schema = json!({"type": "object", "properties": fields, "required": names, "additionalProperties": false});
        Self {
            system,
            user: serde_json::to_string_pretty(user).expect("it is JSON"),
            schema,
        }
    }

    /// At about four bytes each.
    pub fn tokens(&self) -> usize {
        (self.system.len() + self.user.len()).div_ceil(4)
    }
}

/// What came of a call that may have been paid for.
pub enum Completion {
    Object(Value),
    Refusal,
    /// With the cause.
    Unusable(String),
}

pub struct Endpoint {
    pub url: Url,
    client: reqwest::Client,
    key: Option<String>,
    /// A request without its prompt, in the form that this server has taken so far.
    template: Mutex<Value>,
}

impl Endpoint {
    pub fn new(options: &LlmOptions, context: &Context) -> Result<Self> {
        let url = options.address()?;
        let (key, mut headers) = (
            key_for(&url, |name| std::env::var(name).ok()),
            HeaderMap::new(),
        );
        if let Some(key) = &key {
            let secret = |text: &str| {
                let mut value = HeaderValue::from_str(text).map_err(|_| {
                    InputError::new("the key cannot be sent in a header", "check CCTOP_LLM_KEY")
                })?;
                value.set_sensitive(true);
                Ok::<_, InputError>(value)
            };
            headers.insert(AUTHORIZATION, secret(&format!("Bearer {key}"))?);
            if url.path().contains("/openai/") {
                // Azure's.
                headers.insert("api-key", secret(key)?);
            }
        }
        if url.scheme() == "http" && !is_loopback(&url) {
            context.warn("the language model's address is plain HTTP, so the network can read the texts and any key.");
        }
        // A redirect would take the texts somewhere that the user has not named.
        let mut client = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none());
        if is_loopback(&url) {
            client = client.no_proxy();
        }
        let template = json!({"model": options.name, "temperature": 0, "max_tokens": REPLY_TOKENS, "response_format": {}});
        Ok(Self {
            client: client
                .default_headers(headers)
                .timeout(TIMEOUT)
                .connect_timeout(CONNECT_TIMEOUT)
                .build()?,
            template: template.into(),
            url,
            key,
        })
    }

    /// The address without its query, which may hold a secret.
    pub fn place(&self) -> String {
        self.url.origin().ascii_serialization() + self.url.path()
    }

    /// An error means that no call can succeed, and that this one was not paid for.
    pub async fn complete(&self, prompt: &Prompt, context: &Context) -> Result<Completion> {
        let (started, mut tries) = (Instant::now(), 0);
        loop {
            let request = self.request(prompt);
            let (failure, why) = match self.post(&request).await {
                Ok((200..300, _, body)) => return Ok(self.read(&body)),
                Ok((status, headers, body)) => {
                    let failure = failure::classify(status, &headers, &body, |field| {
                        request.get(field).is_some()
                    });
                    tries += u32::from(status != 429 && matches!(failure, Failure::Passing(_)));
                    (
                        failure,
                        format!(
                            "answered {status}: {}",
                            self.quoted(&failure::message(&body))
                        ),
                    )
                }
                // The server may have done the work, so it is not asked again.
                Err(error) if !error.is_connect() => {
                    return Ok(Completion::Unusable(format!(
                        "{:#}",
                        anyhow!(error.without_url())
                    )));
                }
                Err(error) => {
                    tries += 3;
                    (
                        Failure::Passing(None),
                        format!(
                            "cannot be reached: {:#}",
                            anyhow!(error.without_url()).root_cause()
                        ),
                    )
                }
            };
            let why = format!("{} {why}", self.place());
            match failure {
                Failure::Refusal => return Ok(Completion::Refusal),
                Failure::Fatal(hint) => return Err(InputError::new(why, hint).into()),
                Failure::Field(field) => self.drop_field(field),
                Failure::Passing(asked) => {
                    let backoff = (FIRST_WAIT + started.elapsed()).min(Duration::from_secs(60));
                    let wait = asked
                        .unwrap_or(backoff)
                        .mul_f64(rand::random_range(1.0..1.25));
                    if tries >= MAX_TRIES || started.elapsed() + wait > MAX_WAITING {
                        bail!(why);
                    } else if wait > 10 * FIRST_WAIT {
                        context.info(format!(
                            "Waiting {}, since {why}",
                            format_duration(wait.as_secs_f64())
                        ));
                    }
                    context
                        .cancel
                        .until_cancelled(tokio::time::sleep(wait))
                        .await?;
                }
            }
        }
    }

    fn request(&self, prompt: &Prompt) -> Value {
        let mut request = self.template.lock().expect("no holder panics").clone();
        request["messages"] = json!([{"role": "system", "content": prompt.system}, {"role": "user", "content": prompt.user}]);
        if let Some(format) = request.get_mut("response_format") {
            *format = json!({"type": "json_schema", "json_schema": {"name": "reply", "strict": true, "schema": prompt.schema}});
        }
        request
    }

    fn drop_field(&self, field: &str) {
        let mut template = self.template.lock().expect("no holder panics");
        if template
            .as_object_mut()
            .and_then(|fields| fields.remove(field))
            .is_some()
            && field == "max_tokens"
        {
            template["max_completion_tokens"] = REASONING_TOKENS.into();
        }
    }

    async fn post(&self, request: &Value) -> reqwest::Result<(u16, HeaderMap, String)> {
        let call = self
            .client
            .post(self.url.clone())
            .header(CONTENT_TYPE, "application/json");
        let (mut response, mut body) = (call.body(request.to_string()).send().await?, Vec::new());
        while body.len() < MAX_REPLY_BYTES
            && let Some(chunk) = response.chunk().await?
        {
            body.extend(chunk);
        }
        Ok((
            response.status().as_u16(),
            response.headers().clone(),
            String::from_utf8_lossy(&body).into(),
        ))
    }

    fn read(&self, body: &str) -> Completion {
        let parsed: Value = serde_json::from_str(body).unwrap_or_default();
        let choice = &parsed["choices"][0];
        let (ending, content) = (
            choice["finish_reason"].as_str().unwrap_or_default(),
            choice["message"]["content"].as_str(),
        );
        if ending.starts_with("content_filter")
            || ending == "refusal"
            || choice["message"]["refusal"]
                .as_str()
                .is_some_and(|why| !why.is_empty())
        {
            return Completion::Refusal;
        }
        // Servers that ignore the schema may put thoughts or a code fence around the object.
        let answer = content
            .unwrap_or_default()
            .rsplit("</think>")
            .next()
            .unwrap_or_default();
        let object = answer.find('{').and_then(|start| {
            serde_json::Deserializer::from_str(&answer[start..])
                .into_iter()
                .next()?
                .ok()
        });
        match object {
            Some(object) => Completion::Object(object),
            None if ending == "length" => {
                let mut template = self.template.lock().expect("no holder panics");
                template
                    .get_mut("max_tokens")
                    .into_iter()
                    .for_each(|limit| *limit = REASONING_TOKENS.into());
                Completion::Unusable("it was cut off at the limit of tokens".into())
            }
            None => Completion::Unusable(format!(
                "it holds no JSON object: {}",
                self.quoted(content.unwrap_or(body))
            )),
        }
    }

    /// The server's words, which may repeat the key.
    pub fn quoted(&self, text: &str) -> String {
        excerpt(
            &self
                .key
                .iter()
                .fold(text.to_owned(), |text, key| text.replace(key, "[key]")),
            300,
        )
    }
}
