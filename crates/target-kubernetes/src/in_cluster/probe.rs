//! Answers the kubelet's liveness probe, for as long as the JobManager's runtime makes progress.
//!
//! A probe that runs a command would need no port. But it costs the node a tenth of a second each time, which slows the
//! starts of other pods.

use std::net::IpAddr;

use axum::Router;
use tokio::net::TcpListener;

use crate::names::PROBE_PORT;

pub async fn start(own_ip: IpAddr) {
    match TcpListener::bind((own_ip, PROBE_PORT)).await {
        Ok(listener) => {
            tokio::spawn(axum::serve(listener, Router::new().fallback(async || ())).into_future());
        }
        // A pod with a probe of its user's has not reserved the port, and does not need it.
        Err(error) => tracing::warn!("cannot answer liveness probes on port {PROBE_PORT}: {error}"),
    }
}
