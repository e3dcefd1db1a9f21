//! The options that an author may set. A new option is withheld until it is listed here.

use launcher_config::Config;
use launcher_config::options::{self as o, Declaration};
use launcher_model::Problem;
use launcher_planner::Frontend;

use super::{Allowance, Grant};

/// An option that shapes a pod is checked once more, as part of that pod.
static OPEN: &[&Declaration] = &[
    &o::PARALLELISM.0,
    &o::SPLIT_SIZE.0,
    &o::OVERWRITE.0,
    &o::RESTORE_PATH.0,
    &o::IGNORE_UNCLAIMED_STATE.0,
    &o::JOB_TIMEOUT.0,
    &o::METRICS_PORTS.0,
    &o::LOG_FORMAT.0,
    &o::SETUP_TIMEOUT.0,
    &o::START_TIMEOUT.0,
    &o::JOB_MANAGER_MEMORY.0,
    &o::JOB_MANAGER_RESTARTS.0,
    &o::TASK_MANAGERS.0,
    &o::SLOTS.0,
    &o::TASK_MANAGER_MEMORY.0,
    &o::TASK_MANAGER_DISK.0,
    &o::TASK_MANAGER_ENV.0,
    &o::IDLE_TIMEOUT.0,
    &o::ORPHAN_TIMEOUT.0,
    &o::HEARTBEAT_INTERVAL.0,
    &o::HEARTBEAT_TIMEOUT.0,
    &o::KILL_GRACE.0,
    &o::BACKGROUND_TIMEOUT.0,
    &o::CONSECUTIVE_STAGE_ATTEMPTS.0,
    &o::STAGE_ATTEMPTS.0,
    &o::SPECULATION.0,
    &o::SPECULATION_RATIO.0,
    &o::SPECULATION_MULTIPLIER.0,
    &o::SPECULATION_LOWER_BOUND.0,
    &o::TASK_IMAGE.0,
    &o::PULL_POLICY.0,
    &o::PULL_SECRETS.0,
    &o::JOB_MANAGER_ACCOUNT.0,
    &o::TASK_MANAGER_ACCOUNT.0,
    &o::JOB_MANAGER_CPU.0,
    &o::TASK_MANAGER_CPU.0,
    &o::JOB_MANAGER_CPU_FACTOR.0,
    &o::TASK_MANAGER_CPU_FACTOR.0,
    &o::JOB_MANAGER_MEMORY_FACTOR.0,
    &o::TASK_MANAGER_MEMORY_FACTOR.0,
    &o::GPUS.0,
    &o::GPU_RESOURCE.0,
    &o::JOB_MANAGER_LABELS.0,
    &o::TASK_MANAGER_LABELS.0,
    &o::JOB_MANAGER_ANNOTATIONS.0,
    &o::TASK_MANAGER_ANNOTATIONS.0,
    &o::JOB_MANAGER_NODES.0,
    &o::TASK_MANAGER_NODES.0,
    &o::JOB_MANAGER_TOLERATIONS.0,
    &o::TASK_MANAGER_TOLERATIONS.0,
    &o::PRIORITY_CLASS.0,
    &o::SCHEDULER.0,
    &o::VOLUME_CLAIMS.0,
    &o::SECRET_MOUNTS.0,
    &o::SECRET_VARIABLES.0,
];

impl Allowance {
    pub fn check_options(&self, config: &Config, engine: &dyn Frontend) -> Result<(), Problem> {
        // An unknown option is an error here, because nobody would see a warning.
        if let Some(key) = config.unknown_keys().find(|key| !engine.reads_key(key)) {
            return Err(config.unknown_key(key, format!("unknown option `{key}`")));
        }
        if let Some(option) = config.set_options().find(|set| OPEN.iter().all(|open| open.key != set.key)) {
            let problem = Problem::new(format!("a resource cannot set `{}`", option.key));
            let hint = "remove it; the operator sets it, or the resource has a field for it";
            return Err(config.blame(option, problem.hint(hint)));
        }
        let Some(account) = config.find(&o::JOB_MANAGER_ACCOUNT) else { return Ok(()) };
        self.check(Grant::JobManagerAccounts, &account)
            .map_err(|problem| config.blame(&o::JOB_MANAGER_ACCOUNT.0, problem))
    }
}
