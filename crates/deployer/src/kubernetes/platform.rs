use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;

use async_trait::async_trait;
use futures::stream::{BoxStream, StreamExt};
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::runtime::watcher::{self, Event};
use launcher_jobmanager::{Instance, Platform, StartError};
use launcher_model::{JobId, PoolId};
use tokio::sync::Semaphore;

use super::api::{CALLS_AT_ONCE, Cluster};
use super::custom::TASK_MANAGER;
use super::objects::{Names, named};
use super::room::Need;
use super::{diagnosis, pods};

/// TaskManagers as pods.
pub struct PodPlatform {
    cluster: Cluster,
    id: JobId,
    /// One for each pool.
    templates: Vec<Pod>,
    calls: Semaphore,
    need: Arc<Need>,
}

impl PodPlatform {
    pub fn new(cluster: Cluster, id: JobId, templates: Vec<Pod>, need: Arc<Need>) -> Self {
        Self { cluster, id, templates, calls: Semaphore::new(CALLS_AT_ONCE), need }
    }
}

fn instance(pod: &Pod) -> Instance {
    let ip = pod.status.as_ref().and_then(|status| status.pod_ip.as_ref()?.parse().ok());
    Instance {
        name: pod.name_any(),
        host: pod.spec.as_ref().and_then(|spec| spec.node_name.clone()),
        address: ip.map(|ip| SocketAddr::new(ip, pods::TASK_MANAGER_PORT).to_string()),
        state: diagnosis::instance_state(pod),
    }
}

/// The pods as last seen. A list that follows a gap replaces it whole, so a deletion in the gap shows.
#[derive(Default)]
struct View {
    current: BTreeMap<String, Instance>,
    relisted: BTreeMap<String, Instance>,
}

impl View {
    fn apply(&mut self, event: Event<Pod>) -> Option<Vec<Instance>> {
        let is_whole = !matches!(event, Event::Init | Event::InitApply(_));
        match event {
            Event::Init => self.relisted.clear(),
            Event::InitApply(pod) => _ = self.relisted.insert(pod.name_any(), instance(&pod)),
            Event::InitDone => self.current = std::mem::take(&mut self.relisted),
            Event::Apply(pod) => _ = self.current.insert(pod.name_any(), instance(&pod)),
            Event::Delete(pod) => _ = self.current.remove(&pod.name_any()),
        }
        is_whole.then(|| self.current.values().cloned().collect())
    }
}

#[async_trait]
impl Platform for PodPlatform {
    fn watch(&self) -> BoxStream<'static, Vec<Instance>> {
        let labels = Names(&self.id).selector(&TASK_MANAGER).label_selector.unwrap_or_default();
        let mut view = View::default();
        let need = self.need.clone();
        let events =
            self.cluster.watch::<Pod>(watcher::Config::default().labels(&labels)).inspect(move |event| {
                if let Ok(Event::Apply(pod) | Event::InitApply(pod)) = event {
                    need.note_task_manager(pod);
                }
            });
        events
            .filter_map(move |event| std::future::ready(event.ok().and_then(|event| view.apply(event))))
            .boxed()
    }

    async fn start(&self, name: &str, pool: PoolId) -> Result<(), StartError> {
        let _permit = self.calls.acquire().await;
        let Err(error) = self.cluster.create(&named(&self.templates[pool], name.to_owned())).await else {
            return Ok(());
        };
        if error.is_transient() || error.code == Some(409) || error.problem.message.contains("exceeded quota")
        {
            // Without the pod's name, the reason stays the same from one pod to the next.
            let message = error.problem.message;
            let quota = message
                .split_once("exceeded quota")
                .map(|(_, figures)| format!("the namespace's quota is full{figures}"));
            if quota.is_some() {
                self.need.note_refusal();
            }
            return Err(StartError::Delayed(quota.unwrap_or(message)));
        }
        Err(StartError::Refused(error.problem.to_reason()))
    }

    async fn stop(&self, name: &str) -> Result<(), String> {
        let _permit = self.calls.acquire().await;
        self.cluster.delete::<Pod>(name).await.map_err(|error| error.problem.to_reason())
    }
}
