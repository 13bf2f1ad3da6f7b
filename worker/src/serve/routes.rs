//! What is served at which path, and to whom.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::batching::{Queue, Unanswered};
use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::header::{AUTHORIZATION, CONTENT_TYPE};
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use cctop_common::net::METRICS_CONTENT_TYPE;
use cctop_common::net::origin;
use cctop_proto::Token;
use serde_json::json;

use super::metrics::Metrics;
use super::refusal::Refusal;
use super::request::{self, BodyReader};
use super::responses::Responses;

/// So that a stuck device holds no caller, and no shutdown, for ever.
const ANSWERS_WITHIN: Duration = Duration::from_secs(600);

pub struct Service {
    pub queue: Queue,
    pub body_reader: BodyReader,
    pub responses: Responses,
    pub metrics: Arc<Metrics>,
    pub token: Token,
    pub answers_to_any_name: bool,
}

type Shared = State<Arc<Service>>;

pub fn main(service: Arc<Service>) -> Router {
    let refuse = |status| {
        let reason = "there are POST /predict, and GET /topics, /healthz and /metrics";
        move || std::future::ready(Refusal::new(status, reason))
    };
    Router::new()
        .route("/predict", post(predict))
        .route("/topics", get(topics))
        .route("/metrics", get(metrics))
        .route_layer(from_fn_with_state(service.clone(), guard))
        .route("/healthz", get(health))
        .fallback(refuse(StatusCode::NOT_FOUND))
        .method_not_allowed_fallback(refuse(StatusCode::METHOD_NOT_ALLOWED))
        .with_state(service)
}

/// For probes and scrapers, which have no token.
pub fn monitor(service: Arc<Service>) -> Router {
    Router::new()
        .route("/healthz", get(health))
        .route("/metrics", get(metrics))
        .with_state(service)
}

/// Admits a request, and counts it if it is for predictions.
async fn guard(State(service): Shared, request: Request, next: Next) -> Response {
    let (started, is_counted) = (Instant::now(), request.uri().path() == "/predict");
    let response = match admit(&service, request.headers()) {
        Ok(()) => next.run(request).await,
        Err(refusal) => refusal.into_response(),
    };
    if is_counted {
        (service.metrics).count_request(response.status(), started.elapsed());
    }
    response
}

fn admit(service: &Service, headers: &HeaderMap) -> Result<(), Refusal> {
    let authorization = headers.get(AUTHORIZATION).map(HeaderValue::as_bytes);
    if !service.token.admits_header(authorization) {
        let reason = "send the server's token as `Authorization: Bearer TOKEN`";
        Err(Refusal::new(StatusCode::UNAUTHORIZED, reason))
    } else if origin::is_from_another_site(headers) {
        let reason = "other sites' pages may not call this server";
        Err(Refusal::new(StatusCode::FORBIDDEN, reason))
    } else if !(service.answers_to_any_name || origin::is_to_loopback(headers)) {
        let reason = "without a token or --insecure, this server answers only as localhost";
        Err(Refusal::new(StatusCode::FORBIDDEN, reason))
    } else {
        Ok(())
    }
}

async fn predict(State(service): Shared, body: Body) -> Result<Response, Refusal> {
    let request::Request {
        mut texts,
        top,
        multi,
    } = service.body_reader.request(body).await?;
    let has_text: Vec<bool> = texts.iter().map(|text| !text.is_empty()).collect();
    texts.retain(|text| !text.is_empty());
    let found = match tokio::time::timeout(ANSWERS_WITHIN, service.queue.predict(texts)).await {
        Ok(Ok(found)) => found,
        Ok(Err(Unanswered::QueueIsFull)) => return Err(Refusal::overloaded()),
        Ok(Err(Unanswered::ModelFailed)) | Err(_) => {
            let reason = "the model failed on these texts, or did not answer in time";
            return Err(Refusal::new(StatusCode::INTERNAL_SERVER_ERROR, reason));
        }
    };
    service.metrics.count_answers(has_text.len(), &found);
    let mut found = found.into_iter();
    let rows = has_text.iter().map(|has| has.then(|| found.next())?);
    Ok(Json(service.responses.predictions(rows, top, multi)).into_response())
}

async fn topics(State(service): Shared) -> impl IntoResponse {
    let listing = service.responses.topics.clone();
    ([(CONTENT_TYPE, "application/json")], listing)
}

async fn health(State(service): Shared) -> impl IntoResponse {
    Json(json!({"model": service.responses.model}))
}

async fn metrics(State(service): Shared) -> impl IntoResponse {
    let text = service.metrics.scrape(service.queue.taken_places());
    ([(CONTENT_TYPE, METRICS_CONTENT_TYPE)], text)
}
