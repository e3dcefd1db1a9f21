//! Prometheus metrics. `docs/observing.md` lists them.

use std::net::TcpListener;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;
use launcher_model::{JobState, Record, Usage};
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

/// What the record does not have.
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

    /// A job is not failed for want of a port.
    pub fn serve(&self, host: &JobManagerHost, journal: &Arc<Journal>) -> Option<AbortOnDropHandle<()>> {
        let ports = Some(&host.spec.settings.metrics_ports).filter(|ports| !ports.is_empty())?;
        let mut free = ports
            .iter()
            .cloned()
            .flatten()
            .filter_map(|port| TcpListener::bind((&*host.metrics_host, port)).ok());
        let served = free.next().and_then(|listener| self.serve_on(listener, journal.clone()).ok());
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
        let (metrics, address) = (self.clone(), listener.local_addr()?);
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
        let mut gauges = |name, help, values: Vec<(Labels, u64)>| {
            let family = Family::<Labels, Gauge>::default();
            values.iter().for_each(|(labels, value)| _ = family.get_or_create(labels).set(*value as i64));
            registry.register(name, help, family);
        };
        let per_stage =
            |label: &'static str,
             values: fn(launcher_model::TaskCounts, Usage) -> Vec<(&'static str, u64)>| {
                let of_stage = status.stages.iter().flat_map(|stage| {
                    let values = values(stage.tasks, record.usage.get(stage.id).copied().unwrap_or_default());
                    values.into_iter().map(|(kind, value)| {
                        (vec![("stage", stage.name.clone()), (label, kind.to_owned())], value)
                    })
                });
                of_stage.collect()
            };
        let states =
            [JobState::Created, JobState::Running, JobState::Finished, JobState::Failed, JobState::Canceled];
        let states =
            states.map(|state| (vec![("state", state.to_string())], u64::from(state == status.state)));
        gauges("job_state", "1 for the job's state", states.into());
        gauges(
            "job_submitted_timestamp_seconds",
            "When the job was submitted",
            vec![(Vec::new(), status.submitted_at.as_second() as u64)],
        );
        gauges(
            "jobmanager_epoch",
            "How many JobManagers the job has had",
            vec![(Vec::new(), record.epoch.into())],
        );
        let tasks = per_stage("state", |it, _| {
            let waiting = it.total.saturating_sub(it.finished + it.running);
            vec![
                ("waiting", waiting.into()),
                ("running", it.running.into()),
                ("finished", it.finished.into()),
            ]
        });
        gauges("stage_tasks", "The stage's tasks in each state", tasks);
        let records = per_stage("direction", |_, it| vec![("in", it.records_in), ("out", it.records_out)]);
        gauges("stage_records", "Records through the stage so far", records);
        let bytes = per_stage("direction", |_, it| {
            vec![("in", it.bytes_in), ("out", it.bytes_out), ("spilled", it.bytes_spilled)]
        });
        gauges("stage_bytes", "Bytes through the stage so far", bytes);
        let failures = Family::<Labels, Counter>::default();
        for stage in &status.stages {
            failures.get_or_create(&vec![("stage", stage.name.clone())]).inc_by(stage.tasks.failed.into());
        }
        registry.register("task_failures", "Failed attempts", failures);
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
