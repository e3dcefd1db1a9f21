//! A job and its configuration become a submission: paths, splits, pools, hidden stages and the bundle.
//!
//! The planner asks no cluster. It knows a target only by its [`TargetProfile`], and an engine by its [`Frontend`].

mod auto;
mod batches;
mod code;
mod counting;
mod fingerprint;
mod frontend;
mod hidden;
mod input_guards;
mod input_root;
mod paths;
mod planned;
pub mod pools;
mod profile;
mod resolve;
mod settings;
mod shown_config;
mod splits;
mod submission;

pub use crate::batches::store as store_batches;
pub use crate::frontend::{Engines, Frontend};
pub use crate::hidden::add_hidden_stages;
pub use crate::paths::Paths;
pub use crate::planned::{PlannedJob, Resumption, cannot_package};
pub use crate::profile::{FileSystem, Images, TargetProfile};
pub use crate::resolve::{input_digest, resolve};
pub use crate::settings::{FleetSize, ProcessSize, job_manager_variables, task_manager_variables};
pub use crate::submission::Submission;
