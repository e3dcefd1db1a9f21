use std::ops::RangeInclusive;

use launcher_config::value::Pairs;
use launcher_config::{Config, is_secret, options};
use launcher_jobfile::Job;
use launcher_model::{Needs, OptionSecrets, Pool, Problem, Settings, Speculation, limits, text};
use launcher_storage::STORE_VARIABLES;

use crate::{Target, flink};

/// Also gives each of the job's stages its pool.
pub fn for_job(job: &mut Job, config: &Config, target: Target) -> Result<Settings, Problem> {
    let (heartbeat_interval, heartbeat_timeout) =
        (config.get(&options::HEARTBEAT_INTERVAL), config.get(&options::HEARTBEAT_TIMEOUT));
    if heartbeat_timeout <= heartbeat_interval {
        let (timeout, interval) = (text::duration(heartbeat_timeout), text::duration(heartbeat_interval));
        let problem = Problem::new(format!(
            "`heartbeat.timeout` ({timeout}) is not above `heartbeat.interval` ({interval})"
        ));
        return Err(
            config.blame(&options::HEARTBEAT_TIMEOUT.0, problem.hint("make it several intervals long"))
        );
    }
    let pools = pools(job, config, target)?;
    let default_parallelism = config.get(&options::PARALLELISM).0;
    let max_task_managers = match config.find(&options::TASK_MANAGERS) {
        // The count is of Flink's TaskManagers, and one more holds its JobManager.
        count if job.plan.flink.is_some() => {
            let enough = default_parallelism.div_ceil(pools[0].slots);
            1 + count.map_or(enough.max(if target == Target::Local { 4 } else { 100 }), |count| count.0)
        }
        Some(count) if count.0 == 1 && pools.len() > 1 => {
            let problem =
                Problem::new("stages that differ in `image` or `resources` cannot share one TaskManager");
            return Err(config
                .blame(&options::TASK_MANAGERS.0, problem.hint("allow 2 or more in `taskmanager.count`")));
        }
        Some(count) => count.0,
        None => {
            target.default_task_managers(pools[0].slots, default_parallelism) + u32::from(pools.len() > 1)
        }
    };
    Ok(Settings {
        default_parallelism,
        split_bytes: config.get(&options::SPLIT_SIZE).0,
        overwrite: config.get(&options::OVERWRITE),
        pools,
        max_task_managers,
        job_timeout: config.find(&options::JOB_TIMEOUT),
        setup_timeout: Some(config.get(&options::SETUP_TIMEOUT)),
        start_timeout: config.get(&options::START_TIMEOUT),
        client_timeout: config.get(&options::CLIENT_TIMEOUT),
        idle_timeout: config.get(&options::IDLE_TIMEOUT),
        orphan_timeout: config.get(&options::ORPHAN_TIMEOUT),
        heartbeat_interval,
        heartbeat_timeout,
        kill_grace: config.get(&options::KILL_GRACE),
        background_timeout: config.get(&options::BACKGROUND_TIMEOUT),
        option_secrets: OptionSecrets {
            likely_variables: likely_secret_variables(config),
            ..target.mounted_secrets(config)?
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

/// Those that an option sets, and the stores' keys, which a local job inherits.
fn likely_secret_variables(config: &Config) -> Vec<String> {
    let given = config.pairs(&options::TASK_MANAGER_ENV).into_keys();
    let names = given.chain(STORE_VARIABLES.map(str::to_owned));
    names.filter(|name| is_secret(name) || name.contains("_SAS_")).collect()
}

/// A pod has all ports to itself, and must name the one that it uses before it starts.
fn metrics_ports(config: &Config, target: Target) -> Vec<RangeInclusive<u16>> {
    const USUAL: u16 = 9249;
    let ports = config.find(&options::METRICS_PORTS).map(|ports| ports.0).unwrap_or_default();
    match ports.first().map(|range| *range.start()).filter(|_| target == Target::Kubernetes) {
        Some(0) => vec![USUAL..=USUAL],
        Some(port) => vec![port..=port],
        None => ports,
    }
}

/// The JobManager lists input and commits output, so it needs the TaskManagers' access to stores.
pub fn job_manager_variables(config: &Config) -> Pairs {
    let mut variables = config.pairs(&options::TASK_MANAGER_ENV);
    variables.retain(|name, _| STORE_VARIABLES.contains(&name.as_str()));
    variables.extend(config.pairs(&options::JOB_MANAGER_ENV));
    variables
}

fn pools(job: &mut Job, config: &Config, target: Target) -> Result<Vec<Pool>, Problem> {
    let all_needs = job.plan.assign_pools();
    if let Some(id) = job.plan.stages.iter().position(|stage| stage.pool >= limits::POOLS) {
        let problem = Problem::new(format!("the job needs over {} kinds of TaskManager", limits::POOLS));
        return Err(problem
            .at(job.spots[id].place())
            .hint("give more stages the same `image` and `resources`"));
    }
    let is_flink = job.plan.flink.is_some();
    let usual =
        if is_flink { flink::TASK_MANAGER_BYTES } else { config.get(&options::TASK_MANAGER_MEMORY).0 };
    let memory = target.task_manager_memory(config)?.unwrap_or(usual);
    let pool = |needs: Needs| Pool {
        stage: job.plan.stages.iter().find(|stage| stage.needs == needs).map(|stage| stage.name.clone()),
        // `resources` are per task, and a pod for one task is the easiest to place.
        slots: if needs.has_resources() { 1 } else { config.get(&options::SLOTS).0 },
        memory: needs.memory.unwrap_or(memory),
        holds_flink_job_manager: is_flink && needs.has_resources(),
        needs,
    };
    Ok(all_needs.into_iter().map(pool).collect())
}
