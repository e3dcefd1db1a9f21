//! Hands an uploaded launcher to the pods that the JobManager starts, so that they do not load the API server.
//!
//! Whoever connects gets the packed binary, and nothing is read from them. The binary is no secret, and each pod checks
//! its SHA-256.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use tokio::io::{AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;

use crate::bundle_parts::mounted_files;
use crate::delivery::{PACKED_FOLDER, set_source};
use crate::names::TASK_MANAGER_PORT;

const SENDING_AT_ONCE: usize = 16;
const WAITING_AT_ONCE: usize = 512;
const SEND_TIMEOUT: Duration = Duration::from_secs(60);
const BUFFER_BYTES: usize = 256 << 10;

/// Starts to serve, and tells the TaskManagers' templates where.
pub async fn start(own_ip: IpAddr, templates: &mut [Pod]) -> io::Result<()> {
    // Network policies allow the TaskManagers' port. On a node's own network, another pod may have it or need it.
    let shares_network =
        templates.iter().flat_map(|pod| &pod.spec).any(|spec| spec.host_network == Some(true));
    let port = if shares_network { 0 } else { TASK_MANAGER_PORT };
    let listener =
        TcpListener::bind(&[SocketAddr::new(own_ip, port), SocketAddr::new(own_ip, 0)][..]).await?;
    for template in templates {
        set_source(template, &own_ip.to_string(), listener.local_addr()?.port());
    }
    tokio::spawn(serve(listener));
    Ok(())
}

async fn serve(listener: TcpListener) {
    let places = Arc::new(Semaphore::new(WAITING_AT_ONCE));
    let turns = Arc::new(Semaphore::new(SENDING_AT_ONCE));
    while let Ok(place) = places.clone().acquire_owned().await {
        let connection = match listener.accept().await {
            Ok((connection, _)) => connection,
            Err(error) => {
                tracing::warn!("cannot accept a pod that wants the launcher: {error}");
                tokio::time::sleep(Duration::from_secs(1)).await;
                continue;
            }
        };
        let turns = turns.clone();
        tokio::spawn(async move {
            let _turn = turns.acquire().await;
            // A pod that gets too little says so itself.
            _ = tokio::time::timeout(SEND_TIMEOUT, send(connection)).await;
            drop(place);
        });
    }
}

async fn send(mut connection: TcpStream) -> io::Result<()> {
    for file in mounted_files(PACKED_FOLDER, "gz") {
        let mut part = BufReader::with_capacity(BUFFER_BYTES, tokio::fs::File::open(file).await?);
        tokio::io::copy_buf(&mut part, &mut connection).await?;
    }
    connection.shutdown().await
}
