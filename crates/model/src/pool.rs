//! Stages that need TaskManagers of their own.
//!
//! A pool is the TaskManagers of one kind. Pool 0 is there for the whole job; any other only while its stages run.

use serde::{Deserialize, Serialize};

use crate::{Exchange, Input, Plan, Sink, Stage, StageId, text};

pub type PoolId = usize;

/// A stage's `image`, and its `resources` per task.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Needs {
    pub image: Option<String>,
    pub cpu: Option<f64>,
    pub memory: Option<u64>,
    pub gpu: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pool {
    pub needs: Needs,
    /// The first stage that runs in it.
    pub stage: Option<String>,
    pub slots: u32,
    pub memory: u64,
}

impl Needs {
    pub fn has_resources(&self) -> bool {
        self.cpu.is_some() || self.memory.is_some() || self.gpu.is_some()
    }
}

impl Pool {
    /// Completes "task 0 of stage a …".
    pub fn out_of_memory(&self) -> String {
        let setting = match self.needs.memory {
            Some(_) => "the stage's `resources.memory`",
            None => "`taskmanager.memory.process.size`",
        };
        format!("exceeded its TaskManager's memory of {}; raise {setting}", text::size(self.memory))
    }
}

impl Plan {
    /// Sets each stage's `pool`, and returns the needs of each pool.
    pub fn assign_pools(&mut self) -> Vec<Needs> {
        let are_alike = self.stages.iter().all(|stage| stage.needs == self.stages[0].needs);
        let mut pools = if are_alike { Vec::new() } else { vec![Needs::default()] };
        for stage in &mut self.stages {
            stage.pool = pools.iter().position(|needs| *needs == stage.needs).unwrap_or_else(|| {
                pools.push(stage.needs.clone());
                pools.len() - 1
            });
        }
        pools
    }

    /// Lets the TaskManagers of other pools go when their stage ends, by copying what they hold to pool 0.
    ///
    /// The copy is a stage like any other, a relay, so the scheduler's rules cover it. It takes the place and the
    /// id of the stage that it copies, which moves to the end.
    pub fn add_relays(&mut self) {
        let relayed: Vec<_> = (0..self.stages.len()).filter(|&id| self.needs_relay(id)).collect();
        for id in relayed {
            let parent = self.stages.len();
            let stage = &mut self.stages[id];
            let relay = Stage {
                name: stage.name.clone(),
                inputs: vec![Input { parent, exchange: Exchange::Forward }],
                tasks: stage.tasks,
                sink: if stage.sink.is_held() { std::mem::take(&mut stage.sink) } else { Sink::None },
                retries: stage.retries,
                is_relay: true,
                ..Stage::default()
            };
            let moved = std::mem::replace(stage, relay);
            self.stages.push(moved);
        }
    }

    fn needs_relay(&self, id: StageId) -> bool {
        let stage = &self.stages[id];
        let ends_job =
            self.is_last(id) && (0..self.stages.len()).all(|other| other == id || !self.is_last(other));
        let follows_at_once = |reader: &Stage| reader.pool == stage.pool && reader.parents() == [id];
        stage.pool != 0
            && ((stage.sink.is_held() && !ends_job)
                || self.readers(id).any(|(reader, _)| !follows_at_once(&self.stages[reader])))
    }

    /// The stage that does the work of the one that users know by `id`.
    pub fn working_stage(&self, id: StageId) -> StageId {
        let stage = &self.stages[id];
        if stage.is_relay { stage.inputs[0].parent } else { id }
    }

    /// The id by which users know a stage. They do not see relays.
    pub fn shown_id(&self, id: StageId) -> Option<StageId> {
        (0..=id).find(|&shown| self.working_stage(shown) == id)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each stage reads the one before it, and the last one prints.
    fn chain(gpus: &[Option<u32>]) -> Plan {
        let stage = |(id, &gpu): (usize, &Option<u32>)| Stage {
            inputs: id
                .checked_sub(1)
                .map(|parent| Input { parent, exchange: Exchange::Hash })
                .into_iter()
                .collect(),
            needs: Needs { gpu, ..Needs::default() },
            sink: if id + 1 == gpus.len() { Sink::Print } else { Sink::None },
            ..Stage::default()
        };
        let mut plan = Plan { stages: gpus.iter().enumerate().map(stage).collect(), ..Plan::default() };
        plan.assign_pools();
        plan.add_relays();
        plan
    }

    #[test]
    fn stages_that_all_need_the_same_share_the_first_pool() {
        assert_eq!(
            chain(&[Some(1), Some(1)]).stages.iter().map(|stage| stage.pool).collect::<Vec<_>>(),
            [0, 0]
        );
    }

    #[test]
    fn output_is_relayed_only_where_it_would_keep_a_pool_waiting() {
        let plan = chain(&[Some(1), Some(1), None, Some(2)]);
        assert_eq!(plan.stages.iter().map(|stage| stage.pool).collect::<Vec<_>>(), [1, 0, 0, 2, 1]);
        assert_eq!((0..4).map(|id| plan.working_stage(id)).collect::<Vec<_>>(), [0, 4, 2, 3]);
        assert_eq!(
            (0..5).map(|id| plan.shown_id(id)).collect::<Vec<_>>(),
            [Some(0), None, Some(2), Some(3), Some(1)]
        );
    }
}
