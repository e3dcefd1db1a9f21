use std::collections::HashMap;

use jiff::Timestamp;
use launcher_history::TaskManager;
use launcher_model::{Event, PoolId, StageId, TaskManagerState, limits, text};
use launcher_rpc::TaskManagerClient;
use launcher_rpc::proto::{self, order};
use tokio::sync::mpsc;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

/// One TaskManager, from the request for it until it is lost or released.
pub struct Member {
    pub name: String,
    pub pool: PoolId,
    pub host: Option<String>,
    /// Empty until the platform knows it.
    pub address: String,
    pub client: Option<TaskManagerClient>,
    /// From its greeting until it is ready.
    pub inventory: Option<proto::Inventory>,
    /// The version of each stage's locations that it has on this connection.
    pub located: HashMap<StageId, u64>,
    pub busy_at: Instant,
    /// What its tasks wait for before they can start, and since when.
    pub waiting_for: Option<(String, Instant)>,

    pub(super) started_at: Option<Instant>,
    pub(super) is_listed: bool,
    pub(super) obstacle: Option<String>,
    pub(super) running_since: Option<Instant>,
    pub(super) has_answered: bool,
    pub(super) has_worked: bool,
    requested: Timestamp,
    pub(super) link: Option<AbortOnDropHandle<()>>,
    orders: Option<mpsc::Sender<proto::Order>>,
}

impl Member {
    pub(super) fn new(name: String, pool: PoolId) -> Self {
        Self {
            name,
            pool,
            host: None,
            address: String::new(),
            client: None,
            inventory: None,
            located: HashMap::new(),
            busy_at: Instant::now(),
            waiting_for: None,
            started_at: None,
            is_listed: false,
            obstacle: None,
            running_since: None,
            has_answered: false,
            has_worked: false,
            requested: Timestamp::now(),
            link: None,
            orders: None,
        }
    }

    pub fn is_ready(&self) -> bool {
        self.orders.is_some()
    }

    /// Whether it may hold work that it has not told of yet.
    pub fn owes_inventory(&self) -> bool {
        self.running_since.is_some() && self.inventory.is_none()
    }

    pub(super) fn event(&self, state: TaskManagerState, reason: Option<&str>) -> Event {
        let (name, host) = (self.name.clone(), self.host.clone());
        Event::TaskManager { name, state, host, reason: reason.map(str::to_owned) }
    }

    /// Without a state, it has only been asked for.
    pub(super) fn entry(&self, state: Option<TaskManagerState>, reason: Option<&str>) -> TaskManager {
        let (now, is_ready) = (state.map(|_| Timestamp::now()), state == Some(TaskManagerState::Running));
        TaskManager {
            name: self.name.clone(),
            host: self.host.clone(),
            requested: self.requested,
            ready: now.filter(|_| is_ready),
            end: now.filter(|_| !is_ready),
            lost: reason.map(|reason| text::head(&text::fit_to_show(reason), limits::EVENT_TEXT_BYTES)),
        }
    }

    pub(super) fn connect(&mut self, orders: mpsc::Sender<proto::Order>) -> proto::Inventory {
        (self.orders, self.busy_at) = (Some(orders), Instant::now());
        self.located.clear();
        self.inventory.take().unwrap_or_default()
    }

    pub(super) fn disconnect(&mut self) {
        (self.orders, self.inventory, self.waiting_for) = (None, None, None);
    }

    /// A full queue closes the session. The next one's inventory makes up for every order that was dropped.
    pub fn send(&mut self, order: order::Kind) {
        self.orders.take_if(|orders| orders.try_send(order.into()).is_err());
    }
}
