//! The ApplicationMaster's state of its containers. It builds each request to the ResourceManager and applies each
//! reply, and does no I/O.
//!
//! An "ask" is YARN's word for a request for containers.

use std::collections::{BTreeMap, HashMap};
use std::mem::take;
use std::time::{Duration, Instant};

use launcher_hadoop::proto::{
    AllocateReply, AllocateRequest, Ask, Container, ContainerId, Priority, Resource,
};
use launcher_model::{PoolId, text};
use launcher_platform::{Instance, InstanceState};

use crate::diagnosis;
use crate::folder::Announcement;

/// A shorter wait for a container is not explained to the user.
const ORDINARY_WAIT: Duration = Duration::from_secs(3);
/// The blacklist is cleared when an ask has waited this long, because its nodes may be the only ones with the label
/// or the GPU that the ask needs.
const BLACKLIST_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Ledger {
    /// The key is the TaskManager's name.
    entries: BTreeMap<String, TaskManagerEntry>,
    /// An earlier attempt's containers stay here until announcements tell their names.
    inherited: Vec<Container>,
    /// These new and cancelled asks go into the next request. The key is the request id.
    unsent_asks: BTreeMap<i64, Ask>,
    /// A released container stays here until YARN reports its end, in case the release has to be sent again.
    releases: HashMap<ContainerId, Delivery>,
    /// These are the hosts on which a TaskManager failed to start.
    blacklist: BTreeMap<String, Delivery>,
    /// These hosts have left the blacklist, which the next request tells the ResourceManager.
    blacklist_removals: Vec<String>,
    last_request_id: i64,
    cluster_nodes: usize,
    /// This tells the user why asks are not granted.
    pub obstacle: String,
}

/// Whether a change has been sent to the ResourceManager.
#[derive(Clone, Copy, PartialEq)]
enum Delivery {
    Unsent,
    Sent,
}

struct TaskManagerEntry {
    pool: PoolId,
    allocation: Allocation,
}

enum Allocation {
    Asked { ask: Ask, since: Instant },
    Granted { container: Container, since: Instant },
    Listening { container: Container, port: u16 },
    Ended { host: Option<String>, state: InstanceState },
}

impl TaskManagerEntry {
    fn container(&self) -> Option<&Container> {
        match &self.allocation {
            Allocation::Granted { container, .. } | Allocation::Listening { container, .. } => {
                Some(container)
            }
            Allocation::Asked { .. } | Allocation::Ended { .. } => None,
        }
    }

    fn open_ask(&self) -> Option<&Ask> {
        match &self.allocation {
            Allocation::Asked { ask, .. } => Some(ask),
            _ => None,
        }
    }

    fn is_starting(&self) -> bool {
        matches!(self.allocation, Allocation::Granted { .. })
    }

    fn host(&self) -> Option<String> {
        match &self.allocation {
            Allocation::Ended { host, .. } => host.clone(),
            _ => self.container().map(|container| container.node.host.clone()),
        }
    }

    fn address(&self) -> Option<String> {
        let Allocation::Listening { container, port } = &self.allocation else { return None };
        Some(format!("{}:{port}", container.node.host))
    }

    fn state(&self, ask_obstacle: &str, now: Instant) -> InstanceState {
        match &self.allocation {
            Allocation::Asked { since, .. } | Allocation::Granted { since, .. }
                if now - *since <= ORDINARY_WAIT =>
            {
                InstanceState::Starting { obstacle: None }
            }
            Allocation::Asked { ask, .. } => {
                let cores = text::count(ask.size.cores as usize, "core");
                let size = format!("{} MiB and {cores}", ask.size.mebibytes);
                InstanceState::Queued {
                    reason: format!("YARN has not granted a container of {size}; {ask_obstacle}"),
                }
            }
            Allocation::Granted { container, .. } => {
                let obstacle = format!("the NodeManager at {} is starting it", container.node);
                InstanceState::Starting { obstacle: Some(obstacle) }
            }
            Allocation::Listening { .. } => InstanceState::Running,
            Allocation::Ended { state, .. } => state.clone(),
        }
    }
}

impl Ledger {
    /// Each TaskManager has an ask of its own, so a grant says whose it is, whatever size it was rounded to.
    pub fn ask(
        &mut self,
        name: &str,
        pool: PoolId,
        size: Resource,
        node_label: Option<String>,
        now: Instant,
    ) {
        if self.entries.contains_key(name) {
            return;
        }
        self.last_request_id += 1;
        let request_id = self.last_request_id;
        let priority = Priority { value: 1 };
        let ask = Ask { priority, place: "*".to_owned(), size, count: 1, node_label, request_id };
        self.unsent_asks.insert(request_id, ask.clone());
        let allocation = Allocation::Asked { ask, since: now };
        self.entries.insert(name.to_owned(), TaskManagerEntry { pool, allocation });
    }

    /// Forgets a TaskManager, and cancels its ask or releases its container.
    pub fn release(&mut self, name: &str) {
        let Some(entry) = self.entries.remove(name) else { return };
        match entry.allocation {
            Allocation::Asked { ask, .. } => {
                self.unsent_asks.insert(ask.request_id, Ask { count: 0, ..ask });
            }
            Allocation::Granted { container, .. } | Allocation::Listening { container, .. } => {
                self.release_container(container.id);
            }
            Allocation::Ended { .. } => {}
        }
    }

    fn release_container(&mut self, id: ContainerId) {
        self.releases.insert(id, Delivery::Unsent);
    }

    pub fn next_request(&mut self, progress: f32) -> AllocateRequest {
        let mut request = AllocateRequest { progress, ..AllocateRequest::default() };
        request.blacklist.removals = take(&mut self.blacklist_removals);
        request.asks = take(&mut self.unsent_asks).into_values().collect();
        for (&id, delivery) in &mut self.releases {
            if *delivery == Delivery::Unsent {
                request.releases.push(id);
                *delivery = Delivery::Sent;
            }
        }
        for (host, delivery) in &mut self.blacklist {
            if *delivery == Delivery::Unsent {
                request.blacklist.additions.push(host.clone());
                *delivery = Delivery::Sent;
            }
        }
        request
    }

    /// Puts all that is still open into the next request, for a ResourceManager that is new or has refused the last.
    pub fn repeat_all(&mut self) {
        for ask in self.entries.values().filter_map(TaskManagerEntry::open_ask) {
            self.unsent_asks.insert(ask.request_id, ask.clone());
        }
        for delivery in self.releases.values_mut().chain(self.blacklist.values_mut()) {
            *delivery = Delivery::Unsent;
        }
    }

    /// Fails every open ask. The ResourceManager refuses a whole request for one bad ask, and does not say which.
    pub fn refuse_asks(&mut self, cause: &str) {
        for entry in self.entries.values_mut().filter(|entry| entry.open_ask().is_some()) {
            let state = InstanceState::Ended { cause: format!("YARN refused it: {cause}"), exhausted: None };
            entry.allocation = Allocation::Ended { host: None, state };
        }
        self.unsent_asks.clear();
        self.repeat_all();
    }

    /// Takes over the containers that have survived an earlier attempt. YARN may report one more than once.
    pub fn inherit(&mut self, mut survivors: Vec<Container>) {
        survivors.retain(|survivor| !self.knows(survivor.id));
        self.inherited.extend(survivors);
    }

    fn knows(&self, id: ContainerId) -> bool {
        let mut held = self.entries.values().filter_map(TaskManagerEntry::container).chain(&self.inherited);
        self.releases.contains_key(&id) || held.any(|container| container.id == id)
    }

    pub fn pool_of(&self, name: &str) -> Option<PoolId> {
        self.entries.get(name).map(|entry| entry.pool)
    }

    /// Returns the containers to start, each with its TaskManager's name.
    pub fn on_reply(&mut self, reply: AllocateReply, now: Instant) -> Vec<(String, Container)> {
        self.cluster_nodes = reply.nodes as usize;
        if self.waits_of_asks(now).any(|wait| wait > BLACKLIST_TIMEOUT) {
            self.blacklist_removals.extend(take(&mut self.blacklist).into_keys());
        }
        self.inherit(reply.survivors);
        let mut starts = Vec::new();
        for container in reply.granted {
            let asker = self.entries.iter_mut().find(|(_, entry)| {
                entry.open_ask().is_some_and(|ask| ask.request_id == container.request_id)
            });
            match asker {
                Some((name, entry)) => {
                    self.unsent_asks.remove(&container.request_id);
                    entry.allocation = Allocation::Granted { container: container.clone(), since: now };
                    starts.push((name.clone(), container));
                }
                // YARN granted this container before it heard that the ask was cancelled.
                None => self.release_container(container.id),
            }
        }
        for status in reply.completed {
            self.end(status.id, diagnosis::container_end(&status));
            self.releases.remove(&status.id);
            self.inherited.retain(|container| container.id != status.id);
        }
        starts
    }

    pub fn on_announcements(&mut self, announcements: &[Announcement]) {
        let by_container: HashMap<_, _> = announcements
            .iter()
            .map(|announcement| (announcement.container.as_str(), announcement))
            .collect();
        let find = |container: &Container| by_container.get(container.id.to_string().as_str()).copied();
        for entry in self.entries.values_mut() {
            if let Allocation::Granted { container, .. } = &mut entry.allocation
                && let Some(announcement) = find(container)
            {
                entry.allocation =
                    Allocation::Listening { container: take(container), port: announcement.port };
            }
        }
        for container in take(&mut self.inherited) {
            match find(&container) {
                Some(Announcement { name, pool, port, .. }) => {
                    let allocation = Allocation::Listening { container, port: *port };
                    self.entries.insert(name.clone(), TaskManagerEntry { pool: *pool, allocation });
                }
                // Its TaskManager was still starting, so no work is lost.
                None => self.release_container(container.id),
            }
        }
    }

    pub fn fail_start(&mut self, id: ContainerId, cause: String) {
        if self.end(id, InstanceState::Ended { cause, exhausted: None }) {
            self.release_container(id);
        }
    }

    /// Fails the containers that have not started in time, since YARN takes ten minutes to notice a dead node.
    pub fn fail_slow_starts(&mut self, timeout: Duration, now: Instant) {
        let slow = self.entries.values().filter_map(|entry| match &entry.allocation {
            Allocation::Granted { container, since } if now - *since > timeout => Some(container.id),
            _ => None,
        });
        for id in slow.collect::<Vec<_>>() {
            self.fail_start(id, format!("its container did not start within {}", text::duration(timeout)));
        }
    }

    /// Returns whether a TaskManager had this container.
    fn end(&mut self, id: ContainerId, state: InstanceState) -> bool {
        let owner = self
            .entries
            .values_mut()
            .find(|entry| entry.container().is_some_and(|container| container.id == id));
        let Some(entry) = owner else { return false };
        let was_starting = entry.is_starting();
        let host = entry.host();
        entry.allocation = Allocation::Ended { host: host.clone(), state };
        if was_starting && let Some(host) = host {
            self.add_to_blacklist(host);
        }
        true
    }

    /// A broken node stays empty, so YARN would put every replacement there. At most a third of the nodes are listed.
    fn add_to_blacklist(&mut self, host: String) {
        if self.blacklist.len() < self.cluster_nodes / 3 {
            self.blacklist_removals.retain(|removed| *removed != host);
            self.blacklist.insert(host, Delivery::Unsent);
        }
    }

    fn waits_of_asks(&self, now: Instant) -> impl Iterator<Item = Duration> {
        self.entries.values().filter_map(move |entry| match entry.allocation {
            Allocation::Asked { since, .. } => Some(now - since),
            _ => None,
        })
    }

    /// Returns how long the newest open ask has waited.
    pub fn shortest_wait(&self, now: Instant) -> Option<Duration> {
        self.waits_of_asks(now).min()
    }

    pub fn awaits_announcements(&self) -> bool {
        !self.inherited.is_empty() || self.entries.values().any(TaskManagerEntry::is_starting)
    }

    /// Returns `None` until the names of all inherited containers are known, since the list would be incomplete.
    pub fn instances(&self, now: Instant) -> Option<Vec<Instance>> {
        if !self.inherited.is_empty() {
            return None;
        }
        let instances = self.entries.iter().map(|(name, entry)| Instance {
            name: name.clone(),
            pool: entry.pool,
            host: entry.host(),
            address: entry.address(),
            state: entry.state(&self.obstacle, now),
        });
        Some(instances.collect())
    }
}

#[cfg(test)]
mod tests;
