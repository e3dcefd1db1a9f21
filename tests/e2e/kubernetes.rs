//! The end-to-end suite on Kubernetes, and what only a cluster can show. `tests/run-kubernetes` runs it.
#![allow(clippy::unwrap_used)]

mod kubernetes {
    pub mod chaos;
    pub mod connection;
    pub mod flink_place;
    pub mod helm;
    pub mod install;
    pub mod lab;
    pub mod operator;
    pub mod place;
    pub mod pods;
    pub mod printed;
    pub mod shared;
}
#[path = "flink/mod.rs"]
mod flink;
#[path = "stores/mod.rs"]
mod stores;
mod suite;
mod support;

use kubernetes::{flink_place, helm, lab, place};
