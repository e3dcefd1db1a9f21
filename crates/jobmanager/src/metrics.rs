//! Prometheus metrics. `docs/observing.md` lists them.

use std::net::TcpListener;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;
use launcher_model::{JobState, Record};
use launcher_platform::JobManagerHost;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;
use tokio_util::task::AbortOnDropHandle;

use crate::journal::Journal;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

type Labels = Vec<(&'static str, String)>;

/// The metrics that cannot be read from the job's record.
#[derive(Clone)]
pub struct Metrics {
    task_seconds: Family<Labels, Histogram>,
    pub task_managers: Gauge,
    pub lost_task_managers: Counter,
}

impl Metrics {
    pub fn new() -> Self {
        let histogram: fn() -> Histogram = || Histogram::new(exponential_buckets(0.01, 4.0, 11));
        let task_seconds = Family::new_with_constructor(histogram);
        Self { task_seconds, task_managers: Gauge::default(), lost_task_managers: Counter::default() }
    }

    pub fn count_task(&self, stage: &str, duration: Duration) {
        self.task_seconds.get_or_create(&vec![("stage", stage.to_owned())]).observe(duration.as_secs_f64());
    }

    /// Serves the metrics on the first free port. If none is free, the job goes on without them.
    pub fn serve(&self, host: &JobManagerHost, journal: &Arc<Journal>) -> Option<AbortOnDropHandle<()>> {
        let ranges = &host.spec.settings.metrics_ports;
        if ranges.is_empty() {
            return None;
        }
        let mut ports = ranges.iter().cloned().flatten();
        let listener = ports.find_map(|port| TcpListener::bind((&*host.metrics_host, port)).ok());
        let served = listener.and_then(|listener| self.serve_on(listener, journal.clone()).ok());
        if served.is_none() {
            tracing::warn!(
                "there are no metrics: no port of `metrics.port` is free on {}",
                host.metrics_host
            );
            journal.edit(|record| record.status.metrics = None);
        }
        served
    }

    fn serve_on(
        &self,
        listener: TcpListener,
        journal: Arc<Journal>,
    ) -> std::io::Result<AbortOnDropHandle<()>> {
        let metrics = self.clone();
        let address = listener.local_addr()?;
        journal.edit(|record| record.status.metrics = Some(address.to_string()));
        let page =
            async move || ([(CONTENT_TYPE, OPEN_METRICS)], journal.read(|record| metrics.encode(record)));
        listener.set_nonblocking(true)?;
        let server = axum::serve(
            tokio::net::TcpListener::from_std(listener)?,
            Router::new().route("/metrics", get(page)),
        );
        Ok(AbortOnDropHandle::new(tokio::spawn(async { _ = server.await })))
    }

    fn encode(&self, record: &Record) -> String {
        let status = &record.status;
        let job = [("job_id", status.id.to_string()), ("job_name", status.name.clone())];
        let job = job.into_iter().map(|(name, value)| (name.into(), value.into()));
        let mut registry = Registry::with_prefix_and_labels("launcher", job);
        register_job(&mut registry, record);
        register_stages(&mut registry, record);
        registry.register(
            "task_duration_seconds",
            "How long successful attempts took",
            self.task_seconds.clone(),
        );
        registry.register("taskmanagers", "TaskManagers that can work", self.task_managers.clone());
        registry.register(
            "taskmanagers_lost",
            "TaskManagers that were lost",
            self.lost_task_managers.clone(),
        );
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &registry).expect("writing to a String works");
        text
    }
}

fn register_job(registry: &mut Registry, record: &Record) {
    let states = register_gauges(registry, "job_state", "1 for the job's state");
    for state in
        [JobState::Created, JobState::Running, JobState::Finished, JobState::Failed, JobState::Canceled]
    {
        states
            .get_or_create(&vec![("state", state.to_string())])
            .set(i64::from(state == record.status.state));
    }
    let submitted =
        register_gauges(registry, "job_submitted_timestamp_seconds", "When the job was submitted");
    submitted.get_or_create(&Labels::new()).set(record.status.submitted_at.as_second());
    let epoch = register_gauges(registry, "jobmanager_epoch", "How many JobManagers the job has had");
    epoch.get_or_create(&Labels::new()).set(record.epoch.into());
}

fn register_stages(registry: &mut Registry, record: &Record) {
    let tasks = register_gauges(registry, "stage_tasks", "The stage's tasks in each state");
    let records = register_gauges(registry, "stage_records", "Records through the stage so far");
    let bytes = register_gauges(registry, "stage_bytes", "Bytes through the stage so far");
    let failures = Family::<Labels, Counter>::default();
    registry.register("task_failures", "Failed attempts", failures.clone());
    for stage in &record.status.stages {
        let labels = |name, value: &str| vec![("stage", stage.name.clone()), (name, value.to_owned())];
        let counts = stage.tasks;
        let waiting = counts.total.saturating_sub(counts.finished + counts.running);
        for (state, count) in
            [("waiting", waiting), ("running", counts.running), ("finished", counts.finished)]
        {
            tasks.get_or_create(&labels("state", state)).set(count.into());
        }
        let usage = record.usage.get(stage.id).copied().unwrap_or_default();
        for (direction, count) in [("in", usage.records_in), ("out", usage.records_out)] {
            records.get_or_create(&labels("direction", direction)).set(count as i64);
        }
        for (direction, count) in
            [("in", usage.bytes_in), ("out", usage.bytes_out), ("spilled", usage.bytes_spilled)]
        {
            bytes.get_or_create(&labels("direction", direction)).set(count as i64);
        }
        failures.get_or_create(&vec![("stage", stage.name.clone())]).inc_by(counts.failed.into());
    }
}

/// The family that is returned shares its values with the one in the registry.
fn register_gauges(registry: &mut Registry, name: &str, help: &str) -> Family<Labels, Gauge> {
    let family = Family::<Labels, Gauge>::default();
    registry.register(name, help, family.clone());
    family
}
