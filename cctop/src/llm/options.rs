//! Which language model to call, and what to tell it.

use std::borrow::Cow;

use cctop_common::InputError;
use cctop_common::error::excerpt;
use url::{Host, Url};

use super::masking::mask;

/// Where a key is looked for, each with the end of the only host that it may be sent to.
pub const KEY_VARIABLES: [(&str, &str); 5] = [
    ("CCTOP_LLM_KEY", ""),
    ("OPENAI_API_KEY", ".api.openai.com"),
    ("ANTHROPIC_API_KEY", ".api.anthropic.com"),
    ("GEMINI_API_KEY", ".generativelanguage.googleapis.com"),
    ("AZURE_OPENAI_API_KEY", ".openai.azure.com"),
];
const MAX_CONCURRENCY: usize = 64;

/// A language model, and how to use it. Its key comes from the environment.
#[derive(Clone, Debug)]
pub struct LlmOptions {
    /// The name that the endpoint knows it by, which also goes beside its answers.
    pub name: String,
    /// The API's base, such as `http://127.0.0.1:11434/v1`.
    pub url: String,
    /// What the user means by a topic.
    pub goal: Option<String>,
    /// Whether e-mail addresses, and phone and card numbers, are masked.
    pub mask: bool,
    /// The calls that are made at once.
    pub concurrency: usize,
}

impl LlmOptions {
    pub fn new(name: impl Into<String>, url: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            url: url.into(),
            goal: None,
            mask: true,
            concurrency: 4,
        }
    }

    /// The start of a text, on one line and as it may be sent.
    pub(crate) fn outgoing(&self, text: &str, characters: usize) -> String {
        // Masking comes first, since half a number would not be recognised.
        excerpt(
            &if self.mask {
                mask(text)
            } else {
                Cow::Borrowed(text)
            },
            characters,
        )
    }

    /// Checks the options, and returns the address of the call.
    pub(super) fn address(&self) -> Result<Url, InputError> {
        if self.name.trim().is_empty() || self.name.contains(char::is_control) {
            return Err(InputError::new(
                "the language model has no name",
                "pass --llm NAME",
            ));
        } else if !(1..=MAX_CONCURRENCY).contains(&self.concurrency) {
            return Err(InputError::new(
                format!("1 to {MAX_CONCURRENCY} calls can be made at once"),
                "change --llm-concurrency",
            ));
        }
        let hint = "give --llm-url the API's base, such as https://api.openai.com/v1, and put a key in CCTOP_LLM_KEY";
        let url = Url::parse(&self.url)
            .ok()
            .filter(|url| ["http", "https"].contains(&url.scheme()));
        let mut url = url.ok_or_else(|| {
            InputError::new("the language model's address is no http or https URL", hint)
        })?;
        if !url.username().is_empty() || url.password().is_some() {
            return Err(InputError::new(
                "the language model's address holds a password",
                hint,
            ));
        }
        let base = url
            .path()
            .trim_end_matches('/')
            .trim_end_matches("/chat/completions");
        url.set_path(&format!(
            "{}/chat/completions",
            if base.is_empty() { "/v1" } else { base }
        ));
        Ok(url)
    }
}

pub(super) fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    }
}

/// A provider's usual variable is read only for that provider, so that no other endpoint gets its key.
pub(super) fn key_for(url: &Url, variable: impl Fn(&str) -> Option<String>) -> Option<String> {
    let host = format!(".{}", url.host_str()?);
    let own = KEY_VARIABLES
        .iter()
        .filter(|(_, end)| end.is_empty() || (host.ends_with(end) && url.scheme() == "https"));
    own.filter_map(|(name, _)| variable(name))
        .map(|key| key.trim().to_owned())
        .find(|key| !key.is_empty())
}

#[test]
fn a_providers_key_goes_to_that_provider_alone() {
    let key = |url: &str| {
        let address = LlmOptions::new("model", url).address().unwrap();
        key_for(&address, |name| {
            (name == "OPENAI_API_KEY").then(|| "key".into())
        })
    };
    assert_eq!(key("https://api.openai.com/v1").as_deref(), Some("key"));
    for url in [
        "http://api.openai.com",
        "https://api.openai.com.example",
        "https://xapi.openai.com",
        "http://localhost",
    ] {
        assert_eq!(key(url), None, "{url}");
    }
}

#[test]
fn any_spelling_of_the_address_leads_to_the_call() {
    for url in [
        "http://host",
        "http://host/v1/",
        "http://host/v1/chat/completions",
    ] {
        assert_eq!(
            LlmOptions::new("model", url).address().unwrap().as_str(),
            "http://host/v1/chat/completions"
        );
    }
}
