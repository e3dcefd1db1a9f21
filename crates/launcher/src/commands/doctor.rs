//! `launcher doctor` checks a target, with a small job that it prepares and does not start.

use std::io;
use std::path::Path;

use launcher_config::yaml::Document;
use launcher_config::{Config, options};
use launcher_deployer::{Check, Error, Finding, Target};
use launcher_jobfile::JobDefinition;
use launcher_model::{Location, Problem};
use launcher_planner::Submission;
use launcher_runtime::blocking::block_in_place;
use launcher_storage::Stores;
use serde_json::{Value, json};

use crate::arguments::Doctor;
use crate::configuration;
use crate::exit::Exit;
use crate::output::print;
use crate::registry::choose_target;

const JOB: &str = "stages: {check: {run: 'true'}}";

pub async fn doctor(arguments: &Doctor) -> Result<Exit, Error> {
    let config = configuration::without_job(&arguments.options).map_err(Error::Usage)?;
    let target = choose_target(&config).map_err(Error::Usage)?;
    let checks = check(target, config).await;
    if arguments.format.is_document() {
        let checks: Vec<_> = checks.iter().map(document).collect();
        arguments.format.print(json!({"target": target.name(), "checks": checks}))?;
    } else {
        print(checks.iter().map(lines).collect::<String>())?;
    }
    Ok(if checks.iter().any(Check::is_error) { Exit::Cluster } else { Exit::Success })
}

async fn check(target: &dyn Target, config: Config) -> Vec<Check> {
    let mut checks: Vec<_> = config
        .warnings()
        .into_iter()
        .map(|warning| Check::warning("configuration", Problem::new(warning.to_string())))
        .collect();
    let submission = match prepare(target, config) {
        Ok(submission) => submission,
        Err(problem) => {
            checks.push(Check::of("configuration", Err(problem)));
            return checks;
        }
    };
    checks.push(Check::of("configuration", Ok(format!("the target is {}", target.name()))));
    match target.connect(&submission.config).await {
        Ok(deployer) => checks.extend(deployer.check(&submission).await),
        Err(problem) => checks.push(Check::of("connection", Err(problem))),
    }
    let runs_here =
        target.profile(&submission.config).is_ok_and(|profile| profile.file_system.is_shared_with_client);
    for (subject, option) in [("checkpoints", &options::CHECKPOINT_DIR), ("history", &options::HISTORY_DIR)] {
        if let Some(folder) = configuration::location(&submission.config, option) {
            checks.push(check_store(subject, &folder, runs_here));
        }
    }
    checks
}

fn prepare(target: &dyn Target, config: Config) -> Result<Submission, Problem> {
    let job =
        JobDefinition::from_document(&Document::parse(Path::new("doctor.yaml"), JOB.to_owned())?, &[], &[])?;
    let submission = configuration::plan(job, &config, target)?.package(config, None)?;
    target.dry_run(&submission)?;
    Ok(submission)
}

/// A job on a cluster has its own volumes and credentials, so what fails here may work there.
fn check_store(subject: &'static str, folder: &Location, runs_here: bool) -> Check {
    if !runs_here && !folder.is_url() {
        return Check::of(subject, Ok(format!("{folder} is on the cluster, where only a job can try it")));
    }
    let Err(error) = block_in_place(|| write_and_read(folder)) else {
        return Check::of(subject, Ok(format!("this machine can write and read {folder}")));
    };
    let problem = Problem::new(format!("this machine cannot use {folder}: {error}"));
    if runs_here {
        Check::of(subject, Err(problem.hint("name another folder, or get the right to write there")))
    } else {
        Check::warning(subject, problem.hint("check the URL, and that jobs have credentials that allow it"))
    }
}

fn write_and_read(folder: &Location) -> io::Result<()> {
    let stores = Stores::from_environment();
    let store = stores.of(folder);
    let file = folder.join(&format!(".launcher-doctor-{}", std::process::id()));
    store.make_folders(folder)?;
    store.write(&file, JOB.as_bytes())?;
    let read = store.read(&file);
    store.remove_file(&file)?;
    read.map(drop)
}

/// Returns the check's result, its message and its hint.
fn parts(check: &Check) -> (&'static str, String, Option<&str>) {
    let (result, problem) = match &check.finding {
        Finding::Fine(message) => return ("ok", message.clone(), None),
        Finding::Warning(problem) => ("warning", problem),
        Finding::Error(problem) => ("error", problem),
    };
    (result, Problem { hint: None, ..problem.clone() }.to_string(), problem.hint.as_deref())
}

fn lines(check: &Check) -> String {
    let (result, message, hint) = parts(check);
    let mut lines = format!("{result:<9}{:<15}{message}\n", check.subject);
    if let Some(hint) = hint {
        lines += &format!("{:<24}hint: {hint}\n", "");
    }
    lines
}

fn document(check: &Check) -> Value {
    let (result, message, hint) = parts(check);
    json!({"subject": check.subject, "result": result, "message": message, "hint": hint})
}
