//! The job's TaskManagers. The [`policy`] decides about them, and this driver owns the sockets, the platform and the clock.

mod actions;
mod connection;
mod link;
mod policy;

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use futures::stream::{BoxStream, StreamExt};
use launcher_model::{PoolId, Wait};
use launcher_platform::{Listing, StartError};
use launcher_rpc::proto;
use launcher_scheduler::{Adopted, AdoptionProgress, Input, Scheduler, TaskManagerId};
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, Interval, MissedTickBehavior};

pub use self::connection::Connection;
pub(crate) use self::connection::dismiss;
use self::connection::{Preparation, Session};
pub use self::link::Package;
use self::link::Signal;
use self::policy::{Event, FleetPolicy};
use crate::{Fatal, JobManager};

const QUEUED_SIGNALS: usize = 256;
const TICK_INTERVAL: Duration = Duration::from_millis(50);
/// A check goes through all TaskManagers. A fleet up to this size gets one for each change, and a larger one only on ticks.
const SMALL_FLEET: usize = 100;
/// A very large fleet skips ticks, so that its checks take a fixed share of the time.
const CHECK_PAUSE_PER_MEMBER: Duration = Duration::from_micros(20);

/// What an engine hears from the fleet.
pub enum FleetEvent {
    Input(Input),
    Progress(proto::Progress),
    Log(proto::Log),
    /// This attempt's output came from a checkpoint.
    Restored(proto::Attempt),
    /// Time has passed, or a member has changed.
    Check,
}

pub struct Fleet<'a> {
    job: &'a JobManager,
    policy: FleetPolicy,
    started: Instant,
    /// There is one for each of the policy's members.
    connections: BTreeMap<TaskManagerId, Connection>,
    hello: proto::Hello,
    package: watch::Sender<Option<Arc<Package>>>,
    events: VecDeque<Result<FleetEvent, Fatal>>,
    listings: BoxStream<'static, Result<Listing, String>>,
    signals: mpsc::Receiver<(TaskManagerId, Signal)>,
    signal_sender: mpsc::Sender<(TaskManagerId, Signal)>,
    starts: JoinSet<(TaskManagerId, Result<(), StartError>)>,
    stops: JoinSet<()>,
    ticks: Interval,
    checked_at: Instant,
}

impl<'a> Fleet<'a> {
    pub(crate) fn new(job: &'a JobManager) -> Result<Self, Fatal> {
        let spec = &job.host.spec;
        let epoch = job.journal.read(|record| record.epoch);
        let (signal_sender, signals) = mpsc::channel(QUEUED_SIGNALS);
        let mut ticks = tokio::time::interval(TICK_INTERVAL);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        Ok(Self {
            job,
            policy: FleetPolicy::new(spec.id.clone(), epoch, spec.settings.clone()),
            started: Instant::now(),
            connections: BTreeMap::new(),
            hello: proto::Hello { epoch, spec: serde_json::to_vec(spec)?.into(), name: String::new() },
            package: watch::Sender::new(None),
            events: VecDeque::new(),
            listings: job.host.platform.watch(),
            signals,
            signal_sender,
            starts: JoinSet::new(),
            stops: JoinSet::new(),
            ticks,
            checked_at: Instant::now(),
        })
    }

    /// Lets TaskManagers become ready.
    pub fn set_package(&self, package: Package) {
        self.package.send_replace(Some(Arc::new(package)));
    }

    /// Nothing is lost if the future is dropped.
    pub async fn next(&mut self) -> Result<FleetEvent, Fatal> {
        loop {
            if let Some(event) = self.events.pop_front() {
                return event;
            }
            tokio::select! {
                Some((id, signal)) = self.signals.recv() => self.on_signal(id, signal),
                Some(listing) = self.listings.next() => match listing {
                    Ok(listing) => {
                        self.decide(Event::Listed(listing));
                        self.note_change();
                    }
                    Err(error) => self.decide(Event::ListFailed(error)),
                },
                Some(Ok((id, answer))) = self.starts.join_next() => self.decide(Event::StartAnswered(id, answer)),
                Some(_) = self.stops.join_next() => {}
                _ = self.ticks.tick() => self.on_tick(),
            }
        }
    }

    fn on_tick(&mut self) {
        self.job.trace.send();
        if self.checked_at.elapsed() >= CHECK_PAUSE_PER_MEMBER * self.connections.len() as u32 {
            self.checked_at = Instant::now();
            self.decide(Event::Tick);
            self.emit(FleetEvent::Check);
        }
    }

    fn note_change(&mut self) {
        if self.connections.len() <= SMALL_FLEET {
            self.emit(FleetEvent::Check);
        }
    }

    pub fn connections(&self) -> impl Iterator<Item = (TaskManagerId, &Connection)> {
        self.connections.iter().map(|(&id, connection)| (id, connection))
    }

    /// Returns `None` for a TaskManager that has been lost or released.
    pub fn connection(&self, id: TaskManagerId) -> Option<&Connection> {
        self.connections.get(&id)
    }

    pub(crate) fn connection_mut(&mut self, id: TaskManagerId) -> Option<&mut Connection> {
        self.connections.get_mut(&id)
    }

    /// A full queue closes the session. The next session's inventory makes up for every order that was dropped.
    pub fn send(&mut self, id: TaskManagerId, order: proto::order::Kind) {
        let Some(connection) = self.connections.get_mut(&id) else { return };
        let Session::Open { orders, .. } = &connection.session else { return };
        if orders.try_send(order.into()).is_err() {
            connection.session = Session::Closed;
            self.decide(Event::Disconnected(id));
        }
    }

    /// Follows the scheduler's demand. The caller must tell the scheduler at once of a TaskManager that is returned,
    /// since that has been released.
    pub(crate) fn scale(&mut self, scheduler: &Scheduler) -> Option<TaskManagerId> {
        let released = self.policy.scale(scheduler, self.started.elapsed());
        self.carry_out_actions();
        released
    }

    /// Sets a pool's size, for an engine that never gives a TaskManager back.
    pub fn want(&mut self, pool: PoolId, wanted: usize) {
        self.policy.want(pool, wanted, self.started.elapsed());
        self.carry_out_actions();
    }

    /// Starts TaskManagers before any work asks for them.
    pub(crate) fn grow_to(&mut self, pool: PoolId, wanted: usize) {
        self.policy.grow_to(pool, wanted, self.started.elapsed());
        self.carry_out_actions();
    }

    /// Tells the fleet that the job has made progress, so that earlier losses no longer count against it.
    pub fn note_progress(&mut self) {
        self.decide(Event::Progress);
    }

    /// Why tasks cannot run, if some cannot.
    pub fn wait(&self) -> Option<Wait> {
        self.policy.wait()
    }

    /// Returns once it is known which TaskManagers exist and, after a failover, what each of them holds.
    pub(crate) async fn survey(&mut self) -> Result<(), Fatal> {
        let is_successor = self.hello.epoch > 1;
        while !self.policy.has_listing() || (is_successor && self.policy.awaits_inventory()) {
            if let Some(error) = self.policy.list_error() {
                self.job.journal.set_waiting(Some(Wait::TaskManagerList { error: error.to_owned() }));
            } else if is_successor {
                self.job.journal.set_waiting(Some(Wait::Takeover));
            }
            self.next().await?;
        }
        Ok(())
    }

    fn decide(&mut self, event: Event) {
        self.policy.handle(event, self.started.elapsed());
        self.carry_out_actions();
    }

    fn emit(&mut self, event: FleetEvent) {
        self.events.push_back(Ok(event));
    }

    fn on_signal(&mut self, id: TaskManagerId, signal: Signal) {
        let Some(connection) = self.connections.get_mut(&id) else { return };
        match signal {
            Signal::Greeted(inventory) => {
                connection.session = Session::Greeted(inventory);
                self.decide(Event::Greeted(id));
                self.note_change();
            }
            Signal::Ready(orders) => self.on_ready(id, orders),
            Signal::Ended(mut ended) => {
                self.decide(Event::AttemptEnded(id));
                if let Some(progress) = ended.progress.take() {
                    self.emit(FleetEvent::Progress(progress));
                }
                let (attempt, outcome) = ended.into_parts();
                self.emit(FleetEvent::Input(Input::AttemptEnded { attempt, outcome }));
            }
            Signal::Heartbeat(heartbeat) => {
                for progress in heartbeat.running {
                    self.emit(FleetEvent::Progress(progress));
                }
            }
            Signal::Log(log) => self.emit(FleetEvent::Log(log)),
            Signal::Restored(attempt) => self.emit(FleetEvent::Restored(attempt)),
            Signal::WaitingFor(what) => {
                if let Session::Open { preparation, .. } = &mut connection.session {
                    *preparation = if what.is_empty() {
                        None
                    } else {
                        Some(Preparation { what, since: Instant::now() })
                    };
                }
                self.note_change();
            }
            Signal::Leaving => self.decide(Event::Leaving(id)),
            Signal::Adopted(adopted) => self.on_adopted(id, adopted),
            Signal::Broken => {
                connection.session = Session::Closed;
                self.emit(FleetEvent::Input(Input::TaskManagerUnreachable { task_manager: id }));
                self.decide(Event::Disconnected(id));
            }
            Signal::Silent(error) => self.decide(Event::Silent(id, error)),
            Signal::Superseded(cause) => self.job.journal.depose(cause),
        }
    }

    fn on_adopted(&mut self, task_manager: TaskManagerId, adopted: proto::Adopted) {
        let progress = match (adopted.is_last, adopted.has_failed) {
            (false, _) => AdoptionProgress::UnderWay,
            (true, false) => AdoptionProgress::Complete,
            (true, true) => AdoptionProgress::Failed,
        };
        let outputs = adopted.outputs.into_iter().map(Into::into).collect();
        let source = TaskManagerId(adopted.source);
        self.emit(FleetEvent::Input(Input::Adopted(Adopted { task_manager, source, outputs, progress })));
    }

    fn on_ready(&mut self, id: TaskManagerId, orders: mpsc::Sender<proto::Order>) {
        let Some(connection) = self.connections.get_mut(&id) else { return };
        let Some(pool) = connection.endpoint.as_ref().map(|endpoint| endpoint.pool) else { return };
        let open = Session::Open { orders, sent_locations: HashMap::new(), preparation: None };
        let inventory = match std::mem::replace(&mut connection.session, open) {
            Session::Greeted(inventory) => inventory,
            Session::Closed | Session::Open { .. } => proto::Inventory::default(),
        };
        self.decide(Event::Ready(id));
        if inventory.is_leaving {
            self.decide(Event::Leaving(id));
        }
        if !self.job.journal.read(|record| record.holds_files) {
            self.job.journal.edit(|record| record.holds_files = true);
        }
        let slots = self.job.host.spec.settings.pools[pool].slots;
        self.emit(FleetEvent::Input(Input::TaskManagerReady {
            task_manager: id,
            pool,
            slots,
            inventory: inventory.into(),
        }));
    }
}

impl Drop for Fleet<'_> {
    /// The JobManager knows only later whether the job is over, or goes on under a successor.
    fn drop(&mut self) {
        let reachable = self.connections.values().filter(|connection| connection.has_session());
        *self.job.last_fleet.lock() = reachable.filter_map(Connection::client).collect();
    }
}
