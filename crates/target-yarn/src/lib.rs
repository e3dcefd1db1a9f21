//! The `yarn-per-job` target. The JobManager runs as a YARN ApplicationMaster, and the job's record is on HDFS.
//!
//! `client` runs on the user's machine, and `in_cluster` runs in the job's containers. Both use the other modules,
//! most of which read and write the job's files on HDFS.

mod application;
mod client;
mod diagnosis;
mod folder;
mod in_cluster;
mod log;
mod printed;
mod shipment;
mod store;

use std::ffi::OsString;
use std::sync::Arc;

use async_trait::async_trait;
use launcher_config::Config;
use launcher_deployer::{Deployer, DryRun, Role, Target, parse_role};
use launcher_hadoop::proto::ApplicationId;
use launcher_model::Problem;
use launcher_planner::{FileSystem, Submission, TargetProfile};
use launcher_platform::Servers;

use self::client::YarnDeployer;

const NAME: &str = "yarn-per-job";

pub struct Yarn;

#[async_trait]
impl Target for Yarn {
    fn name(&self) -> &'static str {
        NAME
    }

    fn aliases(&self) -> &'static [&'static str] {
        &["yarn-application"]
    }

    fn profile(&self, _config: &Config) -> Result<TargetProfile, Problem> {
        Ok(TargetProfile {
            option_prefix: Some("yarn."),
            applies_resources: true,
            is_hadoop: true,
            ..TargetProfile::new(NAME, FileSystem::of_each_node())
        })
    }

    fn parse_application_id(&self, text: &str) -> Option<Result<String, String>> {
        if !text.starts_with("application_") {
            return None;
        }
        Some(text.parse::<ApplicationId>().map(|id| id.to_string()))
    }

    fn dry_run(&self, submission: &Submission) -> Result<DryRun, Problem> {
        Ok(DryRun { objects: application::describe(submission)?, note: None })
    }

    async fn connect(&self, config: &Config) -> Result<Arc<dyn Deployer>, Problem> {
        Ok(Arc::new(YarnDeployer::connect(config)?))
    }

    fn role<'a>(&self, words: &[OsString], servers: &'a dyn Servers) -> Option<Role<'a>> {
        let role: in_cluster::ContainerRole = parse_role(words)?;
        Some(Box::pin(role.run(servers)))
    }
}
