//! What happened in a job: its trace, and the folder where that outlasts the cluster.
//!
//! A JobManager writes each [`Entry`] as a line of JSON, and a [`Profile`] is what a reader makes of them.

mod archive;
mod entry;
mod profile;

pub use archive::{Archive, Stream};
pub use entry::{Attempt, Edge, Entry, Outcome, TaskManager};
pub use profile::Profile;
