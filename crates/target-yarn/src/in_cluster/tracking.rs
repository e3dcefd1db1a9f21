//! What YARN shows of a running job: its progress, and the page behind its tracking URL.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::Router;
use axum::extract::ConnectInfo;
use axum::http::StatusCode;
use axum::routing::get;
use launcher_model::{Record, StageStatus, TaskCounts};

use crate::in_cluster::environment::ContainerEnvironment;
use crate::store::HdfsStore;

/// Each stage counts the same, since the tasks of some are not known at first.
pub fn progress(record: &Record) -> f32 {
    let share = |stage: &StageStatus| stage.tasks.finished as f32 / stage.tasks.total.max(1) as f32;
    record.status.stages.iter().map(share).sum::<f32>() / record.status.stages.len().max(1) as f32
}

/// Serves the page, and returns its port.
/// Only YARN's web proxy is answered, so the cluster's rules decide who may look.
pub fn serve(environment: &ContainerEnvironment, store: HdfsStore) -> anyhow::Result<u16> {
    let config = &environment.context.config;
    let mut proxies = config.resource_managers("scheduler.address", 0)?;
    proxies.extend(config.resource_managers("webapp.address", 0).unwrap_or_default());
    proxies.extend(config.get("yarn.web-proxy.address").map(str::to_owned));
    let proxies = Arc::new(proxies);
    let answer = async move |ConnectInfo(peer): ConnectInfo<SocketAddr>| {
        if is_one_of(peer, &proxies).await {
            (StatusCode::OK, store.peek(page).unwrap_or_default())
        } else {
            (StatusCode::FORBIDDEN, "Open this page through YARN's web proxy.\n".to_owned())
        }
    };
    let listener = environment.listen(&[0..=0])?;
    let port = listener.local_addr()?.port();
    listener.set_nonblocking(true)?;
    let service = Router::new().route("/", get(answer)).into_make_service_with_connect_info::<SocketAddr>();
    tokio::spawn(axum::serve(tokio::net::TcpListener::from_std(listener)?, service).into_future());
    Ok(port)
}

async fn is_one_of(peer: SocketAddr, servers: &[String]) -> bool {
    let resolved = futures::future::join_all(servers.iter().map(tokio::net::lookup_host)).await;
    resolved.into_iter().flatten().flatten().any(|server| server.ip() == peer.ip().to_canonical())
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
