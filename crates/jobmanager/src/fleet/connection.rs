//! What the JobManager holds to talk to one TaskManager.

use std::collections::HashMap;
use std::time::Duration;

use jiff::Timestamp;
use launcher_model::{PoolId, StageId};
use launcher_rpc::TaskManagerClient;
use launcher_rpc::proto::{self};
use tokio::sync::mpsc;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

pub struct Connection {
    pub name: String,
    pub(super) requested_at: Timestamp,
    /// It is `None` until the platform knows the TaskManager's address.
    pub(super) endpoint: Option<Endpoint>,
    pub(super) session: Session,
}

pub(super) struct Endpoint {
    pub address: String,
    pub pool: PoolId,
    pub client: TaskManagerClient,
    /// The task that keeps a session open. It ends with this connection.
    pub _link: AbortOnDropHandle<()>,
}

pub(super) enum Session {
    Closed,
    /// The TaskManager has said what it holds, and waits for the job's files and plan.
    Greeted(proto::Inventory),
    Open {
        orders: mpsc::Sender<proto::Order>,
        /// The version of each stage's output locations that has been sent in this session.
        sent_locations: HashMap<StageId, u64>,
        preparation: Option<Preparation>,
    },
}

/// What a TaskManager's tasks wait for before they can start, such as `setup`.
pub struct Preparation {
    pub what: String,
    pub since: Instant,
}

impl Connection {
    pub fn address(&self) -> Option<&str> {
        Some(&self.endpoint.as_ref()?.address)
    }

    pub fn client(&self) -> Option<TaskManagerClient> {
        Some(self.endpoint.as_ref()?.client.clone())
    }

    /// What the TaskManager holds. It is here only until the TaskManager is ready, and then goes to the engine.
    pub fn inventory(&self) -> Option<&proto::Inventory> {
        match &self.session {
            Session::Greeted(inventory) => Some(inventory),
            Session::Closed | Session::Open { .. } => None,
        }
    }

    pub fn is_ready(&self) -> bool {
        matches!(self.session, Session::Open { .. })
    }

    pub(super) fn has_session(&self) -> bool {
        !matches!(self.session, Session::Closed)
    }

    pub fn preparation(&self) -> Option<&Preparation> {
        match &self.session {
            Session::Open { preparation, .. } => preparation.as_ref(),
            Session::Closed | Session::Greeted(_) => None,
        }
    }

    /// Notes that this version of a stage's locations is being sent. Returns false if there is no need to send it.
    pub(crate) fn needs_locations(&mut self, stage: StageId, version: u64) -> bool {
        let Session::Open { sent_locations, .. } = &mut self.session else { return false };
        sent_locations.insert(stage, version) != Some(version)
    }
}

/// Tells a TaskManager that it need not hand off its output when it is stopped. One that does not hear just stays longer.
pub(crate) async fn dismiss(mut task_manager: TaskManagerClient, timeout: Duration) {
    _ = tokio::time::timeout(timeout, task_manager.dismiss(proto::Empty {})).await;
}
