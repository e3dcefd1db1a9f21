//! The job's `setup`. The first task on a TaskManager runs it, and the others wait for that.

use std::ffi::OsString;
use std::pin::pin;
use std::{fs, io};

use launcher_model::{Command, Outcome};
use launcher_runtime::blocking::block_in_place;
use launcher_storage::{bundle, remove_tree};

use super::command::link_files;
use super::supervision::Wanted;
use super::{Attempt, STARTING, within};
use crate::feed::Feed;

impl Attempt {
    /// If it fails, so does this attempt, and the next one here tries it afresh.
    pub(super) async fn await_setup(&self) -> Result<(), Outcome> {
        let Some(command) = &self.job.plan.setup else { return Ok(()) };
        let mut made =
            self.killed.run_until_cancelled(self.node.setup.lock()).await.ok_or(Outcome::Aborted)?;
        if made.is_none() {
            *made = Some(self.run_setup(command).await.map_err(|outcome| match outcome {
                Outcome::Failed(mut error) => {
                    error.cause = format!("{STARTING}, since `setup` {}", error.cause);
                    Outcome::Failed(error)
                }
                other => other,
            })?);
        }
        Ok(())
    }

    /// Returns the names that it added to its working directory.
    async fn run_setup(&self, command: &Command) -> Result<Vec<OsString>, Outcome> {
        let folder = self.node.setup_folder();
        // What surrounds a working directory is the shell's to use.
        let home = folder.parent().unwrap_or(&folder);
        let shipped = bundle::files_folder(&self.node.unpacked_folder());
        block_in_place(|| remove_tree(home).and_then(|()| link_files(&shipped, &[], &folder)))
            .map_err(self.failed(STARTING))?;
        self.log(vec![format!("[launcher: `setup` starts on {}]", self.node.options.name)]).await;
        self.node.say_waiting_for("`setup`").await;
        let over = self.killed.child_token();
        let work = self.execute(
            command,
            self.invocation(command, self.node.setup_script(), &folder),
            Feed::default(),
            Wanted::default(),
            &over,
        );
        let ended = within("setup.timeout", self.job.spec.settings.setup_timeout, &over, pin!(work)).await;
        self.node.end_waiting().await;
        ended?;
        self.log(vec!["[launcher: `setup` has finished]".to_owned()]).await;
        let names = fs::read_dir(&folder)
            .and_then(|entries| entries.map(|entry| Ok(entry?.file_name())).collect::<io::Result<Vec<_>>>());
        let mut names = names.map_err(self.failed("lost its folder"))?;
        names.retain(|name| !shipped.join(name).exists());
        Ok(names)
    }
}
