//! What a job does, wherever it runs: its stages, and how data moves between them.

mod draft;
mod fingerprint;
mod graph;
mod sizing;

use std::time::Duration;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

pub use self::draft::{DraftPlan, DraftStage, TaskCount};
pub use self::fingerprint::Fingerprint;
pub use self::sizing::{AutoSize, Sizing};
use crate::serde_helpers::is_default;
use crate::{
    Backoff, Compression, EngineData, InputFile, Location, Needs, PoolId, Program, Source, StageId, Tolerance,
};

/// A resolved plan: all of its input is listed, and each stage has a number of tasks, or else zero and a [`Sizing`].
/// Only this can be scheduled. Before that, a job has a [`DraftPlan`].
///
/// A draft's JSON is part of the job's digest, by which `run --id` joins a job that an earlier release submitted.
/// So a new field must be left out wherever a job does not use it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Plan<Tasks = u32> {
    pub name: String,
    pub params: IndexMap<String, String>,
    pub stages: Vec<Stage<Tasks>>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub setup: Option<Command>,
    /// The job's own `env`, if it has `setup`. Each stage has it already.
    #[serde(default, skip_serializing_if = "is_default")]
    pub setup_env: IndexMap<String, EnvValue>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub program: Option<Program>,
    /// It is empty for a job that the launcher's own engine runs.
    #[serde(flatten)]
    pub engine: EngineData,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Stage<Tasks = u32> {
    pub name: String,
    /// A stage without a command passes its records through.
    pub command: Option<Command>,
    pub source: Source,
    pub inputs: Vec<Input>,
    pub after: Vec<StageId>,
    pub sorted: bool,
    pub parallelism: Option<u32>,
    /// This is set for `parallelism: auto`, and in a resolved plan also where that is the default.
    #[serde(default, skip_serializing_if = "is_default")]
    pub auto: Option<AutoSize>,
    pub tasks: Tasks,
    /// How many parts each parent divides its output into for this stage, if that is not one for each task.
    #[serde(default, skip_serializing_if = "is_default")]
    pub buckets: Option<u32>,
    pub sink: Sink,
    pub retries: u32,
    pub timeout: Option<Duration>,
    pub env: IndexMap<String, EnvValue>,
    pub needs: Needs,
    /// The fields of an item, which is then a JSON object, that its task gets as variables.
    #[serde(default, skip_serializing_if = "is_default")]
    pub item_variables: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub backoff: Backoff,
    /// The exit codes that are not worth a retry.
    #[serde(default, skip_serializing_if = "is_default")]
    pub no_retry: Vec<i32>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub tolerate: Option<Tolerance>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub concurrency: Option<u32>,
    /// A task that runs out of memory runs again with more, up to this.
    #[serde(default, skip_serializing_if = "is_default")]
    pub max_memory: Option<u64>,

    pub pool: PoolId,
    /// The pools for tasks that have run out of memory, each with more than the one before.
    #[serde(default, skip_serializing_if = "is_default")]
    pub larger_pools: Vec<PoolId>,
    /// This and `range_step` mark the two kinds of hidden stage.
    pub is_relay: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub range_step: Option<RangeStep>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub combine: Option<Combine>,
    /// Only a job with checkpoints has it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub fingerprint: Option<Fingerprint>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub input_guard: Option<InputGuard>,
}

/// How a TaskManager notices that a command misses the files which hold its parents' data.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum InputGuard {
    /// The task has nothing on stdin, and fails if it reads there.
    Stdin,
    /// The task has its stage's own input on stdin, and fails if it leaves a parent's file unopened.
    ParentFiles,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Command {
    Script(String),
    /// An executable and its arguments, run with no shell. Stored fingerprints have it under the name `Program`.
    #[serde(rename = "Program")]
    Argv(Vec<String>),
    /// The job's [`Program`] does the work. The texts only describe its steps to people.
    Steps(Vec<String>),
    /// A process of another engine. It runs for as long as the job, and is not shown as a stage.
    #[serde(untagged)]
    Engine(EngineData),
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
    /// Each of the parent's lines is an item, as `each: {from: STAGE}` asks.
    Items,
}

impl Exchange {
    /// The exchanges that `from` can name.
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
            Self::Items => "items",
        }
    }

    /// Whether each record goes to just one task, whatever the number of those.
    pub fn divides_records(self) -> bool {
        matches!(self, Self::Hash | Self::Rebalance | Self::Range)
    }

    /// Whether the parent divides its output among the reader's tasks, and so must know how many there are.
    pub fn is_partitioned(self) -> bool {
        matches!(self, Self::Hash | Self::Rebalance | Self::Range | Self::Files)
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
        #[serde(flatten)]
        options: WriteOptions,
    },
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct WriteOptions {
    /// This applies to the tasks' stdout.
    #[serde(default, skip_serializing_if = "is_default")]
    pub compression: Option<Compression>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub content: OutputContent,
}

/// What an output folder gets.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum OutputContent {
    #[default]
    StdoutAndFiles,
    Files,
    /// The tasks' files, which replace only the `key=value` folders that they lie in.
    Partitions,
}

impl WriteOptions {
    pub fn takes_stdout(self) -> bool {
        self.content == OutputContent::StdoutAndFiles
    }

    pub fn replaces_partitions(self) -> bool {
        self.content == OutputContent::Partitions
    }
}

/// Whose file system a path is on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Side {
    Client,
    Cluster,
}

impl Sink {
    pub fn write_options(&self) -> WriteOptions {
        match self {
            Self::Folder { options, .. } => *options,
            Self::None | Self::Print => WriteOptions::default(),
        }
    }

    /// Whether the result stays on the TaskManagers until the job ends.
    pub fn is_held(&self) -> bool {
        matches!(self, Self::Print | Self::Folder { side: Side::Client, .. })
    }
}

/// Which parts of a stage's output are used, by a sink or by later stages.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Demand {
    pub stdout: bool,
    /// Whether the files that a task leaves go to an output folder.
    pub files: bool,
    /// The number of tasks that take the files through a `files` exchange.
    pub partitions: Option<u32>,
}

impl Demand {
    pub fn takes_files(self) -> bool {
        self.files || self.partitions.is_some()
    }
}

/// The work of a hidden stage that stands between a stage and its `range` parents.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum RangeStep {
    /// One task turns the parents' samples into the first key of each bucket. Each range has equally many of those.
    Bounds { ranges: u32, buckets: u32 },
    /// The tasks deal out one parent's records by those bounds, which are their last input.
    Deal,
}

impl<Tasks> Stage<Tasks> {
    pub fn is_engine_process(&self) -> bool {
        matches!(self.command, Some(Command::Engine(_)))
    }

    /// The stage that prints this one's items.
    pub fn item_parent(&self) -> Option<StageId> {
        self.inputs.iter().find(|input| input.exchange == Exchange::Items).map(|input| input.parent)
    }

    /// The pool of a task that has run out of memory so many times.
    pub fn pool_at(&self, memory_step: u32) -> PoolId {
        match memory_step.checked_sub(1) {
            Some(index) => self.larger_pools[index as usize],
            None => self.pool,
        }
    }

    /// The name and the key of each secret that the stage's tasks get.
    pub fn secrets(&self) -> impl Iterator<Item = (&str, &str)> {
        self.env.values().filter_map(EnvValue::as_secret)
    }
}

impl EnvValue {
    fn as_secret(&self) -> Option<(&str, &str)> {
        match self {
            Self::Secret { name, key } => Some((name, key)),
            Self::Text(_) => None,
        }
    }
}

impl<Tasks> Plan<Tasks> {
    /// The name and the key of each secret that `setup` or a stage gets.
    pub fn secrets(&self) -> impl Iterator<Item = (&str, &str)> {
        let of_stages = self.stages.iter().flat_map(Stage::secrets);
        of_stages.chain(self.setup_env.values().filter_map(EnvValue::as_secret))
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
}

impl Plan {
    /// Whether a stage's input is sorted or dealt out line by line, before any command has seen it.
    pub fn treats_input_as_lines(&self, id: StageId) -> bool {
        let mut reached = vec![id];
        let mut visited = 0;
        while let Some(&current) = reached.get(visited) {
            visited += 1;
            let stage = &self.stages[current];
            if stage.sorted || (stage.command.is_none() && stage.combine.is_some()) {
                return true;
            }
            if stage.command.is_some() {
                continue;
            }
            for (reader, exchange) in self.readers(current) {
                if !matches!(exchange, Exchange::Forward | Exchange::Broadcast) {
                    return true;
                }
                if !reached.contains(&reader) {
                    reached.push(reader);
                }
            }
        }
        false
    }

    /// Where a stage's result goes. A relay may have taken its sink over.
    pub fn sink_of(&self, id: StageId) -> &Sink {
        match (&self.stages[id].sink, self.relay_of(id)) {
            (Sink::None, Some(relay)) => self.sink_of(relay),
            (sink, _) => sink,
        }
    }

    /// Returns what is used of a stage's output, directly or through its relays.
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
        demand.stdout |= *sink != Sink::None && sink.write_options().takes_stdout();
        demand.files |= matches!(sink, Sink::Folder { .. });
        demand
    }
}
