//! Watches a job's TaskManagers, and adds what their pods' status does not tell: an early IP, and why a start is slow.

use std::collections::{BTreeMap, HashMap};
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use futures::stream::{self, BoxStream, StreamExt};
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::runtime::watcher::{self, Event};
use launcher_model::JobId;
use launcher_platform::{Instance, InstanceState, Listing};
use launcher_runtime::Backoff;
use tokio::time::{Instant, sleep};
use tokio_stream::StreamMap;

use crate::api::Cluster;
use crate::custom::TASK_MANAGER;
use crate::in_cluster::inquiry::Inquirer;
use crate::names::{Names, POOL_LABEL, TASK_MANAGER_PORT};
use crate::room::{self, Shortage};
use crate::{diagnosis, events};

/// One slow pod of a pool explains its wait, so the events of only so many are read.
const EXPLAINED_PODS: usize = 16;
const FIRST_EXPLANATION: Duration = Duration::from_secs(4);
const LONGEST_EXPLANATION_PAUSE: Duration = Duration::from_secs(30);
const PAUSE_PER_EXPLANATION: u32 = 100;

pub fn start(
    id: &JobId,
    shortage: Arc<Shortage>,
    inquirer: Arc<Inquirer>,
) -> BoxStream<'static, Result<Listing, String>> {
    let labels = Names(id).selector(TASK_MANAGER.name).label_selector.unwrap_or_default();
    let watch = PodWatch {
        events: inquirer.cluster.watch(watcher::Config::default().labels(&labels)),
        current: BTreeMap::new(),
        relisted: None,
        shortage,
        inquirer,
        inquiries: StreamMap::new(),
        answers: HashMap::new(),
        explainers: StreamMap::new(),
        explanations: HashMap::new(),
    };
    stream::unfold(watch, async |mut watch| Some((watch.changed().await?, watch))).boxed()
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
    explainers: StreamMap<String, BoxStream<'static, InstanceState>>,
    /// The latest word on each pod that has an explainer. It outlasts the events, which expire within an hour.
    explanations: HashMap<String, InstanceState>,
}

impl PodWatch {
    async fn changed(&mut self) -> Option<Result<Listing, String>> {
        loop {
            let news = tokio::select! {
                event = self.events.next() => match event? {
                    Ok(event) => self.apply(event),
                    Err(error) => match explain(&error) {
                        Some(cause) => return Some(Err(cause)),
                        None => continue,
                    },
                },
                Some((name, ip)) = self.inquiries.next() => {
                    self.answers.insert(name.clone(), ip);
                    self.news_of(&name)
                }
                Some((name, state)) = self.explainers.next() => {
                    self.explanations.insert(name.clone(), state);
                    self.news_of(&name)
                }
            };
            if let Some(news) = news
                && self.relisted.is_none()
            {
                return Some(Ok(news));
            }
        }
    }

    fn news_of(&self, name: &str) -> Option<Listing> {
        Some(Listing::One(self.with_findings(self.current.get(name)?)))
    }

    /// Adds what the pod's status does not tell.
    fn with_findings(&self, instance: &Instance) -> Instance {
        let mut instance = instance.clone();
        if instance.address.is_none()
            && let Some(&Some(ip)) = self.answers.get(&instance.name)
        {
            instance.address = Some(address(ip));
        }
        if let Some(state) = self.explanations.get(&instance.name) {
            instance.state = state.clone();
        }
        instance
    }

    fn apply(&mut self, event: Event<Pod>) -> Option<Listing> {
        match event {
            Event::Init => {
                self.relisted = Some(BTreeMap::new());
                self.explainers.clear();
                self.explanations.clear();
                None
            }
            Event::InitDone => {
                self.current = self.relisted.take().unwrap_or_default();
                Some(Listing::All(
                    self.current.values().map(|instance| self.with_findings(instance)).collect(),
                ))
            }
            Event::InitApply(pod) | Event::Apply(pod) => {
                let instance = self.observe(&pod);
                self.relisted.as_mut().unwrap_or(&mut self.current).insert(pod.name_any(), instance);
                self.news_of(&pod.name_any())
            }
            Event::Delete(pod) => {
                self.current.remove(&pod.name_any());
                self.stop_explaining(&pod.name_any());
                Some(Listing::Gone(pod.name_any()))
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
        let state = diagnosis::instance_state(pod);
        if state != (InstanceState::Starting { obstacle: None }) || !room::is_placed(pod) {
            self.stop_explaining(&name);
        } else if !self.explainers.contains_key(&name) && self.explainers.len() < EXPLAINED_PODS {
            self.explainers.insert(name.clone(), explainer(self.inquirer.cluster.clone(), pod.clone()));
        }
        let host = pod.spec.as_ref().and_then(|spec| spec.node_name.clone());
        let pool = pod.labels().get(POOL_LABEL).and_then(|pool| pool.parse().ok()).unwrap_or(0);
        Instance { name, pool, host, address: ip.map(address), state }
    }

    fn stop_explaining(&mut self, name: &str) {
        self.explainers.remove(name);
        self.explanations.remove(name);
    }
}

/// Keeps reading why a pod is still starting, with growing pauses.
fn explainer(cluster: Cluster, pod: Pod) -> BoxStream<'static, InstanceState> {
    let backoff = Backoff::gentle(FIRST_EXPLANATION, LONGEST_EXPLANATION_PAUSE);
    let explanations =
        stream::unfold((cluster, pod, Duration::ZERO), move |(cluster, pod, last_took)| async move {
            // The API server goes through all of the namespace's events for each call. A busy one is asked less often.
            let pause = backoff.pause_after(backoff.elapsed()).max(PAUSE_PER_EXPLANATION * last_took);
            sleep(pause.min(LONGEST_EXPLANATION_PAUSE)).await;
            let began = Instant::now();
            let explanation = events::explain_start(&cluster, &pod).await;
            Some((explanation, (cluster, pod, began.elapsed())))
        });
    explanations.filter_map(std::future::ready).boxed()
}
