//! A plan before it is resolved.

use serde::{Deserialize, Serialize};

use super::{Plan, Stage};

/// A plan as a client submits it. Some of its input may be unlisted, and it has no hidden stages yet.
pub type DraftPlan = Plan<TaskCount>;
pub type DraftStage = Stage<TaskCount>;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "u32", into = "u32")]
pub enum TaskCount {
    /// It has not been worked out yet, or depends on files that only the cluster can list.
    #[default]
    Unknown,
    Known(u32),
}

impl TaskCount {
    pub fn known(self) -> Option<u32> {
        match self {
            Self::Unknown => None,
            Self::Known(tasks) => Some(tasks),
        }
    }
}

/// No stage has zero tasks, so in JSON and in a status that number stands for an unknown count.
impl From<u32> for TaskCount {
    fn from(tasks: u32) -> Self {
        if tasks == 0 { Self::Unknown } else { Self::Known(tasks) }
    }
}

impl From<TaskCount> for u32 {
    fn from(count: TaskCount) -> Self {
        count.known().unwrap_or(0)
    }
}

impl DraftPlan {
    /// Returns `None` if some stage's tasks are not counted.
    pub fn into_counted(self) -> Option<Plan> {
        let Self { name, params, stages, setup, setup_env, program, engine } = self;
        let stages = stages.into_iter().map(DraftStage::into_counted).collect::<Option<_>>()?;
        Some(Plan { name, params, stages, setup, setup_env, program, engine })
    }
}

impl DraftStage {
    fn into_counted(self) -> Option<Stage> {
        Some(Stage {
            tasks: self.tasks.known()?,
            name: self.name,
            command: self.command,
            source: self.source,
            inputs: self.inputs,
            after: self.after,
            sorted: self.sorted,
            parallelism: self.parallelism,
            sink: self.sink,
            retries: self.retries,
            timeout: self.timeout,
            env: self.env,
            needs: self.needs,
            pool: self.pool,
            is_relay: self.is_relay,
            range_step: self.range_step,
            combine: self.combine,
            fingerprint: self.fingerprint,
        })
    }
}
