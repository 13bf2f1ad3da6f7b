//! The calls that look into a model's topics and edit them.

use axum::extract::{DefaultBodyLimit, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use cctop::{InputError, Revision, TextQuery, TopicEdit, TopicEditor};
use serde::{Deserialize, Serialize};

/// Enough for the hashes of as many texts as can be moved at once.
const MAX_EDIT_BYTES: usize = 256 << 10;

#[derive(Deserialize)]
struct EditRequest {
    edit: TopicEdit,
    /// What its sender saw when they began it.
    revision: Revision,
}

pub fn routes<S: Clone + Send + Sync + 'static>(editor: TopicEditor) -> Router<S> {
    Router::new()
        .route(
            "/api/tree",
            get(async |State(editor): State<TopicEditor>| reply(|| editor.tree())),
        )
        .route("/api/texts", post(texts))
        .route(
            "/api/edit",
            post(edit).layer(DefaultBodyLimit::max(MAX_EDIT_BYTES)),
        )
        .with_state(editor)
}

async fn texts(State(editor): State<TopicEditor>, Json(query): Json<TextQuery>) -> Response {
    reply(|| editor.texts(&query))
}

async fn edit(State(editor): State<TopicEditor>, Json(request): Json<EditRequest>) -> Response {
    reply(|| editor.edit(&request.edit, request.revision))
}

/// The work computes and waits for the disk, which the runtime's own threads must not.
fn reply<T: Serialize>(work: impl FnOnce() -> anyhow::Result<T>) -> Response {
    match tokio::task::block_in_place(work) {
        Ok(result) => Json(result).into_response(),
        Err(error) if InputError::within(&error).is_some() => {
            (StatusCode::CONFLICT, error.to_string()).into_response()
        }
        Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, format!("{error:#}")).into_response(),
    }
}
