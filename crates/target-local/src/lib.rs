//! The `local` target: the same JobManager and TaskManagers as on a cluster, as processes on loopback.
//!
//! A job's folder stands in for the cluster's API, and locks on its files tell which processes live.

mod cleanup;
mod client;
mod folder;
mod in_cluster;
mod processes;
mod store;
mod task_log;

use std::ffi::OsString;
use std::sync::Arc;

use async_trait::async_trait;
use launcher_config::Config;
use launcher_deployer::{Deployer, DryRun, Role, Target, parse_role};
use launcher_model::Problem;
use launcher_planner::{FileSystem, Submission, TargetProfile};
use launcher_platform::{Servers, task_manager_name};
use serde_json::json;

use self::client::LocalDeployer;

const NAME: &str = "local";

pub struct Local;

#[async_trait]
impl Target for Local {
    fn name(&self) -> &'static str {
        NAME
    }

    fn profile(&self, _config: &Config) -> Result<TargetProfile, Problem> {
        let cores = std::thread::available_parallelism().map_or(1, |cores| cores.get() as u32);
        Ok(TargetProfile { client_cores: Some(cores), ..TargetProfile::new(NAME, FileSystem::of_client()) })
    }

    /// People expect Ctrl-C to stop what runs on their own machine.
    fn outlives_client(&self) -> bool {
        false
    }

    fn dry_run(&self, submission: &Submission) -> Result<DryRun, Problem> {
        let spec = &submission.spec;
        let mut objects = vec![json!({"process": "JobManager", "name": spec.id})];
        for serial in 1..=spec.first_task_managers {
            let name = task_manager_name(&spec.id, 1, serial, 0);
            objects
                .push(json!({"process": "TaskManager", "name": name, "slots": spec.settings.pools[0].slots}));
        }
        Ok(DryRun { objects, note: None })
    }

    async fn connect(&self, _config: &Config) -> Result<Arc<dyn Deployer>, Problem> {
        Ok(Arc::new(LocalDeployer::new()?))
    }

    fn role<'a>(&self, words: &[OsString], servers: &'a dyn Servers) -> Option<Role<'a>> {
        let role: in_cluster::LocalRole = parse_role(words)?;
        Some(Box::pin(role.run(servers)))
    }
}
