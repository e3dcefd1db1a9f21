//! Runs the real JobManager against as many real TaskManagers as its argument says, all in this process.
//!
//! The JobManager has the main thread to itself, so that thread's processor time is its cost. This prints the seconds
//! until all TaskManagers ran a task, the JobManager's seconds for that, its share of a core while they waited, and its
//! seconds for the tasks that follow.

use std::io::Write;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use async_trait::async_trait;
use futures::FutureExt;
use futures::future::BoxFuture;
use launcher_config::yaml::Document;
use launcher_deployer::Target;
use launcher_deployer::client::{IfEnded, JobClient};
use launcher_jobfile::JobDefinition;
use launcher_jobmanager::StageEngine;
use launcher_model::{Command, JobState, Outcome};
use launcher_planner::{Engines, PlannedJob};
use launcher_platform::{JobManagerExit, JobManagerHost, Servers, TaskManagerHost};
use launcher_rpc::Listener;
use launcher_storage::Stores;
use launcher_target_memory::{Cluster, Memory};
use launcher_taskmanager::{Attempt, Feed, Output, Runner};
use tokio::runtime::{Builder, Handle};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

const TASKS_PER_TASK_MANAGER: u32 = 20;
const IDLE_TIME: Duration = Duration::from_secs(6);

/// A task of the stage `meet` waits at the gate. Then each task prints a line.
struct GatedRunner {
    arrived: Semaphore,
    gate: CancellationToken,
}

#[async_trait]
impl Runner for GatedRunner {
    fn runs(&self, command: Option<&Command>) -> bool {
        command.is_some()
    }

    async fn run(
        &self,
        attempt: &Attempt,
        _input: Feed,
        mut output: Output,
        cancel: &CancellationToken,
    ) -> Result<Output, Outcome> {
        if attempt.stage().name == "meet" {
            self.arrived.add_permits(1);
            cancel.run_until_cancelled(self.gate.cancelled()).await.ok_or(Outcome::Aborted)?;
        }
        writeln!(output, "{}", attempt.running.task).map_err(attempt.failed("could not write"))?;
        Ok(output)
    }
}

struct SplitServers {
    runner: Arc<GatedRunner>,
    task_managers: Handle,
}

#[async_trait]
impl Servers for SplitServers {
    async fn job_manager(
        &self,
        host: JobManagerHost,
        listener: Listener,
        stop: BoxFuture<'_, ()>,
    ) -> anyhow::Result<JobManagerExit> {
        launcher_jobmanager::run(host, listener, &StageEngine, stop).await
    }

    async fn task_manager(
        &self,
        host: TaskManagerHost,
        listener: Listener,
        stop: BoxFuture<'_, ()>,
    ) -> anyhow::Result<()> {
        let stopped = CancellationToken::new();
        let server = launcher_taskmanager::run(
            host,
            listener,
            vec![self.runner.clone()],
            stopped.clone().cancelled_owned(),
        );
        let relay_stop = stop.map(|()| stopped.cancel()).then(|()| std::future::pending());
        tokio::select! {
            served = self.task_managers.spawn(server) => served?,
            never = relay_stop => never,
        }
    }
}

fn processor_seconds_of_thread() -> anyhow::Result<f64> {
    let statistics = std::fs::read_to_string("/proc/thread-self/schedstat")?;
    Ok(statistics.split(' ').next().unwrap_or_default().parse::<f64>()? / 1e9)
}

fn main() -> anyhow::Result<()> {
    let size: u32 = std::env::args().nth(1).context("give the number of TaskManagers")?.parse()?;
    _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    let task_managers = Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
    let runner = Arc::new(GatedRunner { arrived: Semaphore::new(0), gate: CancellationToken::new() });
    let servers = SplitServers { runner: runner.clone(), task_managers: task_managers.handle().clone() };
    let cluster = Cluster::new(Arc::new(servers))?;
    Builder::new_current_thread().enable_all().build()?.block_on(run(Memory(cluster), &runner, size))
}

async fn run(target: Memory, runner: &GatedRunner, size: u32) -> anyhow::Result<()> {
    let tasks = size * TASKS_PER_TASK_MANAGER;
    // The task of `gather` reads from every TaskManager.
    let job_file = format!(
        "config: {{taskmanager.count: {size}}}\nstages:
          meet: {{run: wait, parallelism: {size}}}
          make: {{run: print, after: [meet], parallelism: {tasks}}}
          gather: {{from: {{make: hash}}}}"
    );
    let job = JobDefinition::from_document(&Document::parse("job.yaml".as_ref(), job_file)?, &[], &[])?;
    let config = job.config.clone();
    let submission =
        PlannedJob::new(job, &config, target.profile(&config)?, Engines(&[]))?.package(config, None)?;
    let deployer = target.connect(&submission.config).await?;
    let client = JobClient::new(deployer, submission.spec.id.clone(), Duration::from_secs(60));

    let began = Instant::now();
    let submitted = client.submit(&submission, &Stores::from_environment(), IfEnded::Return).await?;
    let mut end = std::pin::pin!(client.follow(submitted).into_end());
    tokio::select! {
        arrived = runner.arrived.acquire_many(size) => arrived?.forget(),
        ended = &mut end => anyhow::bail!("the job has ended early: {:?}", ended?.status.reason),
    }
    let start_seconds = began.elapsed().as_secs_f64();
    let after_start = processor_seconds_of_thread()?;
    tokio::time::sleep(IDLE_TIME).await;
    let after_idling = processor_seconds_of_thread()?;
    runner.gate.cancel();
    let record = end.await?;
    let work = processor_seconds_of_thread()? - after_idling;

    ensure!(record.status.state == JobState::Finished, "the job has failed: {:?}", record.status.reason);
    ensure!(record.usage[2].records_out == u64::from(tasks), "the job has lost or repeated a record");
    let idling = (after_idling - after_start) / IDLE_TIME.as_secs_f64();
    println!("{start_seconds} {after_start} {idling} {work}");
    Ok(())
}
