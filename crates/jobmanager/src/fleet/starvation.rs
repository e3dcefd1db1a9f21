//! Saying why a job has no TaskManager, and giving up when none can be had.

use launcher_model::{PoolId, Wait, text};
use tokio::time::Instant;

use super::{Fleet, FleetEvent};
use crate::Fatal;

pub const MAX_FAILED_STARTS: u32 = 5;
/// Beyond one loss for each TaskManager that the job may have.
const MAX_LOSSES_WITHOUT_PROGRESS: u32 = 20;

impl Fleet<'_> {
    pub fn note_progress(&mut self) {
        self.losses_without_progress = 0;
        for pool in &mut self.pools {
            // A job that gets on earns one more try at a time.
            pool.failed_starts = pool.failed_starts.min(MAX_FAILED_STARTS - 1);
        }
    }

    pub(super) fn check(&mut self) -> Result<(), Fatal> {
        let settings = self.settings();
        let is_overdue = |since: Instant| since.elapsed() >= settings.heartbeat_timeout;
        let vanished = self
            .members
            .iter()
            .filter(|(_, member)| !member.is_listed && member.started_at.is_some_and(is_overdue));
        for task_manager in vanished.map(|(&task_manager, _)| task_manager).collect::<Vec<_>>() {
            self.lose(task_manager, "it vanished as it was starting", None);
        }
        (0..self.pools.len()).try_for_each(|pool| self.check_pool(pool))?;
        if self.losses_without_progress >= settings.max_task_managers + MAX_LOSSES_WITHOUT_PROGRESS {
            let losses = self.losses_without_progress;
            return Err(Fatal(format!(
                "{losses} TaskManagers were lost with no task finishing; the last was {}",
                self.last_loss
            )));
        }
        self.events.push_back(FleetEvent::Check);
        Ok(())
    }

    fn check_pool(&mut self, pool: PoolId) -> Result<(), Fatal> {
        let (failed_starts, limit) = (self.pools[pool].failed_starts, self.settings().start_timeout);
        if failed_starts >= MAX_FAILED_STARTS && self.members_of(pool).next().is_none() {
            let (purpose, last) = (self.purpose(pool), &self.last_loss);
            return Err(Fatal(format!(
                "{failed_starts} TaskManagers{purpose} failed to start; the last was {last}"
            )));
        }
        let is_served = self.members_of(pool).any(|member| member.is_ready() || member.inventory.is_some());
        // While other tasks run, it may be their TaskManagers that take the room.
        if is_served || self.pools[pool].wanted == 0 || !self.is_idle {
            self.pools[pool].starved_since = None;
        } else if self.pools[pool].starved_since.get_or_insert_with(Instant::now).elapsed() >= limit {
            let (purpose, limit, cause) = (
                self.purpose(pool),
                text::duration(limit),
                self.obstacle(pool).unwrap_or("they are starting"),
            );
            let advice = match self.members.values().filter(|member| member.is_ready()).count() {
                0 | 1 => String::new(),
                others => {
                    format!("; the job holds {others} others, so a lower `taskmanager.count` may leave room")
                }
            };
            return Err(Fatal(format!(
                "no TaskManager{purpose} came up within `slot.request.timeout` ({limit}): {cause}{advice}"
            )));
        }
        Ok(())
    }

    /// Why tasks cannot run, if some cannot.
    pub fn waiting_reason(&self) -> Option<Wait> {
        let is_starved =
            |&pool: &PoolId| self.pools[pool].wanted > 0 && !self.members_of(pool).any(|it| it.is_ready());
        let pool = (0..self.pools.len()).find(is_starved)?;
        let purpose = self.purpose(pool);
        Some(match self.obstacle(pool) {
            Some(obstacle) => Wait::TaskManagersHeld { purpose, obstacle: obstacle.to_owned() },
            None => Wait::TaskManagersStarting { purpose },
        })
    }

    fn purpose(&self, pool: PoolId) -> String {
        if self.settings().pools[pool].holds_flink_job_manager {
            return " to hold Flink's JobManager".to_owned();
        }
        let stage = self.settings().pools[pool].stage.as_ref().filter(|_| pool != 0);
        stage.map(|stage| format!(" for stage {stage}")).unwrap_or_default()
    }

    fn obstacle(&self, pool: PoolId) -> Option<&str> {
        if let Some(error) = &self.watch_error {
            return Some(error);
        }
        Some(match self.members_of(pool).find_map(|member| member.obstacle.as_deref()) {
            Some(obstacle) => obstacle,
            None if !self.is_surveyed => "the JobManager cannot list them yet",
            None if self.members_of(pool).any(|member| member.has_worked) => {
                "the connection to them is broken"
            }
            None if pool != 0 && self.members_of(pool).next().is_none() => {
                "other stages use all of `taskmanager.count`"
            }
            None => return None,
        })
    }
}
