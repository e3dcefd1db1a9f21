//! The tests on the `local` target that need other programs. `tests/run-stores`, `run-python` and `run-flink` run them.

// The support is for all suites, and this one uses a part of it.
#![allow(clippy::unwrap_used, dead_code)]

mod buckets;
mod codecs;
mod credentials;
mod flink_faults;
mod flink_place;
mod mounts;
mod shells;

#[path = "../shared/flink/mod.rs"]
mod flink;
#[path = "../local/place.rs"]
mod place;
#[path = "../shared/python/mod.rs"]
mod python;
#[path = "../shared/same_machine.rs"]
mod same_machine;
#[path = "../shared/stores/mod.rs"]
mod stores;
#[path = "../shared/support/mod.rs"]
mod support;
