//! TaskManagers as processes of this machine.

use std::net::{Ipv4Addr, TcpListener};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use async_trait::async_trait;
use futures::stream::{self, BoxStream, StreamExt};
use launcher_model::{PoolId, limits, text};
use launcher_platform::{Instance, InstanceState, Listing, NAME_VARIABLE, Platform, StartError};
use launcher_runtime::blocking::block_in_place;
use launcher_runtime::process::role_command;
use rustix::process::{Pid, Signal, kill_process};
use serde::{Deserialize, Serialize};
use tokio::sync::broadcast::error::RecvError;
use tokio::sync::{Semaphore, broadcast};
use tokio::time::{Instant, sleep_until, timeout_at};

use crate::folder::{JobFolder, LocalSpec, is_locked, try_lock, wait_until_unlocked};

const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// A watch that has missed more starts than this lists all TaskManagers instead.
const UNHEARD_STARTS: usize = 64;
const STARTS_AT_ONCE: usize = 4;

/// Each TaskManager has a home folder. All that is known of it is kept there, so that a successor finds it.
pub struct Processes {
    folder: JobFolder,
    spec: LocalSpec,
    /// Each watch hears of a new TaskManager at once, and need not list all others for it.
    started: broadcast::Sender<Instance>,
    starts: Semaphore,
}

impl Processes {
    pub fn new(folder: JobFolder, spec: LocalSpec) -> Self {
        Self {
            folder,
            spec,
            started: broadcast::Sender::new(UNHEARD_STARTS),
            starts: Semaphore::new(STARTS_AT_ONCE),
        }
    }

    fn spawn(&self, name: &str, pool: PoolId) -> io::Result<()> {
        let home = self.folder.task_managers().join(name);
        match fs::create_dir(&home) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => return Ok(()),
            made => made?,
        }
        let log = try_lock(&home.join("log"))?.ok_or(io::ErrorKind::AlreadyExists)?;
        // Listening before the process exists lets the JobManager connect at once.
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let address = listener.local_addr()?;
        let mut command = tokio::process::Command::from(role_command("taskmanager")?);
        command.arg(&self.folder.0);
        for (name, _) in &self.spec.job_manager_env {
            command.env_remove(name);
        }
        command.envs(self.spec.task_manager_env.clone()).env(NAME_VARIABLE, name).process_group(0);
        let child = command.stdin(OwnedFd::from(listener)).stdout(log.try_clone()?).stderr(log).spawn()?;
        let note =
            ProcessNote { pid: child.id().unwrap_or_default() as i32, address: address.to_string(), pool };
        fs::write(home.join("process"), serde_json::to_vec(&note)?)?;
        if let Some(instance) = instance(home) {
            _ = self.started.send(instance);
        }
        Ok(())
    }

    pub async fn stop_all(&self) {
        let names = homes(&self.folder).filter_map(|home| Some(home.file_name()?.to_str()?.to_owned()));
        futures::future::join_all(names.map(async |name| self.stop(&name).await)).await;
    }
}

fn homes(folder: &JobFolder) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder.task_managers()).into_iter().flatten().flatten().map(|entry| entry.path())
}

#[derive(Serialize, Deserialize)]
struct ProcessNote {
    pid: i32,
    address: String,
    pool: PoolId,
}

/// Returns `None` while the note is still being written.
fn read_process(home: &Path) -> Option<ProcessNote> {
    serde_json::from_slice(&fs::read(home.join("process")).ok()?).ok()
}

/// Quotes the last warnings and errors in a TaskManager's log. One that logged none must have been killed.
fn cause_of_exit(log: &str) -> String {
    let is_routine = |line: &str| line.contains(" INFO ") || line.contains(r#""level":"INFO""#);
    let errors: Vec<_> = log.lines().filter(|line| !is_routine(line)).collect();
    if errors.is_empty() {
        return "its process was killed".to_owned();
    }
    format!("its process ended: {}", text::tail(&errors.join("\n"), limits::REASON_BYTES / 2))
}

fn instance(home: PathBuf) -> Option<Instance> {
    let ProcessNote { address, pool, .. } = read_process(&home)?;
    let state = if is_locked(&home.join("log")) {
        InstanceState::Running
    } else {
        let log = fs::read_to_string(home.join("log")).unwrap_or_default();
        InstanceState::Ended { cause: cause_of_exit(&log), exhausted: None }
    };
    Some(Instance {
        name: home.file_name()?.to_str()?.to_owned(),
        pool,
        host: None,
        address: Some(address),
        state,
    })
}

struct Watcher {
    folder: JobFolder,
    started: broadcast::Receiver<Instance>,
    /// The last news, if that was a whole list.
    last: Option<Vec<Instance>>,
    next_listing: Option<Instant>,
}

impl Watcher {
    async fn next_change(&mut self) -> Listing {
        loop {
            if let Some(due) = self.next_listing {
                match timeout_at(due, self.started.recv()).await {
                    Ok(Ok(instance)) => {
                        self.last = None;
                        return Listing::One(instance);
                    }
                    Ok(Err(RecvError::Closed)) => sleep_until(due).await,
                    Ok(Err(RecvError::Lagged(_))) | Err(_) => {}
                }
            }
            self.started = self.started.resubscribe();
            let began = Instant::now();
            let mut instances: Vec<_> = homes(&self.folder).filter_map(instance).collect();
            instances.sort_by(|a, b| a.name.cmp(&b.name));
            // The pause grows with the cost of a listing, so that hundreds of processes do not keep a core busy.
            let pause = (began.elapsed() * 20).clamp(POLL_INTERVAL, 10 * POLL_INTERVAL);
            self.next_listing = Some(Instant::now() + pause);
            if self.last.as_ref() != Some(&instances) {
                self.last = Some(instances.clone());
                return Listing::All(instances);
            }
        }
    }
}

#[async_trait]
impl Platform for Processes {
    fn watch(&self) -> BoxStream<'static, Result<Listing, String>> {
        let started = self.started.subscribe();
        let watcher = Watcher { folder: self.folder.clone(), started, last: None, next_listing: None };
        stream::unfold(watcher, async |mut watcher| Some((Ok(watcher.next_change().await), watcher))).boxed()
    }

    async fn start(&self, name: &str, pool: PoolId) -> Result<(), StartError> {
        // Each start takes a thread, and hundreds at once would only get in each other's way.
        let _turn = self.starts.acquire().await;
        block_in_place(|| self.spawn(name, pool)).map_err(|error| {
            StartError::Refused(format!("{error}; if this machine is at a limit, lower `taskmanager.count`"))
        })
    }

    async fn stop(&self, name: &str) -> Result<(), String> {
        // Its start may still wait for its turn.
        drop(self.starts.acquire_many(STARTS_AT_ONCE as u32).await);
        let home = self.folder.task_managers().join(name);
        let log = home.join("log");
        let timeout = self.spec.job.settings.kill_grace + Duration::from_secs(1);
        for signal in [Signal::TERM, Signal::KILL] {
            if is_locked(&log)
                && let Some(pid) = read_process(&home).and_then(|note| Pid::from_raw(note.pid))
            {
                _ = kill_process(pid, signal);
                wait_until_unlocked(&log, timeout).await;
            }
        }
        block_in_place(|| launcher_storage::remove_tree(&home)).map_err(|error| error.to_string())
    }
}
