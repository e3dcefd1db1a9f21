//! What a target gives a job's processes. Targets implement these traits, and the JobManager uses them.
//!
//! This crate lies below both, so neither depends on the other. The suite in `tests/contract` checks an implementation.

mod hosts;
pub mod liveness;
mod logs;
mod page;
mod printed;
mod records;
mod segments;
mod task_managers;
pub mod version;

pub use crate::hosts::{JobManagerExit, JobManagerHost, Node, Servers, TaskManagerHost};
pub use crate::logs::LogStore;
pub use crate::page::{EnginePage, PageSource};
pub use crate::printed::PrintedStore;
pub use crate::records::{RecordStore, Stored, update};
pub use crate::segments::SegmentedLog;
pub use crate::task_managers::{
    Exhausted, Instance, InstanceState, Listing, NAME_VARIABLE, Platform, StartError, task_manager_name,
};
