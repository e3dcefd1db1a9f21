//! Asking the platform for TaskManagers, and giving up when none can be had.

use std::time::Duration;

use launcher_model::text;
use launcher_scheduler::WorkerId;
use tokio::time::{Instant, sleep};

use super::{Fleet, FleetEvent, task_manager_name};
use crate::{Fatal, StartError};

const MAX_FAILED_STARTS: u32 = 5;
/// Beyond one loss for each TaskManager that the job may have.
const MAX_LOSSES_WITHOUT_PROGRESS: u32 = 20;
const RETRY_PAUSE: Duration = Duration::from_secs(1);
const STOP_TRIES: usize = 60;

impl Fleet<'_> {
    /// Starts TaskManagers until there are `wanted`, within the job's limit.
    pub fn grow_to(&mut self, wanted: usize) {
        let wanted = wanted.clamp(1, self.settings().max_task_managers as usize);
        while self.is_surveyed && self.members.len() < wanted && self.failed_starts < MAX_FAILED_STARTS {
            self.next_serial += 1;
            let name = task_manager_name(&self.job.host.spec.id, self.hello.epoch, self.next_serial);
            // The client starts the first ones under the names that the first JobManager would give them.
            if !self.dismissed.contains(&name) && self.members.values().all(|member| member.name != name) {
                let worker = self.add_member(name.clone());
                self.request_start(worker, name, Duration::ZERO);
            }
        }
    }

    pub fn note_progress(&mut self) {
        self.losses_without_progress = 0;
        // A job that gets on earns one more try at a time.
        self.failed_starts = self.failed_starts.min(MAX_FAILED_STARTS - 1);
    }

    fn request_start(&mut self, worker: WorkerId, name: String, pause: Duration) {
        let platform = self.job.host.platform.clone();
        self.requests.spawn(async move {
            if !pause.is_zero() {
                sleep(pause).await;
            }
            Some((worker, platform.start(&name).await))
        });
    }

    pub(super) fn request_stop(&mut self, name: String) {
        let (platform, journal) = (self.job.host.platform.clone(), self.job.journal.clone());
        self.requests.spawn(async move {
            for _ in 0..STOP_TRIES {
                // A stale JobManager hears no heartbeats either; this keeps it from acting on that.
                journal.flush().await;
                let Err(error) = platform.stop(&name).await else { break };
                tracing::warn!("cannot remove {name}: {error}");
                sleep(RETRY_PAUSE).await;
            }
            None
        });
    }

    pub(super) fn on_started(
        &mut self,
        worker: WorkerId,
        result: Result<(), StartError>,
    ) -> Result<(), Fatal> {
        let Some(member) = self.members.get_mut(&worker) else { return Ok(()) };
        match result {
            Ok(()) => member.started_at = Some(Instant::now()),
            Err(StartError::Refused(cause)) => {
                return Err(Fatal(format!("cannot start a TaskManager: {cause}")));
            }
            Err(StartError::Delayed(_)) if member.is_listed => {}
            Err(StartError::Delayed(cause)) => {
                member.obstacle = Some(cause);
                let name = member.name.clone();
                self.request_start(worker, name, RETRY_PAUSE);
            }
        }
        Ok(())
    }

    pub(super) fn check(&mut self) -> Result<(), Fatal> {
        let settings = self.settings();
        let is_overdue = |since: Instant| since.elapsed() >= settings.heartbeat_timeout;
        let vanished = self
            .members
            .iter()
            .filter(|(_, member)| !member.is_listed && member.started_at.is_some_and(is_overdue));
        for worker in vanished.map(|(&worker, _)| worker).collect::<Vec<_>>() {
            self.lose(worker, "it vanished as it was starting", None);
        }
        if self.failed_starts >= MAX_FAILED_STARTS && self.members.is_empty() {
            return Err(Fatal(format!(
                "{} TaskManagers failed to start; the last was {}",
                self.failed_starts, self.last_loss
            )));
        }
        if self.losses_without_progress >= settings.max_task_managers + MAX_LOSSES_WITHOUT_PROGRESS {
            let losses = self.losses_without_progress;
            return Err(Fatal(format!(
                "{losses} TaskManagers were lost with no task finishing; the last was {}",
                self.last_loss
            )));
        }
        if self.members.values().any(|member| member.is_ready() || member.inventory.is_some()) {
            self.starved_since = None;
        } else if self.starved_since.get_or_insert_with(Instant::now).elapsed() >= settings.start_timeout {
            let (limit, cause) = (text::duration(settings.start_timeout), self.obstacle());
            return Err(Fatal(format!(
                "no TaskManager came up within `slot.request.timeout` ({limit}): {cause}"
            )));
        }
        self.events.push_back(FleetEvent::Check);
        Ok(())
    }

    /// Why no task can run, if none can.
    pub fn waiting_reason(&self) -> Option<String> {
        let is_starved = !self.members.values().any(|member| member.is_ready());
        is_starved.then(|| format!("waiting for a TaskManager: {}", self.obstacle()))
    }

    fn obstacle(&self) -> &str {
        match self.members.values().find_map(|member| member.obstacle.as_deref()) {
            Some(obstacle) => obstacle,
            None if !self.is_surveyed => "the JobManager cannot list them yet",
            None if self.members.values().any(|member| member.has_worked) => {
                "the connection to them is broken"
            }
            None => "they are starting",
        }
    }
}
