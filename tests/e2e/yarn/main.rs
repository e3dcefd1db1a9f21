//! The end-to-end suite on YARN, and what only that cluster can show. `tests/run-yarn` runs it.

#![allow(clippy::unwrap_used)]

mod alone;
mod applications;
mod failover;
mod flink_place;
mod hdfs;
mod lab;
mod place;
mod secure;
mod strict;

#[path = "../shared/flink/mod.rs"]
mod flink;
#[path = "../shared/python/mod.rs"]
mod python;
#[path = "../shared/same_machine.rs"]
mod same_machine;
#[path = "../shared/stores/mod.rs"]
mod stores;
#[path = "../shared/suite/mod.rs"]
mod suite;
#[path = "../shared/support/mod.rs"]
mod support;
