use std::time::Duration;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use crate::{
    Compression, FlinkJob, FlinkRole, InputFile, Location, Needs, PoolId, Problem, Program, RangeStep,
    Source, StageId, StageKind, limits,
};

/// What a job does, independent of where it runs.
///
/// Its JSON is part of the job's digest, so a new field must be left out wherever a job does not use it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    pub name: String,
    pub params: IndexMap<String, String>,
    pub stages: Vec<Stage>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub setup: Option<Command>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub program: Option<Program>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub flink: Option<FlinkJob>,
}

pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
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
    /// Both are set by [`Plan::add_hidden_stages`].
    pub is_relay: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub range_step: Option<RangeStep>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub combine: Option<Combine>,
    /// With checkpoints, a digest of all that decides its output.
    #[serde(default, skip_serializing_if = "is_default")]
    pub fingerprint: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Command {
    Script(String),
    Program(Vec<String>),
    /// What the job's [`Program`] does in this stage, for people.
    Steps(Vec<String>),
    Flink(FlinkRole),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum EnvValue {
    Text(String),
    Secret { name: String, key: String },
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
    Range,
    Files,
}

impl Exchange {
    pub const ALL: [Self; 6] =
        [Self::Hash, Self::Forward, Self::Broadcast, Self::Rebalance, Self::Range, Self::Files];

    pub fn name(self) -> &'static str {
        match self {
            Self::Hash => "hash",
            Self::Forward => "forward",
            Self::Broadcast => "broadcast",
            Self::Rebalance => "rebalance",
            Self::Range => "range",
            Self::Files => "files",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Combine {
    Sum,
    Min,
    Max,
    Count,
}

impl Combine {
    pub const ALL: [Self; 4] = [Self::Sum, Self::Min, Self::Max, Self::Count];

    pub fn name(self) -> &'static str {
        match self {
            Self::Sum => "sum",
            Self::Min => "min",
            Self::Max => "max",
            Self::Count => "count",
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Sink {
    #[default]
    None,
    Print,
    Folder {
        path: Location,
        side: Side,
        #[serde(default, skip_serializing_if = "is_default")]
        compression: Option<Compression>,
    },
}

/// Whose file system a path is on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Side {
    Client,
    Cluster,
}

impl Sink {
    pub fn compression(&self) -> Option<Compression> {
        if let Self::Folder { compression, .. } = self { *compression } else { None }
    }

    /// Whether the result stays on the TaskManagers until the job ends.
    pub fn is_held(&self) -> bool {
        matches!(self, Self::Print | Self::Folder { side: Side::Client, .. })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Demand {
    pub stdout: bool,
    /// Whether the files that a task leaves go to an output folder.
    pub files: bool,
    /// The tasks on the other side of a `files` exchange.
    pub partitions: Option<u32>,
}

impl Demand {
    pub fn takes_files(self) -> bool {
        self.files || self.partitions.is_some()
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

    pub fn folders(&self, wanted: Side) -> impl Iterator<Item = (StageId, &Location)> {
        self.stages.iter().enumerate().filter_map(move |(id, stage)| match &stage.sink {
            Sink::Folder { path, side, .. } if *side == wanted => Some((id, path)),
            _ => None,
        })
    }

    pub fn input_files(&self) -> impl Iterator<Item = &InputFile> {
        self.stages.iter().filter_map(|stage| stage.source.files()).flat_map(|source| &source.files)
    }

    /// What is taken of a stage's output, by itself or by way of its relays.
    pub fn demand_on(&self, id: StageId) -> Demand {
        let sink = &self.stages[id].sink;
        let mut demand = match self.relay_of(id) {
            Some(relay) => self.demand_on(relay),
            None => Demand {
                stdout: self.readers(id).any(|(_, exchange)| exchange != Exchange::Files),
                files: false,
                partitions: self.file_readers(id).next().map(|reader| reader.tasks),
            },
        };
        demand.stdout |= *sink != Sink::None;
        demand.files |= matches!(sink, Sink::Folder { .. });
        demand
    }

    fn file_readers(&self, id: StageId) -> impl Iterator<Item = &Stage> {
        self.readers(id)
            .filter(|&(_, exchange)| exchange == Exchange::Files)
            .map(|(reader, _)| &self.stages[reader])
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
        (0..self.stages.len()).try_for_each(|id| self.check_partitions(id).map_err(|problem| (id, problem)))
    }

    fn check_partitions(&self, id: StageId) -> Result<(), Problem> {
        let mut counted = self.file_readers(id).filter(|reader| reader.tasks != 0);
        let Some(first) = counted.next() else { return Ok(()) };
        let Some(other) = counted.find(|other| other.tasks != first.tasks) else { return Ok(()) };
        let message = format!(
            "`{}` and `{}` take the same `files`, but have {} and {} tasks",
            first.name, other.name, first.tasks, other.tasks
        );
        Err(Problem::new(message).hint("give both the same `parallelism`"))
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
