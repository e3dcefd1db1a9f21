//! How many TaskManagers each pool has.

use std::time::Duration;

use launcher_model::PoolId;
use launcher_platform::task_manager_name;
use launcher_scheduler::{Scheduler, TaskManagerId};

use super::starvation::MAX_FAILED_STARTS;
use super::{FleetPolicy, START_RETRY_PAUSE};

/// The idle timeout of a TaskManager that should go as soon as it can. It bridges the pause before a stage is resubmitted.
const SHORT_IDLE_TIMEOUT: Duration = Duration::from_millis(500);
/// A backlog that lasts this long is worth the start of more TaskManagers.
const BACKLOG_TIMEOUT: Duration = Duration::from_secs(20);

/// What the job's work asks of the fleet.
pub trait Demand {
    /// The slots of a pool that the job could use right now.
    fn slots(&self, pool: PoolId) -> usize;

    /// Whether no task is running.
    fn is_idle(&self) -> bool;

    /// Whether the TaskManager runs nothing, and holds nothing that is still needed.
    fn can_release(&self, id: TaskManagerId) -> bool;
}

impl Demand for Scheduler {
    fn slots(&self, pool: PoolId) -> usize {
        self.demand(pool)
    }

    fn is_idle(&self) -> bool {
        Scheduler::is_idle(self)
    }

    fn can_release(&self, id: TaskManagerId) -> bool {
        Scheduler::can_release(self, id)
    }
}

#[derive(Clone, Copy, Default)]
struct PoolSize {
    all: usize,
    ready: usize,
}

impl FleetPolicy {
    /// Starts what the demand calls for, and releases at most one TaskManager, which it returns.
    pub fn scale(&mut self, demand: &dyn Demand, now: Duration) -> Option<TaskManagerId> {
        self.now = now;
        self.is_idle = demand.is_idle();
        for (id, pool) in self.settings.pools.iter().enumerate() {
            self.pools[id].wanted = demand.slots(id).div_ceil(pool.slots as usize);
        }
        // One of pool 0 always stays, to keep the receipts and the job's files.
        self.pools[0].wanted = self.pools[0].wanted.max(1);
        self.raise_limit_if_backlogged();
        // Every pool gets one TaskManager before any gets more. The largest come first, since they can run any task.
        let (larger, ordinary): (Vec<_>, Vec<_>) =
            (0..self.pools.len()).partition(|&pool| self.settings.pools[pool].is_larger);
        for most in [1, usize::MAX] {
            for &pool in larger.iter().rev().chain(&ordinary) {
                self.grow_to(pool, self.pools[pool].wanted.min(most), now);
            }
        }
        if let Some(drained) = self.release_drained(demand) {
            return Some(drained);
        }
        let released = self.find_spare(demand).or_else(|| self.find_blocker())?;
        self.remove(released, None);
        Some(released)
    }

    /// Doubles the job's limit while tasks keep waiting. It waits for all TaskManagers to be ready, so a job that has
    /// filled its cluster asks for no more.
    fn raise_limit_if_backlogged(&mut self) {
        let limit = self.settings.max_task_managers;
        let is_backlogged = limit < self.settings.growth_limit
            && self.pools[0].wanted >= 2 * limit as usize
            && self.members_of(0).filter(|member| member.is_ready()).count() >= limit as usize;
        if !is_backlogged {
            self.backlogged_since = None;
        } else if self.now - *self.backlogged_since.get_or_insert(self.now) >= BACKLOG_TIMEOUT {
            self.settings.max_task_managers = self.settings.growth_limit.min(2 * limit);
            self.backlogged_since = None;
        }
    }

    /// Sets a pool's size directly, for an engine that never gives a TaskManager back.
    pub fn want(&mut self, pool: PoolId, wanted: usize, now: Duration) {
        self.pools[pool].wanted = wanted;
        self.grow_to(pool, wanted, now);
    }

    /// Starts TaskManagers until the pool has `wanted`, within the job's limit.
    pub fn grow_to(&mut self, pool: PoolId, wanted: usize, now: Duration) {
        self.now = now;
        if !self.has_listing || self.pools[pool].failed_starts >= MAX_FAILED_STARTS {
            return;
        }
        let missing = wanted.saturating_sub(self.members_of(pool).count());
        // A node that turns each new TaskManager away must not make the job start them as fast as it can.
        let was_just_evicted = self.pools[pool].evicted_at.is_some_and(|time| now - time < START_RETRY_PAUSE);
        let pause = if was_just_evicted { START_RETRY_PAUSE } else { Duration::ZERO };
        for _ in 0..missing.min(self.room_for(pool)) {
            let name = self.unused_name(pool);
            let id = self.add_member(name, pool, false);
            self.request_start(id, pause);
        }
    }

    /// The client starts the first TaskManagers under the names that the first JobManager would give them.
    fn unused_name(&mut self, pool: PoolId) -> String {
        loop {
            self.last_serial += 1;
            let name = task_manager_name(&self.job, self.epoch, self.last_serial, pool);
            if !self.removed.contains(&name) && !self.ids_by_name.contains_key(&name) {
                return name;
            }
        }
    }

    /// Pool 0 is one side, and all other pools are the other. Neither side may take the whole limit.
    fn room_for(&self, pool: PoolId) -> usize {
        let on_same_side = self.staying().filter(|member| (member.pool == 0) == (pool == 0)).count();
        let room_on_side = (self.settings.share_of_task_managers() as usize).saturating_sub(on_same_side);
        let room_in_all = (self.settings.max_task_managers as usize).saturating_sub(self.staying().count());
        let room = room_on_side.min(room_in_all);
        // Without a place for each larger pool, a TaskManager that holds output would have to make way for it.
        let is_empty = |pool: PoolId| self.members_of(pool).next().is_none();
        let larger = (pool + 1..self.pools.len()).filter(|&other| self.settings.pools[other].is_larger);
        let reserved = larger.filter(|&other| is_empty(other)).count();
        room.min(room_in_all.saturating_sub(reserved).max(usize::from(is_empty(pool))))
    }

    /// The newest member that has been idle for long enough, and that its pool can do without.
    fn find_spare(&self, demand: &dyn Demand) -> Option<TaskManagerId> {
        let mut sizes = vec![PoolSize::default(); self.pools.len()];
        for member in self.staying() {
            sizes[member.pool].all += 1;
            sizes[member.pool].ready += usize::from(member.is_ready());
        }
        let is_other_pool_short =
            (1..self.pools.len()).any(|pool| sizes[pool].ready < self.pools[pool].wanted);
        for (&id, member) in self.members.iter().rev().filter(|(_, member)| member.departure.is_none()) {
            // Only ready ones can stand in for a ready one.
            let peers = if member.is_ready() { sizes[member.pool].ready } else { sizes[member.pool].all };
            let is_surplus = peers > self.pools[member.pool].wanted;
            let idle_timeout = if member.pool == 0 && !is_other_pool_short {
                self.settings.idle_timeout
            } else {
                SHORT_IDLE_TIMEOUT
            };
            // One that has worked may keep receipts, which must move to a ready member of pool 0.
            let can_hand_over = !member.has_worked || sizes[0].ready > 0;
            if is_surplus
                && self.now - member.busy_at >= idle_timeout
                && can_hand_over
                && demand.can_release(id)
            {
                return Some(id);
            }
        }
        None
    }

    /// After a loss, one pool can fill the job's limit with output that waits for a rerun in another pool.
    /// Some of that output has to go, and is made again later.
    fn find_blocker(&self) -> Option<TaskManagerId> {
        let is_wanted = |pool: PoolId| self.pools[pool].wanted > 0;
        let is_shut_out =
            |pool| is_wanted(pool) && self.members_of(pool).next().is_none() && self.room_for(pool) == 0;
        if !self.is_idle || !(1..self.pools.len()).any(is_shut_out) {
            return None;
        }
        let have_all_settled = self
            .members
            .values()
            .all(|member| member.is_ready() && self.now - member.busy_at >= 2 * SHORT_IDLE_TIMEOUT);
        if !have_all_settled {
            return None;
        }
        let (&id, _) = self.members.iter().rev().find(|(_, member)| !is_wanted(member.pool))?;
        Some(id)
    }
}
