//! The ApplicationMaster's account of its containers: what to tell the ResourceManager, and what its replies mean.

use std::collections::{BTreeMap, HashMap};
use std::mem::take;
use std::time::{Duration, Instant};

use launcher_hadoop::proto::allocate_request::Blacklist;
use launcher_hadoop::proto::{
    AllocateReply, AllocateRequest, Ask, Container, ContainerId, Priority, Resource,
};
use launcher_model::{PoolId, text};
use launcher_platform::{Instance, InstanceState};

use crate::diagnosis;
use crate::folder::Announcement;

/// An ask that is younger needs no explanation.
const ORDINARY_WAIT: Duration = Duration::from_secs(3);
/// After this long, the avoided nodes may be the only ones with the label or the GPU that an ask needs.
const AVOIDANCE_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Ledger {
    entries: BTreeMap<String, Entry>,
    /// The pool of each entry.
    pools: HashMap<String, PoolId>,
    /// Containers of an earlier attempt, until announcements tell their names.
    inherited: Vec<Container>,
    /// Changes that the ResourceManager has yet to hear of, by request id.
    unsent_asks: BTreeMap<i64, Ask>,
    /// Each until its end is reported, and whether it has been sent.
    releases: HashMap<ContainerId, bool>,
    /// Hosts on which a TaskManager failed to start, and whether the ResourceManager knows.
    avoided: BTreeMap<String, bool>,
    /// Hosts that are no longer avoided, which the ResourceManager has yet to hear.
    pardoned: Vec<String>,
    last_request_id: i64,
    nodes: usize,
    /// What keeps asks from being granted.
    pub obstacle: String,
}

enum Entry {
    Asked { ask: Ask, since: Instant },
    Granted { container: Container, since: Instant },
    Listening { container: Container, port: u16 },
    Ended { host: Option<String>, state: InstanceState },
}

impl Entry {
    fn container(&self) -> Option<&Container> {
        match self {
            Self::Granted { container, .. } | Self::Listening { container, .. } => Some(container),
            Self::Asked { .. } | Self::Ended { .. } => None,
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
        if !self.entries.contains_key(name) {
            self.pools.insert(name.to_owned(), pool);
            self.last_request_id += 1;
            let (priority, request_id) = (Priority { value: 1 }, self.last_request_id);
            let ask = Ask { priority, place: "*".to_owned(), size, count: 1, node_label, request_id };
            self.unsent_asks.insert(request_id, ask.clone());
            self.entries.insert(name.to_owned(), Entry::Asked { ask, since: now });
        }
    }

    pub fn give_up(&mut self, name: &str) {
        self.pools.remove(name);
        match self.entries.remove(name) {
            Some(Entry::Asked { ask, .. }) => {
                _ = self.unsent_asks.insert(ask.request_id, Ask { count: 0, ..ask })
            }
            entry => self
                .releases
                .extend(entry.as_ref().and_then(Entry::container).map(|container| (container.id, false))),
        }
    }

    pub fn next_request(&mut self, progress: f32) -> AllocateRequest {
        let mut request =
            AllocateRequest { progress, blacklist: Blacklist::default(), ..AllocateRequest::default() };
        request.blacklist.removals = take(&mut self.pardoned);
        request.asks = take(&mut self.unsent_asks).into_values().collect();
        for (&id, is_sent) in self.releases.iter_mut().filter(|(_, is_sent)| !**is_sent) {
            request.releases.push(id);
            *is_sent = true;
        }
        for (host, is_sent) in self.avoided.iter_mut().filter(|(_, is_sent)| !**is_sent) {
            request.blacklist.additions.push(host.clone());
            *is_sent = true;
        }
        request
    }

    /// For a ResourceManager that has not taken in the last requests.
    pub fn repeat_all(&mut self) {
        for entry in self.entries.values() {
            if let Entry::Asked { ask, .. } = entry {
                self.unsent_asks.insert(ask.request_id, ask.clone());
            }
        }
        self.releases.values_mut().chain(self.avoided.values_mut()).for_each(|is_sent| *is_sent = false);
    }

    /// The ResourceManager refuses a whole request for one ask, and does not say which.
    pub fn refuse_asks(&mut self, cause: &str) {
        for entry in self.entries.values_mut().filter(|entry| matches!(entry, Entry::Asked { .. })) {
            let state = InstanceState::Ended { cause: format!("YARN refused it: {cause}"), exhausted: None };
            *entry = Entry::Ended { host: None, state };
        }
        self.unsent_asks.clear();
        self.repeat_all();
    }

    pub fn inherit(&mut self, survivors: Vec<Container>) {
        let is_new = |survivor: &Container| {
            let mut known = self.entries.values().filter_map(Entry::container).chain(&self.inherited);
            !self.releases.contains_key(&survivor.id) && known.all(|container| container.id != survivor.id)
        };
        let new: Vec<_> = survivors.into_iter().filter(is_new).collect();
        self.inherited.extend(new);
    }

    pub fn pool_of(&self, name: &str) -> Option<PoolId> {
        self.pools.get(name).copied()
    }

    /// Returns the containers to start, each with its TaskManager's name.
    pub fn on_reply(&mut self, reply: AllocateReply, now: Instant) -> Vec<(String, Container)> {
        self.nodes = reply.nodes as usize;
        if self
            .entries
            .values()
            .any(|entry| matches!(entry, Entry::Asked { since, .. } if now - *since > AVOIDANCE_TIMEOUT))
        {
            self.pardoned.extend(take(&mut self.avoided).into_keys());
        }
        self.inherit(reply.survivors);
        let mut starts = Vec::new();
        for container in reply.granted {
            let is_its = |entry: &Entry| matches!(entry, Entry::Asked { ask, .. } if ask.request_id == container.request_id);
            match self.entries.iter_mut().find(|(_, entry)| is_its(entry)) {
                Some((name, entry)) => {
                    self.unsent_asks.remove(&container.request_id);
                    *entry = Entry::Granted { container: container.clone(), since: now };
                    starts.push((name.clone(), container));
                }
                // It crossed our cancellation on the way.
                None => _ = self.releases.insert(container.id, false),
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
        let by_container: HashMap<_, _> =
            announcements.iter().map(|heard| (heard.container.as_str(), heard)).collect();
        let find = |container: &Container| by_container.get(container.id.to_string().as_str()).copied();
        for entry in self.entries.values_mut() {
            if let Entry::Granted { container, .. } = entry
                && let Some(heard) = find(container)
            {
                *entry = Entry::Listening { container: take(container), port: heard.port };
            }
        }
        for container in take(&mut self.inherited) {
            match find(&container) {
                Some(heard) => {
                    self.pools.insert(heard.name.clone(), heard.pool);
                    _ = self
                        .entries
                        .insert(heard.name.clone(), Entry::Listening { container, port: heard.port })
                }
                // It was still starting, so it holds nothing.
                None => _ = self.releases.insert(container.id, false),
            }
        }
    }

    pub fn fail_start(&mut self, id: ContainerId, cause: String) {
        if self.end(id, InstanceState::Ended { cause, exhausted: None }) {
            self.releases.insert(id, false);
        }
    }

    /// YARN takes ten minutes to notice a dead node.
    pub fn fail_slow_starts(&mut self, limit: Duration, now: Instant) {
        let slow = self.entries.values().filter_map(|entry| match entry {
            Entry::Granted { container, since } if now - *since > limit => Some(container.id),
            _ => None,
        });
        for id in slow.collect::<Vec<_>>() {
            self.fail_start(id, format!("its container did not start within {}", text::duration(limit)));
        }
    }

    fn end(&mut self, id: ContainerId, state: InstanceState) -> bool {
        let is_its = |entry: &&mut Entry| entry.container().is_some_and(|container| container.id == id);
        let Some(entry) = self.entries.values_mut().find(is_its) else { return false };
        let host = entry.container().map(|container| container.node.host.clone());
        // A broken node is an empty one, which would get every replacement. Two thirds of the nodes always remain.
        if matches!(entry, Entry::Granted { .. }) && 3 * (self.avoided.len() + 1) <= self.nodes {
            self.pardoned.retain(|pardoned| Some(pardoned) != host.as_ref());
            self.avoided.extend(host.clone().map(|host| (host, false)));
        }
        *entry = Entry::Ended { host, state };
        true
    }

    /// How long the newest open ask has waited.
    pub fn shortest_wait(&self, now: Instant) -> Option<Duration> {
        let waits = self.entries.values().filter_map(|entry| match entry {
            Entry::Asked { since, .. } => Some(now - *since),
            _ => None,
        });
        waits.min()
    }

    pub fn awaits_announcements(&self) -> bool {
        !self.inherited.is_empty()
            || self.entries.values().any(|entry| matches!(entry, Entry::Granted { .. }))
    }

    /// `None` while some of an earlier attempt are not known by name.
    pub fn instances(&self, now: Instant) -> Option<Vec<Instance>> {
        let instance = |(name, entry): (&String, &Entry)| {
            let host = entry.container().map(|container| container.node.host.clone());
            let starting = |since: &Instant, obstacle: String| InstanceState::Starting {
                obstacle: (now - *since > ORDINARY_WAIT).then_some(obstacle),
            };
            let (host, address, state) = match entry {
                Entry::Asked { ask, since } => {
                    let size = format!(
                        "{} MiB and {}",
                        ask.size.mebibytes,
                        text::count(ask.size.cores as usize, "core")
                    );
                    (
                        host,
                        None,
                        starting(
                            since,
                            format!("YARN has not granted a container of {size}; {}", self.obstacle),
                        ),
                    )
                }
                Entry::Granted { container, since } => (
                    host,
                    None,
                    starting(since, format!("the NodeManager at {} is starting it", container.node)),
                ),
                Entry::Listening { container, port } => {
                    (host, Some(format!("{}:{port}", container.node.host)), InstanceState::Running)
                }
                Entry::Ended { host, state } => (host.clone(), None, state.clone()),
            };
            Instance { name: name.clone(), pool: self.pools[name], host, address, state }
        };
        self.inherited.is_empty().then(|| self.entries.iter().map(instance).collect())
    }
}

#[cfg(test)]
mod tests;
