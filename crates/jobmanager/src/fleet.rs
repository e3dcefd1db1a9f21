//! The job's TaskManagers: which exist, which can work, and which are lost.

mod member;
mod requests;
mod scaling;
mod starvation;

use std::collections::{BTreeMap, HashSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use futures::stream::{BoxStream, StreamExt};
use launcher_history::Entry;
use launcher_model::{JobId, PoolId, Settings, TaskError, TaskManagerState, text};
use launcher_rpc::proto;
use launcher_scheduler::{Input, TaskManagerId};
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, Interval, MissedTickBehavior};
use tokio_util::task::AbortOnDropHandle;

pub use self::member::Member;
use crate::link::{Link, Package, Signal};
use crate::{Exhausted, Fatal, Instance, InstanceState, Job, StartError};

const QUEUED_SIGNALS: usize = 256;
const CHECK_INTERVAL: Duration = Duration::from_millis(50);

/// No name is used twice: each JobManager counts under its own epoch.
pub fn task_manager_name(job: &JobId, epoch: u32, serial: u32, pool: PoolId) -> String {
    let name = format!("{job}-tm-{epoch}-{serial}");
    if pool == 0 { name } else { format!("{name}-p{pool}") }
}

fn pool_in_name(name: &str) -> PoolId {
    name.rsplit_once("-p").and_then(|(_, pool)| pool.parse().ok()).unwrap_or(0)
}

#[derive(Clone, Default)]
struct PoolState {
    /// The TaskManagers that its tasks could use.
    wanted: usize,
    failed_starts: u32,
    starved_since: Option<Instant>,
}

pub enum FleetEvent {
    Input(Input),
    Progress(proto::Progress),
    Log(proto::Log),
    Restored(proto::Attempt),
    /// Time has passed, or a member has changed.
    Check,
}

pub struct Fleet<'a> {
    job: &'a Job,
    hello: proto::Hello,
    pub members: BTreeMap<TaskManagerId, Member>,
    /// Names that were given up, for as long as the platform may still list them.
    dismissed: HashSet<String>,
    /// Whether the platform has said what exists.
    pub is_surveyed: bool,
    /// Why it cannot say so now.
    pub watch_error: Option<String>,
    next_task_manager: u32,
    next_serial: u32,
    pools: Vec<PoolState>,
    /// Whether no task runs.
    is_idle: bool,
    losses_without_progress: u32,
    last_loss: String,
    package: watch::Sender<Option<Arc<Package>>>,
    events: VecDeque<FleetEvent>,
    instances: BoxStream<'static, Result<Vec<Instance>, String>>,
    signals: mpsc::Receiver<(TaskManagerId, Signal)>,
    signal_sender: mpsc::Sender<(TaskManagerId, Signal)>,
    requests: JoinSet<Option<(TaskManagerId, Result<(), StartError>)>>,
    checks: Interval,
}

impl<'a> Fleet<'a> {
    pub fn new(job: &'a Job) -> Result<Self, Fatal> {
        let mut checks = tokio::time::interval(CHECK_INTERVAL);
        checks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let (signal_sender, signals) = mpsc::channel(QUEUED_SIGNALS);
        let spec = serde_json::to_vec(&job.host.spec)?.into();
        let mut pools = vec![PoolState::default(); job.host.spec.settings.pools.len()];
        pools[0].wanted = 1;
        Ok(Self {
            job,
            hello: proto::Hello { epoch: job.journal.read(|record| record.epoch), spec, name: String::new() },
            members: BTreeMap::new(),
            dismissed: HashSet::new(),
            is_surveyed: false,
            watch_error: None,
            next_task_manager: 0,
            next_serial: 0,
            pools,
            is_idle: true,
            losses_without_progress: 0,
            last_loss: String::new(),
            package: watch::Sender::new(None),
            events: VecDeque::new(),
            instances: job.host.platform.watch(),
            signals,
            signal_sender,
            requests: JoinSet::new(),
            checks,
        })
    }

    fn settings(&self) -> &'a Settings {
        &self.job.host.spec.settings
    }

    /// Lets TaskManagers become ready.
    pub fn supply(&self, package: Package) {
        self.package.send_replace(Some(Arc::new(package)));
    }

    /// Nothing is lost if the future is dropped.
    pub async fn next(&mut self) -> Result<FleetEvent, Fatal> {
        loop {
            if let Some(event) = self.events.pop_front() {
                return Ok(event);
            }
            tokio::select! {
                Some((task_manager, signal)) = self.signals.recv() => self.on_signal(task_manager, signal),
                Some(seen) = self.instances.next() => match seen {
                    Ok(instances) => self.on_instances(instances)?,
                    Err(error) => self.watch_error = Some(error),
                },
                Some(Ok(answer)) = self.requests.join_next() => answer.map_or(Ok(()), |(task_manager, result)| self.on_started(task_manager, result))?,
                _ = self.checks.tick() => {
                    self.job.trace.send();
                    self.check()?;
                }
            }
        }
    }

    fn add_member(&mut self, name: String) -> TaskManagerId {
        self.next_task_manager += 1;
        let pool = pool_in_name(&name).min(self.pools.len() - 1);
        let member = Member::new(name, pool);
        self.job.trace.add(Entry::TaskManager(member.entry(None, None)));
        self.members.insert(TaskManagerId(self.next_task_manager), member);
        TaskManagerId(self.next_task_manager)
    }

    fn on_instances(&mut self, instances: Vec<Instance>) -> Result<(), Fatal> {
        self.is_surveyed = true;
        self.watch_error = None;
        let mut unlisted: BTreeMap<_, _> =
            self.members.iter().map(|(&task_manager, member)| (member.name.clone(), task_manager)).collect();
        // Those of an earlier list are forgotten; one that was never listed may still turn up.
        let mut still_dismissed = HashSet::new();
        for instance in instances {
            if self.dismissed.contains(&instance.name) {
                still_dismissed.insert(instance.name);
                continue;
            }
            let task_manager =
                unlisted.remove(&instance.name).unwrap_or_else(|| self.add_member(instance.name.clone()));
            self.on_instance(task_manager, instance)?;
        }
        if self.dismissed.len() > still_dismissed.len() + 1_000 {
            self.dismissed = still_dismissed;
        }
        for task_manager in unlisted.into_values() {
            if self.members[&task_manager].is_listed {
                self.lose(task_manager, "it was deleted", None);
            }
        }
        self.events.push_back(FleetEvent::Check);
        Ok(())
    }

    fn on_instance(&mut self, task_manager: TaskManagerId, instance: Instance) -> Result<(), Fatal> {
        let Some(member) = self.members.get_mut(&task_manager) else { return Ok(()) };
        (member.is_listed, member.host) = (true, instance.host);
        match instance.state {
            InstanceState::Starting { obstacle } => member.obstacle = obstacle,
            InstanceState::Running => {
                member.obstacle = None;
                member.running_since.get_or_insert_with(Instant::now);
            }
            InstanceState::Ended { cause, exhausted } => {
                self.lose(task_manager, &cause, exhausted);
                return Ok(());
            }
        }
        if let Some(address) =
            instance.address.filter(|address| *address != member.address && !member.has_answered)
        {
            let settings = self.job.host.spec.settings.clone();
            let client = launcher_rpc::task_manager_client(
                self.job.host.credentials.dial(&address, settings.heartbeat_timeout)?,
            );
            (member.address, member.client) = (address.clone(), Some(client.clone()));
            let (package, signals) = (self.package.subscribe(), self.signal_sender.clone());
            let hello = proto::Hello { name: member.name.clone(), ..self.hello.clone() };
            let slots = settings.pools[member.pool].slots;
            let link = Link { task_manager, address, client, hello, slots, settings, package, signals };
            member.link = Some(AbortOnDropHandle::new(tokio::spawn(link.run())));
        }
        Ok(())
    }

    fn on_signal(&mut self, task_manager: TaskManagerId, signal: Signal) {
        let settings = self.settings();
        let Some(member) = self.members.get_mut(&task_manager) else { return };
        let event = match signal {
            Signal::Greeted(inventory) => {
                (member.inventory, member.has_answered) = (Some(inventory), true);
                FleetEvent::Check
            }
            Signal::Ready(orders) => {
                if !std::mem::replace(&mut member.has_worked, true) {
                    self.pools[member.pool].failed_starts = 0;
                    announce(self.job, member, TaskManagerState::Running, None);
                }
                if !self.job.journal.read(|record| record.holds_files) {
                    self.job.journal.edit(|record| record.holds_files = true);
                }
                let inventory = member.connect(orders).into();
                let (pool, slots) = (member.pool, settings.pools[member.pool].slots);
                FleetEvent::Input(Input::TaskManagerReady { task_manager, pool, slots, inventory })
            }
            Signal::Ended(ended) => {
                member.busy_at = Instant::now();
                self.events.extend(ended.progress.map(FleetEvent::Progress));
                let (attempt, outcome) = ended.into_parts();
                FleetEvent::Input(Input::AttemptEnded { attempt, outcome })
            }
            Signal::Heartbeat(beat) => {
                return self.events.extend(beat.running.into_iter().map(FleetEvent::Progress));
            }
            Signal::Log(log) => FleetEvent::Log(log),
            Signal::Restored(attempt) => FleetEvent::Restored(attempt),
            Signal::WaitingFor(what) => {
                member.waiting_for = if what.is_empty() { None } else { Some((what, Instant::now())) };
                FleetEvent::Check
            }
            Signal::Broken => {
                member.disconnect();
                FleetEvent::Input(Input::TaskManagerUnreachable { task_manager })
            }
            Signal::Silent(cause) => {
                let limit = settings.heartbeat_timeout;
                if member.has_answered || member.running_since.is_some_and(|since| since.elapsed() >= limit) {
                    self.lose(
                        task_manager,
                        &format!("it gave no heartbeat for {}: {cause}", text::duration(limit)),
                        None,
                    );
                }
                return;
            }
            Signal::Superseded(cause) => return self.job.journal.depose(cause),
        };
        self.events.push_back(event);
    }

    fn lose(&mut self, task_manager: TaskManagerId, cause: &str, exhausted: Option<Exhausted>) {
        let Some(member) = self.dismiss(task_manager, TaskManagerState::Lost, Some(cause)) else { return };
        // One that an earlier JobManager started may well have worked for it.
        let ours = task_manager_name(&self.job.host.spec.id, self.hello.epoch, 0, 0);
        self.pools[member.pool].failed_starts +=
            u32::from(!member.has_worked && member.name.starts_with(ours.trim_end_matches('0')));
        self.losses_without_progress += 1;
        let blame = exhausted.map(|exhausted| match exhausted {
            Exhausted::Memory => self.settings().pools[member.pool].out_of_memory(),
            Exhausted::AddressSpace => format!(
                "{}, which also bounds virtual memory: that is what the cluster found too large",
                self.settings().pools[member.pool].out_of_memory()
            ),
            Exhausted::Disk(limit) => {
                format!("exceeded its TaskManager's disk ({limit}); raise `taskmanager.disk.size`")
            }
        });
        self.last_loss = match &blame {
            Some(blame) => format!("{}, whose work {blame}", member.name),
            None => format!("{}: {cause}", member.name),
        };
        self.events.push_back(FleetEvent::Input(Input::TaskManagerLost {
            task_manager,
            blame: blame.map(TaskError::new),
        }));
    }

    fn members_of(&self, pool: PoolId) -> impl Iterator<Item = &Member> {
        self.members.values().filter(move |member| member.pool == pool)
    }

    fn dismiss(
        &mut self,
        task_manager: TaskManagerId,
        state: TaskManagerState,
        reason: Option<&str>,
    ) -> Option<Member> {
        let member = self.members.remove(&task_manager)?;
        self.dismissed.insert(member.name.clone());
        announce(self.job, &member, state, reason);
        self.request_stop(member.name.clone());
        Some(member)
    }
}

fn announce(job: &Job, member: &Member, state: TaskManagerState, reason: Option<&str>) {
    tracing::info!(taskmanager = member.name, ?state, reason, "a TaskManager has changed");
    job.journal.event(member.event(state, reason));
    job.trace.add(Entry::TaskManager(member.entry(Some(state), reason)));
    job.metrics.lost_task_managers.inc_by((state == TaskManagerState::Lost).into());
    if member.has_worked {
        job.metrics.task_managers.inc_by(if state == TaskManagerState::Running { 1 } else { -1 });
    }
}
