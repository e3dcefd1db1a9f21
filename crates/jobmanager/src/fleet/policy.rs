//! Which TaskManagers a job should have, as a state machine: events and the time go in, and actions come out.
//!
//! This file follows each member from its start to its removal. `scaling` decides how many there are, `starvation` decides
//! when the job cannot get any, and `departure` sees off those that are evicted.

mod departure;
mod member;
mod scaling;
mod starvation;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::time::Duration;

use launcher_model::{FailureKind, JobId, PoolId, Settings, TaskError, text};
use launcher_platform::{Exhausted, Instance, InstanceState, Listing, StartError};
use launcher_scheduler::TaskManagerId;

use self::member::{Member, MemberState, Obstacle};

/// The pause before the platform is asked again for a TaskManager that it could not start yet.
const START_RETRY_PAUSE: Duration = Duration::from_secs(1);
/// So many names of removed TaskManagers are remembered although the platform no longer lists them.
const REMEMBERED_NAMES: usize = 1_000;
const DELETED: &str = "it was deleted";

#[derive(Debug)]
pub enum Event {
    Listed(Listing),
    ListFailed(String),
    StartAnswered(TaskManagerId, Result<(), StartError>),
    /// The TaskManager has said what it holds.
    Greeted(TaskManagerId),
    /// The TaskManager has the job's files and plan, and takes tasks.
    Ready(TaskManagerId),
    Disconnected(TaskManagerId),
    /// The TaskManager says that it has been told to stop.
    Leaving(TaskManagerId),
    /// Nothing has been heard from it for the heartbeat timeout. The text is the last error.
    Silent(TaskManagerId, String),
    AttemptEnded(TaskManagerId),
    /// The job has made progress, as when a task has finished.
    Progress,
    Tick,
}

#[derive(Debug, PartialEq)]
pub enum Action {
    /// The fleet has a new member. This comes before any other action about it.
    Add {
        id: TaskManagerId,
        name: String,
    },
    Start {
        id: TaskManagerId,
        name: String,
        pool: PoolId,
        after: Duration,
    },
    Dial {
        id: TaskManagerId,
        address: String,
        pool: PoolId,
    },
    /// The member is ready for the first time.
    Announce {
        id: TaskManagerId,
        host: Option<String>,
    },
    /// The member must get no more work, and its output must move.
    Drain {
        id: TaskManagerId,
    },
    /// The member has left the fleet, and the platform must stop it. Without a `loss`, it was released.
    Remove {
        id: TaskManagerId,
        host: Option<String>,
        has_worked: bool,
        loss: Option<Loss>,
    },
    FailJob(String),
}

#[derive(Debug, PartialEq)]
pub struct Loss {
    pub cause: String,
    /// This is set if the TaskManager's tasks have caused the loss, or probably have.
    pub task_error: Option<TaskError>,
}

pub struct FleetPolicy {
    job: JobId,
    epoch: u32,
    settings: Settings,
    members: BTreeMap<TaskManagerId, Member>,
    ids_by_name: HashMap<String, TaskManagerId>,
    /// The names of removed members, which the platform may list for a while longer.
    removed: HashSet<String>,
    /// Those that it has since reported as gone. The oldest comes first, and is forgotten first.
    gone: VecDeque<String>,
    has_listing: bool,
    /// Why the platform cannot list the TaskManagers just now.
    list_error: Option<String>,
    last_id: u32,
    last_serial: u32,
    pools: Vec<PoolState>,
    /// Whether no task is running.
    is_idle: bool,
    losses_without_progress: u32,
    last_loss: String,
    /// Since when a full fleet has had at least as many tasks waiting as running.
    backlogged_since: Option<Duration>,
    now: Duration,
    actions: VecDeque<Action>,
}

#[derive(Clone, Default)]
struct PoolState {
    /// How many TaskManagers the pool's tasks could use.
    wanted: usize,
    failed_starts: u32,
    starved_since: Option<Duration>,
    /// Since when it has been starved with none of its members queued.
    unqueued_since: Option<Duration>,
    /// When a member was last evicted before it had worked.
    evicted_at: Option<Duration>,
}

impl FleetPolicy {
    pub fn new(job: JobId, epoch: u32, settings: Settings) -> Self {
        let mut pools = vec![PoolState::default(); settings.pools.len()];
        pools[0].wanted = 1;
        Self {
            job,
            epoch,
            settings,
            members: BTreeMap::new(),
            ids_by_name: HashMap::new(),
            removed: HashSet::new(),
            gone: VecDeque::new(),
            has_listing: false,
            list_error: None,
            last_id: 0,
            last_serial: 0,
            pools,
            is_idle: true,
            losses_without_progress: 0,
            last_loss: String::new(),
            backlogged_since: None,
            now: Duration::ZERO,
            actions: VecDeque::new(),
        }
    }

    /// `now` is the time since any fixed moment.
    pub fn handle(&mut self, event: Event, now: Duration) {
        self.now = now;
        match event {
            Event::Listed(listing) => self.on_listed(listing),
            Event::ListFailed(error) => self.list_error = Some(error),
            Event::StartAnswered(id, answer) => self.on_start_answered(id, answer),
            Event::Greeted(id) => self.set_state(id, MemberState::Greeted),
            Event::Ready(id) => self.on_ready(id),
            Event::Disconnected(id) => self.on_disconnected(id),
            Event::Leaving(id) => self.on_leaving(id, None),
            Event::Silent(id, error) => self.on_silent(id, &error),
            Event::AttemptEnded(id) => {
                if let Some(member) = self.members.get_mut(&id) {
                    member.busy_at = now;
                }
            }
            Event::Progress => self.on_progress(),
            Event::Tick => {
                self.evict_unanswering();
                self.check_starvation();
            }
        }
    }

    pub fn poll_action(&mut self) -> Option<Action> {
        self.actions.pop_front()
    }

    /// Whether the platform has said at least once which TaskManagers exist.
    pub fn has_listing(&self) -> bool {
        self.has_listing
    }

    pub fn list_error(&self) -> Option<&str> {
        self.list_error.as_deref()
    }

    /// Whether some TaskManager may hold work that it has not told of yet.
    pub fn awaits_inventory(&self) -> bool {
        self.members
            .values()
            .any(|member| matches!(member.state, MemberState::Running { .. } | MemberState::Disconnected))
    }

    fn on_listed(&mut self, listing: Listing) {
        self.list_error = None;
        match listing {
            Listing::All(instances) => self.on_whole_list(instances),
            Listing::One(instance) => self.on_instance(instance),
            Listing::Gone(name) => {
                if let Some(&id) = self.ids_by_name.get(&name) {
                    self.lose(id, DELETED, None);
                }
                self.gone.push_back(name);
                if self.gone.len() > REMEMBERED_NAMES
                    && let Some(oldest) = self.gone.pop_front()
                {
                    self.removed.remove(&oldest);
                }
            }
        }
    }

    fn on_whole_list(&mut self, instances: Vec<Instance>) {
        let listed: HashSet<_> = instances.iter().map(|instance| instance.name.clone()).collect();
        // A predecessor may have let the fleet grow.
        let found = self.settings.growth_limit.min(instances.len() as u32);
        if !self.has_listing && found > self.settings.max_task_managers {
            self.settings.max_task_managers = found;
        }
        self.has_listing = true;
        for instance in instances {
            self.on_instance(instance);
        }
        // One that was never listed may still turn up, so names are forgotten only once there are many.
        if self.removed.iter().filter(|&name| !listed.contains(name)).count() > REMEMBERED_NAMES {
            self.removed.retain(|name| listed.contains(name));
        }
        let is_deleted = |member: &Member| {
            !listed.contains(&member.name) && !matches!(member.state, MemberState::Requested { .. })
        };
        let deleted: Vec<_> =
            self.members.iter().filter(|(_, member)| is_deleted(member)).map(|(&id, _)| id).collect();
        for id in deleted {
            self.lose(id, DELETED, None);
        }
    }

    fn on_instance(&mut self, instance: Instance) {
        if self.removed.contains(&instance.name) {
            return;
        }
        let id = match self.ids_by_name.get(&instance.name) {
            Some(&id) => id,
            // The first JobManager finds only those that the client has started on its behalf.
            None => self.add_member(instance.name.clone(), instance.pool, self.epoch > 1),
        };
        let Some(member) = self.members.get_mut(&id) else { return };
        member.host = instance.host;
        let has_started =
            !matches!(member.state, MemberState::Requested { .. } | MemberState::Starting { .. });
        let mut departure = None;
        match instance.state {
            InstanceState::Ended { cause, exhausted } => return self.lose(id, &cause, exhausted),
            InstanceState::Evicted { cause } => return self.evict(id, Some(cause)),
            InstanceState::Leaving { cause } => {
                if !has_started {
                    member.state = MemberState::Running { since: self.now };
                }
                departure = Some(cause);
            }
            // A TaskManager can answer before its platform knows that it runs.
            _ if has_started => {}
            InstanceState::Queued { reason } => {
                member.state =
                    MemberState::Starting { obstacle: Some(Obstacle { text: reason, is_queue: true }) };
            }
            InstanceState::Starting { obstacle } => {
                let obstacle = obstacle.map(|text| Obstacle { text, is_queue: false });
                member.state = MemberState::Starting { obstacle };
            }
            InstanceState::Running => member.state = MemberState::Running { since: self.now },
        }
        if departure.is_some() {
            self.on_leaving(id, departure);
        }
        let Some(member) = self.members.get_mut(&id) else { return };
        if let Some(address) = instance.address
            && member.address.as_ref() != Some(&address)
            && !member.state.has_answered()
        {
            member.address = Some(address.clone());
            self.actions.push_back(Action::Dial { id, address, pool: member.pool });
        }
    }

    fn on_start_answered(&mut self, id: TaskManagerId, answer: Result<(), StartError>) {
        let Some(member) = self.members.get_mut(&id) else { return };
        match (answer, &mut member.state) {
            (Err(StartError::Refused(cause)), _) => {
                self.fail_job(format!("cannot start a TaskManager: {cause}"))
            }
            (Ok(()), MemberState::Requested { accepted_at, .. }) => *accepted_at = Some(self.now),
            (Err(StartError::Queued(text)), MemberState::Requested { obstacle, .. }) => {
                *obstacle = Some(Obstacle { text, is_queue: true });
                self.request_start(id, START_RETRY_PAUSE);
            }
            (Err(StartError::Delayed(text)), MemberState::Requested { obstacle, .. }) => {
                *obstacle = Some(Obstacle { text, is_queue: false });
                self.request_start(id, START_RETRY_PAUSE);
            }
            // The platform has listed it meanwhile, so it exists whatever the answer says.
            _ => {}
        }
    }

    fn on_ready(&mut self, id: TaskManagerId) {
        let Some(member) = self.members.get_mut(&id) else { return };
        member.state = MemberState::Ready;
        member.busy_at = self.now;
        if !member.has_worked {
            member.has_worked = true;
            self.pools[member.pool].failed_starts = 0;
            self.actions.push_back(Action::Announce { id, host: member.host.clone() });
        }
        if member.departure.is_some() {
            self.actions.push_back(Action::Drain { id });
        }
    }

    fn on_disconnected(&mut self, id: TaskManagerId) {
        match self.members.get_mut(&id) {
            // It has most likely exited.
            Some(member) if member.departure.is_some() => self.evict(id, None),
            Some(member) => member.state = MemberState::Disconnected,
            None => {}
        }
    }

    fn on_silent(&mut self, id: TaskManagerId, error: &str) {
        let Some(member) = self.members.get(&id) else { return };
        let timeout = self.settings.heartbeat_timeout;
        let is_lost = match member.state {
            // Its address can be known long before its process runs.
            MemberState::Requested { .. } | MemberState::Starting { .. } => false,
            MemberState::Running { since } => self.now - since >= timeout,
            MemberState::Greeted | MemberState::Ready | MemberState::Disconnected => true,
        };
        if is_lost {
            self.lose(id, &format!("it gave no heartbeat for {}: {error}", text::duration(timeout)), None);
        }
    }

    fn set_state(&mut self, id: TaskManagerId, state: MemberState) {
        if let Some(member) = self.members.get_mut(&id) {
            member.state = state;
        }
    }

    fn add_member(&mut self, name: String, pool: PoolId, is_inherited: bool) -> TaskManagerId {
        self.last_id += 1;
        let id = TaskManagerId(self.last_id);
        // A label that someone has changed must not make the pool an index out of bounds.
        let pool = pool.min(self.pools.len() - 1);
        self.members.insert(id, Member::new(name.clone(), pool, is_inherited, self.now));
        self.ids_by_name.insert(name.clone(), id);
        self.actions.push_back(Action::Add { id, name });
        id
    }

    fn request_start(&mut self, id: TaskManagerId, after: Duration) {
        let member = &self.members[&id];
        self.actions.push_back(Action::Start { id, name: member.name.clone(), pool: member.pool, after });
    }

    fn lose(&mut self, id: TaskManagerId, cause: &str, exhausted: Option<Exhausted>) {
        let member = &self.members[&id];
        if member.departure.is_some() {
            return self.evict(id, None);
        }
        // One that an earlier JobManager started may well have worked for that one.
        if !member.has_worked && !member.is_inherited {
            self.pools[member.pool].failed_starts += 1;
        }
        self.losses_without_progress += 1;
        let task_error = exhausted.map(|exhausted| self.explain(member.pool, exhausted));
        self.last_loss = match &task_error {
            Some(error) if error.kind != FailureKind::LikelyOutOfMemory => {
                format!("{}, whose work {}", member.name, error.cause)
            }
            _ => format!("{}: {cause}", member.name),
        };
        self.remove(id, Some(Loss { cause: cause.to_owned(), task_error }));
    }

    fn explain(&self, pool: PoolId, exhausted: Exhausted) -> TaskError {
        let out_of_memory = self.settings.pools[pool].out_of_memory();
        let (kind, cause) = match exhausted {
            Exhausted::Memory => (FailureKind::OutOfMemory, out_of_memory),
            Exhausted::LikelyMemory => (
                FailureKind::LikelyOutOfMemory,
                format!("was killed with its TaskManager, and has probably {out_of_memory}"),
            ),
            Exhausted::AddressSpace => (
                FailureKind::OutOfMemory,
                format!(
                    "{out_of_memory}, which also bounds virtual memory: that is what the cluster found too large"
                ),
            ),
            Exhausted::Disk(limit) => (
                FailureKind::Environment,
                format!("exceeded its TaskManager's disk ({limit}); raise `taskmanager.disk.size`"),
            ),
        };
        TaskError::of_kind(kind, cause)
    }

    fn remove(&mut self, id: TaskManagerId, loss: Option<Loss>) {
        let Some(member) = self.members.remove(&id) else { return };
        self.ids_by_name.remove(&member.name);
        self.removed.insert(member.name);
        self.actions.push_back(Action::Remove { id, host: member.host, has_worked: member.has_worked, loss });
    }

    fn fail_job(&mut self, reason: String) {
        self.actions.push_back(Action::FailJob(reason));
    }

    fn staying(&self) -> impl Iterator<Item = &Member> {
        self.members.values().filter(|member| member.departure.is_none())
    }

    fn members_of(&self, pool: PoolId) -> impl Iterator<Item = &Member> {
        self.staying().filter(move |member| member.pool == pool)
    }
}
