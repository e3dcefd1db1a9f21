//! `launcher replay` plans a job again, from the user's files as they are now, and has one of its tasks run here.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;

use launcher_config::options;
use launcher_deployer::Error;
use launcher_jobfile::JobDefinition;
use launcher_model::{JobId, JobState, Problem, Record, text};
use launcher_planner::{Resumption, Submission, cannot_package, task_manager_variables};
use launcher_runtime::process::role_command;
use launcher_storage::bundle;

use crate::arguments::{JobName, Replay};
use crate::exit::Exit;
use crate::lookup::{FoundJob, Lookup};
use crate::output::note;
use crate::program::{Invocation, Main, Next, answers};
use crate::registry::{ENGINES, choose_target};
use crate::replay::Request;
use crate::{calls, configuration, printed, skipped};

pub async fn replay(mut arguments: Replay) -> Result<Exit, Error> {
    let lookup = Lookup::new(&arguments.options)?;
    let record = lookup.find(&arguments.id).await?.record;
    check_task(&arguments, &record).map_err(Error::Usage)?;
    let earlier_jobs = complete_call(&mut arguments, &record).map_err(Error::Usage)?;

    let submission = match arguments.job.read_job() {
        Some(job) => job.and_then(|job| package(&arguments, job, &record)).map_err(Error::Usage)?,
        None => package_program(&arguments, &lookup, &earlier_jobs, &record).await?,
    };
    let folder = write_request(&arguments, &record, &submission)
        .map_err(|error| Error::Usage(cannot_package(error)))?;
    let mut variables = task_manager_variables(&submission.config);
    if let Some(hadoop) = submission.config.path(&options::HADOOP_CONF_DIR) {
        variables.insert("HADOOP_CONF_DIR".to_owned(), hadoop.display().to_string());
    }
    drop(submission);
    // The stores and the task must find the TaskManagers' variables in their environment, so this process starts over.
    let error = match role_command("replay") {
        Ok(mut role) => role.arg(&folder).envs(variables).exec(),
        Err(error) => error,
    };
    _ = fs::remove_dir_all(folder);
    Err(Error::Usage(Problem::new(format!("cannot start the task: {error}"))))
}

fn check_task(arguments: &Replay, record: &Record) -> Result<(), Problem> {
    if ENGINES.report(&record.status).is_some() {
        return Err(Problem::new("another engine ran this job's tasks")
            .hint("replay the task of a job file or a program"));
    }
    let stages = &record.status.stages;
    let Some(stage) = stages.iter().find(|stage| stage.name == arguments.stage) else {
        let names = stages.iter().map(|stage| stage.name.as_str());
        return Err(Problem::new(format!("the job has no stage `{}`", arguments.stage))
            .suggest(&arguments.stage, names));
    };
    if let Some(tasks) = stage.size().filter(|&tasks| arguments.task >= tasks) {
        let hint = format!("the stage has {}, counted from 0", text::count(tasks as usize, "task"));
        return Err(Problem::new(format!("there is no task {}", arguments.task)).hint(hint));
    }
    Ok(())
}

/// Fills in what the user gave to `run`. Returns the jobs that a program executed before this one.
fn complete_call(arguments: &mut Replay, record: &Record) -> Result<Vec<JobId>, Problem> {
    arguments.options.target = Some(record.status.target.clone());
    let mut call = calls::recall(record);
    if let Some(call) = &mut call {
        for key in &call.secret_keys {
            if !arguments.options.defines.iter().any(|define| define.starts_with(&format!("{key}="))) {
                note(format!(
                    "warning: `{key}` looked like a secret and was not noted; give it again with `-D`, or the task lacks it"
                ));
            }
        }
        if arguments.job.is_given()
            && call.job.as_ref().is_some_and(|job| job.arguments() != arguments.job.arguments())
        {
            note("note: the job ran with other arguments, and none of those applies here");
        }
        arguments.options.defines.splice(..0, call.defines.drain(..));
        if let Some(noted) = &call.job {
            let given = &mut arguments.job;
            given.parallelism = given.parallelism.take().or_else(|| noted.parallelism.clone());
            given.entry = given.entry.take().or_else(|| noted.entry.clone());
            if given.is_given() && given.dependencies.is_empty() {
                given.dependencies.clone_from(&noted.dependencies);
                given.dependency_base.clone_from(&call.working_directory);
            }
        }
        if let Some(mut job) = call.job.take().filter(|_| !arguments.job.is_given()) {
            job.parallelism = arguments.job.parallelism.take();
            job.entry = arguments.job.entry.take();
            // These start from the present folder, which is about to change.
            let here = std::env::current_dir().unwrap_or_default();
            let added =
                arguments.job.dependencies.iter().map(|path| here.join(path).to_string_lossy().into_owned());
            job.dependencies.extend(added);
            arguments.job = job;
            let folder = &call.working_directory;
            std::env::set_current_dir(folder).map_err(|error| {
                Problem::new(format!("cannot enter {}, where the job was run: {error}", folder.display()))
                    .hint("add the job and its arguments, as they were given to `run`")
            })?;
        }
    }
    if !arguments.job.is_given() {
        let cause = if call.is_some() { "one of them looked like a secret" } else { "it was run elsewhere" };
        return Err(Problem::new(format!(
            "the file and the arguments of job {} are not noted, since {cause}",
            record.status.id
        ))
        .hint("add them, as they were given to `run`"));
    }
    Ok(call.map(|call| call.earlier_jobs).unwrap_or_default())
}

/// The job is planned for its own target, since that decides which files are shipped, and so the checkpoints' names.
fn package(arguments: &Replay, mut job: JobDefinition, record: &Record) -> Result<Submission, Problem> {
    let config = configuration::for_job(&arguments.options, &arguments.job, &mut job)?;
    let mut planned = configuration::plan(job, &config, choose_target(&config)?)?;
    let id = record.status.id.clone();
    if config.is_set(&options::CHECKPOINT_DIR) {
        planned.resume(Resumption { id: id.clone(), may_be_first: true })?;
    }
    planned.package(config, Some(id))
}

/// Runs the program's `main` up to the job. The jobs before it are not run again: it gets their stored results.
async fn package_program(
    arguments: &Replay,
    lookup: &Lookup,
    earlier_jobs: &[JobId],
    record: &Record,
) -> Result<Submission, Error> {
    let config = configuration::without_job(&arguments.options).map_err(Error::Usage)?;
    let invocation = Invocation { call: &arguments.job, options: &arguments.options, is_named: true };
    let mut main = Main::start(invocation, &config, false).map_err(Error::Usage)?;
    let mut earlier_jobs = earlier_jobs.iter();
    loop {
        let request = match main.next().await.map_err(Error::Usage)? {
            Next::Request(request) => request,
            Next::Exit(status) => return Err(Error::Usage(main.ended_without_job(status))),
        };
        let Some(earlier) = earlier_jobs.next() else {
            return main.job(&request).and_then(|job| package(arguments, job, record)).map_err(Error::Usage);
        };
        let FoundJob { record, client, history, .. } = lookup.find(&JobName::Id(earlier.clone())).await?;
        if record.status.state != JobState::Finished {
            main.reply(io::empty(), vec![answers::failed(&record)]).await;
            continue;
        }
        let archive = history.as_ref().map(|history| &history.archive);
        let collected = if request.collect {
            printed::open(&record, client.as_ref(), archive).await?
        } else {
            Box::new(io::empty())
        };
        let skipped = if request.list_skipped {
            skipped::fetch(&record, client.as_ref(), archive).await?
        } else {
            Vec::new()
        };
        main.reply(collected, answers::finished(&record.status, skipped)).await;
    }
}

/// Returns the private folder in which the task is to run.
fn write_request(arguments: &Replay, record: &Record, submission: &Submission) -> io::Result<PathBuf> {
    let folder = tempfile::Builder::new()
        .prefix("launcher-replay-")
        .permissions(Permissions::from_mode(0o700))
        .tempdir()?;
    let secrets = submission
        .config
        .path(&options::LOCAL_SECRETS)
        .or_else(|| Some(launcher_config::user_directory()?.join("secrets")));
    let request = Request {
        spec: submission.spec.clone(),
        stage: arguments.stage.clone(),
        task: arguments.task,
        opens_shell: arguments.shell,
        secrets: secrets.unwrap_or_default(),
        run: record.run.clone(),
        input_digest: record.input_digest.clone(),
        pool_slots: record.pool_slots.clone(),
        item_digests: record.item_digests.clone(),
    };
    fs::write(folder.path().join(Request::FILE_NAME), serde_json::to_vec(&request)?)?;
    fs::copy(submission.bundle.path(), folder.path().join(bundle::FILE_NAME))?;
    Ok(folder.keep())
}
