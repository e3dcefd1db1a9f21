//! The settings that a job's processes are started with.

use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{JobId, Location, Pool, PoolId};

/// What a JobManager is started with. The plan and the files come in the bundle.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct JobSpec {
    pub id: JobId,
    /// It is `None` for the launcher's own engine.
    pub engine: Option<String>,
    pub bundle_digest: String,
    pub first_task_managers: u32,
    pub settings: Settings,
}

/// The options that a job's processes act on. `docs/configuration.md` explains them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    /// It is `None` unless the user has set it.
    pub default_parallelism: Option<u32>,
    pub split_bytes: u64,
    /// A stage that sizes itself may take larger splits, up to this.
    pub max_split_bytes: u64,
    pub overwrite: bool,
    pub pools: Vec<Pool>,
    pub max_task_managers: u32,
    /// While tasks keep waiting for slots, `max_task_managers` doubles, up to this.
    pub growth_limit: u32,
    pub job_timeout: Option<Duration>,
    pub setup_timeout: Duration,
    pub start_timeout: Duration,
    /// This takes the place of `start_timeout` while the job waits for its turn, for a node or for an image.
    pub queue_timeout: Duration,
    pub client_timeout: Duration,
    pub idle_timeout: Duration,
    pub orphan_timeout: Duration,
    pub heartbeat_interval: Duration,
    pub heartbeat_timeout: Duration,
    pub kill_grace: Duration,
    pub background_timeout: Duration,
    /// The secrets that tasks get through options. They are masked like the stages' own.
    pub option_secrets: OptionSecrets,
    pub max_job_manager_restarts: u32,
    pub max_consecutive_stage_attempts: u32,
    pub max_stage_attempts: u32,
    pub speculation: Option<Speculation>,
    pub checkpoints: Option<Checkpoints>,
    /// Metrics are served on the first of these ports that is free.
    pub metrics_ports: Vec<RangeInclusive<u16>>,
}

/// Says where a TaskManager finds the secrets. Their values are never part of a job.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct OptionSecrets {
    /// Variables that come from a secret.
    pub variables: Vec<String>,
    /// Variables whose name only suggests a secret.
    pub likely_variables: Vec<String>,
    /// Files and folders that are mounted from a secret.
    pub paths: Vec<PathBuf>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Checkpoints {
    /// This job's own folder, within `checkpoint.dir`.
    pub folder: Location,
    /// With `--resume`, the earlier job's folder. It is this job's own if the id is the same.
    pub resumed: Option<Location>,
    /// Whether this may be the job's first try, so that it is no error if there is nothing to resume.
    pub may_be_first: bool,
    /// Whether the checkpoints outlast the job's success.
    pub keep: bool,
}

impl Settings {
    /// Returns the most TaskManagers that pool 0 may have, which is also the most for all other pools together.
    /// With several pools it is one below the job's maximum, so that neither side can crowd out the other.
    pub fn share_of_task_managers(&self) -> u32 {
        self.max_task_managers - u32::from(self.pools.len() > 1)
    }

    /// How many tasks of a pool can run at once, before the fleet has grown.
    pub fn slots_of(&self, pool: PoolId) -> u32 {
        self.share_of_task_managers().saturating_mul(self.pools[pool].slots)
    }

    /// How many pools there are for tasks that have run out of memory.
    pub fn larger_pools(&self) -> u32 {
        self.pools.iter().filter(|pool| pool.is_larger).count() as u32
    }
}

/// When a slow task gets a second attempt.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Speculation {
    pub finished_ratio: f64,
    pub multiplier: f64,
    pub lower_bound: Duration,
}
