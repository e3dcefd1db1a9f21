//! The process that runs a job's tasks and serves their output. It outlives any one JobManager.
//!
//! It provides the slots, each attempt's input and the store for its output. A [`Runner`] does the work in between.

mod accounting;
mod assignment;
mod attempt;
mod brief;
mod feed;
mod fetch;
mod groups;
pub mod guardian;
mod hand_off;
mod item_list;
mod leftovers;
mod memory;
mod meter;
mod partition_folders;
mod peers;
mod process;
mod runner;
mod secrets;
mod service;
mod session;
mod shell;
mod shuffle_server;
mod slots;
mod standalone;
mod stderr;
mod stdout_tail;
pub mod supervision;
mod task_manager;

use std::sync::Arc;

use anyhow::{Context, anyhow};
use launcher_model::text;
use launcher_platform::TaskManagerHost;
use launcher_rpc::proto::task_manager_server::TaskManagerServer;
use launcher_rpc::{Listener, MAX_MESSAGE_BYTES};
use launcher_runtime::blocking::block_in_place;
use launcher_runtime::process::role_command;

pub use crate::attempt::{Attempt, Output, STARTING, link_files};
pub use crate::feed::Feed;
use crate::guardian::Guardian;
pub use crate::runner::Runner;
use crate::service::Service;
pub use crate::shell::reader_has_left;
pub use crate::standalone::{Inspection, Standalone};
use crate::task_manager::TaskManager;

/// A pipe holds this much by default on Linux.
const PIPE_BYTES: usize = 1 << 16;

/// Serves until `stop` has completed and the output is handed off, or until no JobManager has connected for too long. No task outlives this call.
///
/// `runners` take precedence over the built-in ones.
pub async fn run(
    host: TaskManagerHost,
    listener: Listener,
    mut runners: Vec<Arc<dyn Runner>>,
    stop: impl Future<Output = ()>,
) -> anyhow::Result<()> {
    memory::return_large_buffers();
    let guardian = if host.needs_guardian { Some(Guardian::spawn(role_command("guardian")?)?) } else { None };
    runners.extend(runner::built_in());
    let task_manager =
        Arc::new(TaskManager::new(host, guardian, runners).context("cannot make the work folder")?);
    let TaskManagerHost { network, heartbeat_timeout, orphan_timeout, work_folder, .. } = &task_manager.host;
    let service =
        TaskManagerServer::new(Service(task_manager.clone())).max_decoding_message_size(MAX_MESSAGE_BYTES);
    let server = network.server(*heartbeat_timeout)?.serve_with_incoming(service, listener.bounded());
    let leave = async {
        stop.await;
        hand_off::leave(&task_manager).await;
    };
    let result = tokio::select! {
        served = server => served.context("cannot serve"),
        () = leave => Ok(()),
        () = task_manager.orphaned() => {
            Err(anyhow!("no JobManager has connected for {}", text::duration(*orphan_timeout)))
        }
    };
    task_manager.shut_down().await;
    _ = block_in_place(|| launcher_storage::remove_tree(work_folder));
    result
}
