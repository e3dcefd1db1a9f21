//! What a Flink job needs beside its jar: Flink itself, sizes for its processes, and its configuration.

use std::path::{Path, PathBuf};

use launcher_config::{Config, options};
use launcher_jobfile::Job;
use launcher_model::{EnvValue, FlinkRole, Needs, Problem, Settings};
use launcher_storage::bundle;

use crate::Target;
use crate::paths::Paths;

/// Flink's own defaults.
pub const TASK_MANAGER_BYTES: u64 = 1728 << 20;
const JOB_MANAGER_BYTES: u64 = 1600 << 20;
/// For the launcher's JobManager, which only looks after Flink's.
pub const COORDINATOR_MEMORY: &str = "256 MiB";
pub const COORDINATOR_CORES: &str = "0.05";
const HOME: &str = "FLINK_HOME";

/// Refuses what is only for Flink jobs.
pub fn check_unused(config: &Config) -> Result<(), Problem> {
    if config.find(&options::RESTORE_PATH).is_none() {
        return Ok(());
    }
    let problem = Problem::new("only a Flink job can start from a savepoint");
    Err(config
        .blame(&options::RESTORE_PATH.0, problem.hint("a job file has `checkpoint.dir` and `--resume`")))
}

/// Comes before the pools are assigned.
pub fn describe_processes(job: &mut Job, config: &Config, target: Target) {
    let (memory, cores) = (&options::JOB_MANAGER_MEMORY, &options::JOB_MANAGER_CPU);
    for (role, stage) in FlinkRole::ALL.into_iter().zip(&mut job.plan.stages) {
        // As for Flink's own client, this is how Flink on YARN finds Hadoop.
        let hadoop = std::env::var("HADOOP_CLASSPATH").ok().filter(|_| target == Target::Yarn);
        let mut variables = config.pairs(&options::TASK_MANAGER_ENV);
        hadoop
            .into_iter()
            .for_each(|path| _ = variables.entry("HADOOP_CLASSPATH".to_owned()).or_insert(path));
        if role == FlinkRole::JobManager {
            variables.extend(config.pairs(&options::JOB_MANAGER_ENV).into_iter().filter(|_| !job.is_foreign));
            stage.parallelism = Some(1);
            stage.needs = Needs {
                memory: Some(if config.is_set(&memory.0) { config.get(memory).0 } else { JOB_MANAGER_BYTES }),
                cpu: Some(if config.is_set(&cores.0) { config.get(cores).0 } else { 0.5 }),
                gpu: config.find(&options::GPUS).map(|_| 0),
                image: None,
            };
        }
        stage.env = variables.into_iter().map(|(name, text)| (name, EnvValue::Text(text))).collect();
    }
}

pub fn configure(job: &mut Job, config: &Config, target: Target, settings: &Settings) -> Result<(), Problem> {
    let Some(flink) = &mut job.plan.flink else { return Ok(()) };
    flink.config = config.for_flink();
    let is_on = |key: &str| flink.config.get(key).map(|value| value.eq_ignore_ascii_case("true"));
    if is_on("security.ssl.rest.enabled").or(is_on("security.ssl.enabled")) == Some(true) {
        return Err(Problem::new("the launcher cannot follow a Flink job whose REST endpoint uses TLS")
            .hint("set `security.ssl.rest.enabled: false`; the endpoint listens only on loopback"));
    }
    for (role, key) in [
        (FlinkRole::TaskManager, options::TASK_MANAGER_MEMORY.0.key),
        (FlinkRole::JobManager, options::JOB_MANAGER_MEMORY.0.key),
    ] {
        flink.config.insert(key.to_owned(), format!("{} b", settings.pools[role.stage()].memory));
    }
    // They set the number of TaskManagers, so the installation's must not apply.
    flink.config.insert(options::SLOTS.0.key.to_owned(), settings.pools[0].slots.to_string());
    flink.config.insert(options::PARALLELISM.0.key.to_owned(), settings.default_parallelism.to_string());
    // Otherwise `execute()` returns at once, and without the job's result.
    flink.config.insert(options::ATTACHED.0.key.to_owned(), true.to_string());
    if target == Target::Local {
        flink.working_directory =
            std::env::current_dir().ok().and_then(|path| Some(path.to_str()?.to_owned()));
    }
    Ok(())
}

pub fn add_files(job: &Job, config: &Config, target: Target, paths: &mut Paths<'_>) -> Result<(), Problem> {
    let Some(flink) = &job.plan.flink else { return Ok(()) };
    if let Some(jar) = &job.jar {
        let file = jar.base.join(&jar.text);
        check_jar(&file)?;
        paths.add_as(&file, &bundle::executable(Path::new(""), &flink.jar))?;
    }
    let Some(home) = home_to_ship(config, target)? else { return Ok(()) };
    let mut parts = ["bin", "conf", "lib", "plugins"].into_iter().filter(|part| home.join(part).exists());
    parts.try_for_each(|part| paths.add_as(&home.join(part), &bundle::flink_home(Path::new("")).join(part)))
}

/// The installation that has to travel, if the job's processes have none of their own.
fn home_to_ship(config: &Config, target: Target) -> Result<Option<PathBuf>, Problem> {
    if target == Target::Kubernetes {
        let missing = || {
            Problem::new("a Flink job needs an image with Flink")
                .hint("name it in `kubernetes.container.image.ref`, such as `flink:2.3-java17`")
        };
        return crate::kubernetes::names_task_image(config)?.then_some(None).ok_or_else(missing);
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
    Ok((target == Target::Yarn).then_some(home))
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
