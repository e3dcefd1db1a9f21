//! TaskManagers as pods: creating, watching and deleting them.

use std::collections::{BTreeMap, HashMap};
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use async_trait::async_trait;
use futures::stream::{self, BoxStream, StreamExt};
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::runtime::watcher::{self, Event};
use launcher_model::{JobId, PoolId};
use launcher_platform::{Instance, Platform, StartError};
use tokio::sync::Semaphore;
use tokio_stream::StreamMap;

use crate::api::{CALLS_AT_ONCE, Cluster, Refusal};
use crate::custom::TASK_MANAGER;
use crate::diagnosis;
use crate::in_cluster::inquiry::Inquirer;
use crate::names::{Names, POOL_LABEL, TASK_MANAGER_PORT};
use crate::objects::named;
use crate::room::Shortage;

pub struct PodPlatform {
    cluster: Cluster,
    id: JobId,
    /// Each pool has one template.
    templates: Vec<Pod>,
    calls: Semaphore,
    shortage: Arc<Shortage>,
    inquirer: Arc<Inquirer>,
}

impl PodPlatform {
    pub fn new(
        cluster: Cluster,
        id: JobId,
        templates: Vec<Pod>,
        shortage: Arc<Shortage>,
        inquirer: Inquirer,
    ) -> Self {
        Self {
            cluster,
            id,
            templates,
            calls: Semaphore::new(CALLS_AT_ONCE),
            shortage,
            inquirer: Arc::new(inquirer),
        }
    }
}

fn address(ip: IpAddr) -> String {
    SocketAddr::new(ip, TASK_MANAGER_PORT).to_string()
}

/// Returns `None` for a watch that has merely expired or broken off, which is routine.
fn explain(error: &watcher::Error) -> Option<String> {
    let (verb, cause) = match error {
        watcher::Error::InitialListFailed(cause) => ("list", cause),
        watcher::Error::WatchStartFailed(cause) => ("watch", cause),
        watcher::Error::WatchError(status) if matches!(status.code, 401 | 403) => {
            return Some(format!("the JobManager cannot watch pods: {}", status.message));
        }
        _ => return None,
    };
    let cause = match cause {
        kube::Error::Api(status) => status.message.clone(),
        other => launcher_rpc::describe(other),
    };
    Some(format!("the JobManager cannot {verb} pods: {cause}"))
}

/// Keeps the pods as last seen. After a gap in the watch, a new list replaces them all, so no deletion is missed.
struct PodWatch {
    events: BoxStream<'static, Result<Event<Pod>, watcher::Error>>,
    current: BTreeMap<String, Instance>,
    /// A new list is collected here until it is complete.
    relisted: Option<BTreeMap<String, Instance>>,
    shortage: Arc<Shortage>,
    inquirer: Arc<Inquirer>,
    inquiries: StreamMap<String, BoxStream<'static, Option<IpAddr>>>,
    /// Each pod that was asked for its IP, with the answer if one came.
    answers: HashMap<String, Option<IpAddr>>,
}

impl PodWatch {
    async fn changed(&mut self) -> Option<Result<Vec<Instance>, String>> {
        loop {
            tokio::select! {
                event = self.events.next() => match event? {
                    Ok(event) => self.apply(event),
                    Err(error) => match explain(&error) {
                        Some(cause) => return Some(Err(cause)),
                        None => continue,
                    },
                },
                Some((name, ip)) = self.inquiries.next() => {
                    self.answers.insert(name, ip);
                }
            }
            if self.relisted.is_none() {
                return Some(Ok(self.instances()));
            }
        }
    }

    /// A pod whose status has no IP yet gets the one that it has told us itself.
    fn instances(&self) -> Vec<Instance> {
        let mut instances: Vec<_> = self.current.values().cloned().collect();
        for instance in &mut instances {
            if instance.address.is_none()
                && let Some(&Some(ip)) = self.answers.get(&instance.name)
            {
                instance.address = Some(address(ip));
            }
        }
        instances
    }

    fn apply(&mut self, event: Event<Pod>) {
        match event {
            Event::Init => self.relisted = Some(BTreeMap::new()),
            Event::InitDone => self.current = self.relisted.take().unwrap_or_default(),
            Event::InitApply(pod) | Event::Apply(pod) => {
                let instance = self.observe(&pod);
                self.relisted.as_mut().unwrap_or(&mut self.current).insert(pod.name_any(), instance);
            }
            Event::Delete(pod) => {
                self.current.remove(&pod.name_any());
            }
        }
    }

    fn observe(&mut self, pod: &Pod) -> Instance {
        self.shortage.note_task_manager(pod);
        let name = pod.name_any();
        let ip = pod.status.as_ref().and_then(|status| status.pod_ip.as_ref()?.parse().ok());
        if ip.is_some() {
            self.inquiries.remove(&name);
        } else if self.inquirer.should_ask(pod) && !self.answers.contains_key(&name) {
            self.answers.insert(name.clone(), None);
            let inquirer = self.inquirer.clone();
            let pod_name = name.clone();
            let inquiry = stream::once(async move { inquirer.ask(&pod_name).await });
            self.inquiries.insert(name.clone(), inquiry.boxed());
        }
        let host = pod.spec.as_ref().and_then(|spec| spec.node_name.clone());
        let pool = pod.labels().get(POOL_LABEL).and_then(|pool| pool.parse().ok()).unwrap_or(0);
        Instance { name, pool, host, address: ip.map(address), state: diagnosis::instance_state(pod) }
    }
}

#[async_trait]
impl Platform for PodPlatform {
    fn watch(&self) -> BoxStream<'static, Result<Vec<Instance>, String>> {
        let labels = Names(&self.id).selector(TASK_MANAGER.name).label_selector.unwrap_or_default();
        let watch = PodWatch {
            events: self.cluster.watch(watcher::Config::default().labels(&labels)),
            current: BTreeMap::new(),
            relisted: None,
            shortage: self.shortage.clone(),
            inquirer: self.inquirer.clone(),
            inquiries: StreamMap::new(),
            answers: HashMap::new(),
        };
        stream::unfold(watch, async |mut watch| Some((watch.changed().await?, watch))).boxed()
    }

    async fn start(&self, name: &str, pool: PoolId) -> Result<(), StartError> {
        let _permit = self.calls.acquire().await;
        let Err(error) = self.cluster.create(&named(&self.templates[pool], name.to_owned())).await else {
            return Ok(());
        };
        if let Some(Refusal::QuotaExceeded { figures }) = &error.refusal {
            self.shortage.note_refusal();
            // Without the pod's name, the reason stays the same from one pod to the next.
            return Err(StartError::Delayed(format!("the namespace's quota is full{figures}")));
        }
        if error.is_transient() || error.code == Some(409) {
            return Err(StartError::Delayed(error.problem.message));
        }
        Err(StartError::Refused(error.problem.to_reason()))
    }

    async fn stop(&self, name: &str) -> Result<(), String> {
        let _permit = self.calls.acquire().await;
        self.cluster.delete::<Pod>(name).await.map_err(|error| error.problem.to_reason())
    }
}
