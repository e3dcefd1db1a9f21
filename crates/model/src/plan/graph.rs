//! Questions about how a plan's stages depend on each other. A draft can answer them too.

use super::{Exchange, Plan, Stage};
use crate::{StageId, StageKind};

impl<Tasks> Stage<Tasks> {
    /// The stages that must finish first, in id order.
    pub fn parents(&self) -> Vec<StageId> {
        let mut parents: Vec<_> = self.inputs.iter().map(|input| input.parent).collect();
        parents.extend(&self.after);
        parents.sort_unstable();
        parents.dedup();
        parents
    }
}

impl<Tasks> Plan<Tasks> {
    /// The stages that take `parent`'s records, in id order.
    pub fn readers(&self, parent: StageId) -> impl Iterator<Item = (StageId, Exchange)> {
        self.stages.iter().enumerate().filter_map(move |(id, stage)| {
            let input = stage.inputs.iter().find(|input| input.parent == parent)?;
            Some((id, input.exchange))
        })
    }

    /// The stages that take `parent`'s files.
    pub fn file_readers(&self, parent: StageId) -> impl Iterator<Item = &Stage<Tasks>> {
        self.readers(parent)
            .filter(|&(_, exchange)| exchange == Exchange::Files)
            .map(|(reader, _)| &self.stages[reader])
    }

    pub fn kind(&self, stage: StageId) -> StageKind {
        if self.readers(stage).next().is_some() { StageKind::ShuffleMap } else { StageKind::Result }
    }

    /// Whether no stage reads this one or waits for it.
    pub fn is_last(&self, id: StageId) -> bool {
        self.kind(id) == StageKind::Result && !self.stages.iter().any(|stage| stage.after.contains(&id))
    }

    /// Returns every stage, after its parents. The error lists the stages of a cycle, each depending on the next.
    pub fn order(&self) -> Result<Vec<StageId>, Vec<StageId>> {
        let mut sort = TopologicalSort {
            is_placed: vec![false; self.stages.len()],
            order: Vec::new(),
            path: Vec::new(),
        };
        for id in 0..self.stages.len() {
            sort.visit(self, id)?;
        }
        Ok(sort.order)
    }
}

struct TopologicalSort {
    is_placed: Vec<bool>,
    order: Vec<StageId>,
    /// The stages whose parents are being visited.
    path: Vec<StageId>,
}

impl TopologicalSort {
    fn visit<Tasks>(&mut self, plan: &Plan<Tasks>, id: StageId) -> Result<(), Vec<StageId>> {
        if self.is_placed[id] {
            return Ok(());
        }
        if let Some(start) = self.path.iter().position(|&other| other == id) {
            return Err(self.path.split_off(start));
        }
        self.path.push(id);
        for parent in plan.stages[id].parents() {
            self.visit(plan, parent)?;
        }
        self.path.pop();
        self.is_placed[id] = true;
        self.order.push(id);
        Ok(())
    }
}
