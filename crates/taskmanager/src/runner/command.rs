//! The runner of a job file's `run`: a process for each attempt, with a working directory and variables of its own.

mod interactive;
mod parent_files;
pub(super) mod variables;

use std::io;
use std::path::Path;

use async_trait::async_trait;
use launcher_model::{Command, InputGuard, Outcome, Reading, Stage};
use tokio_util::sync::CancellationToken;

use self::parent_files::ParentFiles;
use super::Runner;
use super::setup::Setup;
use crate::attempt::STARTING;
use crate::supervision::{self, Wanted};
use crate::{Attempt, Feed, Output};

#[derive(Default)]
pub struct CommandRunner {
    setup: Setup,
}

#[async_trait]
impl Runner for CommandRunner {
    fn runs(&self, command: Option<&Command>) -> bool {
        matches!(command, Some(Command::Script(_) | Command::Argv(_)))
    }

    async fn prepare(&self, attempt: &Attempt) -> Result<(), Outcome> {
        self.setup.run_once(attempt).await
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
        let parent_files = match attempt.stage().input_guard {
            Some(InputGuard::ParentFiles) => Some(ParentFiles::watch(attempt)?),
            Some(InputGuard::Stdin) | None => None,
        };
        supervision::execute(attempt, command, process, input, wanted, cancel).await?;
        if let Some(parent_files) = parent_files {
            parent_files.check_all_were_opened()?;
        }
        Ok(output)
    }
}

impl CommandRunner {
    async fn make_folders(&self, attempt: &Attempt) -> io::Result<()> {
        self.setup.fill_work_folder(attempt, &attempt.work_folder()).await?;
        attempt.make_output_folder(attempt.assignment.demands[attempt.running.stage].partitions)
    }
}

/// An `optional` glob of `each` can match nothing. A stage with parents still has their data to work on.
fn has_no_files_to_work_on(stage: &Stage) -> bool {
    let Some(source) = stage.source.files() else { return false };
    matches!(source.reading, Reading::Whole { .. }) && source.files.is_empty() && stage.inputs.is_empty()
}

/// `script` is the file that holds the command, if that is a script.
pub(super) fn process_for(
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
