//! What happened in a job: its trace, and the folder where that outlasts the cluster.
//!
//! A JobManager writes each [`TraceEvent`] as a line of JSON, and a [`Profile`] is what a reader makes of them.

mod archive;
mod profile;
mod trace;

pub use archive::{Archive, Stream};
pub use profile::Profile;
pub use trace::{Attempt, Edge, Outcome, TaskManager, TraceEvent};
