//! The end-to-end suite on YARN, and what only that cluster can show. `tests/run-yarn` runs it.
#![allow(clippy::unwrap_used)]

mod yarn {
    pub mod alone;
    pub mod applications;
    pub mod flink_place;
    pub mod hdfs;
    pub mod lab;
    pub mod place;
    pub mod secure;
}
#[path = "flink/mod.rs"]
mod flink;
#[path = "support/same_machine.rs"]
mod same_machine;
#[path = "stores/mod.rs"]
mod stores;
mod suite;
mod support;

use yarn::{flink_place, lab, place};
