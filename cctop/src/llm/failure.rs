//! What a provider's error means. Providers differ in their statuses, their codes and the shape of their bodies.

use std::time::Duration;

use reqwest::header::HeaderMap;
use serde_json::Value;

#[derive(Debug, PartialEq)]
pub enum Failure {
    /// A rate limit or an outage, with the wait that the server asks for.
    Passing(Option<Duration>),
    /// The provider will not take this text.
    Refusal,
    /// The request has a field that this server does not take.
    Field(&'static str),
    /// Nothing will work until the user acts, as the hint says.
    Fatal(&'static str),
}

/// The fields that a request can do without, or can spell otherwise.
pub const OPTIONAL_FIELDS: [&str; 4] = [
    "max_tokens",
    "max_completion_tokens",
    "temperature",
    "response_format",
];
const QUOTA: &str = "the account's quota or credit is spent; add to it, and repeat the command";

/// The server's own words.
pub fn message(body: &str) -> String {
    let parsed: Value = serde_json::from_str(body).unwrap_or_default();
    let body_of_one = parsed.get(0).unwrap_or(&parsed);
    let places = [
        &body_of_one["error"]["message"],
        &body_of_one["error"],
        &body_of_one["message"],
    ];
    places
        .into_iter()
        .find_map(Value::as_str)
        .unwrap_or(body)
        .into()
}

/// `sent` tells whether the request had a field.
pub fn classify(
    status: u16,
    headers: &HeaderMap,
    body: &str,
    sent: impl Fn(&str) -> bool,
) -> Failure {
    let lower = body.to_lowercase();
    let says = |words: &[&str]| words.iter().any(|word| lower.contains(word));
    let wait = wait(headers, body);
    // Anthropic's errors have a type at the top, and its rate limits always say how long to wait.
    let is_anthropic =
        serde_json::from_str::<Value>(body).is_ok_and(|body| body["type"] == "error");
    let is_spent = says(&[
        "insufficient_quota",
        "credit_balance",
        "spend_limit",
        "usage_limit",
        "perday",
    ]);
    let named = |field: &&&str| {
        sent(field) && (says(&[field]) || (**field == "response_format" && says(&["json_schema"])))
    };
    match status {
        402 => Failure::Fatal(QUOTA),
        429 if is_spent || (is_anthropic && wait.is_none()) => Failure::Fatal(QUOTA),
        400 if says(&["credit balance", "usage limit"]) => Failure::Fatal(QUOTA),
        401 | 403 => Failure::Fatal("check the key in CCTOP_LLM_KEY"),
        400 if says(&["api key", "api_key"]) => Failure::Fatal("check the key in CCTOP_LLM_KEY"),
        400 | 413
            if says(&[
                "content_filter",
                "content_policy",
                "context_length",
                "context length",
                "context size",
            ]) =>
        {
            Failure::Refusal
        }
        400 | 422 if let Some(field) = OPTIONAL_FIELDS.iter().find(named) => Failure::Field(field),
        408 | 409 | 429 | 500.. => Failure::Passing(wait),
        _ => Failure::Fatal("check the model's name in --llm, and the address in --llm-url"),
    }
}

fn wait(headers: &HeaderMap, body: &str) -> Option<Duration> {
    let header = |name: &str| headers.get(name)?.to_str().ok();
    let number = |text: &str| text.trim().parse::<f64>().ok();
    let until = |date: &str| {
        Some(
            jiff::fmt::rfc2822::parse(date)
                .ok()?
                .timestamp()
                .duration_since(jiff::Timestamp::now())
                .as_secs_f64()
                .max(0.0),
        )
    };
    let in_body = || {
        number(
            body.split_once("\"retryDelay\"")?
                .1
                .split('"')
                .nth(1)?
                .trim_end_matches('s'),
        )
    };
    let seconds = (header("retry-after-ms")
        .and_then(number)
        .map(|milliseconds| milliseconds / 1e3))
    .or_else(|| header("retry-after").and_then(|text| number(text).or_else(|| until(text))))
    .or_else(in_body);
    Duration::try_from_secs_f64(seconds?).ok()
}
