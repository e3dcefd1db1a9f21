//! What a command sees: its working directory and its variables.

use std::ffi::OsString;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{fs, io};

use launcher_model::{Command, EnvValue, Outcome, Source, TaskError};
use launcher_storage::bundle;
use tokio_util::sync::CancellationToken;
use walkdir::{DirEntry, WalkDir};

use super::output::Output;
use super::supervision::Wanted;
use super::{Attempt, STARTING};
use crate::brief::blocking_unless;
use crate::feed::Feed;

/// Only some tasks get these, and none may inherit them from a task that runs the launcher.
const OCCASIONAL_VARIABLES: [&str; 4] =
    ["LAUNCHER_ITEM", "LAUNCHER_INPUTS", "LAUNCHER_PARTITIONS", "LAUNCHER_SETUP"];

impl Attempt {
    pub(super) async fn run_command(
        &self,
        command: &Command,
        stdin: Feed,
        output: &mut Output,
        over: &CancellationToken,
    ) -> Result<(), Outcome> {
        let (script, work_folder) = (self.node.script_file(&self.stage().name), self.work_folder());
        if !self.has_folders {
            self.make_folders().await.map_err(self.failed(STARTING))?;
        }
        let mut invocation = self.invocation(command, script, &work_folder);
        self.add_task_variables(&mut invocation)?;
        let demand = self.job.demands[self.running.stage];
        let wanted = Wanted { stdout: demand.stdout.then_some(output), files: demand.takes_files() };
        self.execute(command, invocation, stdin, wanted, over).await
    }

    async fn make_folders(&self) -> io::Result<()> {
        let made = self.node.setup.lock().await.clone();
        let files = match made {
            Some(_) => self.node.setup_folder(),
            None => bundle::files_folder(&self.node.unpacked_folder()),
        };
        let link = || link_files(&files, made.as_deref().unwrap_or_default(), &self.work_folder());
        blocking_unless(!files.exists(), link)?;
        self.make_output_folder(self.job.demands[self.running.stage].partitions)
    }

    /// With all that `setup`, tasks and workers have in common. For a worker or Flink, `script` is what runs.
    pub(super) fn invocation(
        &self,
        command: &Command,
        script: PathBuf,
        work_folder: &Path,
    ) -> tokio::process::Command {
        let job = &self.job;
        let (program, arguments) = match command {
            Command::Script(_) => (job.shell.program(), vec![script]),
            Command::Program(words) => (words[0].clone().into(), words[1..].iter().map(Into::into).collect()),
            Command::Steps(_) | Command::Flink(_) => (script, Vec::new()),
        };
        let mut invocation = tokio::process::Command::new(program);
        OCCASIONAL_VARIABLES.iter().for_each(|name| _ = invocation.env_remove(name));
        invocation.args(arguments).current_dir(work_folder).envs(&job.plan.params);
        invocation.env("PWD", work_folder).env("LAUNCHER_JOB_ID", job.spec.id.as_str());
        if job.plan.setup.is_some() {
            invocation.env("LAUNCHER_SETUP", self.node.setup_folder());
        }
        invocation
    }

    fn add_task_variables(&self, invocation: &mut tokio::process::Command) -> Result<(), Outcome> {
        let (stage, running, job) = (self.stage(), self.running, &self.job);
        let demand = job.demands[running.stage];
        invocation.env("LAUNCHER_OUTPUT", self.output_folder());
        invocation.envs(demand.partitions.map(|tasks| ("LAUNCHER_PARTITIONS", tasks.to_string())));
        if self.inputs_folder().exists() {
            invocation.env("LAUNCHER_INPUTS", self.inputs_folder());
        }
        for (variable, value) in &stage.env {
            match value {
                EnvValue::Text(text) => invocation.env(variable, text),
                EnvValue::Secret { name, key } => {
                    let value = self
                        .secrets()
                        .value(name, key)
                        .map_err(|cause| Outcome::Fatal(TaskError::new(cause)))?;
                    invocation.env(variable, value)
                }
            };
        }
        invocation.env("LAUNCHER_STAGE", &stage.name);
        for (name, number) in [("TASK", running.task), ("TASKS", stage.tasks), ("ATTEMPT", running.number)] {
            invocation.env(format!("LAUNCHER_{name}"), number.to_string());
        }
        if let Source::Items(items) = &stage.source {
            invocation.env("LAUNCHER_ITEM", &items[running.task as usize]);
        }
        Ok(())
    }
}

/// Gives an attempt a tree of its own. The files are read-only links, but copies for root, whom no mode stops.
///
/// The `shared` names at the top are not copied but pointed to, since `setup` may have put many files there.
pub fn link_files(files: &Path, shared: &[OsString], work_folder: &Path) -> io::Result<()> {
    fs::create_dir_all(work_folder)?;
    shared.iter().try_for_each(|name| symlink(files.join(name), work_folder.join(name)))?;
    let is_own = |entry: &DirEntry| entry.depth() > 1 || !shared.iter().any(|name| name == entry.file_name());
    let walk = files.exists().then(|| WalkDir::new(files).min_depth(1).into_iter().filter_entry(is_own));
    for entry in walk.into_iter().flatten() {
        let entry = entry?;
        let target = work_folder.join(entry.path().strip_prefix(files).map_err(io::Error::other)?);
        if entry.file_type().is_dir() {
            fs::create_dir(target)?;
        } else if entry.file_type().is_file() && rustix::process::geteuid().is_root() {
            fs::copy(entry.path(), target)?;
        } else {
            fs::hard_link(entry.path(), target)?;
        }
    }
    Ok(())
}
