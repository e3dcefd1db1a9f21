//! Members that are evicted or told to stop. That is no fault of the job, so it counts against no limit.

use std::time::Duration;

use launcher_scheduler::TaskManagerId;

use super::member::{Departure, MemberState};
use super::scaling::Demand;
use super::{Action, FleetPolicy, Loss};

/// A member that a predecessor started may hold output. If it is leaving, it has this long to answer.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(5);

impl FleetPolicy {
    pub(super) fn on_leaving(&mut self, id: TaskManagerId, cause: Option<String>) {
        let Some(member) = self.members.get_mut(&id) else { return };
        let is_news = member.departure.is_none();
        let departure = member.departure.get_or_insert(Departure { cause: None, since: self.now });
        if cause.is_some() {
            departure.cause = cause;
        }
        match member.state {
            MemberState::Ready if is_news => self.actions.push_back(Action::Drain { id }),
            MemberState::Ready | MemberState::Greeted => {}
            MemberState::Running { .. } if member.is_inherited => {}
            _ => self.evict(id, None),
        }
    }

    /// Removes a member that has gone through no fault of the job. Without a `cause`, its departure gives one.
    pub(super) fn evict(&mut self, id: TaskManagerId, cause: Option<String>) {
        let member = &self.members[&id];
        if !member.has_worked {
            self.pools[member.pool].evicted_at = Some(self.now);
        }
        let cause = cause.unwrap_or_else(|| self.cause_of_departure(id));
        self.remove(id, Some(Loss { cause, task_error: None }));
    }

    fn cause_of_departure(&self, id: TaskManagerId) -> String {
        let cause = self.members[&id].departure.as_ref().and_then(|departure| departure.cause.clone());
        cause.unwrap_or_else(|| "it was told to stop".to_owned())
    }

    pub(super) fn evict_unanswering(&mut self) {
        let mut overdue = Vec::new();
        for (&id, member) in &self.members {
            if let Some(departure) = &member.departure
                && !member.state.has_answered()
                && self.now - departure.since >= ANSWER_TIMEOUT
            {
                overdue.push(id);
            }
        }
        for id in overdue {
            self.evict(id, None);
        }
    }

    /// Lets one leaving member go whose output has moved. Its receipts need a member that stays.
    pub(super) fn release_drained(&mut self, demand: &dyn Demand) -> Option<TaskManagerId> {
        let mut leaving = self.members.iter().filter(|(_, member)| member.departure.is_some());
        let (&id, _) = leaving.find(|&(&id, member)| member.is_ready() && demand.can_release(id))?;
        if !self.staying().any(|member| member.is_ready()) {
            return None;
        }
        let cause = format!("{}; it has left nothing to make again", self.cause_of_departure(id));
        self.evict(id, Some(cause));
        Some(id)
    }
}
