use std::sync::Arc;

use launcher_config::yaml::Spot;
use launcher_config::{Config, options};
use launcher_jobfile::Job;
use launcher_model::{Needs, OptionSecrets, Problem, Stage, limits};
use serde_json::Value;

use crate::{Deployer, FileSystem, Submission, kubernetes, local, yarn};

/// Where a job's processes run. Only [`connect`](Self::connect) looks for a cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    Local,
    Kubernetes,
    Yarn,
}

impl Target {
    pub const ALL: [Self; 3] = [Self::Local, Self::Kubernetes, Self::Yarn];

    pub fn name(self) -> &'static str {
        match self {
            Self::Local => "local",
            Self::Kubernetes => "k8s-per-job",
            Self::Yarn => "yarn-per-job",
        }
    }

    /// Flink's application mode is the same thing: a cluster for one job.
    pub fn named(name: &str) -> Option<Self> {
        let flink_s = [("kubernetes-application", Self::Kubernetes), ("yarn-application", Self::Yarn)];
        let mut known = Self::ALL.into_iter().map(|target| (target.name(), target)).chain(flink_s);
        known.find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|(_, target)| target)
    }

    pub fn choose(config: &Config) -> Result<Self, Problem> {
        let wanted = config.get(&options::TARGET);
        Self::named(&wanted).ok_or_else(|| {
            let choices = Self::ALL.map(Self::name).join("` or `");
            let problem = match wanted.to_lowercase().as_str() {
                "remote" | "yarn-session" | "kubernetes-session" => {
                    Self::no_sessions(&format!("the target `{wanted}`"))
                }
                _ => Problem::new(format!("unknown target `{wanted}`")).hint(format!("choose `{choices}`")),
            };
            config.blame(&options::TARGET.0, problem)
        })
    }

    pub fn no_sessions(asker: &str) -> Problem {
        Problem::new(format!("{asker} stands for a session cluster, which the launcher does not offer"))
            .hint("give the job a cluster of its own, with `-t yarn-per-job` or `-t k8s-per-job`")
    }

    pub fn file_system(self, config: &Config) -> Result<FileSystem, Problem> {
        match self {
            Self::Local => Ok(FileSystem::Shared),
            Self::Kubernetes => Ok(FileSystem::Volumes(kubernetes::shared_volumes(config)?)),
            Self::Yarn => Ok(FileSystem::Hdfs),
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
            Self::Kubernetes | Self::Yarn => parallelism.div_ceil(slots).max(4),
        }
    }

    /// As the option or a pod template chooses it.
    pub(crate) fn task_manager_memory(self, config: &Config) -> Result<Option<u64>, Problem> {
        match self {
            _ if config.is_set(&options::TASK_MANAGER_MEMORY.0) => {
                Ok(Some(config.get(&options::TASK_MANAGER_MEMORY).0))
            }
            Self::Kubernetes => kubernetes::template_memory(config),
            Self::Local | Self::Yarn => Ok(None),
        }
    }

    /// The variables and files that TaskManagers get from the cluster's own secrets.
    pub(crate) fn mounted_secrets(self, config: &Config) -> Result<OptionSecrets, Problem> {
        match self {
            Self::Kubernetes => kubernetes::mounted_secrets(config),
            Self::Local | Self::Yarn => Ok(OptionSecrets::default()),
        }
    }

    /// One for each stage that asks for what the target cannot give.
    pub fn warnings(self, job: &Job) -> Vec<Problem> {
        let stages = job.plan.stages.iter().zip(&job.spots);
        let unmet = stages.filter(|(stage, _)| match self {
            Self::Local => stage.needs != Needs::default(),
            Self::Kubernetes => false,
            Self::Yarn => stage.needs.image.is_some(),
        });
        let (what, hint) = match self {
            Self::Yarn => ("`image`", "its tasks run with their node's programs"),
            _ => ("`image` or `resources`", "its tasks run with this machine's programs and devices"),
        };
        let warning = |(stage, spot): (&Stage, &Spot)| {
            let message =
                format!("the {} target does not apply the {what} of stage {}", self.name(), stage.name);
            Problem::new(message).at(spot.place()).hint(hint)
        };
        unmet.take(limits::POOLS).map(warning).collect()
    }

    /// What [`Deployer::deploy`] would create.
    pub fn describe(self, submission: &Submission) -> Result<Vec<Value>, Problem> {
        match self {
            Self::Local => Ok(local::describe(submission)),
            Self::Kubernetes => kubernetes::describe(submission),
            Self::Yarn => yarn::describe(submission),
        }
    }

    pub async fn connect(self, config: &Config) -> Result<Arc<dyn Deployer>, Problem> {
        Ok(match self {
            Self::Local => Arc::new(local::Local::new()?),
            Self::Kubernetes => Arc::new(kubernetes::Kubernetes::connect(config).await?),
            Self::Yarn => Arc::new(yarn::Yarn::connect(config)?),
        })
    }
}
