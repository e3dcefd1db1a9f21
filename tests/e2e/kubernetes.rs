//! The end-to-end suite on Kubernetes, and what only a cluster can show. `tests/run-kubernetes` runs it.
#![allow(clippy::unwrap_used)]

#[path = "kubernetes/chaos.rs"]
mod chaos;
#[path = "kubernetes/connection.rs"]
mod connection;
#[path = "kubernetes/lab.rs"]
mod lab;
#[path = "kubernetes/place.rs"]
mod place;
#[path = "kubernetes/pods.rs"]
mod pods;
mod suite;
mod support;
