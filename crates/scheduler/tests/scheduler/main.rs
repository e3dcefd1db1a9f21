//! The scheduler, driven through its public interface.
#![allow(clippy::unwrap_used)]

mod harness;
mod items;
mod line;
mod rules;
mod simulation;
mod spark;
