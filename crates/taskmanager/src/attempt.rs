//! One run of one task: gather its input, run its command, store its output.

mod command;
mod inputs;
mod output;

use std::path::Path;
use std::sync::Arc;
use std::{fs, io};

use launcher_model::{Receipt, Stage, TaskError, text};
use launcher_rpc::proto;
use launcher_scheduler::{Outcome, RunningAttempt};
use launcher_shuffle::Written;
use tokio::task::{block_in_place, spawn_blocking};
use tokio_util::sync::CancellationToken;

use self::output::Output;
use crate::assignment::Assignment;
use crate::node::Node;

pub struct Attempt {
    pub node: Arc<Node>,
    pub job: Arc<Assignment>,
    pub running: RunningAttempt,
    /// For each of the stage's inputs.
    pub locations: Vec<Arc<proto::Locations>>,
    pub killed: CancellationToken,
}

impl Attempt {
    pub async fn run(self) {
        let RunningAttempt { attempt, stage, task, number, lineage } = self.running;
        let folder = self.node.attempt_folder(attempt);
        let (outcome, index) = match self.run_in_time(&folder).await {
            Ok(Written { index, checksum, shares }) => (
                Outcome::Succeeded(Receipt { stage, task, attempt, number, checksum, lineage, shares }),
                Some(index),
            ),
            Err(outcome) => {
                Output::remove(&self);
                (outcome, None)
            }
        };
        self.node.finish(attempt, outcome, index).await;
        _ = tokio::fs::remove_dir_all(folder).await;
    }

    fn stage(&self) -> &Stage {
        &self.job.plan.stages[self.running.stage]
    }

    async fn run_in_time(&self, folder: &Path) -> Result<Written, Outcome> {
        let over = self.killed.child_token();
        let _release_threads = over.clone().drop_guard();
        let mut work = std::pin::pin!(self.work(folder, &over));
        let result = match self.stage().timeout {
            None => work.await,
            Some(limit) => match tokio::time::timeout(limit, &mut work).await {
                Ok(result) => result,
                Err(_) => {
                    over.cancel();
                    let stderr = if let Err(Outcome::Failed(error)) = work.await {
                        error.stderr
                    } else {
                        String::new()
                    };
                    let cause = format!("ran past its `timeout` of {}", text::duration(limit));
                    Err(Outcome::Failed(TaskError { cause, exit_code: None, stderr }))
                }
            },
        };
        if self.killed.is_cancelled() { Err(Outcome::Aborted) } else { result }
    }

    /// Returns soon after `over` is cancelled, with no process left.
    async fn work(&self, folder: &Path, over: &CancellationToken) -> Result<Written, Outcome> {
        fs::create_dir(folder).map_err(failed("could not make its folder"))?;
        let inputs = over.run_until_cancelled(self.gather_inputs(folder)).await.ok_or(Outcome::Aborted)??;
        let mut output = Output::create(self).map_err(failed(STORING))?;
        if let Some(command) = &self.stage().command {
            self.run_command(command, inputs, &mut output, folder, over).await?;
        } else {
            let over = over.clone();
            let passed = spawn_blocking(move || inputs.stdin.write_to(&mut output, &over).map(|()| output));
            output = joined(passed.await).map_err(failed("could not pass its records on"))?;
        }
        block_in_place(|| output.finish()).map_err(failed(STORING))
    }
}

const STORING: &str = "could not store its output";

fn failed(what: &str) -> impl Fn(io::Error) -> Outcome {
    move |error| {
        let remedy = match error.kind() {
            io::ErrorKind::StorageFull => "; free some space, or on a cluster raise `taskmanager.disk.size`",
            _ => "",
        };
        Outcome::Failed(TaskError::new(format!("{what}: {error}{remedy}")))
    }
}

fn joined<T>(result: Result<io::Result<T>, tokio::task::JoinError>) -> io::Result<T> {
    result?
}
