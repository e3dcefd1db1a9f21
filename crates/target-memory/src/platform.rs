//! The fake platform, which runs each TaskManager as a task.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::FutureExt;
use futures::stream::{self, BoxStream, StreamExt};
use launcher_model::{Location, PoolId};
use launcher_platform::{Instance, InstanceState, Platform, Servers, StartError, TaskManagerHost};
use launcher_rpc::Listener;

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
    fn watch(&self) -> BoxStream<'static, Result<Vec<Instance>, String>> {
        let mut changes = self.run.task_managers.subscribe();
        changes.mark_changed();
        let listings = stream::unfold((changes, self.process.clone()), async |(mut changes, process)| {
            changes.changed().await.ok()?;
            process.reachable().await;
            let instances = changes
                .borrow_and_update()
                .values()
                .map(|task_manager| task_manager.instance.clone())
                .collect();
            Some((Ok(instances), (changes, process)))
        });
        listings.boxed()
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
        self.run.task_managers.send_modify(|all| _ = all.insert(name.to_owned(), task_manager));
        tokio::spawn(live(
            self.cluster.servers.clone(),
            self.run.clone(),
            name.to_owned(),
            process,
            listener,
        ));
        Ok(())
    }

    async fn stop(&self, name: &str) -> Result<(), String> {
        self.process.admit(Call::StopTaskManager).await.map_err(|problem| problem.message)?;
        self.run.task_managers.send_modify(|all| {
            if let Some(task_manager) = all.remove(name) {
                task_manager.process.kill();
            }
        });
        Ok(())
    }
}

/// Runs one TaskManager, and keeps its listed state up to date.
async fn live(
    servers: Arc<dyn Servers>,
    run: Arc<Run>,
    name: String,
    process: Arc<Process>,
    listener: Listener,
) {
    let host = TaskManagerHost {
        name: name.clone(),
        network: run.network_of(&process),
        stores: run.stores_of(&process),
        work_folder: run.folder.join(&name),
        secrets_folder: Location::Disk(run.folder.join("secrets")),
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
    let cause = match servers.task_manager(host, listener, stop.boxed()).await {
        Ok(()) => KILLED.to_owned(),
        Err(error) => format!("its process ended: {error:#}"),
    };
    process.kill();
    set_state(&run, &name, InstanceState::Ended { cause, exhausted: None });
}

fn set_state(run: &Run, name: &str, state: InstanceState) {
    run.task_managers.send_modify(|all| {
        if let Some(task_manager) = all.get_mut(name) {
            task_manager.instance.state = state;
        }
    });
}
