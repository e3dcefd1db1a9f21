//! From options to what YARN is asked for.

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

/// Followed by the job's id.
pub const JOB_TAG: &str = "launcher-job:";

#[derive(Clone, Serialize, Deserialize)]
pub struct Containers {
    pub job_manager: Size,
    pub job_manager_env: Pairs,
    pub job_manager_ports: Vec<RangeInclusive<u16>>,
    /// One for each pool.
    pub task_managers: Vec<Size>,
    pub task_manager_env: Pairs,
    pub task_manager_label: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Size {
    /// For messages: whose it is, and the options behind its memory and its cores.
    owner: String,
    settings: [String; 2],
    mebibytes: i64,
    cores: i32,
    /// YARN's name for GPUs, and their number.
    gpus: Option<(String, i64)>,
}

impl Containers {
    pub fn new(submission: &Submission) -> Result<Self, Problem> {
        let config = &submission.config;
        check_variable_names(config, &options::JOB_MANAGER_ENV)?;
        check_variable_names(config, &options::TASK_MANAGER_ENV)?;
        Ok(Self {
            job_manager: Size {
                owner: "the JobManager".to_owned(),
                settings: [options::JOB_MANAGER_MEMORY.0.key, options::YARN_MASTER_CORES.0.key].map(quoted),
                mebibytes: mebibytes(
                    submission
                        .job_manager_size
                        .map_or(config.get(&options::JOB_MANAGER_MEMORY).0, |size| size.memory),
                ),
                cores: config.get(&options::YARN_MASTER_CORES).0 as i32,
                gpus: None,
            },
            job_manager_env: job_manager_variables(config),
            job_manager_ports: config.get(&options::YARN_MASTER_PORTS).0,
            task_managers: submission
                .spec
                .settings
                .pools
                .iter()
                .map(|pool| Size::of_pool(config, pool))
                .collect(),
            task_manager_env: task_manager_variables(config),
            task_manager_label: config
                .find(&options::YARN_TASK_MANAGER_LABEL)
                .or(config.find(&options::YARN_LABEL)),
        })
    }
}

impl Size {
    fn of_pool(config: &Config, pool: &Pool) -> Self {
        let needs = &pool.needs;
        let setting = |is_per_stage: bool, field: &str, option: &str| match is_per_stage {
            true => format!("the stage's `resources.{field}`"),
            false => quoted(option),
        };
        let cores = needs.cpu.map(|cores| cores.ceil() as u32).or(config.get(&options::YARN_CORES).0);
        let gpus = needs.gpu.or(config.find(&options::GPUS)).filter(|&gpus| gpus > 0);
        let size = Self {
            owner: match pool.stage.as_ref().filter(|_| needs.has_resources()) {
                Some(stage) => format!("a TaskManager for stage {stage}"),
                None => "a TaskManager".to_owned(),
            },
            settings: [
                setting(needs.memory.is_some(), "memory", options::TASK_MANAGER_MEMORY.0.key),
                setting(needs.cpu.is_some(), "cpu", options::YARN_CORES.0.key),
            ],
            mebibytes: mebibytes(pool.memory),
            cores: cores.unwrap_or(pool.slots).max(1) as i32,
            gpus: gpus.map(|gpus| (config.get(&options::YARN_GPU_RESOURCE), gpus.into())),
        };
        let Some(master) = &pool.holds_master else { return size };
        let settings = [options::JOB_MANAGER_MEMORY.0.key, options::YARN_MASTER_CORES.0.key].map(quoted);
        let cores = config.get(&options::YARN_MASTER_CORES).0 as i32;
        Self { owner: master.clone(), settings, cores, ..size }
    }

    pub fn to_resource(&self) -> Resource {
        let others = self.gpus.clone().map(|(name, value)| Amount { name, value }).into_iter().collect();
        Resource { mebibytes: self.mebibytes, cores: self.cores, others }
    }

    /// `limiter` completes "… allows at most": "the cluster".
    pub fn check(&self, maximum: &Resource, limiter: &str) -> Result<(), Problem> {
        let lower = |setting: &str| format!("lower {setting}");
        let gpus = self.gpus.iter().map(|(name, gpus)| {
            (
                *gpus,
                maximum.amount_of(name),
                format!("of `{name}`"),
                "ask for fewer, or use nodes that have them".to_owned(),
            )
        });
        let amounts = [
            (self.mebibytes, maximum.mebibytes, "MiB of memory".to_owned(), lower(&self.settings[0])),
            (self.cores.into(), maximum.cores.into(), "cores".to_owned(), lower(&self.settings[1])),
        ];
        let Some((asked, most, unit, hint)) =
            amounts.into_iter().chain(gpus).find(|(asked, most, ..)| asked > most)
        else {
            return Ok(());
        };
        let message = format!(
            "{} needs {asked} {unit}, and {limiter} allows at most {most} for a container",
            self.owner
        );
        Err(Problem::new(message).hint(hint))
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
            Err(config.blame(&option.0, problem.hint("use letters, digits and `_`")))
        }
    }
}

pub fn application(
    submission: &Submission,
    containers: &Containers,
    id: ApplicationId,
    master: Launch,
) -> Application {
    let (config, spec) = (&submission.config, &submission.spec);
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

pub fn describe(submission: &Submission) -> Result<Vec<Value>, Problem> {
    let (containers, spec) = (Containers::new(submission)?, &submission.spec);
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
        if let Some(master) = &pool.holds_master {
            objects.push(size.describe(master, spec.id.to_string()));
        }
    }
    Ok(objects)
}
