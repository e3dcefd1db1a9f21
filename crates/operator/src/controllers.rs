//! Watches that decide when a resource is looked at.
//!
//! They carry only names and versions, and each step reads its resource afresh. So memory does not depend on
//! what the resources hold, and no step acts on an old status.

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
use crate::context::{Context, STEPS_AT_ONCE};
use crate::resources::{LauncherJob, ScheduledLauncherJob};
use crate::schedule::SCHEDULE_LABEL;
use crate::{job, schedule};

/// A busy job's record changes ten times a second, which its resource need not.
const BATCH_TIME: Duration = Duration::from_millis(300);
const BATCH_SIZE: usize = 512;
const RETRY: Duration = Duration::from_secs(5);
const TALLY_INTERVAL: Duration = Duration::from_secs(5);
/// Bounds how long a watch that died in silence goes unnoticed.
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
        let (api, one, plural) = (self.api::<K>(cluster), ListParams::default().limit(1), K::plural(&()));
        let (cluster, is_everywhere) = match self {
            Self::All => (cluster.clone(), true),
            Self::One(namespace) => (cluster.in_namespace(namespace), false),
        };
        match cluster.call("list", &plural, api.list(&one)).await {
            Ok(_) => Ok(()),
            Err(error) if error.code == Some(404) => {
                let problem = Problem::new(format!("the cluster does not know {plural}"));
                Err(problem.hint("apply what `launcher operator --print-crds` prints"))
            }
            Err(error) if error.code == Some(403) && is_everywhere => {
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
            (object.metadata.annotations, object.metadata.managed_fields) = (None, None);
        })
    }
}

/// Returns once the resources can be listed in some scope. One that is missing or closed must not hold up the rest.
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
    let (mut controllers, mut known_jobs) = (Vec::new(), Vec::new());
    for scope in scopes {
        let (known, jobs) =
            control::<LauncherJob, ConfigMap>(&context, scope, JOB_ID_LABEL, |context, it| {
                job::reconcile(context, it).boxed()
            });
        let (_, schedules) =
            control::<ScheduledLauncherJob, LauncherJob>(&context, scope, SCHEDULE_LABEL, |context, it| {
                schedule::reconcile(context, it).boxed()
            });
        controllers.extend([jobs, schedules]);
        known_jobs.push(known);
    }
    // On tasks of their own, so that no step can delay the lease's renewal.
    let mut controllers: JoinSet<_> = controllers.into_iter().collect();
    while tokio::time::timeout(TALLY_INTERVAL, controllers.join_next()).await.is_err() {
        context.monitor.retain_jobs(|namespace, name| {
            known_jobs.iter().any(|known| known.get(&ObjectRef::new(name).within(namespace)).is_some())
        });
    }
}

/// Takes a step when a `K` is edited, or when a `Part` changes whose `label` names it.
fn control<K: Object, Part: Object>(
    context: &Arc<Context>,
    scope: &Scope,
    label: &'static str,
    reconcile: Reconcile<K>,
) -> (Store<PartialObjectMeta<K>>, BoxFuture<'static, ()>) {
    let (known, writer) = reflector::store();
    let listed = known.clone();
    // The store takes a list only at its end, and the controller drops what the store lacks.
    let touched = move |event| match event {
        watcher::Event::Init | watcher::Event::InitApply(_) => Vec::new(),
        watcher::Event::InitDone => listed.state().into_iter().map(Arc::unwrap_or_clone).collect(),
        watcher::Event::Apply(object) | watcher::Event::Delete(object) => vec![object],
    };
    let events = scope.watch::<K>(&context.cluster, "").reflect(writer);
    let edits = events.map_ok(move |event| futures::stream::iter(touched(event)).map(Ok)).try_flatten();
    let edits = edits.predicate_filter(predicates::generation, Default::default());
    let parts = scope.watch::<Part>(&context.cluster, label).touched_objects();
    let parts = tokio_stream::StreamExt::chunks_timeout(parts, BATCH_SIZE, BATCH_TIME)
        .flat_map(futures::stream::iter);
    let whole_of = move |part: PartialObjectMeta<Part>| {
        Some(ObjectRef::new(part.labels().get(label)?).within(&part.namespace()?))
    };
    let steps = Controller::for_stream(edits, known.clone())
        .watches_stream(parts, whole_of)
        .with_config(controller::Config::default().concurrency(STEPS_AT_ONCE))
        .run(
            move |named, context| step(named, context, reconcile).map(Ok::<_, Problem>),
            |_, _, _| Action::requeue(RETRY),
            context.clone(),
        );
    let log_broken_watches = steps.for_each(async |outcome| {
        if let Err(controller::Error::QueueError(error)) = outcome {
            tracing::warn!("a watch for {} broke: {error}", K::plural(&()));
        }
    });
    (known, log_broken_watches.boxed())
}

async fn step<K: Object>(
    named: Arc<PartialObjectMeta<K>>,
    context: Arc<Context>,
    reconcile: Reconcile<K>,
) -> Action {
    let (started, cluster, name) = (Instant::now(), context.cluster_of(&*named), named.name_any());
    let outcome = match cluster.get::<K>(&name).await {
        Ok(Some(resource)) if resource.meta().deletion_timestamp.is_none() => {
            reconcile(&context, resource).await
        }
        Ok(_) => Ok(Action::await_change()),
        Err(error) => Err(error),
    };
    let is_race = |error: &ApiError| matches!(error.code, Some(404 | 409));
    context.monitor.count_step(
        &K::kind(&()),
        started.elapsed(),
        outcome.as_ref().is_err_and(|error| !is_race(error)),
    );
    match outcome {
        Ok(action) => action,
        Err(error) if is_race(&error) => Action::requeue(BATCH_TIME),
        Err(error) => {
            context.announce(&*named, Notice::warning("StepFailed", error.problem.to_reason())).await;
            Action::requeue(RETRY)
        }
    }
}
