use std::sync::Arc;

use launcher_config::{Config, options};
use launcher_model::Problem;
use serde_json::Value;

use crate::{Deployer, FileSystem, Submission, kubernetes, local};

/// Where a job's processes run. Only [`connect`](Self::connect) looks for a cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    Local,
    Kubernetes,
}

impl Target {
    pub const ALL: [Self; 2] = [Self::Local, Self::Kubernetes];

    pub fn name(self) -> &'static str {
        match self {
            Self::Local => "local",
            Self::Kubernetes => "k8s-per-job",
        }
    }

    pub fn choose(config: &Config) -> Result<Self, Problem> {
        let wanted = config.get(&options::TARGET);
        Self::ALL.into_iter().find(|target| target.name().eq_ignore_ascii_case(&wanted)).ok_or_else(|| {
            let choices = Self::ALL.map(Self::name).join("` or `");
            let problem =
                Problem::new(format!("unknown target `{wanted}`")).hint(format!("choose `{choices}`"));
            config.blame(&options::TARGET.0, problem)
        })
    }

    pub fn file_system(self, config: &Config) -> Result<FileSystem, Problem> {
        match self {
            Self::Local => Ok(FileSystem::Shared),
            Self::Kubernetes => Ok(FileSystem::Separate { volumes: kubernetes::shared_volumes(config)? }),
        }
    }

    /// Whether a job goes on when its attached client is interrupted.
    pub fn outlives_client(self) -> bool {
        self != Self::Local
    }

    pub(crate) fn default_task_managers(self, slots: u32, parallelism: u32) -> u32 {
        match self {
            Self::Local => {
                std::thread::available_parallelism().map_or(1, |cores| cores.get() as u32).div_ceil(slots)
            }
            Self::Kubernetes => parallelism.div_ceil(slots).max(4),
        }
    }

    /// What [`Deployer::deploy`] would create.
    pub fn describe(self, submission: &Submission) -> Result<Vec<Value>, Problem> {
        match self {
            Self::Local => Ok(local::describe(submission)),
            Self::Kubernetes => kubernetes::describe(submission),
        }
    }

    pub async fn connect(self, config: &Config) -> Result<Arc<dyn Deployer>, Problem> {
        Ok(match self {
            Self::Local => Arc::new(local::Local::new()?),
            Self::Kubernetes => Arc::new(kubernetes::Kubernetes::connect(config).await?),
        })
    }
}
