//! Stages whose number of tasks is known only once their parents have finished.

use super::{Exchange, Plan};
use crate::{Source, StageId};

/// How a stage's size follows from its parents. The scheduler applies the rule, and applies it again after a rollback.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sizing {
    /// One task for each `batch` of the items that the parent prints.
    Items { parent: StageId, batch: u32 },
    /// As many tasks as this `forward` parent has.
    Like(StageId),
}

impl<Tasks> Plan<Tasks> {
    /// Returns a rule for each stage, or `None` for one whose size the plan has.
    pub fn sizings(&self) -> Vec<Option<Sizing>> {
        let mut sizings = vec![None; self.stages.len()];
        for id in self.order().unwrap_or_default() {
            let stage = &self.stages[id];
            sizings[id] = match (&stage.source, stage.item_parent()) {
                (&Source::ParentLines { batch }, Some(parent)) => Some(Sizing::Items { parent, batch }),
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
