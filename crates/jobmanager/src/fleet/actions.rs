//! Carrying out what the fleet's policy has decided.

use std::time::Duration;

use jiff::Timestamp;
use launcher_history::{TaskManager, TraceEvent};
use launcher_model::{Event, PoolId, TaskManagerState, text};
use launcher_rpc::proto;
use launcher_scheduler::{Input, TaskManagerId};
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use super::connection::{Connection, Endpoint, Session, dismiss};
use super::link::Link;
use super::policy::{Action, Loss};
use super::{Fleet, FleetEvent};
use crate::{DISMISSAL_TIMEOUT, Fatal, JobManager};

const STOP_RETRY_PAUSE: Duration = Duration::from_secs(1);
const STOP_TRIES: usize = 60;

impl Fleet<'_> {
    pub(super) fn carry_out_actions(&mut self) {
        while let Some(action) = self.policy.poll_action() {
            match action {
                Action::Add { id, name } => self.add(id, name),
                Action::Start { id, name, pool, after } => self.start(id, name, pool, after),
                Action::Dial { id, address, pool } => {
                    if let Err(error) = self.dial(id, address, pool) {
                        self.events.push_front(Err(error.into()));
                    }
                }
                Action::Announce { id, host } => {
                    announce(self.job, &self.connections[&id], host, TaskManagerState::Running, None);
                    self.job.metrics.task_managers.inc();
                }
                Action::Drain { id } => {
                    self.emit(FleetEvent::Input(Input::TaskManagerLeaving { task_manager: id }));
                }
                Action::Remove { id, host, has_worked, loss } => self.remove(id, host, has_worked, loss),
                Action::FailJob(reason) => self.events.push_front(Err(Fatal(reason))),
            }
        }
    }

    fn add(&mut self, id: TaskManagerId, name: String) {
        let connection =
            Connection { name, requested_at: Timestamp::now(), endpoint: None, session: Session::Closed };
        self.job.trace.add(TraceEvent::TaskManager(as_requested(&connection)));
        self.connections.insert(id, connection);
    }

    fn start(&mut self, id: TaskManagerId, name: String, pool: PoolId, after: Duration) {
        let platform = self.job.host.platform.clone();
        self.starts.spawn(async move {
            // Even a sleep of no length waits for the timer's next millisecond.
            if !after.is_zero() {
                sleep(after).await;
            }
            (id, platform.start(&name, pool).await)
        });
    }

    fn dial(&mut self, id: TaskManagerId, address: String, pool: PoolId) -> anyhow::Result<()> {
        let Some(connection) = self.connections.get_mut(&id) else { return Ok(()) };
        let settings = &self.job.host.spec.settings;
        let channel = self.job.host.network.dial(&address, settings.heartbeat_timeout)?;
        let client = launcher_rpc::task_manager_client(channel);
        let link = Link {
            task_manager: id,
            address: address.clone(),
            client: client.clone(),
            hello: proto::Hello { name: connection.name.clone(), ..self.hello.clone() },
            slots: settings.pools[pool].slots,
            settings: settings.clone(),
            package: self.package.subscribe(),
            signals: self.signal_sender.clone(),
        };
        let link = AbortOnDropHandle::new(tokio::spawn(link.run()));
        connection.endpoint = Some(Endpoint { address, pool, client, _link: link });
        Ok(())
    }

    fn remove(&mut self, id: TaskManagerId, host: Option<String>, has_worked: bool, loss: Option<Loss>) {
        let Some(connection) = self.connections.remove(&id) else { return };
        if has_worked {
            self.job.metrics.task_managers.dec();
        }
        match loss {
            Some(Loss { cause, task_error }) => {
                announce(self.job, &connection, host, TaskManagerState::Lost, Some(&cause));
                self.job.metrics.lost_task_managers.inc();

                self.emit(FleetEvent::Input(Input::TaskManagerLost { task_manager: id, blame: task_error }));
            }
            None => announce(self.job, &connection, host, TaskManagerState::Released, None),
        }
        self.stop(connection);
    }

    fn stop(&mut self, connection: Connection) {
        let mut undismissed = if connection.has_session() { connection.client() } else { None };
        let name = connection.name;
        let platform = self.job.host.platform.clone();
        let journal = self.job.journal.clone();
        let stop = async move {
            for _ in 0..STOP_TRIES {
                // A JobManager that has been replaced hears no heartbeats either. The flush keeps it from acting on that.
                journal.flush().await;
                if let Some(task_manager) = undismissed.take() {
                    dismiss(task_manager, DISMISSAL_TIMEOUT).await;
                }
                let Err(error) = platform.stop(&name).await else { break };
                tracing::warn!("cannot remove {name}: {error}");
                sleep(STOP_RETRY_PAUSE).await;
            }
        };
        self.stops.spawn(stop.in_current_span());
    }
}

/// Notes a TaskManager's new state in the log, the record and the trace.
fn announce(
    job: &JobManager,
    connection: &Connection,
    host: Option<String>,
    state: TaskManagerState,
    reason: Option<&str>,
) {
    let name = connection.name.clone();
    tracing::info!(taskmanager = name, ?state, reason, "a TaskManager has changed");
    job.journal.event(Event::TaskManager {
        name,
        state,
        host: host.clone(),
        reason: reason.map(str::to_owned),
    });
    let mut traced = TaskManager { host, ..as_requested(connection) };
    match state {
        TaskManagerState::Running => traced.ready = Some(Timestamp::now()),
        TaskManagerState::Lost | TaskManagerState::Released => traced.end = Some(Timestamp::now()),
    }
    traced.lost = reason.map(text::excerpt);
    job.trace.add(TraceEvent::TaskManager(traced));
}

fn as_requested(connection: &Connection) -> TaskManager {
    TaskManager {
        name: connection.name.clone(),
        host: None,
        requested: connection.requested_at,
        ready: None,
        end: None,
        lost: None,
    }
}
