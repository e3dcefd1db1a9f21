//! A resource's conditions, and the events that their changes give.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Accepted,
    Running,
    Suspended,
    Complete,
    Failed,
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

/// What becomes a Kubernetes event.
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
    fn is(&self, kind: Kind) -> bool {
        self.r#type == format!("{kind:?}")
    }

    fn holds(&self) -> bool {
        self.status == "True"
    }
}

impl Conditions {
    fn get(&self, kind: Kind) -> Option<&Condition> {
        self.0.iter().find(|condition| condition.is(kind))
    }

    pub fn holds(&self, kind: Kind) -> bool {
        self.get(kind).is_some_and(Condition::holds)
    }

    pub fn set(&mut self, kind: Kind, holds: bool, reason: &str, message: &str) {
        let unchanged = self.get(kind).filter(|old| old.holds() == holds);
        let condition = Condition {
            r#type: format!("{kind:?}"),
            status: if holds { "True" } else { "False" }.to_owned(),
            reason: reason.to_owned(),
            message: message.to_owned(),
            last_transition_time: unchanged
                .map_or_else(|| whole_seconds(Timestamp::now()), |old| old.last_transition_time),
        };
        match self.0.iter_mut().find(|old| old.is(kind)) {
            Some(old) => *old = condition,
            None => self.0.push(condition),
        }
    }

    /// Leaves out a condition that never held.
    pub fn end(&mut self, kind: Kind, reason: &str, message: &str) {
        if self.holds(kind) {
            self.set(kind, false, reason, message);
        }
    }

    pub fn news_since(&self, old: &Self) -> Vec<Notice> {
        let notice = |new: &Condition| {
            let is_warning = if new.holds() {
                new.is(Kind::Failed)
            } else {
                new.is(Kind::Accepted) || new.is(Kind::UpToDate)
            };
            let is_implied = if new.holds() { new.is(Kind::UpToDate) } else { new.is(Kind::Running) };
            (!is_implied).then(|| Notice { is_warning, ..Notice::normal(&new.reason, new.message.clone()) })
        };
        self.0.iter().filter(|new| !old.0.contains(new)).filter_map(notice).collect()
    }
}

/// As Kubernetes' own times are.
pub fn whole_seconds(time: Timestamp) -> Timestamp {
    Timestamp::from_second(time.as_second()).unwrap_or(time)
}
