//! Turns a job's options into the application and the container sizes that YARN is asked for.

use std::ops::RangeInclusive;

use launcher_config::Config;
use launcher_config::options::{self, Defaulted};
use launcher_config::value::Pairs;
use launcher_hadoop::proto::resource::Amount;
use launcher_hadoop::proto::{Application, ApplicationId, Launch, Priority, Resource};
use launcher_hadoop::yarn::is_variable_name;
use launcher_model::{Pool, Problem};
use launcher_planner::{Submission, job_manager_variables, task_manager_variables};
use launcher_platform::task_manager_name;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// Each application has a tag that consists of this prefix and the job's id.
pub const JOB_TAG: &str = "launcher-job:";

#[derive(Clone, Serialize, Deserialize)]
pub struct Containers {
    pub job_manager: ContainerSize,
    pub job_manager_env: Pairs,
    pub job_manager_ports: Vec<RangeInclusive<u16>>,
    /// There is one size for each pool.
    pub task_managers: Vec<ContainerSize>,
    pub task_manager_env: Pairs,
    pub task_manager_label: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ContainerSize {
    /// This is what messages call the process that runs in the container.
    owner: String,
    /// Messages name these two options, which set the memory and the cores.
    settings: [String; 2],
    mebibytes: i64,
    cores: i32,
    /// This holds the name of YARN's resource type for GPUs, and how many are needed.
    gpus: Option<(String, i64)>,
}

impl Containers {
    pub fn new(submission: &Submission) -> Result<Self, Problem> {
        let config = &submission.config;
        check_variable_names(config, &options::JOB_MANAGER_ENV)?;
        check_variable_names(config, &options::TASK_MANAGER_ENV)?;
        let pools = &submission.spec.settings.pools;
        Ok(Self {
            job_manager: ContainerSize::of_job_manager(submission),
            job_manager_env: job_manager_variables(config),
            job_manager_ports: config.get(&options::YARN_MASTER_PORTS).0,
            task_managers: pools.iter().map(|pool| ContainerSize::of_pool(config, pool)).collect(),
            task_manager_env: task_manager_variables(config),
            task_manager_label: config
                .find(&options::YARN_TASK_MANAGER_LABEL)
                .or(config.find(&options::YARN_LABEL)),
        })
    }

    /// Fails if a container is larger than the cluster's `maximum`.
    pub fn check(&self, maximum: &Resource) -> Result<(), Problem> {
        for size in std::iter::once(&self.job_manager).chain(&self.task_managers) {
            size.check(maximum, "the cluster")?;
        }
        Ok(())
    }
}

impl ContainerSize {
    fn of_job_manager(submission: &Submission) -> Self {
        let config = &submission.config;
        let memory = match submission.job_manager_size {
            Some(size) => size.memory,
            None => config.get(&options::JOB_MANAGER_MEMORY).0,
        };
        Self::of_master(config, "the JobManager", memory)
    }

    /// The same options apply to our JobManager and to another engine's master.
    fn of_master(config: &Config, owner: &str, memory: u64) -> Self {
        Self {
            owner: owner.to_owned(),
            settings: [options::JOB_MANAGER_MEMORY.key, options::YARN_MASTER_CORES.key].map(quoted),
            mebibytes: mebibytes(memory),
            cores: config.get(&options::YARN_MASTER_CORES).0 as i32,
            gpus: None,
        }
    }

    fn of_pool(config: &Config, pool: &Pool) -> Self {
        let needs = &pool.needs;
        let gpus = match needs.gpu.or(config.find(&options::GPUS)) {
            None | Some(0) => None,
            Some(count) => Some((config.get(&options::YARN_GPU_RESOURCE), count.into())),
        };
        if let Some(master) = &pool.engine_master {
            return Self { gpus, ..Self::of_master(config, master, pool.memory) };
        }
        let setting = |is_per_stage: bool, field: &str, option: &str| {
            if is_per_stage { format!("the stage's `resources.{field}`") } else { quoted(option) }
        };
        let cores = needs.cpu.map(|cores| cores.ceil() as u32).or(config.get(&options::YARN_CORES).0);
        Self {
            owner: match &pool.stage {
                Some(stage) if needs.has_resources() => format!("a TaskManager for stage {stage}"),
                _ => "a TaskManager".to_owned(),
            },
            settings: [
                setting(needs.memory.is_some(), "memory", options::TASK_MANAGER_MEMORY.key),
                setting(needs.cpu.is_some(), "cpu", options::YARN_CORES.key),
            ],
            mebibytes: mebibytes(pool.memory),
            cores: cores.unwrap_or(pool.slots).max(1) as i32,
            gpus,
        }
    }

    pub fn to_resource(&self) -> Resource {
        let others = match self.gpus.clone() {
            Some((name, value)) => vec![Amount { name, value }],
            None => Vec::new(),
        };
        Resource { mebibytes: self.mebibytes, cores: self.cores, others }
    }

    /// Fails if this size exceeds `maximum`. `limiter` says who sets that maximum, such as "the cluster".
    pub fn check(&self, maximum: &Resource, limiter: &str) -> Result<(), Problem> {
        let check_amount = |asked: i64, most: i64, unit: &str, hint: &str| {
            if asked <= most {
                return Ok(());
            }
            let owner = &self.owner;
            let message =
                format!("{owner} needs {asked} {unit}, and {limiter} allows at most {most} for a container");
            Err(Problem::new(message).hint(hint))
        };
        let [memory_setting, cores_setting] = &self.settings;
        check_amount(self.mebibytes, maximum.mebibytes, "MiB of memory", &format!("lower {memory_setting}"))?;
        check_amount(self.cores.into(), maximum.cores.into(), "cores", &format!("lower {cores_setting}"))?;
        if let Some((name, count)) = &self.gpus {
            let hint = "ask for fewer, or use nodes that have them";
            check_amount(*count, maximum.amount_of(name), &format!("of `{name}`"), hint)?;
        }
        Ok(())
    }

    fn describe(&self, role: &str, name: String) -> Value {
        let gpus = self.gpus.as_ref().map_or(0, |(_, gpus)| *gpus);
        json!({"container": role, "name": name, "memoryMiB": self.mebibytes, "vcores": self.cores, "gpus": gpus})
    }
}

fn quoted(key: &str) -> String {
    format!("`{key}`")
}

fn mebibytes(bytes: u64) -> i64 {
    bytes.div_ceil(1 << 20) as i64
}

fn check_variable_names(config: &Config, option: &Defaulted<Pairs>) -> Result<(), Problem> {
    match config.pairs(option).keys().find(|name| !is_variable_name(name)) {
        None => Ok(()),
        Some(name) => {
            let problem = Problem::new(format!("YARN cannot set a variable named `{name}`"));
            Err(config.blame(option, problem.hint("use letters, digits and `_`")))
        }
    }
}

pub fn application(
    submission: &Submission,
    containers: &Containers,
    id: ApplicationId,
    master: Launch,
) -> Application {
    let Submission { config, spec, .. } = submission;
    let tags = config.find(&options::YARN_TAGS).unwrap_or_default();
    let tags = tags.split([',', ';']).map(str::trim).filter(|tag| !tag.is_empty()).map(str::to_owned);
    let attempts = config
        .find(&options::YARN_ATTEMPTS)
        .map_or(spec.settings.max_job_manager_restarts + 1, |count| count.0);
    Application {
        id,
        name: config.find(&options::YARN_NAME).unwrap_or_else(|| spec.id.to_string()),
        queue: config.find(&options::YARN_QUEUE),
        priority: config.get(&options::YARN_PRIORITY).0.map(|value| Priority { value: value as i32 }),
        master,
        cancels_tokens: None,
        max_attempts: attempts as i32,
        master_size: containers.job_manager.to_resource(),
        kind: config.get(&options::YARN_TYPE),
        keep_containers: true,
        tags: [format!("{JOB_TAG}{}", spec.id)].into_iter().chain(tags).collect(),
        failure_validity_ms: config
            .find(&options::YARN_FAILURE_WINDOW)
            .map(|window| window.as_millis() as i64),
        node_label: config.find(&options::YARN_LABEL),
    }
}

/// Returns what a dry run shows: the application, and its first containers.
pub fn describe(submission: &Submission) -> Result<Vec<Value>, Problem> {
    let spec = &submission.spec;
    let containers = Containers::new(submission)?;
    let wanted = application(submission, &containers, ApplicationId::default(), Launch::default());
    let application = json!({
        "application": wanted.name, "type": wanted.kind, "queue": wanted.queue, "tags": wanted.tags,
        "priority": wanted.priority.map(|priority| priority.value), "nodeLabel": wanted.node_label,
        "maxAttempts": wanted.max_attempts,
    });
    let mut objects = vec![application, containers.job_manager.describe("JobManager", spec.id.to_string())];
    for serial in 1..=spec.first_task_managers {
        objects.push(
            containers.task_managers[0].describe("TaskManager", task_manager_name(&spec.id, 1, serial, 0)),
        );
    }
    for (pool, size) in spec.settings.pools.iter().zip(&containers.task_managers) {
        if let Some(master) = &pool.engine_master {
            objects.push(size.describe(master, spec.id.to_string()));
        }
    }
    Ok(objects)
}
