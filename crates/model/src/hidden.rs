//! Stages that the launcher adds for its own work. To the scheduler they are like any other, so its rules on
//! retries, lost output and rollback cover them. Users do not see them.
//!
//! A *relay* takes the place and the id of a stage, which moves to the end, and passes its output on.
//! A *range step* stands between a stage and its `range` parents.

use crate::{Combine, Exchange, Input, Plan, RangeStep, Stage, StageId};

impl Plan {
    /// Returns the stage that does the work of the one that users know by `id`.
    pub fn working_stage(&self, id: StageId) -> StageId {
        let stage = &self.stages[id];
        if stage.is_relay { self.working_stage(stage.inputs[0].parent) } else { id }
    }

    /// Returns the id by which users know a stage, or `None` for a hidden stage.
    pub fn shown_id(&self, id: StageId) -> Option<StageId> {
        if self.stages[id].range_step.is_some() {
            return None;
        }
        (0..=id).find(|&shown| self.working_stage(shown) == id)
    }

    /// The relay that passes on a stage's output.
    pub fn relay_of(&self, id: StageId) -> Option<StageId> {
        self.readers(id).map(|(reader, _)| reader).find(|&reader| self.stages[reader].is_relay)
    }

    /// The `combine` that a stage must finish on one of its inputs.
    pub fn combine_to_finish(&self, id: StageId, input: Input) -> Option<Combine> {
        if self.stages[id].only_moves_records() {
            return None;
        }
        self.partial_combine(input.parent)
    }

    fn partial_combine(&self, id: StageId) -> Option<Combine> {
        let stage = &self.stages[id];
        if stage.only_moves_records() && stage.source.files().is_none() {
            self.partial_combine(stage.inputs[0].parent)
        } else {
            stage.combine
        }
    }
}

impl Stage {
    fn only_moves_records(&self) -> bool {
        self.range_step.is_some() || (self.is_relay && self.inputs[0].exchange == Exchange::Forward)
    }

    /// Says what the job waits for while this stage runs, if the stage is hidden from users.
    pub fn hidden_work(&self) -> Option<String> {
        match self.range_step {
            Some(RangeStep::Deal) => Some(format!("dividing the output of stage {} into ranges", self.name)),
            _ if self.is_relay && !self.only_moves_records() => {
                Some(format!("combining the output of stage {}", self.name))
            }
            _ => None,
        }
    }
}
