//! `launcher run` reads a job, configures and plans it, and deploys it to a target.

mod deploy;
mod program;

use launcher_config::{Origin, options};
use launcher_deployer::client::IfEnded;
use launcher_deployer::{DryRun, Error, Target};
use launcher_jobfile::JobDefinition;
use launcher_model::Problem;
use launcher_planner::{Resumption, Submission};

use self::deploy::{Deployment, show};
use crate::arguments::{Format, Naming, OutputFormat, Run};
use crate::exit::Exit;
use crate::interrupt::interrupt;
use crate::output::{note, print, print_json, warn_all, yaml_document};
use crate::registry::choose_target;
use crate::{calls, configuration, document};

pub async fn run(arguments: Run) -> Result<Exit, Error> {
    // Flink's flags are checked first, so that a bad one is refused before a program is started.
    arguments.flink.to_config().map_err(Error::Usage)?;
    if arguments.flink.has_stray_n()
        && !arguments.job.arguments().is_empty()
        && !arguments.job.file().exists()
    {
        let problem = Problem::new("in `run`, `-n` is Flink's `--allowNonRestoredState`");
        return Err(Error::Usage(
            problem.hint(format!("write `--namespace {}`", arguments.job.file().display())),
        ));
    }
    if let Some(help) = arguments.job.help().map_err(Error::Usage)? {
        return print(help).map(|()| Exit::Success);
    }
    let job = if arguments.channel.is_none() { arguments.job.read_job() } else { None };
    let Some(job) = job else {
        return program::run(&arguments, &mut interrupt()?).await;
    };
    let naming = &arguments.naming;
    let may_be_first = naming.id == naming.resume;
    let format = arguments.format;
    let (target, mut submission) =
        job.and_then(|job| prepare(&arguments, job, naming, may_be_first)).map_err(Error::Usage)?;
    submission.record.client.ignores_printed = format.is_document();
    if arguments.dry_run {
        return print_dry_run(target, &submission, format);
    }
    let deployment = Deployment {
        target,
        submission: &submission,
        if_ended: naming.if_ended(),
        format,
        is_quiet: false,
        follower: None,
        on_submitted: &|record| calls::remember(record, &arguments, &[]),
    };
    let deployed = deployment
        .run(interrupt()?, |record, printed| {
            if format.is_document() {
                format.print(document::status(record))
            } else {
                show(&submission, record, printed)
            }
        })
        .await?;
    match deployed {
        Some(deployed) => Ok(Exit::of_job(deployed.record.status.state)),
        None => Ok(Exit::Interrupted),
    }
}

/// Takes every step up to the deployment. Nothing is created, and no cluster is asked.
///
/// `may_be_first` says whether it is no error if a job that is resumed has left nothing.
fn prepare(
    arguments: &Run,
    mut job: JobDefinition,
    naming: &Naming,
    may_be_first: bool,
) -> Result<(&'static dyn Target, Submission), Problem> {
    // Find the configuration directory, load it, and merge the job's `config`, `-D` and the flags over it.
    job.config.overlay(&arguments.flink.to_config()?);
    let mut config = configuration::for_job(&arguments.options, &arguments.job, &mut job)?;
    config.overlay(&arguments.flink.savepoint_config()?);
    if arguments.detached {
        config.set(options::ATTACHED.key, "false", Origin::Argument("--detached"))?;
    }
    if arguments.shutdown_on_attached_exit {
        config.set(options::SHUTDOWN_ON_ATTACHED_EXIT.key, "true", Origin::Argument("-sae"))?;
    }
    // Choose the target.
    let target = choose_target(&config)?;
    launcher_flink::cli::refuse_application_id(&config)?;
    warn_all(arguments.flink.warnings(&config, target.name()));
    // Package the job with its files and arguments.
    let mut planned = configuration::plan(job, &config, target)?;
    if let Some(id) = naming.resume.clone() {
        planned.resume(Resumption { id, may_be_first })?;
    }
    let submission = planned.package(config, naming.chosen_id().cloned())?;
    if naming.if_ended() != IfEnded::Return {
        // If the target would refuse the job, that must be known before the earlier run is deleted.
        target.dry_run(&submission)?;
    }
    Ok((target, submission))
}

fn print_dry_run(target: &dyn Target, submission: &Submission, format: Format) -> Result<Exit, Error> {
    let DryRun { objects: items, note: remark } = target.dry_run(submission).map_err(Error::Usage)?;
    if let Some(remark) = remark {
        note(format!("note: {remark}"));
    }
    if format.output == OutputFormat::Json {
        print_json(&serde_json::json!({"apiVersion": "v1", "kind": "List", "items": items}))?;
    } else {
        print(items.into_iter().map(yaml_document).collect::<String>())?;
    }
    Ok(Exit::Success)
}
