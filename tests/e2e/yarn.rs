//! The end-to-end suite on YARN, and what only that cluster can show. `tests/run-yarn` runs it.
#![allow(clippy::unwrap_used)]

mod yarn {
    pub mod alone;
    pub mod applications;
    pub mod hdfs;
    pub mod lab;
    pub mod place;
    pub mod secure;
}
#[path = "support/same_machine.rs"]
mod same_machine;
#[path = "stores/mod.rs"]
mod stores;
mod suite;
mod support;

use yarn::{lab, place};
