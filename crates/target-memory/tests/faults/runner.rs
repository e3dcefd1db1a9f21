//! A runner whose tasks start no process, so that they take their time on the paused clock.

use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use futures::future::BoxFuture;
use launcher_jobmanager::StageEngine;
use launcher_model::{Command, Outcome};
use launcher_platform::{JobManagerExit, JobManagerHost, Servers, TaskManagerHost};
use launcher_rpc::Listener;
use launcher_taskmanager::{Attempt, Feed, Output, Runner};
use tokio_util::sync::CancellationToken;

pub const LINES_PER_TASK: u32 = 5;

/// A stage's `run` is a number of seconds, for which each task sleeps. Then a task with input copies it, and any other
/// prints the lines `TASK-0`, `TASK-1` and so on.
#[derive(Default)]
pub struct SleepingRunner {
    pub started_attempts: AtomicU32,
}

#[async_trait]
impl Runner for SleepingRunner {
    fn runs(&self, command: Option<&Command>) -> bool {
        matches!(command, Some(Command::Script(_)))
    }

    async fn run(
        &self,
        attempt: &Attempt,
        input: Feed,
        mut output: Output,
        over: &CancellationToken,
    ) -> Result<Output, Outcome> {
        let Some(Command::Script(seconds)) = &attempt.stage().command else { unreachable!() };
        self.started_attempts.fetch_add(1, Ordering::Relaxed);
        let sleep = tokio::time::sleep(Duration::from_secs_f64(seconds.parse().unwrap()));
        over.run_until_cancelled(sleep).await.ok_or(Outcome::Aborted)?;
        let written = if attempt.stage().inputs.is_empty() {
            (0..LINES_PER_TASK).try_for_each(|line| writeln!(output, "{}-{line}", attempt.running.task))
        } else {
            input.write_to(&mut output, over)
        };
        written.map_err(attempt.failed("could not write"))?;
        Ok(output)
    }
}

pub struct RealServers(pub Arc<SleepingRunner>);

#[async_trait]
impl Servers for RealServers {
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
        launcher_taskmanager::run(host, listener, vec![self.0.clone()], stop).await
    }
}
