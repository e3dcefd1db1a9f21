//! The real client, JobManager and TaskManagers on the in-memory target, under seeded faults and on a paused clock.
//!
//! `FAULT_SEEDS=N` runs N seeds of each test, and `FAULT_SEED=N` runs only that one.

#![allow(clippy::unwrap_used)]

mod commit;
mod fleet;
mod harness;
mod invariants;
mod reruns;
mod runner;
