//! Stages whose number of tasks is known only once their parents have finished.

use serde::{Deserialize, Serialize};

use super::{Exchange, Plan};
use crate::{Source, StageId};

/// How a stage's size follows from its parents. The scheduler applies the rule, and applies it again after a rollback.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sizing {
    /// One task for each `batch` of the items that the parent prints.
    Items { parent: StageId, batch: u32 },
    /// As many tasks as suit the bytes that the stage's parents have divided into its `buckets`.
    Bytes { auto: AutoSize, buckets: u32 },
    /// As many tasks as this `forward` parent has.
    Like(StageId),
}

/// The terms of `parallelism: auto`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct AutoSize {
    pub min_tasks: u32,
    /// How many of the stage's tasks can run at once. A draft leaves it at zero.
    pub slots: u32,
}

impl AutoSize {
    /// No task is added for less input than this. A stage has a single task only if its input is no larger.
    pub const SMALL_BYTES: u64 = 4 << 20;
    /// Once all slots have a task, more are added only to keep their input below this.
    pub const LARGE_BYTES: u64 = 64 << 20;

    /// The stage's buckets are this number, doubled a few times. So that many tasks get equal shares of them.
    pub fn base_tasks(self) -> u32 {
        self.slots.max(self.min_tasks).max(2)
    }

    pub fn tasks(self, bytes: u64, buckets: u32) -> u32 {
        let worthwhile = bytes.div_ceil(Self::SMALL_BYTES).min(self.base_tasks().into()) as u32;
        let mut tasks = worthwhile.max(self.min_tasks).max(1);
        while tasks < buckets && bytes / u64::from(tasks) > Self::LARGE_BYTES {
            tasks *= 2;
        }
        tasks.min(buckets)
    }
}

impl<Tasks> Plan<Tasks> {
    /// Returns a rule for each stage, or `None` for one whose size the plan has.
    pub fn sizings(&self) -> Vec<Option<Sizing>> {
        let mut sizings = vec![None; self.stages.len()];
        for id in self.order().unwrap_or_default() {
            let stage = &self.stages[id];
            sizings[id] = match (&stage.source, stage.item_parent(), stage.auto) {
                (&Source::ParentLines { batch }, Some(parent), _) => Some(Sizing::Items { parent, batch }),
                (Source::None, _, Some(auto)) => {
                    Some(Sizing::Bytes { auto, buckets: stage.buckets.unwrap_or(auto.base_tasks()) })
                }
                _ => stage
                    .inputs
                    .iter()
                    .find(|input| input.exchange == Exchange::Forward && sizings[input.parent].is_some())
                    .map(|input| Sizing::Like(input.parent)),
            };
        }
        sizings
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tasks_fill_the_slots_first_and_then_double() {
        let tasks =
            |min_tasks, slots, mebibytes: u64| AutoSize { min_tasks, slots }.tasks(mebibytes << 20, 96);
        assert_eq!(
            [0, 4, 5, 12, 24, 384, 385, 1_024, 1 << 20].map(|size| tasks(0, 6, size)),
            [1, 1, 2, 3, 6, 6, 12, 24, 96]
        );
        assert_eq!([0, 20, 400].map(|size| tasks(3, 6, size)), [3, 5, 12]);
        assert_eq!([4, 5].map(|size| tasks(0, 1, size)), [1, 2]);
    }
}
