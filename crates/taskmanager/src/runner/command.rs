//! The runner of a job file's `run`: a process for each attempt, with a working directory and variables of its own.

mod interactive;
mod setup;
mod variables;

use std::ffi::OsString;
use std::io;
use std::path::Path;

use async_trait::async_trait;
use launcher_model::{Command, Outcome, Reading, Stage};
use launcher_storage::bundle;
use tokio_util::sync::CancellationToken;

use super::Runner;
use crate::attempt::STARTING;
use crate::brief::blocking_unless;
use crate::supervision::{self, Wanted};
use crate::{Attempt, Feed, Output, link_files};

#[derive(Default)]
pub struct CommandRunner {
    /// Once the job's `setup` has succeeded here, these are the names that it made in its folder.
    made_by_setup: tokio::sync::Mutex<Option<Vec<OsString>>>,
}

#[async_trait]
impl Runner for CommandRunner {
    fn runs(&self, command: Option<&Command>) -> bool {
        matches!(command, Some(Command::Script(_) | Command::Argv(_)))
    }

    /// The first attempt runs `setup`, and the others wait for that. If it fails, the next attempt tries it afresh.
    async fn prepare(&self, attempt: &Attempt) -> Result<(), Outcome> {
        let Some(command) = &attempt.assignment.plan.setup else { return Ok(()) };
        let locked = attempt.killed.run_until_cancelled(self.made_by_setup.lock()).await;
        let mut made = locked.ok_or(Outcome::Aborted)?;
        if made.is_none() {
            *made = Some(Box::pin(setup::run(attempt, command)).await?);
        }
        Ok(())
    }

    async fn run(
        &self,
        attempt: &Attempt,
        input: Feed,
        mut output: Output,
        cancel: &CancellationToken,
    ) -> Result<Output, Outcome> {
        let command = attempt.stage().command.as_ref().expect("it runs only stages with a command");
        if has_no_files_to_work_on(attempt.stage()) {
            return Ok(output);
        }
        if !attempt.has_folders {
            self.make_folders(attempt).await.map_err(attempt.failed(STARTING))?;
        }
        let script = attempt.task_manager.script_file(&attempt.stage().name);
        let mut process = process_for(attempt, command, &script, &attempt.work_folder());
        variables::add_for_task(attempt, &mut process)?;
        if attempt.inspection().is_some_and(|inspection| inspection.opens_shell) {
            interactive::open_shell(attempt, process, input, cancel)
                .await
                .map_err(attempt.failed(STARTING))?;
            return Ok(output);
        }
        let demand = attempt.assignment.demands[attempt.running.stage];
        let wanted = Wanted { stdout: demand.stdout.then_some(&mut output), files: demand.takes_files() };
        supervision::execute(attempt, command, process, input, wanted, cancel).await?;
        Ok(output)
    }
}

impl CommandRunner {
    async fn make_folders(&self, attempt: &Attempt) -> io::Result<()> {
        let made = self.made_by_setup.lock().await.clone();
        let files = match made {
            Some(_) => attempt.task_manager.setup_folder(),
            None => bundle::files_folder(&attempt.task_manager.unpacked_folder()),
        };
        let link = || link_files(&files, made.as_deref().unwrap_or_default(), &attempt.work_folder());
        blocking_unless(!files.exists(), link)?;
        attempt.make_output_folder(attempt.assignment.demands[attempt.running.stage].partitions)
    }
}

/// An `optional` glob of `each` can match nothing. A stage with parents still has their data to work on.
fn has_no_files_to_work_on(stage: &Stage) -> bool {
    let Some(source) = stage.source.files() else { return false };
    matches!(source.reading, Reading::Whole { .. }) && source.files.is_empty() && stage.inputs.is_empty()
}

/// `script` is the file that holds the command, if that is a script.
fn process_for(
    attempt: &Attempt,
    command: &Command,
    script: &Path,
    work_folder: &Path,
) -> tokio::process::Command {
    if let Command::Argv(words) = command {
        let mut process = attempt.new_process(Path::new(&words[0]), work_folder);
        process.args(&words[1..]);
        return process;
    }
    let mut process = attempt.new_process(&attempt.assignment.shell.program(), work_folder);
    process.arg(script);
    process
}
