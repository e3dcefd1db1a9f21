//! How many TaskManagers each pool has.

use std::time::Duration;

use launcher_model::{PoolId, TaskManagerState};
use launcher_scheduler::{Scheduler, TaskManagerId};

use super::starvation::MAX_FAILED_STARTS;
use super::{Fleet, Member, task_manager_name};

/// Bridges the pause before a stage is resubmitted, for a TaskManager that is to go as soon as it is idle.
const SHORT_IDLE: Duration = Duration::from_millis(500);

impl Fleet<'_> {
    /// Follows the scheduler's demand. The caller tells the scheduler of the one that was released, if any.
    pub fn scale(&mut self, scheduler: &Scheduler) -> Option<TaskManagerId> {
        self.is_idle = scheduler.is_idle();
        for (id, pool) in self.settings().pools.iter().enumerate() {
            // One of pool 0 always stays, for the receipts and the files.
            self.pools[id].wanted =
                scheduler.demand(id).div_ceil(pool.slots as usize).max(usize::from(id == 0));
        }
        // Every pool gets one before any gets more.
        for most in [1, usize::MAX] {
            for id in 0..self.pools.len() {
                self.grow_to(id, self.pools[id].wanted.min(most));
            }
        }
        let task_manager = self.find_spare(scheduler).or_else(|| self.find_blocker())?;
        self.dismiss(task_manager, TaskManagerState::Released, None);
        Some(task_manager)
    }

    /// For an engine that gives none back.
    pub fn want(&mut self, pool: PoolId, wanted: usize) {
        self.pools[pool].wanted = wanted;
        self.grow_to(pool, wanted);
    }

    /// Starts TaskManagers until the pool has `wanted`, within the job's limit.
    pub fn grow_to(&mut self, pool: PoolId, wanted: usize) {
        if !self.is_surveyed || self.pools[pool].failed_starts >= MAX_FAILED_STARTS {
            return;
        }
        let mut missing = wanted.saturating_sub(self.members_of(pool).count()).min(self.room_for(pool));
        while missing > 0 {
            self.next_serial += 1;
            let name = task_manager_name(&self.job.host.spec.id, self.hello.epoch, self.next_serial, pool);
            // The client starts the first ones under the names that the first JobManager would give them.
            if !self.dismissed.contains(&name) && self.members.values().all(|member| member.name != name) {
                let task_manager = self.add_member(name);
                self.request_start(task_manager, Duration::ZERO);
                missing -= 1;
            }
        }
    }

    fn room_for(&self, pool: PoolId) -> usize {
        let settings = self.settings();
        let same_side = self.members.values().filter(|member| (member.pool == 0) == (pool == 0)).count();
        let in_all = (settings.max_task_managers as usize).saturating_sub(self.members.len());
        (settings.share_of_task_managers() as usize).saturating_sub(same_side).min(in_all)
    }

    fn find_spare(&self, scheduler: &Scheduler) -> Option<TaskManagerId> {
        // For each pool, its members and those of them that are ready.
        let mut counts = vec![(0, 0); self.pools.len()];
        for member in self.members.values() {
            counts[member.pool].0 += 1;
            counts[member.pool].1 += usize::from(member.is_ready());
        }
        let is_waited_on = (1..self.pools.len()).any(|pool| counts[pool].1 < self.pools[pool].wanted);
        let is_spare = |&(&task_manager, member): &(&TaskManagerId, &Member)| {
            let (all, ready) = counts[member.pool];
            // Only ready ones can stand in for a ready one.
            let others = if member.is_ready() { ready } else { all } - 1;
            let timeout =
                if member.pool != 0 || is_waited_on { SHORT_IDLE } else { self.settings().idle_timeout };
            others >= self.pools[member.pool].wanted
                && member.busy_at.elapsed() >= timeout
                && scheduler.can_release(task_manager)
                // Its receipts need somewhere to go.
                && (counts[0].1 > 0 || !member.has_worked)
        };
        self.members.iter().rev().find(is_spare).map(|(&task_manager, _)| task_manager)
    }

    /// After a loss, one pool can fill the job's limit with output that waits for a rerun in another.
    /// Some of that output has to go, and is made again.
    fn find_blocker(&self) -> Option<TaskManagerId> {
        let is_wanted = |pool: PoolId| self.pools[pool].wanted > 0;
        let is_shut_out =
            |pool| is_wanted(pool) && self.members_of(pool).next().is_none() && self.room_for(pool) == 0;
        let is_stuck = self.is_idle
            && (1..self.pools.len()).any(is_shut_out)
            && self
                .members
                .values()
                .all(|member| member.is_ready() && member.busy_at.elapsed() >= 2 * SHORT_IDLE);
        let blocker = self.members.iter().rev().find(|(_, member)| !is_wanted(member.pool));
        blocker.map(|(&task_manager, _)| task_manager).filter(|_| is_stuck)
    }
}
