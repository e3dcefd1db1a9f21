//! Starting a worker, which runs the program's `main` up to this job.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::pin::pin;

use launcher_model::{Outcome, Problem, Program, TaskError};
use launcher_program::{
    Connection, Receiver, Setback, check_platform, find_libraries, first_difference, outline,
};
use launcher_protocol::{Message, unexpected};
use launcher_runtime::blocking::block_in_place;
use launcher_storage::bundle;

use super::task::{Trouble, attend};
use super::worker::Worker;
use crate::attempt::{STARTING, within};
use crate::{Attempt, link_files};

const CLIENT_ONLY: &str =
    "`main` runs again on each TaskManager, so put what only the client can do or know in `on_client`";
const OTHER_SYSTEM: &str =
    "if it was built for another system, link it statically or ship its libraries with `-C`";

pub async fn start_worker(attempt: &Attempt, program: &Program) -> Result<Worker, Outcome> {
    let worker = block_in_place(|| spawn_worker(attempt, program))?;
    attempt.node.say_waiting_for("the program's `main` to reach its job").await;
    let (over, mut has_spoken) = (attempt.killed.child_token(), false);
    let talk = async |connection: &Connection| {
        connection.greet(program.entry.as_deref(), Some(program.request)).await?;
        has_spoken = true;
        Ok::<_, Trouble>(lead_to_job(attempt, program, connection).await?)
    };
    let limit = Some(attempt.job.spec.settings.setup_timeout);
    let started = within("setup.timeout", limit, &over, pin!(attend(attempt, worker, &over, talk))).await;
    attempt.node.end_waiting().await;
    started.map(|(worker, ())| worker).map_err(|outcome| match outcome {
        Outcome::Failed(error) => {
            let hint = if has_spoken { CLIENT_ONLY } else { OTHER_SYSTEM };
            let cause =
                format!("{STARTING}, since the program {} before it reached its job; {hint}", error.cause);
            Outcome::Failed(TaskError { cause, ..error })
        }
        other => other,
    })
}

fn spawn_worker(attempt: &Attempt, program: &Program) -> Result<Worker, Outcome> {
    let (unpacked, folder) =
        (attempt.node.unpacked_folder(), attempt.node.worker_folder(attempt.running.attempt));
    let executable = bundle::executable(&unpacked, &program.file_name);
    check_platform(&executable).map_err(|problem| {
        let hint = format!(
            "{}, and name that file in `program.worker-file`",
            problem.hint.as_deref().unwrap_or_default()
        );
        refusal(&problem.hint(hint))
    })?;
    let work_folder = folder.join("work");
    fs::create_dir(&folder)
        .and_then(|()| link_files(&bundle::files_folder(&unpacked), &[], &work_folder))
        .map_err(attempt.failed(STARTING))?;
    let mut invocation = attempt.new_process(&executable, &work_folder);
    invocation.args(&program.arguments);
    find_libraries(&mut invocation, &work_folder, &[".".to_owned()]).map_err(|problem| refusal(&problem))?;
    Worker::spawn(invocation, folder, attempt.node.guardian.as_ref()).map_err(|error| match error.kind() {
        ErrorKind::NotFound => {
            refusal(&Problem::new("the program's loader or interpreter is missing here").hint(OTHER_SYSTEM))
        }
        _ => attempt.node.failure(STARTING, &error),
    })
}

/// Gives the program what it computed on the client, until it asks for the job.
async fn lead_to_job(attempt: &Attempt, program: &Program, connection: &Connection) -> Result<(), Setback> {
    let differs = |detail: String| {
        let message = format!("the program's graph differs between the client and this worker: {detail}");
        Setback::Refused(Problem::new(message).hint(CLIENT_ONLY))
    };
    loop {
        let id = match connection.receive(Receiver::message).await? {
            Message::Recall { id } => id,
            Message::Execute(request) => {
                return first_difference(&program.outline, &outline(&request, true))
                    .map_or(Ok(()), |[there, here]| Err(differs(format!("{there} there, but {here} here"))));
            }
            other => return Err(unexpected(&other).into()),
        };
        let Ok(mut value) = File::open(bundle::value(&attempt.node.unpacked_folder(), id)) else {
            return Err(differs("here it uses more values or jobs before this one".to_owned()));
        };
        connection
            .send(move |sender| io::copy(&mut value, sender).and_then(|_| sender.send(&Message::End)))
            .await?;
    }
}

pub fn refusal(problem: &Problem) -> Outcome {
    Outcome::Fatal(TaskError::new(format!("cannot run: {}", problem.to_reason())))
}
