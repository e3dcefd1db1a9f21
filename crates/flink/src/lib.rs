//! Apache Flink as a second engine. All that the launcher knows about Flink's jobs is here.
//!
//! [`Flink`] plans a jar's job on the client. In the JobManager, [`FlinkEngine`] supplies Flink's processes and mirrors
//! its state into the record. In each TaskManager, [`FlinkRunner`] holds one of those processes. [`cli`] has the flags
//! and the output of Flink's own command line.

pub mod cli;
mod config;
mod engine;
mod exception;
mod frontend;
mod installation;
mod jar;
mod job;
mod job_file;
mod messages;
mod planning;
mod runner;
mod savepoint;

pub use crate::engine::FlinkEngine;
pub use crate::frontend::Flink;
pub use crate::runner::FlinkRunner;
pub use crate::savepoint::{SavepointRequest, take_savepoint};

/// The engine's key in a job file, and its name in plans, specs and records.
pub const NAME: &str = "flink";
