//! The web server. It listens on loopback, and answers only requests whose path begins with its secret key.
//!
//! A cookie would also go to other users' servers on this machine, since cookies ignore the port.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use aws_lc_rs::constant_time::verify_slices_are_equal;
use aws_lc_rs::hmac;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, Uri, header};
use axum::response::{Html, IntoResponse, Redirect, Response};
use axum::routing::get;
use axum::{Json, Router};
use jiff::Timestamp;
use launcher_model::{JobId, Problem};
use tokio::net::TcpListener;

use crate::page::{self, Mode};
use crate::{AttemptName, Jobs, job_page, list_page};

const HEADERS: [(&str, &str); 4] = [
    ("cache-control", "no-store"),
    ("referrer-policy", "no-referrer"),
    ("x-content-type-options", "nosniff"),
    ("x-frame-options", "DENY"),
];

/// `/KEY/ID/engine` leads to the engine's own page, at `/engine/ID/ITS_KEY/`.
const ENGINE: &str = "engine";

pub struct Server {
    listener: TcpListener,
    address: SocketAddr,
    key: String,
}

impl Server {
    /// Port 0 stands for any free port.
    pub async fn bind(port: u16) -> Result<Self, Problem> {
        let cannot_listen = |error| {
            Problem::new(format!("cannot listen on port {port}: {error}")).hint("give another `--port`")
        };
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await.map_err(cannot_listen)?;
        let address = listener.local_addr().map_err(cannot_listen)?;
        Ok(Self { listener, address, key: page::random_token() })
    }

    /// The address of the job's page, or of the list if there is no `job`.
    pub fn url(&self, job: Option<&JobId>) -> String {
        format!("http://{}/{}/{}", self.address, self.key, job.map_or("", JobId::as_str))
    }

    pub async fn serve(self, jobs: Arc<dyn Jobs>) {
        let routes = Router::new().fallback(get(answer)).with_state((Arc::from(self.key), jobs));
        _ = axum::serve(self.listener, routes).await;
    }
}

async fn answer(
    State((key, jobs)): State<(Arc<str>, Arc<dyn Jobs>)>,
    uri: Uri,
    headers: HeaderMap,
) -> Response {
    let whole_path = uri.path_and_query().map_or("/", |path| path.as_str());
    if let Some((id, path)) = strip_engine_key(whole_path, &key) {
        return engine_page(&*jobs, &id, path).await;
    }
    let Some(path) = strip_key(uri.path(), &key) else {
        return (StatusCode::FORBIDDEN, HEADERS, "Open the whole address that `launcher ui` printed.\n")
            .into_response();
    };
    let known_version = headers.get(header::IF_NONE_MATCH).and_then(|version| version.to_str().ok());
    match route(&*jobs, &key, path, known_version).await {
        Ok(response) => (HEADERS, response).into_response(),
        Err(problem) => (StatusCode::NOT_FOUND, HEADERS, Html(page::not_found(&problem))).into_response(),
    }
}

async fn route(
    jobs: &dyn Jobs,
    key: &str,
    path: &str,
    known_version: Option<&str>,
) -> Result<Response, Problem> {
    if path.is_empty() {
        return Ok(Html(list_page::render(jobs.list().await, Timestamp::now())).into_response());
    }
    let parts: Vec<_> = path.split('/').collect();
    let id: JobId = parts[0].parse().map_err(Problem::new)?;
    let no_such_page = || Problem::new(format!("job {id} has no such page"));
    match parts[1..] {
        [] => job(jobs, &id, known_version).await,
        [ENGINE] => {
            Ok(Redirect::temporary(&format!("/{ENGINE}/{id}/{}/", engine_key(key, &id))).into_response())
        }
        ["log", stage, task, attempt] => {
            let (Ok(stage), Ok(task), Ok(attempt)) = (stage.parse(), task.parse(), attempt.parse()) else {
                return Err(no_such_page());
            };
            Ok(Json(jobs.log(&id, AttemptName { stage, task, attempt }).await?).into_response())
        }
        _ => Err(no_such_page()),
    }
}

/// Returns the rest of the path if it begins with the right key.
fn strip_key<'a>(path: &'a str, key: &str) -> Option<&'a str> {
    let (given, rest) = path.trim_start_matches('/').split_once('/')?;
    verify_slices_are_equal(given.as_bytes(), key.as_bytes()).ok()?;
    Some(rest)
}

/// An engine's page has scripts that came with the job. So its address has a key that opens nothing else.
fn engine_key(key: &str, id: &JobId) -> String {
    let tag = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key.as_bytes()), id.as_str().as_bytes());
    hex::encode(&tag.as_ref()[..16])
}

/// Returns the job and the path within its engine's page, if the path has that page's key.
fn strip_engine_key<'a>(path: &'a str, key: &str) -> Option<(JobId, &'a str)> {
    let (id, rest) = path.strip_prefix(&format!("/{ENGINE}/"))?.split_once('/')?;
    let id = id.parse().ok()?;
    let rest = strip_key(rest, &engine_key(key, &id))?;
    Some((id, rest))
}

async fn engine_page(jobs: &dyn Jobs, id: &JobId, path: &str) -> Response {
    match jobs.engine_page(id, &format!("/{path}")).await {
        Ok(reply) => {
            let status = StatusCode::from_u16(reply.status).unwrap_or(StatusCode::BAD_GATEWAY);
            (status, HEADERS, [(header::CONTENT_TYPE, reply.content_type)], reply.body).into_response()
        }
        Err(problem) => {
            (StatusCode::SERVICE_UNAVAILABLE, HEADERS, problem.to_reason() + "\n").into_response()
        }
    }
}

async fn job(jobs: &dyn Jobs, id: &JobId, known_version: Option<&str>) -> Result<Response, Problem> {
    let view = jobs.view(id).await?;
    if known_version.is_some() && known_version == job_page::final_version(&view).as_deref() {
        return Ok(StatusCode::NOT_MODIFIED.into_response());
    }
    let page = tokio::task::spawn_blocking(move || job_page::render(&view, Mode::Served, Timestamp::now()));
    let page = page.await.map_err(|panic| Problem::new(format!("cannot make the page: {panic}")))?;
    Ok(Html(page).into_response())
}
