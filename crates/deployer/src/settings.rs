use launcher_config::{Config, options};
use launcher_model::{Problem, Settings, Speculation, text};

use crate::Target;

/// Below this a process cannot even start, and the unit was probably forgotten.
const LEAST_MEMORY: u64 = 32 << 20;

pub fn from_config(config: &Config, target: Target) -> Result<Settings, Problem> {
    for option in [&options::JOB_MANAGER_MEMORY, &options::TASK_MANAGER_MEMORY] {
        let bytes = config.get(option).0;
        if bytes < LEAST_MEMORY {
            let problem = Problem::new(format!("`{}` is only {}", option.0.key, text::size(bytes)));
            let hint = format!("give at least {}, with a unit such as `512m`", text::size(LEAST_MEMORY));
            return Err(config.blame(&option.0, problem.hint(hint)));
        }
    }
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
    let (slots, default_parallelism) = (config.get(&options::SLOTS).0, config.get(&options::PARALLELISM).0);
    let default_task_managers = target.default_task_managers(slots, default_parallelism);
    Ok(Settings {
        default_parallelism,
        split_bytes: config.get(&options::SPLIT_SIZE).0,
        overwrite: config.get(&options::OVERWRITE),
        slots,
        max_task_managers: config
            .find(&options::TASK_MANAGERS)
            .map_or(default_task_managers, |count| count.0),
        task_manager_memory: config.get(&options::TASK_MANAGER_MEMORY).0,
        job_timeout: config.find(&options::JOB_TIMEOUT),
        start_timeout: config.get(&options::START_TIMEOUT),
        client_timeout: config.get(&options::CLIENT_TIMEOUT),
        idle_timeout: config.get(&options::IDLE_TIMEOUT),
        orphan_timeout: config.get(&options::ORPHAN_TIMEOUT),
        heartbeat_interval,
        heartbeat_timeout,
        kill_grace: config.get(&options::KILL_GRACE),
        max_job_manager_restarts: config.get(&options::JOB_MANAGER_RESTARTS),
        max_consecutive_stage_attempts: config.get(&options::CONSECUTIVE_STAGE_ATTEMPTS).0,
        max_stage_attempts: config.get(&options::STAGE_ATTEMPTS).0,
        speculation: config.get(&options::SPECULATION).then(|| Speculation {
            finished_ratio: config.get(&options::SPECULATION_RATIO),
            multiplier: config.get(&options::SPECULATION_MULTIPLIER),
            lower_bound: config.get(&options::SPECULATION_LOWER_BOUND),
        }),
    })
}
