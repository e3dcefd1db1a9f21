//! Stages that the launcher adds for its own work. To the scheduler they are like any other, so its rules on
//! retries, lost output and rollback cover them. Users do not see them.
//!
//! A *relay* takes the place and the id of a stage, which moves to the end, and passes its output on.
//! A *range step* stands between a stage and its `range` parents.

use serde::{Deserialize, Serialize};

use crate::{Combine, Exchange, FileSource, Input, InputFile, Plan, Reading, Sink, Stage, StageId};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum RangeStep {
    /// One task turns the parents' samples into the first key of each range.
    Bounds { ranges: u32 },
    /// Deals out one parent's records by those bounds, which are its last input.
    Deal,
}

impl Plan {
    /// The tasks must be counted.
    pub fn add_hidden_stages(&mut self) {
        for id in self.ids_where(Self::needs_totals) {
            self.add_relay(id, Exchange::Hash);
        }
        for id in self.ids_where(Self::needs_bounds) {
            self.add_range_steps(id);
        }
        for id in self.ids_where(Self::keeps_pool_waiting) {
            self.add_relay(id, Exchange::Forward);
        }
    }

    fn ids_where(&self, holds: impl Fn(&Self, StageId) -> bool) -> Vec<StageId> {
        (0..self.stages.len()).filter(|&id| holds(self, id)).collect()
    }

    /// A reader finishes a `combine` itself, if its exchange brings it all of a key's partial results.
    fn needs_totals(&self, id: StageId) -> bool {
        let scatters_keys = |(_, exchange)| matches!(exchange, Exchange::Forward | Exchange::Rebalance);
        self.stages[id].combine.is_some()
            && (self.stages[id].sink != Sink::None || self.readers(id).any(scatters_keys))
    }

    fn needs_bounds(&self, id: StageId) -> bool {
        let stage = &self.stages[id];
        stage.tasks > 1 && stage.inputs.iter().any(|input| input.exchange == Exchange::Range)
    }

    /// TaskManagers of other pools can go when their stage ends, once pool 0 has a copy of what they hold.
    fn keeps_pool_waiting(&self, id: StageId) -> bool {
        let stage = &self.stages[id];
        let ends_job =
            self.is_last(id) && (0..self.stages.len()).all(|other| other == id || !self.is_last(other));
        let follows_at_once = |reader: &Stage| reader.pool == stage.pool && reader.parents() == [id];
        stage.pool != 0
            && ((stage.sink.is_held() && !ends_job)
                || self.readers(id).any(|(reader, _)| !follows_at_once(&self.stages[reader])))
    }

    /// By `forward` it is a copy. By `hash` it finishes a `combine`.
    fn add_relay(&mut self, id: StageId, exchange: Exchange) {
        let parent = self.stages.len();
        let stage = &mut self.stages[id];
        let takes_sink = stage.sink.is_held() || exchange == Exchange::Hash;
        let relay = Stage {
            inputs: vec![Input { parent, exchange }],
            sink: if takes_sink { std::mem::take(&mut stage.sink) } else { Sink::None },
            is_relay: true,
            ..helper_of(stage)
        };
        let moved = std::mem::replace(stage, relay);
        self.stages.push(moved);
    }

    fn add_range_steps(&mut self, id: StageId) {
        let (bounds, reader) = (self.stages.len(), &self.stages[id]);
        let range_step = Some(RangeStep::Bounds { ranges: reader.tasks });
        self.stages.push(Stage { tasks: 1, range_step, ..helper_of(reader) });
        for index in 0..self.stages[id].inputs.len() {
            let Input { parent, exchange: Exchange::Range } = self.stages[id].inputs[index] else { continue };
            let mut deal = Stage {
                inputs: vec![Input { parent: bounds, exchange: Exchange::Broadcast }],
                range_step: Some(RangeStep::Deal),
                ..helper_of(&self.stages[parent])
            };
            if self.can_read_again(parent) {
                (deal.source, deal.timeout) =
                    (self.stages[parent].source.clone(), self.stages[parent].timeout);
            } else {
                deal.inputs.insert(0, Input { parent, exchange: Exchange::Forward });
            }
            self.stages[bounds].inputs.push(Input { parent, exchange: Exchange::Broadcast });
            self.stages[id].inputs[index].parent = self.stages.len();
            self.stages.push(deal);
        }
    }

    /// If a stage's records are just the lines of plain files on a disk, reading those twice beats keeping a copy.
    /// No other stage may count on the first reading.
    fn can_read_again(&self, id: StageId) -> bool {
        let stage = &self.stages[id];
        let is_plain = |file: &InputFile| !file.path.is_url() && file.compression().is_none();
        let is_cheap = |source: &FileSource| {
            matches!(source.reading, Reading::Lines { .. }) && source.files.iter().all(is_plain)
        };
        let only_reads =
            stage.command.is_none() && stage.inputs.is_empty() && stage.combine.is_none() && !stage.sorted;
        only_reads
            && stage.source.files().is_some_and(is_cheap)
            && stage.sink == Sink::None
            && self.readers(id).count() == 1
            && self.stages.iter().all(|other| !other.after.contains(&id))
    }

    /// The stage that does the work of the one that users know by `id`.
    pub fn working_stage(&self, id: StageId) -> StageId {
        let stage = &self.stages[id];
        if stage.is_relay { self.working_stage(stage.inputs[0].parent) } else { id }
    }

    /// The id by which users know a stage.
    pub fn shown_id(&self, id: StageId) -> Option<StageId> {
        (0..=id)
            .find(|&shown| self.working_stage(shown) == id)
            .filter(|_| self.stages[id].range_step.is_none())
    }

    /// The relay that passes on a stage's output.
    pub fn relay_of(&self, id: StageId) -> Option<StageId> {
        self.readers(id).map(|(reader, _)| reader).find(|&reader| self.stages[reader].is_relay)
    }

    /// The `combine` that a stage must finish on one of its inputs.
    pub fn combine_to_finish(&self, id: StageId, input: Input) -> Option<Combine> {
        self.partial_combine(input.parent).filter(|_| !self.stages[id].only_moves_records())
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

    /// What a job waits for while this stage runs, if users do not see it.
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

/// It fails under the name of the stage that it works for.
fn helper_of(stage: &Stage) -> Stage {
    Stage { name: stage.name.clone(), tasks: stage.tasks, retries: stage.retries, ..Stage::default() }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Needs;

    /// Each stage reads the one before it, and the last one prints.
    fn chain(exchange: Exchange, gpus: &[Option<u32>], combine: Option<Combine>) -> Plan {
        let stage = |(id, &gpu): (usize, &Option<u32>)| Stage {
            inputs: id.checked_sub(1).map(|parent| Input { parent, exchange }).into_iter().collect(),
            needs: Needs { gpu, ..Needs::default() },
            sink: if id + 1 == gpus.len() { Sink::Print } else { Sink::None },
            tasks: 2,
            combine,
            ..Stage::default()
        };
        let mut plan = Plan { stages: gpus.iter().enumerate().map(stage).collect(), ..Plan::default() };
        plan.assign_pools();
        plan.add_hidden_stages();
        plan
    }

    fn pools(plan: &Plan) -> Vec<usize> {
        plan.stages.iter().map(|stage| stage.pool).collect()
    }

    #[test]
    fn stages_that_all_need_the_same_share_the_first_pool() {
        assert_eq!(pools(&chain(Exchange::Hash, &[Some(1), Some(1)], None)), [0, 0]);
    }

    #[test]
    fn output_is_relayed_only_where_it_would_keep_a_pool_waiting() {
        let plan = chain(Exchange::Hash, &[Some(1), Some(1), None, Some(2)], None);
        assert_eq!(pools(&plan), [1, 0, 0, 2, 1]);
        assert_eq!((0..4).map(|id| plan.working_stage(id)).collect::<Vec<_>>(), [0, 4, 2, 3]);
        assert_eq!(
            (0..5).map(|id| plan.shown_id(id)).collect::<Vec<_>>(),
            [Some(0), None, Some(2), Some(3), Some(1)]
        );
    }

    #[test]
    fn a_combine_is_finished_once_however_many_stages_pass_it_on() {
        let plan = chain(Exchange::Range, &[Some(1), Some(2)], Some(Combine::Sum));
        let finishes = |&id: &StageId| {
            plan.stages[id].inputs.iter().any(|&input| plan.combine_to_finish(id, input).is_some())
        };
        let finishers: Vec<_> = (0..plan.stages.len()).filter(finishes).collect();
        assert_eq!(finishers, [1, plan.working_stage(1)]);
        assert_eq!((0..plan.stages.len()).filter_map(|id| plan.shown_id(id)).count(), 2);
    }
}
