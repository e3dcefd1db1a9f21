//! The end-to-end suite on Kubernetes, and what only a cluster can show. `tests/run-kubernetes` runs it.

#![allow(clippy::unwrap_used)]

mod authors;
mod chaos;
mod company;
mod connection;
mod doctor;
mod flink_place;
mod helm;
mod install;
mod installed;
mod lab;
mod logins;
mod manual;
mod neighbours;
mod operator;
mod place;
mod pods;
mod policies;
mod printed;
mod queues;
mod registry;
mod upload;

#[path = "../shared/flink/mod.rs"]
mod flink;
#[path = "../shared/python/mod.rs"]
mod python;
#[path = "../shared/stores/mod.rs"]
mod stores;
#[path = "../shared/suite/mod.rs"]
mod suite;
#[path = "../shared/support/mod.rs"]
mod support;
