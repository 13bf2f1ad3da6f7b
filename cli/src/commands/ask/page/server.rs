//! The page's files and its three calls, and who may make them.

use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;

use anyhow::Result;
use axum::extract::{DefaultBodyLimit, Request, State};
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::middleware::{Next, from_fn_with_state, map_response};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::serve::ListenerExt;
use axum::{Json, Router};
use cctop_common::{Digest, InputError};
use cctop_shared::origin;
use serde::Deserialize;

use super::desk::{Deed, Desk};
use super::{Options, SharedDesk, seats};
use crate::interrupt::RUNTIME;

/// A fixed port lets an open page find the program again after a restart.
const USUAL_PORT: u16 = 8377;
const SHORTEST_TOKEN: usize = 16;
const LARGEST_REQUEST_BYTES: usize = 4096;
const FILES: [(&str, &str, &str); 5] = [
    (
        "/",
        "text/html; charset=utf-8",
        include_str!("static/index.html"),
    ),
    (
        "/page.css",
        "text/css",
        concat!(
            include_str!("../../../../templates/theme.css"),
            include_str!("static/page.css")
        ),
    ),
    (
        "/page.js",
        "text/javascript",
        include_str!("static/page.js"),
    ),
    (
        "/overview.js",
        "text/javascript",
        include_str!("static/overview.js"),
    ),
    (
        "/icon.svg",
        "image/svg+xml",
        include_str!("static/icon.svg"),
    ),
];
const HEADERS: [(&str, &str); 4] = [
    (
        "content-security-policy",
        "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    ),
    ("cache-control", "no-store"),
    ("cross-origin-resource-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
];

pub struct Server {
    listener: TcpListener,
    token: Option<String>,
    default_name: Option<String>,
}

struct Context {
    desk: SharedDesk,
    /// Hashes are compared, so the time that takes says nothing of the token.
    authorization: Option<Digest>,
    default_name: Option<String>,
}

type Refusal = (StatusCode, String);

#[derive(Deserialize)]
struct Turn {
    seat: String,
    by: Option<String>,
    /// With the turn that it answers.
    deed: Option<(u32, Deed)>,
}

impl Server {
    pub fn bind(options: &Options) -> Result<Self> {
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
        let is_shared = !listener.local_addr()?.ip().is_loopback();
        let token = (options.page_token.clone())
            .or_else(|| std::env::var("CCTOP_PAGE_TOKEN").ok())
            .or_else(|| is_shared.then(|| format!("{:032x}", rand::random::<u128>())));
        let fits_a_link = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
        if let Some(token) = &token
            && (token.len() < SHORTEST_TOKEN || !token.chars().all(fits_a_link))
        {
            let hint = format!("use {SHORTEST_TOKEN} or more letters, digits, `-`, `_` and `.`");
            return Err(
                InputError::new("the page's token is too weak or fits no link", hint).into(),
            );
        }
        let login = || {
            let user = std::env::var("USER").unwrap_or_default();
            seats::name(&user).unwrap_or_else(|_| host_name())
        };
        Ok(Self {
            listener,
            default_name: options.by.clone().or_else(|| token.is_none().then(login)),
            token,
        })
    }

    /// Serves in the background, and returns the link.
    pub fn serve(self, desk: SharedDesk) -> Result<String> {
        let address = self.listener.local_addr()?;
        let mut link = match address.ip().is_unspecified() {
            true => format!("http://{}:{}/", host_name(), address.port()),
            false => format!("http://{address}/"),
        };
        // A browser sends what follows `#` to nobody.
        link.extend(self.token.as_ref().map(|token| format!("#token={token}")));
        let context = Arc::new(Context {
            desk,
            authorization: (self.token).map(|token| Digest::of(format!("Bearer {token}"))),
            default_name: self.default_name,
        });
        let mut router = Router::new()
            .route("/api/turn", post(turn))
            .route("/api/leave", post(leave))
            .route("/api/overview", get(overview))
            .route_layer(from_fn_with_state(context.clone(), guard));
        for (path, kind, content) in FILES {
            router = router.route(path, get(([(header::CONTENT_TYPE, kind)], content)));
        }
        let router = router
            .layer(DefaultBodyLimit::max(LARGEST_REQUEST_BYTES))
            .layer(map_response(add_headers))
            .with_state(context);
        self.listener.set_nonblocking(true)?;
        let _runtime = RUNTIME.enter();
        let listener = tokio::net::TcpListener::from_std(self.listener)?
            .tap_io(|connection| drop(connection.set_nodelay(true)));
        RUNTIME.spawn(axum::serve(listener, router).into_future());
        Ok(link)
    }
}

fn host_name() -> String {
    gethostname::gethostname().to_string_lossy().into_owned()
}

async fn add_headers(mut response: Response) -> Response {
    for (name, value) in HEADERS {
        (response.headers_mut()).insert(name, HeaderValue::from_static(value));
    }
    response
}

async fn guard(State(context): State<Arc<Context>>, request: Request, next: Next) -> Response {
    match admit(request.headers(), context.authorization) {
        Ok(()) => next.run(request).await,
        Err(refusal) => refusal.into_response(),
    }
}

fn admit(
    headers: &HeaderMap,
    authorization: Option<Digest>,
) -> Result<(), (StatusCode, &'static str)> {
    let given = headers.get(header::AUTHORIZATION).map(Digest::of);
    match authorization {
        _ if origin::is_from_another_site(headers) => {
            Err((StatusCode::FORBIDDEN, "Other sites may not call this page."))
        }
        Some(expected) if given != Some(expected) => Err((
            StatusCode::UNAUTHORIZED,
            "This page needs the whole link that cctop printed, with its token.",
        )),
        None if !origin::is_to_loopback(headers) => Err((
            StatusCode::FORBIDDEN,
            "Without a token, this page answers only as localhost. Start cctop with --page-token.",
        )),
        _ => Ok(()),
    }
}

/// The desk waits for the disk, which the runtime's own threads must not.
fn at_desk<T>(context: &Context, work: impl FnOnce(&mut Desk) -> T) -> T {
    tokio::task::block_in_place(|| work(&mut context.desk.lock()))
}

async fn turn(
    State(context): State<Arc<Context>>,
    Json(turn): Json<Turn>,
) -> Result<Response, Refusal> {
    let by = turn.by.or_else(|| context.default_name.clone());
    let by = seats::name(&by.unwrap_or_default())
        .map_err(|fault| (StatusCode::PRECONDITION_REQUIRED, fault))?;
    let view = at_desk(&context, |desk| desk.turn(turn.seat, by, turn.deed))
        .map_err(|error| (StatusCode::TOO_MANY_REQUESTS, error.to_string()))?;
    Ok(Json(view).into_response())
}

async fn leave(State(context): State<Arc<Context>>, Json(turn): Json<Turn>) {
    at_desk(&context, |desk| desk.leave(&turn.seat));
}

async fn overview(State(context): State<Arc<Context>>) -> Response {
    let overview = at_desk(&context, |desk| desk.overview.1.clone());
    Json(overview.as_deref()).into_response()
}
