//! The process that runs a job's tasks and serves their output. It outlives any one JobManager.

mod assignment;
mod attempt;
mod brief;
mod feed;
mod fetch;
mod flink;
mod groups;
pub mod guardian;
mod leftovers;
mod memory;
mod meter;
mod node;
mod process;
mod secrets;
mod service;
mod session;
mod shell;
mod slots;
mod stderr;
mod stdout_tail;
mod worker;

use std::net::TcpListener;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow};
use launcher_model::{Location, text};
use launcher_rpc::proto::task_manager_server::TaskManagerServer;
use launcher_rpc::{Credentials, MAX_MESSAGE_BYTES};
use launcher_runtime::blocking::block_in_place;
use launcher_storage::Stores;

use crate::guardian::Guardian;
use crate::node::Node;
use crate::service::Service;
pub use crate::shell::reader_has_left;

pub struct Options {
    pub name: String,
    pub credentials: Credentials,
    /// The launcher's own, which scripts call as `internal reader-has-left`.
    pub binary: PathBuf,
    /// Made at the start and removed at the end.
    pub work_folder: PathBuf,
    /// Holds each secret as the file `NAME/KEY`.
    pub secrets_folder: Location,
    pub stores: Stores,
    pub heartbeat_timeout: Duration,
    pub orphan_timeout: Duration,
    /// Absent in a pod, whose end takes its processes with it.
    pub guardian: Option<Guardian>,
    /// The cgroup that limits the memory of this TaskManager alone, if one does.
    pub cgroup: Option<String>,
    /// Where others reach it, if the platform has said so.
    pub own_ip: Option<String>,
}

/// Serves until `stop`, or until there has been no JobManager for too long. No task outlives it.
pub async fn run(
    listener: TcpListener,
    options: Options,
    stop: impl Future<Output = ()>,
) -> anyhow::Result<()> {
    memory::return_large_buffers();
    let node = Arc::new(Node::new(options).context("cannot make the work folder")?);
    let Options { credentials, heartbeat_timeout, orphan_timeout, work_folder, .. } = &node.options;
    let service = TaskManagerServer::new(Service(node.clone())).max_decoding_message_size(MAX_MESSAGE_BYTES);
    let server = credentials
        .server(*heartbeat_timeout)?
        .serve_with_incoming(service, launcher_rpc::incoming(listener)?);
    let result = tokio::select! {
        served = server => served.context("cannot serve"),
        () = stop => Ok(()),
        () = node.orphaned() => Err(anyhow!("no JobManager has connected for {}", text::duration(*orphan_timeout))),
    };
    node.shut_down().await;
    _ = block_in_place(|| launcher_storage::remove_tree(work_folder));
    result
}
