//! Asking the platform to start and stop TaskManagers.

use std::time::Duration;

use launcher_scheduler::TaskManagerId;
use tokio::time::{Instant, sleep};
use tracing::Instrument;

use super::Fleet;
use crate::{Fatal, StartError};

const RETRY_PAUSE: Duration = Duration::from_secs(1);
const STOP_TRIES: usize = 60;

impl Fleet<'_> {
    pub(super) fn request_start(&mut self, task_manager: TaskManagerId, pause: Duration) {
        let (platform, member) = (self.job.host.platform.clone(), &self.members[&task_manager]);
        let (name, pool) = (member.name.clone(), member.pool);
        self.requests.spawn(async move {
            if !pause.is_zero() {
                sleep(pause).await;
            }
            Some((task_manager, platform.start(&name, pool).await))
        });
    }

    pub(super) fn request_stop(&mut self, name: String) {
        let (platform, journal) = (self.job.host.platform.clone(), self.job.journal.clone());
        self.requests.spawn(
            async move {
                for _ in 0..STOP_TRIES {
                    // A stale JobManager hears no heartbeats either; this keeps it from acting on that.
                    journal.flush().await;
                    let Err(error) = platform.stop(&name).await else { break };
                    tracing::warn!("cannot remove {name}: {error}");
                    sleep(RETRY_PAUSE).await;
                }
                None
            }
            .in_current_span(),
        );
    }

    pub(super) fn on_started(
        &mut self,
        task_manager: TaskManagerId,
        result: Result<(), StartError>,
    ) -> Result<(), Fatal> {
        let Some(member) = self.members.get_mut(&task_manager) else { return Ok(()) };
        match result {
            Ok(()) => member.started_at = Some(Instant::now()),
            Err(StartError::Refused(cause)) => {
                return Err(Fatal(format!("cannot start a TaskManager: {cause}")));
            }
            Err(StartError::Delayed(_)) if member.is_listed => {}
            Err(StartError::Delayed(cause)) => {
                member.obstacle = Some(cause);
                self.request_start(task_manager, RETRY_PAUSE);
            }
        }
        Ok(())
    }
}
