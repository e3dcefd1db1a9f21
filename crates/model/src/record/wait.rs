//! What a job waits for. People see it as the status's `reason`, and code goes by the variant.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize};

/// A `purpose` completes "a TaskManager…", as ` for stage train` does. It may be empty.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "camelCase")]
pub enum Wait {
    /// The job has been asked for, and whoever is to submit it has not yet done so.
    Submission {
        reason: String,
    },
    JobManagerStarting,
    /// Something keeps the first JobManager from starting.
    JobManagerHeld {
        obstacle: String,
    },
    /// A JobManager was lost, and something keeps its successor from starting.
    SuccessorHeld {
        obstacle: String,
    },
    /// The platform cannot say which TaskManagers exist.
    TaskManagerList {
        error: String,
    },
    /// A successor is finding out what its predecessor had done.
    Takeover,
    ClientFiles,
    TaskManagersStarting {
        purpose: String,
    },
    TaskManagersHeld {
        purpose: String,
        obstacle: String,
    },
    /// Tasks cannot start before their TaskManager is done with this, such as `setup`.
    TaskPreparation {
        what: String,
    },
    /// The launcher is at a step of its own, such as listing the input.
    OwnWork {
        activity: String,
    },
    /// No task runs, and one of this stage sits out a long `backoff`.
    Backoff {
        stage: String,
    },
    /// Another job is committing to one of this job's outputs.
    CommitTurn {
        holder: String,
        output: String,
    },
    CommitRetry {
        error: String,
    },
    /// Another engine's processes are starting, in the engine's words.
    EngineStarting {
        reason: String,
    },
    Engine {
        reason: String,
    },
}

impl Wait {
    pub fn own_work(activity: impl Into<String>) -> Self {
        Self::OwnWork { activity: activity.into() }
    }

    /// Whether every job waits like this, so that it does not point to a problem.
    pub fn is_routine(&self) -> bool {
        matches!(
            self,
            Self::JobManagerStarting | Self::TaskManagersStarting { .. } | Self::EngineStarting { .. }
        )
    }

    /// The texts that may come from outside the launcher, and so may be long or hold credentials.
    pub(super) fn foreign_texts(&mut self) -> Vec<&mut String> {
        match self {
            Self::JobManagerStarting
            | Self::Takeover
            | Self::ClientFiles
            | Self::Backoff { .. }
            | Self::TaskManagersStarting { .. } => Vec::new(),
            Self::JobManagerHeld { obstacle }
            | Self::SuccessorHeld { obstacle }
            | Self::TaskManagersHeld { obstacle, .. } => vec![obstacle],
            Self::TaskManagerList { error } | Self::CommitRetry { error } => vec![error],
            Self::TaskPreparation { what } => vec![what],
            Self::OwnWork { activity } => vec![activity],
            Self::CommitTurn { holder, output } => vec![holder, output],
            Self::Submission { reason } | Self::EngineStarting { reason } | Self::Engine { reason } => {
                vec![reason]
            }
        }
    }

    /// The text that the status gives as its `reason`.
    pub fn to_reason(&self) -> String {
        super::bounded_reason(&self.to_string())
    }

    /// A later release may store a kind that this one does not know. The record must open all the same.
    pub(super) fn deserialize_if_known<'de, D: Deserializer<'de>>(
        deserializer: D,
    ) -> Result<Option<Self>, D::Error> {
        let stored = serde_json::Value::deserialize(deserializer)?;
        Ok(serde_json::from_value(stored).ok())
    }
}

impl fmt::Display for Wait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::JobManagerStarting => f.write_str("waiting for the JobManager to start"),
            Self::JobManagerHeld { obstacle } => write!(f, "waiting for the JobManager: {obstacle}"),
            Self::SuccessorHeld { obstacle } => write!(f, "waiting for a new JobManager: {obstacle}"),
            Self::TaskManagerList { error } => write!(f, "waiting for a list of the TaskManagers: {error}"),
            Self::Takeover => f.write_str("a new JobManager is asking the TaskManagers what they hold"),
            Self::ClientFiles => f.write_str("waiting for the client to send the job's files"),
            Self::TaskManagersStarting { purpose } => {
                write!(f, "waiting for a TaskManager{purpose}")
            }
            Self::TaskManagersHeld { purpose, obstacle } => {
                write!(f, "waiting for a TaskManager{purpose}: {obstacle}")
            }
            Self::TaskPreparation { what } => write!(f, "waiting for {what}"),
            Self::OwnWork { activity } => f.write_str(activity),
            Self::Backoff { stage } => write!(f, "waiting for the `backoff` of stage {stage} before a retry"),
            Self::CommitTurn { holder, output } => {
                write!(f, "waiting for {holder} to end its commit to {output}")
            }
            Self::CommitRetry { error } => write!(f, "still trying to commit: {error}"),
            Self::Submission { reason } | Self::EngineStarting { reason } | Self::Engine { reason } => {
                f.write_str(reason)
            }
        }
    }
}
