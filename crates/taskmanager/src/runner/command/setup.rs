//! The job's `setup`, which runs once on each TaskManager.

use std::ffi::OsString;
use std::pin::pin;
use std::{fs, io};

use launcher_model::{Command, Outcome};
use launcher_runtime::blocking::block_in_place;
use launcher_storage::{bundle, remove_tree};

use crate::attempt::{STARTING, within};
use crate::feed::Feed;
use crate::supervision::{Wanted, execute};
use crate::{Attempt, link_files};

/// Returns the names that it added to its working directory. If it fails, so does the attempt that runs it.
pub async fn run(attempt: &Attempt, command: &Command) -> Result<Vec<OsString>, Outcome> {
    match run_setup(attempt, command).await {
        Err(Outcome::Failed(mut error)) => {
            error.cause = format!("{STARTING}, since `setup` {}", error.cause);
            Err(Outcome::Failed(error))
        }
        other => other,
    }
}

async fn run_setup(attempt: &Attempt, command: &Command) -> Result<Vec<OsString>, Outcome> {
    let folder = attempt.node.setup_folder();
    // What surrounds a working directory is the shell's to use.
    let home = folder.parent().unwrap_or(&folder);
    let shipped = bundle::files_folder(&attempt.node.unpacked_folder());
    block_in_place(|| remove_tree(home).and_then(|()| link_files(&shipped, &[], &folder)))
        .map_err(attempt.failed(STARTING))?;
    attempt.log(vec![format!("[launcher: `setup` starts on {}]", attempt.node.host.name)]).await;
    attempt.node.say_waiting_for("`setup`").await;
    let over = attempt.killed.child_token();
    let work = execute(
        attempt,
        command,
        super::process_for(attempt, command, &attempt.node.setup_script(), &folder),
        Feed::default(),
        Wanted::default(),
        &over,
    );
    let ended =
        within("setup.timeout", Some(attempt.job.spec.settings.setup_timeout), &over, pin!(work)).await;
    attempt.node.end_waiting().await;
    ended?;
    attempt.log(vec!["[launcher: `setup` has finished]".to_owned()]).await;
    let names = fs::read_dir(&folder)
        .and_then(|entries| entries.map(|entry| Ok(entry?.file_name())).collect::<io::Result<Vec<_>>>());
    let mut names = names.map_err(attempt.failed("lost its folder"))?;
    names.retain(|name| !shipped.join(name).exists());
    Ok(names)
}
