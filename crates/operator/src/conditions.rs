//! A resource's conditions, and the events that their changes give.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ConditionType {
    Accepted,
    Queued,
    Running,
    Suspended,
    Complete,
    Failed,
    Ended,
    UpToDate,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    r#type: String,
    status: String,
    reason: String,
    message: String,
    last_transition_time: Timestamp,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(inline)]
pub struct Conditions(Vec<Condition>);

/// The content of a Kubernetes event.
#[derive(Debug, PartialEq)]
pub struct Notice {
    pub is_warning: bool,
    pub reason: String,
    pub message: String,
}

impl Notice {
    pub fn normal(reason: &str, message: String) -> Self {
        Self { is_warning: false, reason: reason.to_owned(), message }
    }

    pub fn warning(reason: &str, message: String) -> Self {
        Self { is_warning: true, ..Self::normal(reason, message) }
    }
}

impl Condition {
    fn is(&self, kind: ConditionType) -> bool {
        self.r#type == format!("{kind:?}")
    }

    fn holds(&self) -> bool {
        self.status == "True"
    }

    /// Returns the event for a change to this condition, unless the change is not worth one.
    fn notice(&self) -> Option<Notice> {
        let is_implied = if self.holds() {
            self.is(ConditionType::UpToDate)
        } else {
            self.is(ConditionType::Running) || self.is(ConditionType::Queued)
        };
        if is_implied || self.is(ConditionType::Ended) {
            return None;
        }
        let is_warning = if self.holds() {
            self.is(ConditionType::Failed)
        } else {
            self.is(ConditionType::Accepted) || self.is(ConditionType::UpToDate)
        };
        Some(Notice { is_warning, reason: self.reason.clone(), message: self.message.clone() })
    }
}

impl Conditions {
    fn get(&self, kind: ConditionType) -> Option<&Condition> {
        self.0.iter().find(|condition| condition.is(kind))
    }

    pub fn holds(&self, kind: ConditionType) -> bool {
        self.get(kind).is_some_and(Condition::holds)
    }

    pub fn is_false(&self, kind: ConditionType) -> bool {
        self.get(kind).is_some_and(|condition| !condition.holds())
    }

    pub fn changed_at(&self, kind: ConditionType) -> Option<Timestamp> {
        Some(self.get(kind)?.last_transition_time)
    }

    pub fn remove(&mut self, kind: ConditionType) {
        self.0.retain(|condition| !condition.is(kind));
    }

    pub fn set(&mut self, kind: ConditionType, holds: bool, reason: &str, message: &str) {
        let last_transition_time = match self.get(kind) {
            Some(old) if old.holds() == holds => old.last_transition_time,
            _ => whole_seconds(Timestamp::now()),
        };
        let condition = Condition {
            r#type: format!("{kind:?}"),
            status: if holds { "True" } else { "False" }.to_owned(),
            reason: reason.to_owned(),
            message: message.to_owned(),
            last_transition_time,
        };
        match self.0.iter_mut().find(|old| old.is(kind)) {
            Some(old) => *old = condition,
            None => self.0.push(condition),
        }
    }

    /// Sets a condition to false if it holds. One that never held stays out of the list.
    pub fn end(&mut self, kind: ConditionType, reason: &str, message: &str) {
        if self.holds(kind) {
            self.set(kind, false, reason, message);
        }
    }

    pub fn notices_since(&self, old: &Self) -> Vec<Notice> {
        self.0.iter().filter(|new| !old.0.contains(new)).filter_map(Condition::notice).collect()
    }
}

/// Drops the fraction of a second, which Kubernetes' own times lack too.
pub fn whole_seconds(time: Timestamp) -> Timestamp {
    Timestamp::from_second(time.as_second()).unwrap_or(time)
}
