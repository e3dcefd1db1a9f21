//! The end-to-end suite on the `local` target, and the tests that need no target at all.
#![allow(clippy::unwrap_used)]

#[path = "local/bad_data.rs"]
mod bad_data;
#[path = "local/command_line.rs"]
mod command_line;
#[path = "local/flink_flags.rs"]
mod flink_flags;
#[path = "local/hangs.rs"]
mod hangs;
#[path = "local/inputs.rs"]
mod inputs;
#[path = "local/observing.rs"]
mod observing;
#[path = "local/outputs.rs"]
mod outputs;
#[path = "local/place.rs"]
mod place;
#[path = "local/processes.rs"]
mod processes;
#[path = "local/programs.rs"]
mod programs;
#[path = "local/resume.rs"]
mod resume;
#[allow(dead_code, reason = "most of it is for the tests with an object store")]
#[path = "support/same_machine.rs"]
mod same_machine;
mod suite;
mod support;
