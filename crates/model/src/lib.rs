//! The stage graph, ids, status and events: plain data that every other crate shares.

mod attempt;
mod engine;
mod event;
mod hidden;
mod id;
pub mod limits;
mod location;
mod output;
mod pace;
mod plan;
mod pool;
mod printed;
mod problem;
mod program;
mod record;
mod retry;
mod serde_helpers;
mod skipped;
mod source;
mod spec;
mod status;
pub mod text;
mod time;
mod usage;

pub use attempt::{Inventory, Outcome, RunningAttempt};
pub use engine::{EngineData, EngineReport};
pub use event::{Event, EventLog, LogLine, LogPosition, TaskManagerState, TimedEvent};
pub use id::{AttemptId, JobId, StageId};
pub use location::{Cloud, HdfsUrl, Location, ObjectUrl};
pub use output::{FailureKind, RangeRead, Receipt, Share, TaskError};
pub use pace::Pace;
pub use plan::{
    AutoSize, Combine, Command, Demand, DraftPlan, DraftStage, EnvValue, Exchange, Fingerprint, Input,
    InputGuard, OutputContent, Plan, RangeStep, Side, Sink, Sizing, Stage, TaskCount, WriteOptions,
};
pub use pool::{Needs, Pool, PoolId};
pub use printed::{Printed, PrintedCopy};
pub use problem::{Place, Problem, ProblemKind, nearest};
pub use program::Program;
pub use record::{ClientFields, ClientRequest, Commit, History, Record, ShownOption, Wait};
pub use retry::{Backoff, Tolerance};
pub use skipped::{SkippedItem, SkippedList};
pub use source::{Compression, FileSource, Format, Header, InputFile, Reading, Source, Split, Stamp};
pub use spec::{Checkpoints, JobSpec, OptionSecrets, Settings, Speculation};
pub use status::{Failure, Inputs, JobState, JobStatus, StageKind, StageState, StageStatus, TaskCounts};
pub use time::between;
pub use usage::Usage;
