//! A target that runs a job's JobManager and TaskManagers as tasks of this process, for tests.
//!
//! Its records, its platform and its network are in memory, so it works on tokio's paused clock. Every call that a
//! process makes first asks a [`Faults`], which can delay it, fail it, or kill the process. Files are on the real disk.

mod cluster;
mod deployer;
mod disk;
mod faults;
mod job;
mod network;
mod platform;
mod process;
mod stores;
mod supervisor;

use std::sync::Arc;

use async_trait::async_trait;
use launcher_config::Config;
use launcher_deployer::{Deployer, DryRun, Target};
use launcher_model::Problem;
use launcher_planner::{FileSystem, Submission, TargetProfile};
use serde_json::json;

pub use crate::cluster::Cluster;
pub use crate::faults::{Call, Caller, Fault, Faults};

const NAME: &str = "memory";

pub struct Memory(pub Arc<Cluster>);

#[async_trait]
impl Target for Memory {
    fn name(&self) -> &'static str {
        NAME
    }

    fn profile(&self, _config: &Config) -> Result<TargetProfile, Problem> {
        Ok(TargetProfile { applies_resources: true, ..TargetProfile::new(NAME, FileSystem::of_client()) })
    }

    fn outlives_client(&self) -> bool {
        false
    }

    fn dry_run(&self, submission: &Submission) -> Result<DryRun, Problem> {
        Ok(DryRun { objects: vec![json!({"job": submission.spec.id})], note: None })
    }

    async fn connect(&self, _config: &Config) -> Result<Arc<dyn Deployer>, Problem> {
        Ok(Arc::new(deployer::MemoryDeployer::new(self.0.clone())))
    }
}
