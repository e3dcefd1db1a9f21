//! Stages that need TaskManagers of their own.
//!
//! A pool is the TaskManagers of one kind. Pool 0 is there for the whole job; any other only while its stages run.

use serde::{Deserialize, Serialize};

use crate::text;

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
    /// Whether the user has chosen `memory`, so that TaskManagers keep to it even where nothing else would hold them.
    pub enforces_memory: bool,
    /// Whether the pool is only for tasks that have run out of a smaller one's memory.
    pub is_larger: bool,
    /// The name of another engine's master process, if the pool is for that. The JobManager's options size such a pool.
    pub engine_master: Option<String>,
}

impl Needs {
    pub fn has_resources(&self) -> bool {
        self.cpu.is_some() || self.memory.is_some() || self.gpu.is_some()
    }
}

impl Pool {
    /// Returns the cause of a task's failure, as it follows "task 0 of stage a" in a sentence.
    pub fn out_of_memory(&self) -> String {
        let setting = match self.needs.memory {
            Some(_) if self.engine_master.is_some() => {
                return format!(
                    "exceeded its memory of {}; raise `jobmanager.memory.process.size`",
                    text::size(self.memory)
                );
            }
            Some(_) if self.is_larger => "the stage's `resources.max-memory`",
            Some(_) => "the stage's `resources.memory`",
            None => "`taskmanager.memory.process.size`",
        };
        format!("exceeded its TaskManager's memory of {}; raise {setting}", text::size(self.memory))
    }
}
