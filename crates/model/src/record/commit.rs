//! How far the publishing of a job's outputs has come.

use serde::{Deserialize, Serialize};

use crate::serde_helpers::is_default;

/// The states come in this order. A *ticket* names one version of the job's results.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "StoredCommit", into = "StoredCommit")]
pub enum Commit {
    /// Tasks are still making the results.
    #[default]
    Open,
    /// The results are staged. A cancellation can still discard them.
    Prepared { ticket: String },
    /// The results will be published. A successor completes that, and `cancel` cannot undo it.
    Decided { ticket: String },
    /// Every output is in place, so the staging folders are no longer needed as proof of that.
    Published { ticket: String },
}

impl Commit {
    pub fn ticket(&self) -> Option<&str> {
        match self {
            Self::Open => None,
            Self::Prepared { ticket } | Self::Decided { ticket } | Self::Published { ticket } => Some(ticket),
        }
    }

    /// Whether it is too late to cancel the job.
    pub fn is_decided(&self) -> bool {
        matches!(self, Self::Decided { .. } | Self::Published { .. })
    }

    pub fn is_published(&self) -> bool {
        matches!(self, Self::Published { .. })
    }

    /// Moves prepared results on to the decision. Any other state stays as it is.
    pub fn decide(&mut self) {
        if let Self::Prepared { ticket } = self {
            *self = Self::Decided { ticket: std::mem::take(ticket) };
        }
    }

    /// Takes back a decision that was never stored, since a cancellation was stored first.
    pub fn retract_decision(&mut self) {
        if let Self::Decided { ticket } = self {
            *self = Self::Prepared { ticket: std::mem::take(ticket) };
        }
    }
}

/// Record format 1 spells the state with these three keys.
#[derive(Serialize, Deserialize)]
struct StoredCommit {
    ticket: Option<String>,
    committing: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    published: bool,
}

impl From<StoredCommit> for Commit {
    fn from(stored: StoredCommit) -> Self {
        match stored.ticket {
            None => Self::Open,
            Some(ticket) if stored.published => Self::Published { ticket },
            Some(ticket) if stored.committing => Self::Decided { ticket },
            Some(ticket) => Self::Prepared { ticket },
        }
    }
}

impl From<Commit> for StoredCommit {
    fn from(commit: Commit) -> Self {
        Self {
            ticket: commit.ticket().map(str::to_owned),
            committing: commit.is_decided(),
            published: commit.is_published(),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_state_has_the_keys_of_record_format_1() {
        let ticket = || "1-4".to_owned();
        for (commit, stored) in [
            (Commit::Open, json!({"ticket": null, "committing": false})),
            (Commit::Prepared { ticket: ticket() }, json!({"ticket": "1-4", "committing": false})),
            (Commit::Decided { ticket: ticket() }, json!({"ticket": "1-4", "committing": true})),
            (
                Commit::Published { ticket: ticket() },
                json!({"ticket": "1-4", "committing": true, "published": true}),
            ),
        ] {
            assert_eq!(json!(commit), stored);
            assert_eq!(serde_json::from_value::<Commit>(stored).unwrap(), commit);
        }
    }
}
