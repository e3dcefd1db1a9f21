//! The options that an author may set. A new option is withheld until it is listed here.

use launcher_config::Config;
use launcher_config::options::{self as o, Declaration};
use launcher_model::Problem;
use launcher_planner::Frontend;

use super::{Allowance, Grant};
use crate::refusal::Faults;

/// An option that shapes a pod is checked once more, as part of that pod.
static OPEN: &[&Declaration] = &[
    &o::PARALLELISM.declaration,
    &o::SPLIT_SIZE.declaration,
    &o::OVERWRITE.declaration,
    &o::APPLICATION_MODE.declaration,
    &o::KEYTAB.declaration,
    &o::PRINCIPAL.declaration,
    &o::KRB5_CONF.declaration,
    &o::RESTORE_PATH.declaration,
    &o::IGNORE_UNCLAIMED_STATE.declaration,
    &o::JOB_TIMEOUT.declaration,
    &o::METRICS_PORTS.declaration,
    &o::LOG_FORMAT.declaration,
    &o::SETUP_TIMEOUT.declaration,
    &o::START_TIMEOUT.declaration,
    &o::JOB_MANAGER_MEMORY.declaration,
    &o::JOB_MANAGER_DISK.declaration,
    &o::JOB_MANAGER_RESTARTS.declaration,
    &o::TASK_MANAGERS.declaration,
    &o::GROWTH_LIMIT.declaration,
    &o::SLOTS.declaration,
    &o::TASK_MANAGER_MEMORY.declaration,
    &o::TASK_MANAGER_DISK.declaration,
    &o::TASK_MANAGER_ENV.declaration,
    &o::IDLE_TIMEOUT.declaration,
    &o::ORPHAN_TIMEOUT.declaration,
    &o::HEARTBEAT_INTERVAL.declaration,
    &o::HEARTBEAT_TIMEOUT.declaration,
    &o::KILL_GRACE.declaration,
    &o::BACKGROUND_TIMEOUT.declaration,
    &o::CONSECUTIVE_STAGE_ATTEMPTS.declaration,
    &o::STAGE_ATTEMPTS.declaration,
    &o::SPECULATION.declaration,
    &o::SPECULATION_RATIO.declaration,
    &o::SPECULATION_MULTIPLIER.declaration,
    &o::SPECULATION_LOWER_BOUND.declaration,
    &o::TASK_IMAGE.declaration,
    &o::KEEP_ENTRYPOINT.declaration,
    &o::QUEUE.declaration,
    &o::LABELS.declaration,
    &o::ANNOTATIONS.declaration,
    &o::PULL_POLICY.declaration,
    &o::PULL_SECRETS.declaration,
    &o::JOB_MANAGER_ACCOUNT.declaration,
    &o::TASK_MANAGER_ACCOUNT.declaration,
    &o::JOB_MANAGER_CPU.declaration,
    &o::TASK_MANAGER_CPU.declaration,
    &o::JOB_MANAGER_CPU_FACTOR.declaration,
    &o::TASK_MANAGER_CPU_FACTOR.declaration,
    &o::JOB_MANAGER_MEMORY_FACTOR.declaration,
    &o::TASK_MANAGER_MEMORY_FACTOR.declaration,
    &o::GPUS.declaration,
    &o::GPU_RESOURCE.declaration,
    &o::JOB_MANAGER_LABELS.declaration,
    &o::TASK_MANAGER_LABELS.declaration,
    &o::JOB_MANAGER_ANNOTATIONS.declaration,
    &o::TASK_MANAGER_ANNOTATIONS.declaration,
    &o::JOB_MANAGER_NODES.declaration,
    &o::TASK_MANAGER_NODES.declaration,
    &o::JOB_MANAGER_TOLERATIONS.declaration,
    &o::TASK_MANAGER_TOLERATIONS.declaration,
    &o::PRIORITY_CLASS.declaration,
    &o::SCHEDULER.declaration,
    &o::VOLUME_CLAIMS.declaration,
    &o::SECRET_MOUNTS.declaration,
    &o::SECRET_VARIABLES.declaration,
];

/// The JobManager gets these variables too, and calls the servers that they name with its own credentials.
const ENDPOINT_VARIABLES: [&str; 4] =
    ["AWS_ENDPOINT", "AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3", "AZURE_STORAGE_ENDPOINT"];
/// Each of these becomes a part of a store's host name.
const HOST_PART_VARIABLES: [&str; 4] =
    ["AWS_REGION", "AWS_DEFAULT_REGION", "AZURE_STORAGE_ACCOUNT", "AZURE_STORAGE_ACCOUNT_NAME"];
/// This can name a server in several ways, so it cannot be checked.
const CONNECTION_STRING: &str = "AZURE_STORAGE_CONNECTION_STRING";
/// Nor can a value in a Secret. Azure's servers get a token that anyone can use, where S3's get only a signature.
const AZURE_SERVER_VARIABLES: [&str; 4] =
    ["AZURE_STORAGE_ENDPOINT", "AZURE_STORAGE_ACCOUNT", "AZURE_STORAGE_ACCOUNT_NAME", CONNECTION_STRING];

impl Allowance {
    pub fn check_options(&self, config: &Config, engine: &dyn Frontend, faults: &mut Faults) {
        // An unknown option is an error here, because nobody would see a warning.
        for key in config.unknown_keys().filter(|key| !engine.reads_key(key)) {
            faults.add(config.unknown_key(key, format!("unknown option `{key}`")));
        }
        for option in config.set_options().filter(|set| OPEN.iter().all(|open| open.key != set.key)) {
            let problem = Problem::new(format!("a resource cannot set `{}`", option.key));
            let hint = "remove it; the operator sets it, or the resource has a field for it";
            faults.add(config.blame(option, problem.hint(hint)));
        }
        for (option, grant) in
            [(&o::JOB_MANAGER_ACCOUNT, Grant::JobManagerAccounts), (&o::QUEUE, Grant::Queues)]
        {
            if let Some(name) = config.find(option) {
                faults.note(self.check(grant, &name).map_err(|problem| config.blame(option, problem)));
            }
        }
        for (name, value) in config.pairs(&o::TASK_MANAGER_ENV) {
            let checked = self.check_store_variable(&name, &value);
            faults.note(checked.map_err(|problem| config.blame(&o::TASK_MANAGER_ENV, problem)));
        }
        for variable in config.get(&o::SECRET_VARIABLES) {
            if let Some(name) =
                variable.get("env").filter(|name| AZURE_SERVER_VARIABLES.contains(&name.as_str()))
            {
                faults.note(
                    self.check_any_server(name)
                        .map_err(|problem| config.blame(&o::SECRET_VARIABLES, problem)),
                );
            }
        }
    }

    fn check_any_server(&self, name: &str) -> Result<(), Problem> {
        self.check(Grant::Urls, "*").map_err(|_| {
            Problem::new(format!("`{name}` could name any server here, which the operator does not grant"))
                .hint("give `AZURE_STORAGE_ACCOUNT` as a plain variable, and take only its key from a Secret")
        })
    }

    /// Keeps an author from leading the JobManager, with the installer's credentials, to a server of their own.
    fn check_store_variable(&self, name: &str, value: &str) -> Result<(), Problem> {
        if ENDPOINT_VARIABLES.contains(&name) {
            return self.check(Grant::Urls, value);
        }
        let is_plain_name = value.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
        if HOST_PART_VARIABLES.contains(&name) && !is_plain_name {
            return Err(Problem::new(format!("`{name}` must be a plain name"))
                .hint("use only letters, digits and dashes"));
        }
        if name == CONNECTION_STRING {
            return self.check_any_server(name);
        }
        Ok(())
    }
}
