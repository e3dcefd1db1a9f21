//! The stage graph, ids, status and events: plain data that every other crate shares.

mod event;
mod id;
pub mod limits;
mod output;
mod plan;
mod pool;
mod problem;
mod record;
mod spec;
mod status;
pub mod text;

pub use event::{Event, EventLog, LogLine, Stamped, TaskManagerState};
pub use id::{AttemptId, JobId, StageId};
pub use output::{Receipt, Share, TaskError};
pub use plan::{
    Command, EnvValue, Exchange, FileSource, Input, InputFile, Plan, Side, Sink, Source, Split, Stage,
};
pub use pool::{Needs, Pool, PoolId};
pub use problem::{Place, Problem, nearest};
pub use record::{ClientRequest, Printed, Record};
pub use spec::{JobSpec, Settings, Speculation};
pub use status::{Failure, JobState, JobStatus, StageKind, StageState, StageStatus, TaskCounts};
