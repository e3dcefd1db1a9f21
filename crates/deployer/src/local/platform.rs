use std::net::{Ipv4Addr, TcpListener};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fs, io};

use async_trait::async_trait;
use futures::stream::{self, BoxStream, StreamExt};
use launcher_jobmanager::{Instance, InstanceState, Platform, StartError};
use launcher_model::{PoolId, limits, text};
use launcher_runtime::blocking::block_in_place;
use launcher_runtime::process::role_command;
use rustix::process::{Pid, Signal, kill_process};
use tokio::sync::Notify;

use super::folder::{JobFolder, LocalSpec, hold, is_held, wait_until_free};
use crate::roles;

const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// TaskManagers as processes. All that is known of them is in their folders, for a successor to find.
pub struct Processes {
    folder: JobFolder,
    spec: LocalSpec,
    started: Arc<Notify>,
}

impl Processes {
    pub fn new(folder: JobFolder, spec: LocalSpec) -> Self {
        Self { folder, spec, started: Arc::default() }
    }

    fn spawn(&self, name: &str) -> io::Result<()> {
        let home = self.folder.task_managers().join(name);
        fs::create_dir(&home)?;
        let log = hold(&home.join("log"))?.ok_or(io::ErrorKind::AlreadyExists)?;
        // Listening before the process exists lets the JobManager connect at once.
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let address = listener.local_addr()?;
        let mut command = tokio::process::Command::from(role_command("taskmanager")?);
        command.arg("--credentials").arg(self.folder.runtime()).arg("--work").arg(home.join("work"));
        command
            .arg("--secrets")
            .arg(&self.spec.secrets)
            .args(roles::timeout_arguments(&self.spec.job.settings));
        for (name, _) in &self.spec.job_manager_env {
            command.env_remove(name);
        }
        command.envs(self.spec.task_manager_env.clone()).env(roles::NAME_VARIABLE, name).process_group(0);
        let child = command.stdin(OwnedFd::from(listener)).stdout(log.try_clone()?).stderr(log).spawn()?;
        fs::write(home.join("process"), format!("{} {address}\n", child.id().unwrap_or_default()))
    }

    pub async fn stop_all(&self) {
        let names = homes(&self.folder).filter_map(|home| Some(home.file_name()?.to_str()?.to_owned()));
        futures::future::join_all(names.map(async |name| self.stop(&name).await)).await;
    }
}

fn homes(folder: &JobFolder) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder.task_managers()).into_iter().flatten().flatten().map(|entry| entry.path())
}

fn read_process(home: &Path) -> Option<(Pid, String)> {
    let note = fs::read_to_string(home.join("process")).ok()?;
    let (pid, address) = note.strip_suffix('\n')?.split_once(' ')?;
    Some((Pid::from_raw(pid.parse().ok()?)?, address.to_owned()))
}

fn instance(home: PathBuf) -> Option<Instance> {
    let (_, address) = read_process(&home)?;
    let state = if is_held(&home.join("log")) {
        InstanceState::Running
    } else {
        let log = fs::read_to_string(home.join("log")).unwrap_or_default();
        let complaints: Vec<_> = log.lines().filter(|line| !line.contains(" INFO ")).collect();
        let cause = match complaints.is_empty() {
            true => "its process was killed".to_owned(),
            false => {
                format!("its process ended: {}", text::tail(&complaints.join("\n"), limits::REASON_BYTES / 2))
            }
        };
        InstanceState::Ended { cause, exhausted: None }
    };
    Some(Instance { name: home.file_name()?.to_str()?.to_owned(), host: None, address: Some(address), state })
}

#[async_trait]
impl Platform for Processes {
    fn watch(&self) -> BoxStream<'static, Result<Vec<Instance>, String>> {
        let state = (self.folder.clone(), self.started.clone(), None);
        let changes = stream::unfold(state, async |(folder, started, last)| {
            loop {
                let began = Instant::now();
                let mut instances: Vec<_> = homes(&folder).filter_map(instance).collect();
                instances.sort_by(|a, b| a.name.cmp(&b.name));
                if last.as_ref() != Some(&instances) {
                    return Some((instances.clone(), (folder, started, Some(instances))));
                }
                // With hundreds of processes, looking must still take a small share of the time.
                let pause = (began.elapsed() * 20).clamp(POLL_INTERVAL, 10 * POLL_INTERVAL);
                _ = tokio::time::timeout(pause, started.notified()).await;
            }
        });
        changes.map(Ok).boxed()
    }

    async fn start(&self, name: &str, _: PoolId) -> Result<(), StartError> {
        let spawned = block_in_place(|| self.spawn(name));
        self.started.notify_one();
        spawned.map_err(|error| {
            StartError::Refused(format!("{error}; if this machine is at a limit, lower `taskmanager.count`"))
        })
    }

    async fn stop(&self, name: &str) -> Result<(), String> {
        let home = self.folder.task_managers().join(name);
        let (log, timeout) = (home.join("log"), self.spec.job.settings.kill_grace + Duration::from_secs(1));
        for signal in [Signal::TERM, Signal::KILL] {
            if let Some((pid, _)) = read_process(&home).filter(|_| is_held(&log)) {
                _ = kill_process(pid, signal);
                wait_until_free(&log, timeout).await;
            }
        }
        block_in_place(|| launcher_storage::remove_tree(&home)).map_err(|error| error.to_string())
    }
}
