//! The tests on the `local` target that need other programs. `tests/run-stores` and `tests/run-flink` run them.
// The support is for all suites, and this one uses a part of it.
#![allow(clippy::unwrap_used, dead_code)]

#[path = "local/credentials.rs"]
mod credentials;
#[path = "flink/mod.rs"]
mod flink;
#[path = "local/flink_faults.rs"]
mod flink_faults;
#[path = "local/flink_place.rs"]
mod flink_place;
#[path = "local/mounts.rs"]
mod mounts;
#[path = "local/place.rs"]
mod place;
#[path = "support/same_machine.rs"]
mod same_machine;
#[path = "local/shells.rs"]
mod shells;
#[path = "stores/mod.rs"]
mod stores;
mod support;
