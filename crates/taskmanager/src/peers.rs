//! The connections to other TaskManagers. Only a few are kept, so their number does not grow with the fleet.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use launcher_platform::TaskManagerHost;
use launcher_rpc::{TaskManagerClient, task_manager_client};
use parking_lot::Mutex;

/// A connection beyond these closes with the call that it was made for.
const KEPT_CONNECTIONS: usize = 64;
/// A peer admits only so many readers at once, so none may keep its place for long. Calls under way are not cut off.
const KEPT_FOR: Duration = Duration::from_secs(5);

#[derive(Clone, Default)]
pub struct Peers(Arc<Mutex<HashMap<String, TaskManagerClient>>>);

impl Peers {
    pub fn get(&self, host: &TaskManagerHost, address: &str) -> anyhow::Result<TaskManagerClient> {
        let mut kept = self.0.lock();
        if let Some(peer) = kept.get(address) {
            return Ok(peer.clone());
        }
        let peer = task_manager_client(host.network.dial(address, host.heartbeat_timeout)?);
        if kept.len() < KEPT_CONNECTIONS {
            kept.insert(address.to_owned(), peer.clone());
            let peers = self.clone();
            let address = address.to_owned();
            tokio::spawn(async move {
                tokio::time::sleep(KEPT_FOR).await;
                peers.close(&address);
            });
        }
        Ok(peer)
    }

    pub fn close(&self, address: &str) {
        self.0.lock().remove(address);
    }
}
