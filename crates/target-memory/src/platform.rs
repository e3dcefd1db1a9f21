//! The fake platform, which runs each TaskManager as a task.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::FutureExt;
use futures::stream::{self, BoxStream, StreamExt};
use launcher_model::{Location, PoolId};
use launcher_platform::{Instance, InstanceState, Listing, Platform, StartError, TaskManagerHost};
use launcher_rpc::Listener;
use tokio::sync::broadcast;

use crate::job::{Run, TaskManager};
use crate::network::address_of;
use crate::process::Process;
use crate::{Call, Caller, Cluster};

const START_TIME: Duration = Duration::from_millis(300);
const HAND_OFF_TIMEOUT: Duration = Duration::from_secs(60);
const KILLED: &str = "its process was killed";

/// One run's TaskManagers, as one of its JobManagers reaches them.
pub struct MemoryPlatform {
    pub cluster: Arc<Cluster>,
    pub run: Arc<Run>,
    pub process: Arc<Process>,
}

#[async_trait]
impl Platform for MemoryPlatform {
    fn watch(&self) -> BoxStream<'static, Result<Listing, String>> {
        let watcher = Watcher { run: self.run.clone(), process: self.process.clone(), changes: None };
        stream::unfold(watcher, async |mut watcher| Some((Ok(watcher.next_change().await), watcher))).boxed()
    }

    async fn start(&self, name: &str, pool: PoolId) -> Result<(), StartError> {
        self.process
            .admit(Call::StartTaskManager)
            .await
            .map_err(|problem| StartError::Delayed(problem.message))?;
        if self.run.task_manager(name).is_some() {
            return Ok(());
        }
        let quota = self.cluster.state.lock().quota;
        if quota.is_some_and(|quota| self.cluster.task_managers().len() >= quota) {
            return Err(StartError::Queued("the quota is full".to_owned()));
        }
        let process = self.cluster.new_process(Caller::TaskManager(name.to_owned()));
        let listener = self.run.switch.listen(&process);
        let instance = Instance {
            name: name.to_owned(),
            pool,
            host: None,
            address: Some(address_of(listener.port)),
            state: InstanceState::Starting { obstacle: None },
        };
        let task_manager = TaskManager { instance, process: process.clone() };
        self.run.task_managers.lock().insert(name.to_owned(), task_manager);
        _ = self.run.changes.send(name.to_owned());
        tokio::spawn(live(self.cluster.clone(), self.run.clone(), name.to_owned(), process, listener));
        Ok(())
    }

    async fn stop(&self, name: &str) -> Result<(), String> {
        self.process.admit(Call::StopTaskManager).await.map_err(|problem| problem.message)?;
        if let Some(task_manager) = self.run.task_managers.lock().remove(name) {
            task_manager.process.kill();
            _ = self.run.changes.send(name.to_owned());
        }
        Ok(())
    }
}

struct Watcher {
    run: Arc<Run>,
    process: Arc<Process>,
    /// It is `None` before the first list.
    changes: Option<broadcast::Receiver<String>>,
}

impl Watcher {
    async fn next_change(&mut self) -> Listing {
        let changed = match &mut self.changes {
            Some(changes) => changes.recv().await.ok(),
            None => None,
        };
        self.process.reachable().await;
        let all = self.run.task_managers.lock();
        let Some(name) = changed else {
            self.changes = Some(self.run.changes.subscribe());
            return Listing::All(all.values().map(|task_manager| task_manager.instance.clone()).collect());
        };
        match all.get(&name) {
            Some(task_manager) => Listing::One(task_manager.instance.clone()),
            None => Listing::Gone(name),
        }
    }
}

/// Runs one TaskManager, and keeps its listed state up to date.
async fn live(cluster: Arc<Cluster>, run: Arc<Run>, name: String, process: Arc<Process>, listener: Listener) {
    let host = TaskManagerHost {
        name: name.clone(),
        network: run.network_of(&process),
        stores: run.stores_of(&process),
        work_folder: run.folder.join(&name),
        secrets_folder: Location::Disk(cluster.secrets_folder()),
        heartbeat_timeout: run.spec.settings.heartbeat_timeout,
        orphan_timeout: run.spec.settings.orphan_timeout,
        hand_off_timeout: HAND_OFF_TIMEOUT,
        needs_guardian: false,
        cgroup: None,
        granted_memory: None,
        own_ip: None,
        node: Default::default(),
    };
    tokio::time::sleep(START_TIME).await;
    set_state(&run, &name, InstanceState::Running);
    let stop = async {
        process.told_to_stop.cancelled().await;
        let state = if process.dead.is_cancelled() {
            InstanceState::Ended { cause: KILLED.to_owned(), exhausted: None }
        } else {
            InstanceState::Leaving { cause: "it was evicted".to_owned() }
        };
        set_state(&run, &name, state);
    };
    // To the others a kill is abrupt, since the process can reach nothing from then on. It still ends its own tasks.
    let cause = match cluster.servers.task_manager(host, listener, stop.boxed()).await {
        Ok(()) => KILLED.to_owned(),
        Err(error) => format!("its process ended: {error:#}"),
    };
    process.kill();
    set_state(&run, &name, InstanceState::Ended { cause, exhausted: None });
}

fn set_state(run: &Run, name: &str, state: InstanceState) {
    if let Some(task_manager) = run.task_managers.lock().get_mut(name) {
        task_manager.instance.state = state;
        _ = run.changes.send(name.to_owned());
    }
}
