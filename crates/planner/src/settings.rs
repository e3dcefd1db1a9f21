//! Turns the options into the settings and variables that a job's processes act on.

use std::ops::RangeInclusive;
use std::time::Duration;

use launcher_config::value::{LogFormat, Pairs};
use launcher_config::{Config, is_secret, options};
use launcher_model::{OptionSecrets, Pool, Problem, Settings, Speculation, text};
use launcher_storage::STORE_VARIABLES;

use crate::TargetProfile;

/// A shared cluster may be full for a working day or a night.
const QUEUE_TIMEOUT: Duration = Duration::from_secs(12 * 3600);
/// This is Spark's largest split too. A larger one would save little, and make a retry dear.
const MAX_SPLIT_BYTES: u64 = 128 << 20;

/// The TaskManagers that an engine wants for a job.
pub struct FleetSize {
    pub pools: Vec<Pool>,
    pub max_task_managers: u32,
    /// How far that may grow while tasks keep waiting.
    pub growth_limit: u32,
    /// The size of the launcher's JobManager, if the JobManager's options are taken for the engine's own master.
    pub job_manager: Option<ProcessSize>,
}

#[derive(Clone, Copy, Debug)]
pub struct ProcessSize {
    pub memory: u64,
    pub cores: f64,
}

pub fn for_job(config: &Config, target: &TargetProfile, fleet: &FleetSize) -> Result<Settings, Problem> {
    let heartbeat_interval = config.get(&options::HEARTBEAT_INTERVAL);
    let mut heartbeat_timeout = config.get(&options::HEARTBEAT_TIMEOUT);
    if !config.is_set(&options::HEARTBEAT_TIMEOUT) {
        heartbeat_timeout = heartbeat_timeout.max(3 * heartbeat_interval);
    }
    if heartbeat_timeout <= heartbeat_interval {
        let timeout = text::duration(heartbeat_timeout);
        let interval = text::duration(heartbeat_interval);
        let problem = Problem::new(format!(
            "`heartbeat.timeout` ({timeout}) is not above `heartbeat.interval` ({interval})"
        ));
        return Err(config.blame(&options::HEARTBEAT_TIMEOUT, problem.hint("make it several intervals long")));
    }
    let split_bytes = config.get(&options::SPLIT_SIZE).0;
    let start_timeout = config.get(&options::START_TIMEOUT);
    Ok(Settings {
        default_parallelism: config
            .is_set(&options::PARALLELISM)
            .then(|| config.get(&options::PARALLELISM).0),
        split_bytes,
        max_split_bytes: if config.is_set(&options::SPLIT_SIZE) { split_bytes } else { MAX_SPLIT_BYTES },
        overwrite: config.get(&options::OVERWRITE),
        pools: fleet.pools.clone(),
        max_task_managers: fleet.max_task_managers,
        growth_limit: fleet.growth_limit,
        job_timeout: config.find(&options::JOB_TIMEOUT),
        setup_timeout: config.get(&options::SETUP_TIMEOUT),
        start_timeout,
        queue_timeout: if config.is_set(&options::START_TIMEOUT) { start_timeout } else { QUEUE_TIMEOUT },
        client_timeout: config.get(&options::CLIENT_TIMEOUT),
        idle_timeout: config.get(&options::IDLE_TIMEOUT),
        orphan_timeout: config.get(&options::ORPHAN_TIMEOUT),
        heartbeat_interval,
        heartbeat_timeout,
        kill_grace: config.get(&options::KILL_GRACE),
        background_timeout: config.get(&options::BACKGROUND_TIMEOUT),
        option_secrets: OptionSecrets {
            likely_variables: likely_secret_variables(config),
            ..target.mounted_secrets.clone()
        },
        max_job_manager_restarts: config.get(&options::JOB_MANAGER_RESTARTS),
        max_consecutive_stage_attempts: config.get(&options::CONSECUTIVE_STAGE_ATTEMPTS).0,
        max_stage_attempts: config.get(&options::STAGE_ATTEMPTS).0,
        speculation: config.get(&options::SPECULATION).then(|| Speculation {
            finished_ratio: config.get(&options::SPECULATION_RATIO),
            multiplier: config.get(&options::SPECULATION_MULTIPLIER),
            lower_bound: config.get(&options::SPECULATION_LOWER_BOUND),
        }),
        checkpoints: None,
        metrics_ports: metrics_ports(config, target),
    })
}

/// Returns the variables whose names suggest a secret.
/// The stores' variables count too, since a local job inherits them.
fn likely_secret_variables(config: &Config) -> Vec<String> {
    let given = config.pairs(&options::TASK_MANAGER_ENV).into_keys();
    let names = given.chain(STORE_VARIABLES.iter().map(|&name| name.to_owned()));
    names.filter(|name| is_secret(name)).collect()
}

/// A target that declares ports needs one fixed port in place of a range or "any".
fn metrics_ports(config: &Config, target: &TargetProfile) -> Vec<RangeInclusive<u16>> {
    const DEFAULT_PORT: u16 = 9249;
    let ports = config.find(&options::METRICS_PORTS).map(|ports| ports.0).unwrap_or_default();
    if !target.declares_ports {
        return ports;
    }
    match ports.first().map(|range| *range.start()) {
        Some(0) => vec![DEFAULT_PORT..=DEFAULT_PORT],
        Some(port) => vec![port..=port],
        None => Vec::new(),
    }
}

/// The JobManager lists input and commits output, so it needs the TaskManagers' access to stores.
pub fn job_manager_variables(config: &Config) -> Pairs {
    let mut variables = config.pairs(&options::TASK_MANAGER_ENV);
    variables.retain(|name, _| STORE_VARIABLES.contains(&name.as_str()));
    variables.extend(config.pairs(&options::JOB_MANAGER_ENV));
    with_log_format(variables, config)
}

pub fn task_manager_variables(config: &Config) -> Pairs {
    with_log_format(config.pairs(&options::TASK_MANAGER_ENV), config)
}

fn with_log_format(mut variables: Pairs, config: &Config) -> Pairs {
    if config.get(&options::LOG_FORMAT) == LogFormat::Json {
        variables.insert(LogFormat::VARIABLE.to_owned(), "json".to_owned());
    }
    variables
}
