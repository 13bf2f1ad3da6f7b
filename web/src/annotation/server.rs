//! The page's server, and the calls that answer questions.

use super::{editing, files};
use cctop::TopicEditor;
use std::net::{SocketAddr, TcpListener};
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use axum::extract::{DefaultBodyLimit, Request, State};
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::middleware::{Next, from_fn_with_state, map_response_with_state};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::serve::ListenerExt;
use axum::{Json, Router};
use cctop::active::{AnnotationState, SharedState, UserAction, View, check_name};
use cctop_common::InputError;
use serde::{Deserialize, Serialize};
use tokio::runtime::Runtime;

use super::access::{PageAccess, host_name};
use super::options::{PageOptions, Step};

/// A fixed port lets an open page find the program again after a restart.
const USUAL_PORT: u16 = 8377;
const MAX_REQUEST_BYTES: usize = 4096;
const POLICY: &str = "default-src 'self'; base-uri 'none'; form-action 'none'";
const HEADERS: [(&str, &str); 3] = [
    ("content-security-policy", POLICY),
    ("cache-control", "no-store"),
    ("x-content-type-options", "nosniff"),
];
/// A browser obeys both policies.
const UNFRAMED_HEADERS: [(&str, &str); 2] = [
    ("content-security-policy", "frame-ancestors 'none'"),
    ("cross-origin-resource-policy", "same-origin"),
];

pub struct Server {
    listener: TcpListener,
    pub address: SocketAddr,
    access: PageAccess,
    framed: bool,
}

struct Shared {
    state: SharedState,
    steps: Vec<Step>,
    access: PageAccess,
    has_editor: bool,
}

type Refusal = (StatusCode, String);

#[derive(Deserialize)]
struct Turn {
    session: String,
    /// The name that the page has for this link.
    by: Option<String>,
    /// The name that was last typed in its browser, for any link.
    typed: Option<String>,
    /// With the turn that it answers.
    action: Option<(u32, UserAction)>,
}

#[derive(Serialize)]
struct Reply<'a> {
    #[serde(flatten)]
    view: View,
    steps: &'a [Step],
    /// Whether there is a model to edit.
    editable: bool,
}

impl Server {
    pub fn bind(options: &PageOptions, pairs: &Path) -> Result<Self> {
        let usual = [USUAL_PORT, 0].map(|port| SocketAddr::from(([127, 0, 0, 1], port)));
        let listener = match &options.listen {
            Some(address) => TcpListener::bind(address).map_err(|error| {
                InputError::new(
                    format!("cannot listen on `{address}`: {error}"),
                    "give --listen a free HOST:PORT of this machine, such as 127.0.0.1:8400",
                )
            })?,
            None => TcpListener::bind(&usual[..])?,
        };
        let address = listener.local_addr()?;
        Ok(Self {
            listener,
            address,
            access: PageAccess::new(options, pairs, address.ip().is_loopback())?,
            framed: options.framed,
        })
    }

    /// Serves in the background, and returns the link.
    pub fn serve(
        self,
        state: SharedState,
        editor: Option<TopicEditor>,
        steps: Vec<Step>,
        runtime: &Runtime,
    ) -> Result<String> {
        let (address, access) = (self.address, self.access);
        let host = match address.ip().is_unspecified() {
            true => format!("{}:{}", host_name(), address.port()),
            false => address.to_string(),
        };
        // A browser sends what follows `#` to nobody.
        let link = format!("http://{host}/#token={}", access.token);
        let shared = Arc::new(Shared {
            state,
            steps,
            access,
            has_editor: editor.is_some(),
        });
        let mut router = Router::new()
            .route("/api/turn", post(turn))
            .route("/api/leave", post(leave))
            .route("/api/overview", get(overview))
            .merge(editor.map(editing::routes).unwrap_or_default())
            .route_layer(from_fn_with_state(shared.clone(), guard));
        for (path, kind, content) in files::FILES {
            router = router.route(path, get(([(header::CONTENT_TYPE, kind)], content)));
        }
        let router = router
            .layer(DefaultBodyLimit::max(MAX_REQUEST_BYTES))
            .layer(map_response_with_state(self.framed, add_headers))
            .with_state(shared);
        self.listener.set_nonblocking(true)?;
        let _entered = runtime.enter();
        let listener = tokio::net::TcpListener::from_std(self.listener)?
            .tap_io(|connection| drop(connection.set_nodelay(true)));
        runtime.spawn(axum::serve(listener, router).into_future());
        Ok(link)
    }
}

async fn add_headers(State(framed): State<bool>, mut response: Response) -> Response {
    for (name, value) in HEADERS
        .into_iter()
        .chain(UNFRAMED_HEADERS.into_iter().filter(|_| !framed))
    {
        (response.headers_mut()).append(name, HeaderValue::from_static(value));
    }
    response
}

async fn guard(State(shared): State<Arc<Shared>>, request: Request, next: Next) -> Response {
    match shared.access.admit(request.headers()) {
        Ok(()) => next.run(request).await,
        Err(refusal) => refusal.into_response(),
    }
}

/// The state waits for the disk, which the runtime's own threads must not.
fn with_state_locked<T>(shared: &Shared, work: impl FnOnce(&mut AnnotationState) -> T) -> T {
    tokio::task::block_in_place(|| work(&mut shared.state.lock()))
}

async fn turn(
    State(shared): State<Arc<Shared>>,
    headers: HeaderMap,
    Json(turn): Json<Turn>,
) -> Result<Response, Refusal> {
    let by = shared.access.name(&headers, turn.by, turn.typed);
    let by = check_name(&by.unwrap_or_default())
        .map_err(|fault| (StatusCode::PRECONDITION_REQUIRED, fault))?;
    let view = with_state_locked(&shared, |state| state.turn(turn.session, by, turn.action))
        .map_err(|error| (StatusCode::TOO_MANY_REQUESTS, error.to_string()))?;
    Ok(Json(Reply {
        view,
        steps: &shared.steps,
        editable: shared.has_editor,
    })
    .into_response())
}

async fn leave(State(shared): State<Arc<Shared>>, Json(turn): Json<Turn>) {
    with_state_locked(&shared, |state| state.leave(&turn.session));
}

async fn overview(State(shared): State<Arc<Shared>>) -> Response {
    let overview = with_state_locked(&shared, |state| state.overview());
    Json(overview.as_deref()).into_response()
}
