//! What a Flink job needs beside its jar: sizes for its processes, and its configuration.

mod files;
mod memory;

use std::net::IpAddr;

use indexmap::IndexMap;
use launcher_config::value::Pairs;
use launcher_config::{Config, options};
use launcher_jobfile::JobDefinition;
use launcher_model::{EngineData, EnvValue, Location, Needs, Problem};
use launcher_planner::{FleetSize, Images, ProcessSize, TargetProfile, pools};

pub use self::files::{ShippedFiles, add_files, config_directory};
use self::memory::Calculator;
use crate::NAME;
use crate::config::{FURTHER_FILE_SYSTEMS, defaults, flag, for_flink};
use crate::job::{FlinkJob, FlinkRole, RestAccess, UserJars};

/// These are Flink's own defaults.
const TASK_MANAGER_BYTES: u64 = 1728 << 20;
const JOB_MANAGER_BYTES: u64 = 1600 << 20;
const JOB_MANAGER_CORES: f64 = 0.5;
/// The launcher's JobManager is small, since it only looks after Flink's. The user's size applies to Flink's.
const OWN_JOB_MANAGER: ProcessSize = ProcessSize { memory: 256 << 20, cores: 0.05 };
/// A job can ask for more slots than its default parallelism, so by default it may have this many TaskManagers.
const TASK_MANAGERS_ON_CLIENT: u32 = 4;
const TASK_MANAGERS_ON_CLUSTER: u32 = 100;
pub const HADOOP_CLASS_PATH: &str = "HADOOP_CLASSPATH";

/// Sizes the pools. It also puts Flink's configuration into the plan, because that depends on the sizes.
pub fn size_fleet(
    job: &mut JobDefinition,
    config: &Config,
    target: &TargetProfile,
) -> Result<FleetSize, Problem> {
    files::check_installation(config, target)?;
    // The operator runs no program on behalf of a resource's author.
    let installation = if job.is_untrusted { None } else { files::client_installation().ok() };
    let calculator = Calculator { installation, config };
    let job_manager_memory = calculator.process_size(FlinkRole::JobManager, JOB_MANAGER_BYTES)?;
    let default_memory = target.task_manager_memory.unwrap_or(TASK_MANAGER_BYTES);
    let task_manager_memory = calculator.process_size(FlinkRole::TaskManager, default_memory)?;

    describe_processes(job, config, target, container_size(job_manager_memory));
    let mut pools = pools::for_stages(job, config, target, task_manager_memory)?;
    pools[FlinkRole::TaskManager.pool()].memory = container_size(task_manager_memory);
    pools[FlinkRole::JobManager.pool()].engine_master = Some("Flink's JobManager".to_owned());
    let task_managers = match config.find(&options::TASK_MANAGERS) {
        Some(count) => count.0,
        None => {
            let enough =
                config.get(&options::PARALLELISM).0.div_ceil(pools[FlinkRole::TaskManager.pool()].slots);
            let is_on_client = target.client_cores.is_some();
            let least = if is_on_client { TASK_MANAGERS_ON_CLIENT } else { TASK_MANAGERS_ON_CLUSTER };
            enough.max(least)
        }
    };
    let mut flink = complete_job(job, config, target, pools[FlinkRole::TaskManager.pool()].slots)?;
    flink.config.insert(options::TASK_MANAGER_MEMORY.key.to_owned(), format!("{task_manager_memory} b"));
    flink.config.insert(options::JOB_MANAGER_MEMORY.key.to_owned(), format!("{job_manager_memory} b"));
    job.engine_urls.extend(flink.remote_files.iter().cloned().chain(further_file_systems(config)));
    job.plan.engine = EngineData::new(NAME, &flink);
    // One more of our TaskManagers holds Flink's JobManager.
    let max_task_managers = task_managers + 1;
    Ok(FleetSize {
        pools,
        max_task_managers,
        growth_limit: max_task_managers,
        job_manager: Some(OWN_JOB_MANAGER),
    })
}

/// Flink's fractions leave a few bytes over a whole MiB, for which YARN would grant a whole step more.
fn container_size(process_size: u64) -> u64 {
    let excess = process_size % (1 << 20);
    if excess < 1 << 10 { process_size - excess } else { process_size }
}

fn describe_processes(
    job: &mut JobDefinition,
    config: &Config,
    target: &TargetProfile,
    job_manager_memory: u64,
) {
    let mut variables = config.pairs(&options::TASK_MANAGER_ENV);
    // This comes after the node's own class path, and serves a cluster that has none.
    if target.is_hadoop
        && let Ok(value) = std::env::var(HADOOP_CLASS_PATH)
    {
        variables.entry(HADOOP_CLASS_PATH.to_owned()).or_insert(value);
    }
    job.plan.stages[FlinkRole::TaskManager.stage()].env = as_env(variables.clone());

    if !job.is_untrusted {
        variables.extend(config.pairs(&options::JOB_MANAGER_ENV));
    }
    let cores = if config.is_set(&options::JOB_MANAGER_CPU) {
        config.get(&options::JOB_MANAGER_CPU).0
    } else {
        JOB_MANAGER_CORES
    };
    let job_manager = &mut job.plan.stages[FlinkRole::JobManager.stage()];
    job_manager.env = as_env(variables);
    job_manager.parallelism = Some(1);
    // The option for GPUs applies only to Flink's TaskManagers.
    let gpu = if config.is_set(&options::GPUS) { Some(0) } else { None };
    job_manager.needs = Needs { memory: Some(job_manager_memory), cpu: Some(cores), gpu, image: None };
}

fn as_env(variables: Pairs) -> IndexMap<String, EnvValue> {
    variables.into_iter().map(|(name, text)| (name, EnvValue::Text(text))).collect()
}

/// Adds to the job all that follows from its configuration and its target.
fn complete_job(
    job: &JobDefinition,
    config: &Config,
    target: &TargetProfile,
    slots: u32,
) -> Result<FlinkJob, Problem> {
    let mut flink = FlinkJob::of(&job.plan);
    flink.config = flink_config(config, slots);
    flink.config.extend(files::kerberos_paths(job, config, target));
    flink.has_whole_config = !job.is_untrusted && files::has_config_file();
    let shipped = config.get(&options::SHIP_FILES).into_iter().map(Location::parse);
    flink.remote_files = shipped.filter(Location::is_url).collect();
    flink.rest_access = rest_access(&flink.config, target)?;
    flink.is_in_image = target.images == Images::Configured;
    flink.failure_window = match config.text(options::YARN_FAILURE_WINDOW.key) {
        Some(_) => config.find(&options::YARN_FAILURE_WINDOW),
        // The operator's jobs have no layer of Flink's defaults.
        None => defaults().find(&options::YARN_FAILURE_WINDOW),
    };

    let names_application = config.get(&options::TARGET).to_lowercase().ends_with("-application");
    let is_application = config.find(&options::APPLICATION_MODE).unwrap_or(names_application);
    // To recover a job, Flink must give it the same id each time that `main` runs.
    flink.allows_several_jobs = is_application && !flink.is_highly_available();
    if target.is_hadoop {
        // In application mode, Flink loads the jar's own classes ahead of those on the system class path.
        if !is_application || config.is_set(&options::YARN_USER_JARS) {
            flink.user_jars = user_jars(config)?;
        }
        flink.rpc_ports = config.text(options::YARN_MASTER_PORTS.key).map(str::to_owned);
    }
    if target.file_system.is_shared_with_client {
        flink.working_directory =
            std::env::current_dir().ok().and_then(|path| Some(path.to_str()?.to_owned()));
    }
    Ok(flink)
}

fn flink_config(config: &Config, slots: u32) -> Pairs {
    let mut passed = for_flink(config);
    let fixed = [
        // These two set the number of TaskManagers, so the installation's values must not apply.
        (options::SLOTS.key, slots.to_string()),
        (options::PARALLELISM.key, config.text(options::PARALLELISM.key).unwrap_or("1").trim().to_owned()),
        // Otherwise `execute()` returns at once, and without the job's result.
        (options::ATTACHED.key, true.to_string()),
    ];
    for (key, value) in fixed {
        passed.insert(key.to_owned(), value);
    }
    passed
}

fn user_jars(config: &Config) -> Result<UserJars, Problem> {
    let option = &options::YARN_USER_JARS;
    match config.get(option).to_uppercase().as_str() {
        "DISABLED" => Ok(UserJars::Disabled),
        "FIRST" => Ok(UserJars::First),
        "ORDER" => Ok(UserJars::Order),
        "LAST" => Ok(UserJars::Last),
        other => {
            let problem = Problem::new(format!("`{}` cannot be `{other}`", option.key));
            Err(config.blame(option, problem.hint("give `ORDER`, `FIRST`, `LAST` or `DISABLED`")))
        }
    }
}

fn rest_access(config: &Pairs, target: &TargetProfile) -> Result<RestAccess, Problem> {
    let is_loopback =
        |address: &String| address == "localhost" || address.parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
    let uses_tls = flag(config, "security.ssl.rest.enabled");
    if config.get("rest.bind-address").is_none_or(is_loopback) {
        // A pod's loopback is its own, but all users of a machine share that machine's.
        let is_plain = target.declares_ports || uses_tls == Some(false);
        return Ok(if is_plain { RestAccess::Plain } else { RestAccess::Private });
    }
    if uses_tls.or(flag(config, "security.ssl.enabled")) != Some(true) {
        return Ok(RestAccess::Plain);
    }
    if flag(config, "security.ssl.rest.authentication-enabled") == Some(true) {
        let problem = Problem::new("the launcher has no certificate that Flink's REST endpoint would accept");
        return Err(problem.hint("unset `rest.bind-address` and use `launcher ui`, or unset `security.ssl.rest.authentication-enabled`"));
    }
    Ok(RestAccess::UsersTls)
}

fn further_file_systems(config: &Config) -> impl Iterator<Item = Location> {
    let lists = FURTHER_FILE_SYSTEMS.into_iter().filter_map(|key| config.text(key));
    lists.flat_map(|list| list.split([';', ','])).map(|url| Location::parse(url.trim()))
}

#[cfg(test)]
mod tests {
    use launcher_planner::FileSystem;

    use super::*;

    #[test]
    fn the_rest_endpoint_is_private_unless_the_user_opens_it() {
        let access = |settings: &str, is_in_pod| {
            let pairs = settings.split_whitespace().filter_map(|pair| pair.split_once('='));
            let config = pairs.map(|(key, value)| (key.to_owned(), value.to_owned())).collect();
            let target = TargetProfile::new("any", FileSystem::of_each_node());
            rest_access(&config, &TargetProfile { declares_ports: is_in_pod, ..target }).ok()
        };
        let open_with_tls = "rest.bind-address=0.0.0.0 security.ssl.enabled=true";
        assert_eq!(
            access("rest.bind-address=localhost security.ssl.enabled=true", false),
            Some(RestAccess::Private)
        );
        assert_eq!(access("", true), Some(RestAccess::Plain));
        assert_eq!(access("security.ssl.rest.enabled=false", false), Some(RestAccess::Plain));
        assert_eq!(access("rest.bind-address=0.0.0.0", false), Some(RestAccess::Plain));
        assert_eq!(access(open_with_tls, false), Some(RestAccess::UsersTls));
        assert_eq!(
            access(&format!("{open_with_tls} security.ssl.rest.authentication-enabled=true"), false),
            None
        );
    }
}
