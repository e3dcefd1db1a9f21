//! The process that replays one task: it resolves the job's plan, and makes sure that nothing is published.

mod schedule;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use launcher_model::{Command, JobSpec, Location, Plan, Problem, Settings, Side, Sink, StageId};
use launcher_platform::TaskManagerHost;
use launcher_rpc::{Credentials, Network};
use launcher_runtime::blocking::block_in_place;
use launcher_storage::{Stores, bundle, remove_tree};
use launcher_taskmanager::{Inspection, Standalone};
use serde::{Deserialize, Serialize};

use crate::exit::Exit;
use crate::interrupt::interrupt;
use crate::output::note;

/// What `launcher replay` leaves in the folder, beside the job's bundle.
#[derive(Serialize, Deserialize)]
pub struct Request {
    pub spec: JobSpec,
    pub stage: String,
    pub task: u32,
    pub opens_shell: bool,
    pub secrets: PathBuf,
    /// The fields from here on are from the job's record.
    pub run: String,
    pub input_digest: Option<String>,
    pub pool_slots: Vec<u32>,
    pub item_digests: Vec<u32>,
}

impl Request {
    pub const FILE_NAME: &str = "request.json";
}

/// Removes the folder at its end.
pub async fn run(folder: &Path) -> anyhow::Result<ExitCode> {
    let replayed = replay(folder).await;
    _ = block_in_place(|| remove_tree(folder));
    let exit = match replayed {
        Ok(exit) => exit,
        Err(error) => {
            note(format!("error: {:#}", error));
            Exit::Usage
        }
    };
    Ok(ExitCode::from(exit as u8))
}

async fn replay(folder: &Path) -> anyhow::Result<Exit> {
    let interrupt = interrupt().map_err(|error| error.problem().clone())?;
    let request: Request = serde_json::from_slice(&std::fs::read(folder.join(Request::FILE_NAME))?)?;
    let bundle = folder.join(bundle::FILE_NAME);
    let stores = Stores::from_environment();
    let settings = with_slots(&request.spec.settings, &request.pool_slots);
    let mut plan = block_in_place(|| {
        anyhow::Ok(launcher_planner::resolve(bundle::read_plan(&bundle)?, &stores, &settings)?)
    })?;
    let stage = find_stage(&plan, &request)?;
    warn_of_differences(&plan, stage, &request);
    adapt_plan(&mut plan, stage, request.opens_shell);
    let spec = adapt_spec(request.spec.clone(), folder)?;

    let host = TaskManagerHost {
        name: "replay".to_owned(),
        network: Network::tcp(Credentials::generate()?),
        stores,
        work_folder: folder.join("work"),
        secrets_folder: Location::Disk(request.secrets.clone()),
        heartbeat_timeout: spec.settings.heartbeat_timeout,
        orphan_timeout: spec.settings.orphan_timeout,
        hand_off_timeout: std::time::Duration::ZERO,
        needs_guardian: false,
        cgroup: None,
        granted_memory: None,
        own_ip: None,
        node: Default::default(),
    };
    let inspection = Inspection { stage, opens_shell: request.opens_shell };
    let mut task_manager = block_in_place(|| {
        Standalone::new(host, spec.clone(), request.run.clone(), &plan, &bundle, inspection)
    })?;
    let exit = tokio::select! {
        exit = schedule::run_task(&mut task_manager, &plan, &spec.settings, stage, &request) => exit,
        () = interrupt => Ok(Exit::Interrupted),
    };
    task_manager.shut_down().await;
    exit
}

/// How stages divide their input depends on the job's slots, and this machine may have another number of cores.
fn with_slots(settings: &Settings, pool_slots: &[u32]) -> Settings {
    let mut settings = settings.clone();
    // A job that never started its stages has recorded none, nor has an early record of format 1.
    if pool_slots.is_empty() {
        return settings;
    }
    // Each pool is given one TaskManager that has all of its slots.
    settings.max_task_managers = if settings.pools.len() > 1 { 2 } else { 1 };
    for (pool, &slots) in settings.pools.iter_mut().zip(pool_slots) {
        pool.slots = slots;
    }
    settings
}

fn find_stage(plan: &Plan, request: &Request) -> Result<StageId, Problem> {
    let Some(shown) = plan.stages.iter().position(|stage| stage.name == request.stage) else {
        return Err(
            Problem::new(format!("the job no longer has a stage `{}`", request.stage)).hint("put it back")
        );
    };
    let id = plan.working_stage(shown);
    if request.opens_shell && !matches!(plan.stages[id].command, Some(Command::Script(_) | Command::Argv(_)))
    {
        return Err(Problem::new(format!(
            "stage {} has no `run`, so its tasks have no folder",
            request.stage
        ))
        .hint("leave `--shell` out"));
    }
    Ok(id)
}

fn warn_of_differences(plan: &Plan, id: StageId, request: &Request) {
    let stage = &plan.stages[id];
    if request.input_digest.as_ref().is_some_and(|digest| *digest != launcher_planner::input_digest(plan)) {
        let input = stage
            .source
            .describe(request.task)
            .map(|input| format!("; it now has {input}"))
            .unwrap_or_default();
        note(format!(
            "warning: the job's files or items have changed since it ran, so the task may have other input{input}"
        ));
    }
    if let Some(image) = &stage.needs.image {
        note(format!("warning: the task runs with this machine's programs, and not in {image}"));
    }
}

fn adapt_plan(plan: &mut Plan, replayed: StageId, opens_shell: bool) {
    // An output for the client stays on its TaskManager until a client collects it, which none will.
    for stage in &mut plan.stages {
        if let Sink::Folder { side, .. } = &mut stage.sink {
            *side = Side::Client;
        }
    }
    let stage = &mut plan.stages[replayed];
    stage.fingerprint = None;
    if opens_shell {
        stage.timeout = None;
    }
}

fn adapt_spec(mut spec: JobSpec, folder: &Path) -> std::io::Result<JobSpec> {
    let settings = &mut spec.settings;
    // The job's checkpoints are only read.
    if let Some(checkpoints) = &mut settings.checkpoints {
        std::fs::create_dir(folder.join("checkpoints"))?;
        checkpoints.folder = Location::Disk(folder.join("checkpoints"));
    }
    settings.option_secrets.paths.clear();
    let cores = std::thread::available_parallelism()?.get() as u32;
    for pool in &mut settings.pools {
        pool.enforces_memory = false;
        if !pool.needs.has_resources() {
            pool.memory = pool.memory / u64::from(pool.slots) * u64::from(cores);
            pool.slots = cores;
        }
    }
    Ok(spec)
}
