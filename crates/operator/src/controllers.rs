//! The watches that decide when a resource is reconciled.
//!
//! They carry only names and versions, and each reconciliation reads its resource afresh. So memory does not depend
//! on what the resources hold, and no reconciliation acts on an old status.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::BoxFuture;
use futures::{FutureExt, Stream, StreamExt, TryStreamExt};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{ListParams, PartialObjectMeta};
use kube::runtime::controller::{self, Action};
use kube::runtime::reflector::{self, ObjectRef, Store};
use kube::runtime::{Controller, WatchStreamExt, predicates, watcher};
use kube::{Api, ResourceExt};
use launcher_model::Problem;
use launcher_target_kubernetes::{ApiError, Cluster, JOB_ID_LABEL, Object};
use tokio::task::JoinSet;

use crate::conditions::Notice;
use crate::context::{Context, RECONCILIATIONS_AT_ONCE};
use crate::resources::{LauncherJob, ScheduledLauncherJob};
use crate::schedule::SCHEDULE_LABEL;
use crate::{job, schedule};

/// Changes are batched, because a busy job's record changes ten times a second and its resource need not.
const BATCH_TIME: Duration = Duration::from_millis(300);
const BATCH_SIZE: usize = 512;
const RETRY_PAUSE: Duration = Duration::from_secs(5);
/// Deleted jobs are removed from the metrics this often.
const METRICS_PRUNE_INTERVAL: Duration = Duration::from_secs(5);
/// A watch is renewed this often, which bounds how long one that died in silence goes unnoticed.
const WATCH_SECONDS: u32 = 60;

type Reconcile<K> = for<'a> fn(&'a Context, K) -> BoxFuture<'a, Result<Action, ApiError>>;

pub enum Scope {
    All,
    One(String),
}

impl Scope {
    fn api<K: Object>(&self, cluster: &Cluster) -> Api<PartialObjectMeta<K>> {
        match self {
            Self::All => Api::all(cluster.client()),
            Self::One(namespace) => Api::namespaced(cluster.client(), namespace),
        }
    }

    async fn try_list<K: Object>(&self, cluster: &Cluster) -> Result<(), Problem> {
        let api = self.api::<K>(cluster);
        let plural = K::plural(&());
        let cluster = match self {
            Self::All => cluster.clone(),
            Self::One(namespace) => cluster.in_namespace(namespace),
        };
        match cluster.call("list", &plural, api.list(&ListParams::default().limit(1))).await {
            Ok(_) => Ok(()),
            Err(error) if error.code == Some(404) => {
                let problem = Problem::new(format!("the cluster does not know {plural}"));
                Err(problem.hint("apply what `launcher operator --print-crds` prints"))
            }
            Err(error) if error.code == Some(403) && matches!(self, Self::All) => {
                Err(error.problem.hint(format!("ask for the right to list {plural} in all namespaces")))
            }
            Err(error) => Err(error.problem),
        }
    }

    fn watch<K: Object>(
        &self,
        cluster: &Cluster,
        labels: &str,
    ) -> impl Stream<Item = Result<watcher::Event<PartialObjectMeta<K>>, watcher::Error>> + use<K> {
        let selection = watcher::Config::default().labels(labels).timeout(WATCH_SECONDS).page_size(100);
        watcher(self.api::<K>(cluster), selection).default_backoff().modify(|object| {
            // `kubectl apply` keeps a copy of the whole resource in an annotation.
            object.metadata.annotations = None;
            object.metadata.managed_fields = None;
        })
    }
}

/// Returns once the resources can be listed in any one scope, because a namespace that is missing or forbidden must
/// not hold up the others.
pub async fn await_access(cluster: &Cluster, scopes: &[Scope]) {
    loop {
        for scope in scopes {
            let lists = tokio::try_join!(
                scope.try_list::<LauncherJob>(cluster),
                scope.try_list::<ScheduledLauncherJob>(cluster)
            );
            let Err(problem) = lists else { return };
            tracing::warn!("{}", problem.to_reason());
        }
        tokio::time::sleep(Duration::from_secs(2)).await;
    }
}

pub async fn run(context: Arc<Context>, scopes: &[Scope]) {
    let mut controllers = Vec::new();
    let mut known_jobs = Vec::new();
    for scope in scopes {
        let (known, jobs) =
            control::<LauncherJob, ConfigMap>(&context, scope, JOB_ID_LABEL, |context, resource| {
                job::reconcile(context, resource).boxed()
            });
        let (_, schedules) = control::<ScheduledLauncherJob, LauncherJob>(
            &context,
            scope,
            SCHEDULE_LABEL,
            |context, resource| schedule::reconcile(context, resource).boxed(),
        );
        controllers.extend([jobs, schedules]);
        known_jobs.push(known);
    }
    // The controllers get tasks of their own, so that no reconciliation can delay the lease's renewal.
    let mut controllers: JoinSet<_> = controllers.into_iter().collect();
    while tokio::time::timeout(METRICS_PRUNE_INTERVAL, controllers.join_next()).await.is_err() {
        context.monitor.retain_jobs(|namespace, name| {
            known_jobs.iter().any(|known| known.get(&ObjectRef::new(name).within(namespace)).is_some())
        });
    }
}

/// Builds a controller that reconciles a `K` when it is edited, or when a `Child` changes whose `label` names it.
fn control<K: Object, Child: Object>(
    context: &Arc<Context>,
    scope: &Scope,
    label: &'static str,
    reconcile: Reconcile<K>,
) -> (Store<PartialObjectMeta<K>>, BoxFuture<'static, ()>) {
    let (known, writer) = reflector::store();
    let listed = known.clone();
    // The controller ignores an object that the store lacks, and the store takes in a list only once it is complete.
    // So the listed objects are passed on at the end of the list.
    let touched = move |event| match event {
        watcher::Event::Init | watcher::Event::InitApply(_) => Vec::new(),
        watcher::Event::InitDone => listed.state().into_iter().map(Arc::unwrap_or_clone).collect(),
        watcher::Event::Apply(object) | watcher::Event::Delete(object) => vec![object],
    };
    let events = scope.watch::<K>(&context.cluster, "").reflect(writer);
    let edits = events.map_ok(move |event| futures::stream::iter(touched(event)).map(Ok)).try_flatten();
    let edits = edits.predicate_filter(predicates::generation, Default::default());
    let children = scope.watch::<Child>(&context.cluster, label).touched_objects();
    let children = tokio_stream::StreamExt::chunks_timeout(children, BATCH_SIZE, BATCH_TIME)
        .flat_map(futures::stream::iter);
    let owner_of = move |child: PartialObjectMeta<Child>| {
        Some(ObjectRef::new(child.labels().get(label)?).within(&child.namespace()?))
    };
    let reconciliations = Controller::for_stream(edits, known.clone())
        .watches_stream(children, owner_of)
        .with_config(controller::Config::default().concurrency(RECONCILIATIONS_AT_ONCE))
        .run(
            move |named, context| fetch_and_reconcile(named, context, reconcile).map(Ok::<_, Problem>),
            |_, _, _| Action::requeue(RETRY_PAUSE),
            context.clone(),
        );
    let log_broken_watches = reconciliations.for_each(async |outcome| {
        if let Err(controller::Error::QueueError(error)) = outcome {
            tracing::warn!("a watch for {} broke: {error}", K::plural(&()));
        }
    });
    (known, log_broken_watches.boxed())
}

async fn fetch_and_reconcile<K: Object>(
    named: Arc<PartialObjectMeta<K>>,
    context: Arc<Context>,
    reconcile: Reconcile<K>,
) -> Action {
    let started = Instant::now();
    let cluster = context.cluster_of(&*named);
    let name = named.name_any();
    let outcome = match cluster.get::<K>(&name).await {
        Ok(Some(resource)) if resource.meta().deletion_timestamp.is_none() => {
            reconcile(&context, resource).await
        }
        Ok(_) => Ok(Action::await_change()),
        Err(error) => Err(error),
    };
    let is_race = |error: &ApiError| matches!(error.code, Some(404 | 409));
    let has_failed = outcome.as_ref().is_err_and(|error| !is_race(error));
    context.monitor.count_reconciliation(&K::kind(&()), started.elapsed(), has_failed);
    match outcome {
        Ok(action) => action,
        Err(error) if is_race(&error) => Action::requeue(BATCH_TIME),
        Err(error) => {
            context.publish_event(&*named, Notice::warning("StepFailed", error.problem.to_reason())).await;
            Action::requeue(RETRY_PAUSE)
        }
    }
}
