use std::path::PathBuf;
use std::time::Duration;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use crate::{Needs, PoolId, Problem, StageId, StageKind, limits};

/// What a job does, independent of where it runs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    pub name: String,
    pub params: IndexMap<String, String>,
    pub stages: Vec<Stage>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Stage {
    pub name: String,
    /// Without one, records pass through.
    pub command: Option<Command>,
    pub source: Source,
    pub inputs: Vec<Input>,
    pub after: Vec<StageId>,
    pub sorted: bool,
    pub parallelism: Option<u32>,
    /// Set by [`Plan::count_tasks`]; 0 while that depends on files that only the cluster can list.
    pub tasks: u32,
    pub sink: Sink,
    pub retries: u32,
    pub timeout: Option<Duration>,
    pub env: IndexMap<String, EnvValue>,
    pub needs: Needs,
    /// Set by [`Plan::assign_pools`].
    pub pool: PoolId,
    /// Whether [`Plan::add_relays`] made it.
    pub is_relay: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Command {
    Script(String),
    Program(Vec<String>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum EnvValue {
    Text(String),
    Secret { name: String, key: String },
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Source {
    #[default]
    None,
    Items(Vec<String>),
    Files(FileSource),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FileSource {
    pub files: Vec<InputFile>,
    /// Patterns on HDFS or the cluster's volumes, which the JobManager lists.
    pub unlisted: Vec<String>,
    /// Each task's share of `files`, once all are listed.
    pub splits: Vec<Vec<Split>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct InputFile {
    pub path: String,
    pub len: u64,
    /// Its number in the job's bundle, if it travels there.
    pub shipped: Option<u32>,
}

/// The lines of a file that begin in `start..end`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Split {
    pub file: usize,
    pub start: u64,
    pub end: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Input {
    pub parent: StageId,
    pub exchange: Exchange,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Exchange {
    Hash,
    Forward,
    Broadcast,
    Rebalance,
}

impl Exchange {
    pub const ALL: [Self; 4] = [Self::Hash, Self::Forward, Self::Broadcast, Self::Rebalance];

    pub fn name(self) -> &'static str {
        match self {
            Self::Hash => "hash",
            Self::Forward => "forward",
            Self::Broadcast => "broadcast",
            Self::Rebalance => "rebalance",
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Sink {
    #[default]
    None,
    Print,
    Folder {
        path: PathBuf,
        side: Side,
    },
}

/// Whose file system a path is on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Side {
    Client,
    Cluster,
}

impl Sink {
    /// Whether the result stays on the TaskManagers until the job ends.
    pub fn is_held(&self) -> bool {
        matches!(self, Self::Print | Self::Folder { side: Side::Client, .. })
    }
}

impl Stage {
    /// The stages that must finish first, in id order.
    pub fn parents(&self) -> Vec<StageId> {
        let mut parents: Vec<_> = self.inputs.iter().map(|input| input.parent).collect();
        parents.extend(&self.after);
        parents.sort_unstable();
        parents.dedup();
        parents
    }

    /// The item or the files that a task reads, for people.
    pub fn describe_input(&self, task: u32) -> Option<String> {
        match &self.source {
            Source::None => None,
            Source::Items(items) => items.get(task as usize).cloned(),
            Source::Files(source) => {
                let (first, others) = source.splits.get(task as usize)?.split_first()?;
                let file = &source.files[first.file];
                let mut text = file.path.clone();
                if first.end - first.start < file.len {
                    text += &format!(" (bytes {} to {})", first.start, first.end);
                }
                if !others.is_empty() {
                    text += &format!(" and {} more", others.len());
                }
                Some(text)
            }
        }
    }

    pub fn secrets(&self) -> impl Iterator<Item = (&str, &str)> {
        self.env.values().filter_map(|value| match value {
            EnvValue::Secret { name, key } => Some((name.as_str(), key.as_str())),
            EnvValue::Text(_) => None,
        })
    }
}

impl Plan {
    /// The stages that take `parent`'s records, in id order.
    pub fn readers(&self, parent: StageId) -> impl Iterator<Item = (StageId, Exchange)> {
        self.stages.iter().enumerate().filter_map(move |(id, stage)| {
            stage.inputs.iter().find(|input| input.parent == parent).map(|input| (id, input.exchange))
        })
    }

    pub fn kind(&self, stage: StageId) -> StageKind {
        if self.readers(stage).next().is_some() { StageKind::ShuffleMap } else { StageKind::Result }
    }

    pub fn is_last(&self, id: StageId) -> bool {
        self.kind(id) == StageKind::Result && !self.stages.iter().any(|stage| stage.after.contains(&id))
    }

    pub fn folders(&self, wanted: Side) -> impl Iterator<Item = (StageId, &PathBuf)> {
        self.stages.iter().enumerate().filter_map(move |(id, stage)| match &stage.sink {
            Sink::Folder { path, side } if *side == wanted => Some((id, path)),
            _ => None,
        })
    }

    pub fn input_files(&self) -> impl Iterator<Item = &InputFile> {
        self.stages.iter().flat_map(|stage| match &stage.source {
            Source::Files(source) => source.files.as_slice(),
            Source::Items(_) | Source::None => &[],
        })
    }

    /// Every stage, after its parents; or else the stages of a cycle, each depending on the next.
    pub fn order(&self) -> Result<Vec<StageId>, Vec<StageId>> {
        let mut walk = Walk { placed: vec![false; self.stages.len()], order: Vec::new(), path: Vec::new() };
        (0..self.stages.len()).try_for_each(|id| walk.visit(self, id))?;
        Ok(walk.order)
    }

    /// Sets each stage's `tasks`. An error names the stage that it is about.
    pub fn count_tasks(&mut self, default: u32) -> Result<(), (StageId, Problem)> {
        let order = self.order().map_err(|cycle| (cycle[0], Problem::new("the stages form a cycle")))?;
        let mut total = 0;
        for id in order {
            let tasks = self.tasks_of(id, default).map_err(|problem| (id, problem))?;
            self.stages[id].tasks = tasks;
            total += tasks as usize;
            if total > limits::TASKS {
                let problem = Problem::new(format!("the job has more than {} tasks", limits::TASKS));
                return Err((id, problem.hint("lower `parallelism`, or split the job")));
            }
        }
        Ok(())
    }

    fn tasks_of(&self, id: StageId, default: u32) -> Result<u32, Problem> {
        let stage = &self.stages[id];
        let forwarders = stage.inputs.iter().filter(|input| input.exchange == Exchange::Forward);
        let mut forwarders = forwarders.map(|input| &self.stages[input.parent]);
        let tasks = stage.parallelism.unwrap_or_else(|| match &stage.source {
            Source::Items(items) => items.len() as u32,
            Source::Files(source) => source.splits.len() as u32,
            Source::None => forwarders.clone().next().map_or(default, |parent| parent.tasks),
        });
        match forwarders.find(|parent| tasks != 0 && parent.tasks != 0 && parent.tasks != tasks) {
            None => Ok(tasks),
            Some(parent) => Err(Problem::new(format!(
                "`forward` pairs tasks one to one, but `{}` has {} and `{}` has {tasks}",
                parent.name, parent.tasks, stage.name
            ))
            .hint("give both the same `parallelism`, or use `rebalance`")),
        }
    }
}

struct Walk {
    placed: Vec<bool>,
    order: Vec<StageId>,
    path: Vec<StageId>,
}

impl Walk {
    fn visit(&mut self, plan: &Plan, id: StageId) -> Result<(), Vec<StageId>> {
        if self.placed[id] {
            return Ok(());
        }
        if let Some(start) = self.path.iter().position(|&other| other == id) {
            return Err(self.path.split_off(start));
        }
        self.path.push(id);
        plan.stages[id].parents().into_iter().try_for_each(|parent| self.visit(plan, parent))?;
        self.path.pop();
        self.placed[id] = true;
        self.order.push(id);
        Ok(())
    }
}
