//! What YARN shows of a running job: its progress, and the page behind its tracking URL.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use axum::Router;
use axum::extract::{ConnectInfo, State};
use axum::http::{HeaderMap, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use launcher_model::{Record, StageStatus, TaskCounts};

use crate::in_cluster::environment::ContainerEnvironment;
use crate::store::HdfsStore;

/// Each stage counts the same, since the tasks of some are not known at first.
pub fn progress(record: &Record) -> f32 {
    let share = |stage: &StageStatus| stage.tasks.finished as f32 / stage.tasks.total.max(1) as f32;
    record.status.stages.iter().map(share).sum::<f32>() / record.status.stages.len().max(1) as f32
}

/// Serves the job's page, or its engine's, and returns the port.
pub fn serve(environment: &Arc<ContainerEnvironment>, store: HdfsStore) -> anyhow::Result<u16> {
    let listener = environment.listen(&[0..=0])?;
    let port = listener.local_addr()?.port();
    listener.set_nonblocking(true)?;
    let routes = Router::new().fallback(get(answer)).with_state((environment.clone(), store));
    let service = routes.into_make_service_with_connect_info::<SocketAddr>();
    tokio::spawn(axum::serve(tokio::net::TcpListener::from_std(listener)?, service).into_future());
    Ok(port)
}

async fn answer(
    State((environment, store)): State<(Arc<ContainerEnvironment>, HdfsStore)>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    uri: Uri,
    headers: HeaderMap,
) -> Response {
    if !is_web_proxy(peer.ip().to_canonical(), &environment).await {
        return (StatusCode::FORBIDDEN, "Open this page through YARN's web proxy.\n").into_response();
    }
    let shipment = &environment.shipment;
    let own_page = || store.peek(page).unwrap_or_default();
    if shipment.spec.engine.is_none() {
        return own_page().into_response();
    }
    // Without Kerberos anybody can act as any user, so a name would prove nothing.
    if environment.context.config.has_kerberos() && !is_viewer(&headers, &shipment.viewers) {
        let refusal = "\nThe full page is for the job's owner and for `yarn.view.acls`. `launcher ui` leads to it too.\n";
        return (StatusCode::FORBIDDEN, own_page() + refusal).into_response();
    }
    match environment.engine_page.get(uri.path_and_query().map_or("/", |path| path.as_str())).await {
        Some(page) => {
            let status = StatusCode::from_u16(page.status as u16).unwrap_or(StatusCode::BAD_GATEWAY);
            (status, [(header::CONTENT_TYPE, page.content_type)], page.body).into_response()
        }
        None => (StatusCode::SERVICE_UNAVAILABLE, own_page()).into_response(),
    }
}

/// As in YARN's own filter for ApplicationMasters, the proxy is known by its address.
async fn is_web_proxy(peer: IpAddr, environment: &ContainerEnvironment) -> bool {
    let config = &environment.context.config;
    let mut proxies = config.resource_managers("scheduler.address", 0).unwrap_or_default();
    // Only on a single node is the ResourceManager itself at 0.0.0.0, which then stands for that node.
    if proxies.iter().any(|address| address.starts_with("0.0.0.0:")) {
        proxies.push(format!("{}:0", environment.host));
    }
    proxies.extend(config.resource_managers("webapp.address", 0).unwrap_or_default());
    proxies.extend(config.get("yarn.web-proxy.address").map(str::to_owned));
    for proxy in proxies {
        let addresses = tokio::net::lookup_host(proxy).await;
        if addresses.into_iter().flatten().any(|address| address.ip() == peer) {
            return true;
        }
    }
    false
}

/// The proxy passes on none of the browser's cookies, and names the user whom it has authenticated in one of its own.
fn is_viewer(headers: &HeaderMap, viewers: &[String]) -> bool {
    let cookies = headers.get(header::COOKIE).and_then(|cookies| cookies.to_str().ok()).unwrap_or_default();
    let user = cookies.split(';').find_map(|cookie| cookie.trim().strip_prefix("proxy-user="));
    // The proxy encodes the name as a form's field.
    let user = user.and_then(|name| form_urlencoded::parse(name.as_bytes()).next()).map(|(name, _)| name);
    viewers.iter().any(|viewer| viewer == "*" || user.as_deref() == Some(viewer))
}

/// The page is plain text, and shows nothing that tasks wrote.
fn page(record: &Record) -> String {
    let status = &record.status;
    let line = |StageStatus { name, state, tasks, .. }: &StageStatus| {
        let TaskCounts { finished, total, running, failed, .. } = tasks;
        format!("Stage {name}: {state}, {finished}/{total} tasks, {running} running, {failed} failed\n")
    };
    let stages: String = status.stages.iter().map(line).collect();
    format!(
        "Job {}: {}\n\n{stages}\nMore: launcher status -t {} {}\n",
        status.id, status.state, status.target, status.id
    )
}
