//! Saying why a job has no TaskManager, and giving up when none can be had.

use std::time::Duration;

use launcher_model::{PoolId, Wait, text};

use super::FleetPolicy;
use super::member::{Member, MemberState};

pub const MAX_FAILED_STARTS: u32 = 5;
/// The job fails after this many losses in a row, beyond one for each TaskManager that it may have.
const MAX_LOSSES_WITHOUT_PROGRESS: u32 = 20;

impl FleetPolicy {
    pub(super) fn on_progress(&mut self) {
        self.losses_without_progress = 0;
        for pool in &mut self.pools {
            // Each step of progress earns a pool that has given up one more try.
            pool.failed_starts = pool.failed_starts.min(MAX_FAILED_STARTS - 1);
        }
    }

    pub(super) fn check_starvation(&mut self) {
        self.lose_vanished();
        for pool in 0..self.pools.len() {
            if let Some(reason) = self.reason_to_give_up(pool) {
                return self.fail_job(reason);
            }
        }
        let losses = self.losses_without_progress;
        if losses >= self.settings.max_task_managers + MAX_LOSSES_WITHOUT_PROGRESS {
            self.fail_job(format!(
                "{losses} TaskManagers were lost with no task finishing; the last was {}",
                self.last_loss
            ));
        }
    }

    /// A TaskManager can be deleted so soon after its creation that no listing ever shows it.
    fn lose_vanished(&mut self) {
        let mut vanished = Vec::new();
        for (&id, member) in &self.members {
            if let MemberState::Requested { accepted_at: Some(accepted_at), .. } = member.state
                && self.now - accepted_at >= self.settings.heartbeat_timeout
            {
                vanished.push(id);
            }
        }
        for id in vanished {
            self.lose(id, "it vanished as it was starting", None);
        }
    }

    fn reason_to_give_up(&mut self, pool: PoolId) -> Option<String> {
        let failed_starts = self.pools[pool].failed_starts;
        if failed_starts >= MAX_FAILED_STARTS && self.members_of(pool).next().is_none() {
            let purpose = self.purpose(pool);
            return Some(format!(
                "{failed_starts} TaskManagers{purpose} failed to start; the last was {}",
                self.last_loss
            ));
        }
        let is_served = self
            .members_of(pool)
            .any(|member| matches!(member.state, MemberState::Greeted | MemberState::Ready));
        // While other tasks run, it may be their TaskManagers that take the room.
        if is_served || self.pools[pool].wanted == 0 || !self.is_idle {
            self.pools[pool].starved_since = None;
            self.pools[pool].unqueued_since = None;
            return None;
        }
        let timeout = self.passed_timeout(pool)?;
        let mut reason = format!(
            "no TaskManager{} came up within `slot.request.timeout` ({}): {}",
            self.purpose(pool),
            text::duration(timeout),
            self.obstacle(pool).unwrap_or("they are starting")
        );
        let others = self.members.values().filter(|member| member.is_ready()).count();
        if others > 1 {
            reason +=
                &format!("; the job holds {others} others, so a lower `taskmanager.count` may leave room");
        }
        Some(reason)
    }

    /// Runs a starved pool's two clocks, and returns the timeout that has passed. The shorter one rests in a queue.
    fn passed_timeout(&mut self, pool: PoolId) -> Option<Duration> {
        let is_queued =
            self.members_of(pool).filter_map(|member| member.state.obstacle()).any(|it| it.is_queue);
        let state = &mut self.pools[pool];
        let starved_since = *state.starved_since.get_or_insert(self.now);
        if is_queued {
            state.unqueued_since = None;
        } else if self.now - *state.unqueued_since.get_or_insert(self.now) >= self.settings.start_timeout {
            return Some(self.settings.start_timeout);
        }
        if self.now - starved_since < self.settings.queue_timeout {
            return None;
        }
        Some(self.settings.queue_timeout)
    }

    /// Why tasks cannot run, if some cannot.
    pub fn wait(&self) -> Option<Wait> {
        let is_starved =
            |&pool: &PoolId| self.pools[pool].wanted > 0 && !self.members_of(pool).any(Member::is_ready);
        let pool = (0..self.pools.len()).find(is_starved)?;
        let purpose = self.purpose(pool);
        Some(match self.obstacle(pool) {
            Some(obstacle) => Wait::TaskManagersHeld { purpose, obstacle: obstacle.to_owned() },
            None => Wait::TaskManagersStarting { purpose },
        })
    }

    /// Words that follow "a TaskManager", and say what the pool is for.
    fn purpose(&self, id: PoolId) -> String {
        let pool = &self.settings.pools[id];
        match (&pool.engine_master, &pool.stage) {
            (Some(master), _) => format!(" to hold {master}"),
            (None, Some(stage)) if id != 0 => format!(" for stage {stage}"),
            (None, _) => String::new(),
        }
    }

    /// Returns `None` if the pool's TaskManagers are simply starting.
    fn obstacle(&self, pool: PoolId) -> Option<&str> {
        if let Some(error) = &self.list_error {
            Some(error)
        } else if let Some(obstacle) = self.members_of(pool).find_map(|member| member.state.obstacle()) {
            Some(&obstacle.text)
        } else if !self.has_listing {
            Some("the JobManager cannot list them yet")
        } else if self.members_of(pool).any(|member| member.has_worked) {
            Some("the connection to them is broken")
        } else if pool != 0 && self.members_of(pool).next().is_none() {
            Some("other stages use all of `taskmanager.count`")
        } else {
            None
        }
    }
}
