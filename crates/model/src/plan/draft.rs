//! A plan before it is resolved.

use serde::{Deserialize, Serialize};

use super::{Plan, Stage};

/// A plan as a client submits it. Some of its input may be unlisted, and it has no hidden stages yet.
pub type DraftPlan = Plan<TaskCount>;
pub type DraftStage = Stage<TaskCount>;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "u32", into = "u32")]
pub enum TaskCount {
    /// It has not been worked out yet, or depends on a parent's output or on files that only the cluster can list.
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

/// In JSON, zero stands for an unknown count. A stage with no items is simply counted again.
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
    /// Returns `None` if some stage's tasks are not counted, and are not left to the scheduler to count either.
    pub fn into_counted(self) -> Option<Plan> {
        let sizings = self.sizings();
        let Self { name, params, stages: drafts, setup, setup_env, program, engine } = self;
        let mut stages = Vec::new();
        for (draft, sizing) in drafts.into_iter().zip(sizings) {
            let tasks = if sizing.is_some() { 0 } else { draft.tasks.known()? };
            stages.push(draft.with_tasks(tasks));
        }
        Some(Plan { name, params, stages, setup, setup_env, program, engine })
    }
}

impl DraftStage {
    fn with_tasks(self, tasks: u32) -> Stage {
        Stage {
            tasks,
            name: self.name,
            command: self.command,
            source: self.source,
            inputs: self.inputs,
            after: self.after,
            sorted: self.sorted,
            parallelism: self.parallelism,
            auto: self.auto,
            buckets: self.buckets,
            sink: self.sink,
            retries: self.retries,
            timeout: self.timeout,
            env: self.env,
            needs: self.needs,
            item_variables: self.item_variables,
            backoff: self.backoff,
            no_retry: self.no_retry,
            tolerate: self.tolerate,
            concurrency: self.concurrency,
            max_memory: self.max_memory,
            pool: self.pool,
            larger_pools: self.larger_pools,
            is_relay: self.is_relay,
            range_step: self.range_step,
            combine: self.combine,
            fingerprint: self.fingerprint,
            input_guard: self.input_guard,
        }
    }
}
