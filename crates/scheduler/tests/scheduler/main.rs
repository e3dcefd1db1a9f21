//! The scheduler, driven through its public interface.
#![allow(clippy::unwrap_used)]

mod bench;
mod line;
mod rules;
mod simulation;
mod spark;
