//! What a Flink job needs beside its jar: Flink itself, sizes for its processes, and its configuration.

use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use launcher_config::value::Pairs;
use launcher_config::{Config, options};
use launcher_jobfile::JobDefinition;
use launcher_model::{EngineData, EnvValue, Needs, Pool, Problem};
use launcher_planner::{FleetSize, Images, Paths, ProcessSize, TargetProfile, pools};
use launcher_storage::bundle;

use crate::NAME;
use crate::config::for_flink;
use crate::job::{FlinkJob, FlinkRole};

/// These are Flink's own defaults.
const TASK_MANAGER_BYTES: u64 = 1728 << 20;
const JOB_MANAGER_BYTES: u64 = 1600 << 20;
const JOB_MANAGER_CORES: f64 = 0.5;
/// The launcher's JobManager is small, since it only looks after Flink's. The user's size applies to Flink's.
const OWN_JOB_MANAGER: ProcessSize = ProcessSize { memory: 256 << 20, cores: 0.05 };
/// A job can ask for more slots than its default parallelism, so by default it may have this many TaskManagers.
const TASK_MANAGERS_ON_CLIENT: u32 = 4;
const TASK_MANAGERS_ON_CLUSTER: u32 = 100;
const HOME: &str = "FLINK_HOME";

/// Where a shipped installation of Flink is in an unpacked bundle.
pub fn shipped_home(unpacked: &Path) -> PathBuf {
    unpacked.join("flink")
}

/// Sizes the pools. It also puts Flink's configuration into the plan, because that depends on the sizes.
pub fn size_fleet(
    job: &mut JobDefinition,
    config: &Config,
    target: &TargetProfile,
) -> Result<FleetSize, Problem> {
    describe_processes(job, config, target);
    let mut pools = pools::for_stages(job, config, target, TASK_MANAGER_BYTES)?;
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
    let mut flink = FlinkJob::of(&job.plan);
    flink.config = flink_config(config, &pools)?;
    if target.file_system.is_shared_with_client {
        flink.working_directory =
            std::env::current_dir().ok().and_then(|path| Some(path.to_str()?.to_owned()));
    }
    job.plan.engine = EngineData::new(NAME, &flink);
    // One more of our TaskManagers holds Flink's JobManager.
    Ok(FleetSize { pools, max_task_managers: task_managers + 1, job_manager: Some(OWN_JOB_MANAGER) })
}

fn describe_processes(job: &mut JobDefinition, config: &Config, target: &TargetProfile) {
    let mut variables = config.pairs(&options::TASK_MANAGER_ENV);
    // As with Flink's own client, this is how Flink on YARN finds Hadoop.
    for &name in target.library_variables {
        if let Ok(value) = std::env::var(name) {
            variables.entry(name.to_owned()).or_insert(value);
        }
    }
    job.plan.stages[FlinkRole::TaskManager.stage()].env = as_env(variables.clone());

    if !job.is_untrusted {
        variables.extend(config.pairs(&options::JOB_MANAGER_ENV));
    }
    let memory = if config.is_set(&options::JOB_MANAGER_MEMORY) {
        config.get(&options::JOB_MANAGER_MEMORY).0
    } else {
        JOB_MANAGER_BYTES
    };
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
    job_manager.needs = Needs { memory: Some(memory), cpu: Some(cores), gpu, image: None };
}

fn as_env(variables: Pairs) -> IndexMap<String, EnvValue> {
    variables.into_iter().map(|(name, text)| (name, EnvValue::Text(text))).collect()
}

fn flink_config(config: &Config, pools: &[Pool]) -> Result<Pairs, Problem> {
    let mut passed = for_flink(config);
    let rest_uses_tls = passed.get("security.ssl.rest.enabled").or(passed.get("security.ssl.enabled"));
    if rest_uses_tls.is_some_and(|value| value.eq_ignore_ascii_case("true")) {
        return Err(Problem::new("the launcher cannot follow a Flink job whose REST endpoint uses TLS")
            .hint("set `security.ssl.rest.enabled: false`; the endpoint listens only on loopback"));
    }
    let task_managers = &pools[FlinkRole::TaskManager.pool()];
    let job_manager = &pools[FlinkRole::JobManager.pool()];
    let fixed = [
        (options::TASK_MANAGER_MEMORY.key, format!("{} b", task_managers.memory)),
        (options::JOB_MANAGER_MEMORY.key, format!("{} b", job_manager.memory)),
        // These two set the number of TaskManagers, so the installation's values must not apply.
        (options::SLOTS.key, task_managers.slots.to_string()),
        (options::PARALLELISM.key, config.get(&options::PARALLELISM).0.to_string()),
        // Otherwise `execute()` returns at once, and without the job's result.
        (options::ATTACHED.key, true.to_string()),
    ];
    for (key, value) in fixed {
        passed.insert(key.to_owned(), value);
    }
    Ok(passed)
}

pub fn add_files(
    job: &JobDefinition,
    config: &Config,
    target: &TargetProfile,
    paths: &mut Paths<'_>,
) -> Result<(), Problem> {
    if let Some(jar) = job.engine_files.first() {
        let file = jar.base.join(&jar.text);
        check_jar(&file)?;
        paths.add_as(&file, &bundle::executable(Path::new(""), &FlinkJob::of(&job.plan).jar))?;
    }
    let Some(home) = home_to_ship(config, target)? else { return Ok(()) };
    for part in ["bin", "conf", "lib", "plugins"] {
        if home.join(part).exists() {
            paths.add_as(&home.join(part), &shipped_home(Path::new("")).join(part))?;
        }
    }
    Ok(())
}

/// Returns the installation that has to be shipped, if the job's processes have none of their own.
fn home_to_ship(config: &Config, target: &TargetProfile) -> Result<Option<PathBuf>, Problem> {
    match target.images {
        Images::Configured => return Ok(None),
        Images::LaunchersOwn => {
            return Err(Problem::new("a Flink job needs an image with Flink")
                .hint("name it in `kubernetes.container.image.ref`, such as `flink:2.3-java17`"));
        }
        Images::Unsupported => {}
    }
    if config.pairs(&options::TASK_MANAGER_ENV).contains_key(HOME) {
        return Ok(None);
    }
    let hint = "set it to the folder of a Flink installation, which holds `bin` and `lib`";
    let home = std::env::var_os(HOME).filter(|home| !home.is_empty());
    let home = PathBuf::from(home.ok_or_else(|| Problem::new("a Flink job needs $FLINK_HOME").hint(hint))?);
    if !home.join("bin/standalone-job.sh").is_file() {
        return Err(Problem::new(format!(
            "$FLINK_HOME is {}, which has no bin/standalone-job.sh",
            home.display()
        ))
        .hint(hint));
    }
    Ok(if target.file_system.is_shared_with_client { None } else { Some(home) })
}

fn check_jar(file: &Path) -> Result<(), Problem> {
    let mut start = [0; 2];
    let read = std::fs::File::open(file).and_then(|mut file| std::io::Read::read(&mut file, &mut start));
    match read {
        Err(error) => {
            Err(Problem::new(format!("cannot read {}: {error}", file.display())).hint("check the path"))
        }
        // A jar may begin with a script that starts it.
        Ok(_) if &start == b"PK" || &start == b"#!" => Ok(()),
        Ok(_) => {
            Err(Problem::new(format!("{} is not a jar", file.display())).hint("build or download it again"))
        }
    }
}
