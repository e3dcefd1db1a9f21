//! A submission becomes a cluster, and is followed to its end.
//!
//! [`Target`] and [`Deployer`] are what a target implements for clients. The [`client`] works through them alone.

mod check;
pub mod client;
mod deployer;
mod error;
mod target;

pub use crate::check::{Check, Finding};
pub use crate::deployer::{Deployer, Health, Log, Requests, Site};
pub use crate::error::{Error, cannot_fetch_printed};
pub use crate::target::{DryRun, Role, Target, Targets, parse_role};
