//! Health probes and Prometheus metrics.

use std::collections::{HashMap, HashSet};
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use axum::Router;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;
use kube::ResourceExt;
use launcher_model::Problem;
use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;
use tokio::net::TcpListener;

use crate::resources::{LauncherJob, State};

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

type Label = [(&'static str, String); 1];
type NamespaceAndState = [(&'static str, String); 2];

pub struct Monitor {
    registry: Registry,
    is_ready: AtomicBool,
    /// The state of each job, by namespace and name.
    states: Mutex<HashMap<(String, String), State>>,
    leader: Gauge,
    jobs: Family<NamespaceAndState, Gauge>,
    submissions: Family<Label, Counter>,
    ends: Family<NamespaceAndState, Counter>,
    reconcile_errors: Family<Label, Counter>,
    reconcile_seconds: Family<Label, Histogram>,
}

impl Monitor {
    pub fn new() -> Self {
        let mut monitor = Self {
            registry: Registry::with_prefix("launcher_operator"),
            is_ready: AtomicBool::new(false),
            states: Mutex::default(),
            leader: Gauge::default(),
            jobs: Family::default(),
            submissions: Family::default(),
            ends: Family::default(),
            reconcile_errors: Family::default(),
            reconcile_seconds: Family::new_with_constructor(|| {
                Histogram::new(exponential_buckets(0.005, 4.0, 8))
            }),
        };
        monitor.registry.register("leader", "Whether this replica leads", monitor.leader.clone());
        monitor.registry.register("jobs", "LauncherJobs in each state", monitor.jobs.clone());
        monitor.registry.register("jobs_submitted", "Clusters created", monitor.submissions.clone());
        monitor.registry.register("jobs_ended", "Jobs seen to end, by state", monitor.ends.clone());
        monitor.registry.register(
            "reconcile_errors",
            "Reconciliations that failed",
            monitor.reconcile_errors.clone(),
        );
        monitor.registry.register(
            "reconcile_seconds",
            "How long reconciliations took",
            monitor.reconcile_seconds.clone(),
        );
        monitor
    }

    /// Returns once it listens.
    pub async fn serve(self: Arc<Self>, addresses: &[SocketAddr]) -> Result<(), Problem> {
        let listener = TcpListener::bind(addresses).await.map_err(|error| {
            Problem::new(format!("cannot listen on {addresses:?}: {error}")).hint("choose another `--listen`")
        })?;
        let monitor = self.clone();
        let readiness = async move || {
            if monitor.is_ready.load(Ordering::Relaxed) {
                (StatusCode::OK, "ready\n")
            } else {
                (StatusCode::SERVICE_UNAVAILABLE, "not ready; the log says why\n")
            }
        };
        let routes = Router::new()
            .route("/healthz", get("alive\n"))
            .route("/readyz", get(readiness))
            .route("/metrics", get(async move || ([(CONTENT_TYPE, OPEN_METRICS)], self.metrics())));
        tokio::spawn(axum::serve(listener, routes).into_future());
        Ok(())
    }

    fn metrics(&self) -> String {
        // The lock keeps two scrapes from seeing each other's counts.
        let states = self.states.lock();
        self.jobs.clear();
        for namespace in states.keys().map(|(namespace, _)| namespace).collect::<HashSet<_>>() {
            for state in State::ALL {
                _ = self.jobs.get_or_create(&labels(namespace, state));
            }
        }
        for ((namespace, _), &state) in states.iter() {
            self.jobs.get_or_create(&labels(namespace, state)).inc();
        }
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &self.registry)
            .expect("writing to a String works");
        text
    }

    pub fn set_ready(&self) {
        self.is_ready.store(true, Ordering::Relaxed);
    }

    pub fn set_leader(&self) {
        self.leader.set(1);
    }

    pub fn note_job(&self, job: &LauncherJob, state: State) {
        let namespace = job.namespace().unwrap_or_default();
        // A counter that appears with its first count hides that count from `increase`.
        for end in State::ALL.into_iter().filter(|state| state.has_ended()) {
            _ = self.ends.get_or_create(&labels(&namespace, end));
        }
        self.states.lock().insert((namespace, job.name_any()), state);
    }

    /// `keep` gets a namespace and a name.
    pub fn retain_jobs(&self, keep: impl Fn(&str, &str) -> bool) {
        self.states.lock().retain(|(namespace, name), _| keep(namespace, name));
    }

    pub fn count_submission(&self, namespace: &str) {
        self.submissions.get_or_create(&[("namespace", namespace.to_owned())]).inc();
    }

    pub fn count_end(&self, namespace: &str, state: State) {
        self.ends.get_or_create(&labels(namespace, state)).inc();
    }

    pub fn count_reconciliation(&self, kind: &str, duration: Duration, has_failed: bool) {
        let label = [("kind", kind.to_owned())];
        self.reconcile_seconds.get_or_create(&label).observe(duration.as_secs_f64());
        self.reconcile_errors.get_or_create(&label).inc_by(has_failed.into());
    }
}

fn labels(namespace: &str, state: State) -> NamespaceAndState {
    [("namespace", namespace.to_owned()), ("state", format!("{state:?}").to_uppercase())]
}
