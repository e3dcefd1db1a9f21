//! Starting a worker, which runs the program's `main` up to this job.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::pin::pin;

use launcher_model::{Outcome, Problem, Program, TaskError};
use launcher_program::{
    Connection, ConnectionError, Receiver, check_platform, find_libraries, first_difference, outline,
};
use launcher_protocol::{Message, unexpected};
use launcher_runtime::blocking::block_in_place;
use launcher_storage::bundle;

use super::supervision::{WorkerError, cannot_run, supervise};
use super::worker::Worker;
use crate::attempt::{STARTING, not_the_items, with_timeout};
use crate::{Attempt, link_files};

const CLIENT_ONLY: &str =
    "`main` runs again on each TaskManager, so put what only the client can do or know in `on_client`";
const OTHER_SYSTEM: &str =
    "if it was built for another system, link it statically or ship its libraries with `-C`";

pub async fn start_worker(attempt: &Attempt, program: &Program) -> Result<Worker, Outcome> {
    let worker = block_in_place(|| spawn_worker(attempt, program))?;
    attempt.task_manager.report_waiting_for("the program's `main` to reach its job").await;
    let cancel = attempt.killed.child_token();
    let mut has_spoken = false;
    let talk = async |connection: &Connection| {
        connection.greet(program.entry.as_deref(), Some(program.request)).await?;
        has_spoken = true;
        Ok::<_, WorkerError>(replay_until_job(attempt, program, connection).await?)
    };
    let limit = Some(attempt.assignment.spec.settings.setup_timeout);
    let started =
        with_timeout("setup.timeout", limit, &cancel, pin!(supervise(attempt, worker, &cancel, talk))).await;
    attempt.task_manager.end_waiting().await;
    match started {
        Ok((worker, ())) => Ok(worker),
        Err(Outcome::Failed(error)) => {
            let hint = if has_spoken { CLIENT_ONLY } else { OTHER_SYSTEM };
            let cause =
                format!("{STARTING}, since the program {} before it reached its job; {hint}", error.cause);
            Err(Outcome::Failed(not_the_items(TaskError { cause, ..error })))
        }
        Err(other) => Err(other),
    }
}

fn spawn_worker(attempt: &Attempt, program: &Program) -> Result<Worker, Outcome> {
    let unpacked = attempt.task_manager.unpacked_folder();
    let folder = attempt.task_manager.new_worker_folder();
    let executable = bundle::executable(&unpacked, &program.file_name);
    check_platform(&executable).map_err(|problem| {
        let hint = format!(
            "{}, and name that file in `program.worker-file`",
            problem.hint.as_deref().unwrap_or_default()
        );
        cannot_run(&problem.hint(hint))
    })?;
    let work_folder = folder.join("work");
    fs::create_dir(&folder)
        .and_then(|()| link_files(&bundle::files_folder(&unpacked), &[], &work_folder))
        .map_err(attempt.failed(STARTING))?;
    let mut invocation = attempt.new_process(&executable, &work_folder);
    invocation.args(&program.arguments);
    find_libraries(&mut invocation, &work_folder, &[".".to_owned()])
        .map_err(|problem| cannot_run(&problem))?;
    Worker::spawn(invocation, folder, attempt.task_manager.guardian.as_ref()).map_err(|error| {
        match error.kind() {
            ErrorKind::NotFound => cannot_run(
                &Problem::new("the program's loader or interpreter is missing here").hint(OTHER_SYSTEM),
            ),
            _ => attempt.task_manager.failure(STARTING, &error),
        }
    })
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
