//! `launcher run`: the submission flow.

mod program;
mod session;

use launcher_config::{Origin, options};
use launcher_deployer::{DryRun, Error, Target};
use launcher_jobfile::JobDefinition;
use launcher_model::{JobId, Problem};
use launcher_planner::Submission;

pub use self::session::interrupt;
use self::session::{deploy, show};
use crate::arguments::Run;
use crate::output::{note, print, print_json, warn_all, yaml_document};
use crate::registry::choose_target;
use crate::{Exit, configuration};

pub async fn run(arguments: Run) -> Result<Exit, Error> {
    // What is not offered is refused before anything is started.
    arguments.flink.to_config().map_err(Error::Usage)?;
    let Some(job) = arguments.job.read_job() else {
        return program::run(&arguments, &mut interrupt()?).await;
    };
    let (id, as_json) = (arguments.id.clone().or(arguments.resume.clone()), arguments.format.is_json());

    let (target, mut submission) = job.and_then(|job| prepare(&arguments, job, id)).map_err(Error::Usage)?;
    submission.record.client.ignores_printed = as_json;
    if arguments.dry_run {
        return describe(target, &submission, as_json);
    }
    let deployed = deploy(
        target,
        &submission,
        arguments.replaces_ended(),
        !as_json,
        &mut interrupt()?,
        |record, printed| {
            if as_json { print_json(&record.status) } else { show(&submission, record, printed) }
        },
    )
    .await?;
    Ok(deployed.map_or(Exit::Interrupted, |deployed| Exit::of_job(deployed.record.status.state)))
}

/// Every step up to the deployment. Nothing is created, and no cluster is asked.
fn prepare(
    arguments: &Run,
    mut job: JobDefinition,
    id: Option<JobId>,
) -> Result<(&'static dyn Target, Submission), Problem> {
    // Find the configuration directory, load it, and merge the job's `config`, `-D` and the flags over it.
    job.config.overlay(&arguments.flink.to_config()?);
    let mut config = configuration::for_job(&arguments.options, &arguments.job, &mut job)?;
    config.overlay(&arguments.flink.savepoint_config()?);
    if arguments.detached {
        config.set(options::ATTACHED.0.key, "false", Origin::Argument("--detached"))?;
    }
    if arguments.shutdown_on_attached_exit {
        config.set(options::SHUTDOWN_ON_ATTACHED_EXIT.0.key, "true", Origin::Argument("-sae"))?;
    }
    // Choose the target.
    let target = choose_target(&config)?;
    launcher_flink::cli::refuse_application_id(&config)?;
    warn_all(arguments.flink.warnings(&config, target.name()));
    // Package the job with its files and arguments.
    let mut planned = configuration::plan(job, &config, target)?;
    arguments.resume.clone().map_or(Ok(()), |earlier| planned.resume(earlier))?;
    let submission = planned.package(config, id)?;
    if arguments.replaces_ended() {
        // What the target would refuse must show before the earlier run is deleted.
        target.dry_run(&submission)?;
    }
    Ok((target, submission))
}

fn describe(target: &dyn Target, submission: &Submission, as_json: bool) -> Result<Exit, Error> {
    let DryRun { objects: items, note: remark } = target.dry_run(submission).map_err(Error::Usage)?;
    if let Some(remark) = remark {
        note(format!("note: {remark}"));
    }
    if as_json {
        print_json(&serde_json::json!({"apiVersion": "v1", "kind": "List", "items": items}))?;
    } else {
        print(items.into_iter().map(yaml_document).collect::<String>())?;
    }
    Ok(Exit::Success)
}
