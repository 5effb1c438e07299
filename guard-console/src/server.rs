//! Serves the page and its calls over HTTP, on loopback.

use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::net::UnixListener;
use std::sync::Arc;

use axum::Router;
use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, Path, Request, State};
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{Html, IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use guard_protocol::{Client, console};
use guard_sys::account::Account;
use tokio::signal::unix::{SignalKind, signal};

use crate::access::Access;
use crate::api::Api;
use crate::caller::{self, PersonsListener};
use crate::error::{Error, Result};
use crate::{SCRIPT, STYLE};

/// A request can hold a whole file of the policy, twice.
const LARGEST_REQUEST: usize = 16 << 20;
/// The judge follows nested shell text on the stack.
const STACK_BYTES: usize = 16 << 20;
const HEADERS: [(&str, &str); 6] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src 'self'; \
         base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
    ),
    ("cache-control", "no-store"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
];

struct Shared {
    access: Arc<Access>,
    api: Api,
}

/// A console that listens, and that sessions cannot reach.
pub struct Console {
    listener: TcpListener,
    announcement: UnixListener,
    account: Account,
    access: Arc<Access>,
}

/// Makes links that open a console once.
#[derive(Clone)]
pub struct Links(Arc<Access>);

impl Links {
    /// Returns a link for the person to follow.
    pub fn secret(&self) -> String {
        self.0.origin() + &self.0.new_link()
    }

    /// Returns a link that may stand in a browser's command line, and must be followed at once.
    pub fn for_browser(&self) -> String {
        self.0.expect_browser();
        self.0.origin() + "/open"
    }
}

impl Console {
    /// Listens on this port of 127.0.0.1, or with 0 on a free one.
    pub fn listen(port: u16, account: Account) -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))
            .map_err(|error| Error::Listen(port, error))?;
        let (address, announcement) = (listener.local_addr()?, console::announce(&listener)?);
        caller::probe(address).map_err(Error::CallersUnknown)?;
        tell_controller().map_err(Error::NotClosed)?;
        Ok(Self { listener, announcement, account, access: Access::new(address.port()).into() })
    }

    /// Returns the maker of its links.
    pub fn links(&self) -> Links {
        Links(self.access.clone())
    }

    /// Serves until the process is told to end.
    pub fn serve(self) -> Result<()> {
        let mut builder = tokio::runtime::Builder::new_current_thread();
        let runtime = builder.enable_all().thread_stack_size(STACK_BYTES).build()?;
        let shared = Arc::new(Shared { access: self.access, api: Api::start(&self.account)? });
        self.listener.set_nonblocking(true)?;
        self.announcement.set_nonblocking(true)?;
        runtime.block_on(async {
            let listener = tokio::net::TcpListener::from_std(self.listener)?;
            let listener = PersonsListener { listener, uid: self.account.uid };
            let announcement = tokio::net::UnixListener::from_std(self.announcement)?;
            let mut tasks = tokio::task::JoinSet::new();
            let routes = routes(shared.clone());
            tasks.spawn(async { _ = axum::serve(listener, routes).await });
            tasks.spawn(async move {
                loop {
                    let _ = announcement.accept().await;
                }
            });
            for kind in [SignalKind::interrupt(), SignalKind::terminate()] {
                let mut signals = signal(kind)?;
                tasks.spawn(async move { _ = signals.recv().await });
            }
            tasks.join_next().await;
            tasks.shutdown().await;
            Ok::<_, Error>(())
        })?;
        // The port is free for sessions again. Without this word, they notice within a second.
        let _ = tell_controller();
        let _no_undo_is_cut_short = shared.api.hold_writes();
        runtime.shutdown_background();
        Ok(())
    }
}

fn tell_controller() -> std::result::Result<(), guard_protocol::Error> {
    let Some(mut client) = Client::find() else { return Ok(()) };
    match client.call(&guard_protocol::Request::FindConsoles) {
        // Its successor looks by itself.
        Ok(_) | Err(guard_protocol::Error::Gone) => Ok(()),
        Err(error) => Err(error),
    }
}

fn routes(shared: Arc<Shared>) -> Router {
    let asset = |kind: &'static str, content: &'static str| {
        get(move || async move { ([(header::CONTENT_TYPE, kind)], content) })
    };
    Router::new()
        .route("/", get(Html(include_str!("console.html"))))
        .route("/console.js", asset("text/javascript; charset=utf-8", SCRIPT))
        .route("/console.css", asset("text/css; charset=utf-8", STYLE))
        .route("/icon.svg", asset("image/svg+xml", include_str!("icon.svg")))
        .route("/open", get(open))
        .route("/token", post(token))
        .route("/api/{*name}", post(call))
        .layer(DefaultBodyLimit::max(LARGEST_REQUEST))
        .layer(middleware::from_fn_with_state(shared.clone(), screen))
        .with_state(shared)
}

async fn screen(State(shared): State<Arc<Shared>>, request: Request, next: Next) -> Response {
    let (access, headers) = (&shared.access, request.headers());
    let mut response = if !access.is_own(headers) {
        (StatusCode::FORBIDDEN, "This request is meant for another site.").into_response()
    } else if request.uri().path().starts_with("/api/") && !access.has_token(headers) {
        (StatusCode::UNAUTHORIZED, "This page has no token.").into_response()
    } else {
        next.run(request).await
    };
    for (name, value) in HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

async fn open(State(shared): State<Arc<Shared>>, headers: HeaderMap) -> Redirect {
    Redirect::to(shared.access.link_for_browser(&headers).as_deref().unwrap_or("/"))
}

async fn token(State(shared): State<Arc<Shared>>, code: Bytes) -> Response {
    match shared.access.trade(&code) {
        Some(token) => token.into_response(),
        None => (StatusCode::UNAUTHORIZED, "This link has been used.").into_response(),
    }
}

async fn call(
    State(shared): State<Arc<Shared>>,
    Path(name): Path<String>,
    body: Bytes,
) -> Response {
    match tokio::task::spawn_blocking(move || shared.api.call(&name, &body)).await {
        Ok(Ok(json)) => ([(header::CONTENT_TYPE, "application/json")], json).into_response(),
        Ok(Err(error @ (Error::ChangedMeanwhile(_) | Error::Exists(_)))) => {
            (StatusCode::CONFLICT, error.to_string()).into_response()
        }
        Ok(Err(error)) => (StatusCode::BAD_REQUEST, error.to_string()).into_response(),
        Err(_) => {
            (StatusCode::INTERNAL_SERVER_ERROR, "The console has failed; its terminal says how.")
                .into_response()
        }
    }
}
