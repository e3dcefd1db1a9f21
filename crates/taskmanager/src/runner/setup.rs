//! The job's `setup`, which runs once on each TaskManager.

use std::ffi::OsString;
use std::path::Path;
use std::pin::pin;
use std::{fs, io};

use launcher_model::{Command, Outcome};
use launcher_runtime::blocking::block_in_place;
use launcher_storage::{bundle, remove_tree};

use super::command::{process_for, variables};
use crate::attempt::{STARTING, not_the_items, with_timeout};
use crate::brief::blocking_unless;
use crate::feed::Feed;
use crate::supervision::{Wanted, execute};
use crate::{Attempt, link_files};

#[derive(Default)]
pub struct Setup {
    /// Once it has succeeded here, these are the names that it made in its folder.
    made: tokio::sync::Mutex<Option<Vec<OsString>>>,
}

impl Setup {
    /// The first attempt runs `setup`, and the others wait for that. If it fails, the next attempt tries it afresh.
    pub async fn run_once(&self, attempt: &Attempt) -> Result<(), Outcome> {
        let Some(command) = &attempt.plan().setup else { return Ok(()) };
        let mut made = attempt.killed.run_until_cancelled(self.made.lock()).await.ok_or(Outcome::Aborted)?;
        if made.is_none() {
            *made = Some(Box::pin(run(attempt, command)).await?);
        }
        Ok(())
    }

    /// Makes a working directory with the job's `files`, and all that `setup` has added.
    pub async fn fill_work_folder(&self, attempt: &Attempt, work_folder: &Path) -> io::Result<()> {
        let made = self.made.lock().await.clone();
        let files = match made {
            Some(_) => attempt.task_manager.setup_folder(),
            None => bundle::files_folder(&attempt.task_manager.unpacked_folder()),
        };
        let link = || link_files(&files, made.as_deref().unwrap_or_default(), work_folder);
        blocking_unless(!files.exists(), link)
    }
}

/// Returns the names that it added to its working directory. If it fails, so does the attempt that runs it.
async fn run(attempt: &Attempt, command: &Command) -> Result<Vec<OsString>, Outcome> {
    match run_setup(attempt, command).await {
        Err(Outcome::Failed(mut error)) => {
            error.cause = format!("{STARTING}, since `setup` {}", error.cause);
            Err(Outcome::Failed(not_the_items(error)))
        }
        other => other,
    }
}

async fn run_setup(attempt: &Attempt, command: &Command) -> Result<Vec<OsString>, Outcome> {
    let folder = attempt.task_manager.setup_folder();
    // The parent is cleared too, because the script's prelude leaves its notes of failures there.
    let home = folder.parent().unwrap_or(&folder);
    let shipped = bundle::files_folder(&attempt.task_manager.unpacked_folder());
    block_in_place(|| remove_tree(home).and_then(|()| link_files(&shipped, &[], &folder)))
        .map_err(attempt.failed(STARTING))?;
    let mut process = process_for(attempt, command, &attempt.task_manager.setup_script(), &folder);
    variables::add_env(attempt, &attempt.plan().setup_env, &mut process)?;
    attempt.log(vec![format!("[launcher: `setup` starts on {}]", attempt.task_manager.host.name)]).await;
    attempt.task_manager.report_waiting_for("`setup`").await;
    let cancel = attempt.killed.child_token();
    let work = pin!(execute(attempt, command, process, Feed::default(), Wanted::default(), &cancel));
    let limit = attempt.assignment.spec.settings.setup_timeout;
    let ended = with_timeout("setup.timeout", Some(limit), &cancel, work).await;
    attempt.task_manager.end_waiting().await;
    ended?;
    attempt.log(vec!["[launcher: `setup` has finished]".to_owned()]).await;
    let mut names = names_in(&folder).map_err(attempt.failed("lost its folder"))?;
    names.retain(|name| !shipped.join(name).exists());
    Ok(names)
}

fn names_in(folder: &Path) -> io::Result<Vec<OsString>> {
    fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name())).collect()
}
