//! The end-to-end suite on the `local` target, and the tests that need no target at all. `cargo test` runs it.

#![allow(clippy::unwrap_used)]

mod bad_data;
mod clouds;
mod command_line;
mod flink_flags;
mod habits;
mod hangs;
mod inputs;
mod items;
mod manual;
mod observing;
mod outputs;
mod place;
mod processes;
mod programs;
mod resume;
mod resume_items;
mod saved_files;
mod sizing;
mod snapshots;

#[path = "../shared/same_machine.rs"]
mod same_machine;
#[path = "../shared/suite/mod.rs"]
mod suite;
#[path = "../shared/support/mod.rs"]
mod support;
