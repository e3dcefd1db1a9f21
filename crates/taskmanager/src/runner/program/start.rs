//! Starting a worker, and getting it ready for a stage.
//!
//! A worker is the program's own file, whose `main` runs up to this job, or else a command that the program has named.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::pin::pin;

use launcher_model::{Outcome, Problem, Program, TaskError};
use launcher_program::{
    Connection, ConnectionError, Receiver, Serving, check_platform, find_libraries, first_difference, outline,
};
use launcher_protocol::{Message, unexpected};
use launcher_runtime::blocking::block_in_place;
use launcher_storage::bundle;
use tokio::process::Command;

use super::supervision::{WorkerError, cannot_run, stop_worker, supervise};
use super::worker::Worker;
use super::{failure, program_of};
use crate::Attempt;
use crate::attempt::{STARTING, not_the_items, with_timeout};
use crate::runner::command::variables;
use crate::runner::setup::Setup;

const CLIENT_ONLY: &str =
    "`main` runs again on each TaskManager, so put what only the client can do or know in `on_client`";
const OTHER_SYSTEM: &str =
    "if it was built for another system, link it statically or ship its libraries with `-C`";

pub async fn start_worker(attempt: &Attempt, setup: &Setup) -> Result<Worker, Outcome> {
    let program = program_of(attempt);
    let runs_main = program.worker.is_empty();
    let folder = attempt.task_manager.new_worker_folder();
    fs::create_dir(&folder).map_err(attempt.failed(STARTING))?;
    setup.fill_work_folder(attempt, &folder.join("work")).await.map_err(attempt.failed(STARTING))?;
    let worker = block_in_place(|| spawn_worker(attempt, program, folder))?;

    let mut has_spoken = false;
    let talk = async |connection: &Connection| {
        let values = bundle::values_folder(&attempt.unpacked_bundle());
        connection
            .greet(program.entry.as_deref(), Some(Serving { request: program.request, values }))
            .await?;
        has_spoken = true;
        if runs_main {
            replay_until_job(attempt, program, connection).await?;
        }
        Ok(())
    };
    let awaited = if runs_main { "the program's `main` to reach its job" } else { "a worker to start" };
    match await_worker(attempt, worker, awaited, talk).await {
        Err(Outcome::Failed(error)) => {
            let cause = if runs_main {
                let hint = if has_spoken { CLIENT_ONLY } else { OTHER_SYSTEM };
                format!("{STARTING}, since the program {} before it reached its job; {hint}", error.cause)
            } else {
                format!("{STARTING}, since `{}` {}", program.worker[0], error.cause)
            };
            Err(Outcome::Failed(TaskError { cause, ..error }))
        }
        other => other,
    }
}

/// Lets the worker load what the stage needs, such as a model. The stage's `timeout` does not count that time.
pub async fn prepare_stage(attempt: &Attempt, worker: Worker) -> Result<Worker, Outcome> {
    let talk = async |connection: &Connection| {
        let prepare = Message::Prepare { stage: attempt.stage().name.clone() };
        connection.send(move |sender| sender.send(&prepare)).await?;
        match connection.receive(Receiver::message).await? {
            Message::Ready => Ok(()),
            Message::Failed(failed) => Err(failure::to_worker_error(attempt, failed)),
            other => Err(unexpected(&other).into()),
        }
    };
    let mut worker = await_worker(attempt, worker, "a worker to get ready", talk).await?;
    worker.prepared_stages.insert(attempt.running.stage);
    Ok(worker)
}

/// Runs a step that comes before any task's work, so that no item is to blame if it fails.
async fn await_worker(
    attempt: &Attempt,
    worker: Worker,
    awaited: &str,
    talk: impl AsyncFnOnce(&Connection) -> Result<(), WorkerError>,
) -> Result<Worker, Outcome> {
    attempt.task_manager.report_waiting_for(awaited).await;
    let cancel = attempt.killed.child_token();
    let limit = Some(attempt.assignment.spec.settings.setup_timeout);
    let talked =
        with_timeout("setup.timeout", limit, &cancel, pin!(supervise(attempt, worker, &cancel, talk))).await;
    attempt.task_manager.end_waiting().await;
    match talked {
        Ok((worker, Ok(()))) => Ok(worker),
        Ok((worker, Err(error))) => {
            stop_worker(attempt, worker).await;
            Err(Outcome::Failed(not_the_items(error)))
        }
        Err(Outcome::Failed(error)) => Err(Outcome::Failed(not_the_items(error))),
        Err(other) => Err(other),
    }
}

fn spawn_worker(attempt: &Attempt, program: &Program, folder: PathBuf) -> Result<Worker, Outcome> {
    let work_folder = folder.join("work");
    let (mut invocation, if_missing) = match program.worker.split_first() {
        Some((executable, arguments)) => {
            let mut invocation = attempt.new_process(Path::new(executable), &work_folder);
            invocation.args(arguments);
            let problem = Problem::new(format!("there is no `{executable}` where tasks run"));
            (invocation, problem.hint("choose an image or nodes that have it"))
        }
        None => {
            let problem = Problem::new("the program's loader or interpreter is missing here");
            (own_file(attempt, program, &work_folder)?, problem.hint(OTHER_SYSTEM))
        }
    };
    // All stages of a program have the job's variables and no others, so one worker can serve them all.
    variables::add_env(attempt, &attempt.stage().env, &mut invocation)?;
    Worker::spawn(invocation, folder, attempt.task_manager.guardian.as_ref()).map_err(|error| {
        match error.kind() {
            ErrorKind::NotFound => cannot_run(&if_missing),
            _ => attempt.task_manager.failure(STARTING, &error),
        }
    })
}

fn own_file(attempt: &Attempt, program: &Program, work_folder: &Path) -> Result<Command, Outcome> {
    let executable = bundle::executable(&attempt.unpacked_bundle(), &program.file_name);
    check_platform(&executable).map_err(|problem| {
        let hint = format!(
            "{}, and name that file in `program.worker-file`",
            problem.hint.as_deref().unwrap_or_default()
        );
        cannot_run(&problem.hint(hint))
    })?;
    let mut invocation = attempt.new_process(&executable, work_folder);
    invocation.args(&program.arguments);
    find_libraries(&mut invocation, work_folder, &[".".to_owned()])
        .map_err(|problem| cannot_run(&problem))?;
    Ok(invocation)
}

/// Gives the program what it computed on the client, until it asks for the job.
async fn replay_until_job(
    attempt: &Attempt,
    program: &Program,
    connection: &Connection,
) -> Result<(), ConnectionError> {
    let differs = |detail: String| {
        let message = format!("the program's graph differs between the client and this worker: {detail}");
        ConnectionError::Fatal(Problem::new(message).hint(CLIENT_ONLY))
    };
    loop {
        let id = match connection.receive(Receiver::message).await? {
            Message::Recall { id } => id,
            Message::Execute(request) => {
                return match first_difference(&program.outline, &outline(&request, true)) {
                    Some([there, here]) => Err(differs(format!("{there} there, but {here} here"))),
                    None => Ok(()),
                };
            }
            other => return Err(unexpected(&other).into()),
        };
        let Ok(mut value) = File::open(bundle::value(&attempt.task_manager.unpacked_folder(), id)) else {
            return Err(differs("here it uses more values or jobs before this one".to_owned()));
        };
        connection
            .send(move |sender| io::copy(&mut value, sender).and_then(|_| sender.send(&Message::End)))
            .await?;
    }
}
