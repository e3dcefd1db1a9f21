//! Keeping one of Flink's processes running on each of our TaskManagers.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use launcher_jobmanager::{Fatal, Fleet, JobManager};
use launcher_model::{AttemptId, Failure, Outcome, Plan, Record, RunningAttempt, TaskError};
use launcher_rpc::proto::{self, order};
use launcher_scheduler::{Input, TaskManagerId};
use serde_json::json;
use tokio::time::Instant;

use crate::job::{FlinkJob, FlinkProgress, FlinkRole};
use crate::messages::FlinkLaunch;

/// So many TaskManager processes in a row, for each that there is, may end before they have been up for `SETTLED`.
const MAX_EARLY_ENDS: usize = 3;
const SETTLED: Duration = Duration::from_secs(60);

/// How Flink's JobManager ended.
pub enum Exit {
    Succeeded,
    Failed(TaskError),
}

pub struct Processes {
    holders: BTreeMap<TaskManagerId, Holder>,
    launch: FlinkLaunch,
    /// Whether Flink's JobManager can go on where an earlier one stopped.
    is_highly_available: bool,
    exit: Option<Exit>,
    epoch: u32,
    launches: u32,
    next_task: u32,
    early_ends: usize,
    slots_each: u32,
    most_task_managers: u32,
    wanted_slots: u32,
}

struct Holder {
    role: FlinkRole,
    task: u32,
    starts: u32,
    running: Option<(AttemptId, Instant)>,
}

impl Processes {
    pub fn new(job: &JobManager, plan: &Plan, job_id: &str) -> Self {
        let settings = &job.host.spec.settings;
        let config = FlinkJob::of(plan).config;
        let option = |key| config.get(key);
        let kind = option("high-availability.type").or(option("high-availability"));
        Self {
            holders: BTreeMap::new(),
            launch: FlinkLaunch { job_id: job_id.to_owned(), job_manager: String::new() },
            is_highly_available: kind.is_some_and(|kind| !kind.eq_ignore_ascii_case("none")),
            exit: None,
            epoch: job.journal.read(|record| record.epoch),
            launches: 0,
            next_task: 0,
            early_ends: 0,
            slots_each: settings.pools[0].slots,
            most_task_managers: settings.share_of_task_managers(),
            wanted_slots: settings.default_parallelism,
        }
    }

    pub fn job_manager(&self) -> Option<TaskManagerId> {
        self.holders
            .iter()
            .find(|(_, holder)| holder.role == FlinkRole::JobManager)
            .map(|(&task_manager, _)| task_manager)
    }

    pub fn locate_job_manager(&mut self, holder: TaskManagerId, address: &str, port: u32) {
        if let Some((host, _)) = address.rsplit_once(':').filter(|_| self.job_manager() == Some(holder)) {
            self.launch.job_manager = format!("{host}:{port}");
        }
    }

    pub fn most_slots(&self) -> u32 {
        self.most_task_managers.saturating_mul(self.slots_each)
    }

    pub fn handle(&mut self, input: Input, job: &JobManager) -> Result<(), Fatal> {
        match input {
            Input::TaskManagerReady { task_manager, pool, inventory, .. } => {
                let (role, running) = (FlinkRole::of_pool(pool), inventory.running.first());
                let new_task = if role == FlinkRole::TaskManager { self.next_task } else { 0 };
                let task = running.map_or(new_task, |running| running.task);
                let holder = self.holders.entry(task_manager).or_insert(Holder {
                    role,
                    task,
                    starts: 0,
                    running: None,
                });
                holder.starts = running.map_or(holder.starts, |running| running.number + 1);
                holder.running = running.map(|running| (running.attempt, Instant::now()));
                if role == FlinkRole::TaskManager {
                    self.next_task = self.next_task.max(holder.task + 1);
                }
            }
            Input::TaskManagerLost { task_manager, blame } => {
                let lost = self.holders.remove(&task_manager);
                if lost.is_some_and(|holder| holder.role == FlinkRole::JobManager && holder.starts > 0) {
                    self.lose_job_manager(blame.unwrap_or_else(|| TaskError::new("was lost")), job);
                }
            }
            Input::AttemptEnded { attempt, outcome } => return self.on_end(attempt, outcome, job),
            _ => {}
        }
        Ok(())
    }

    fn on_end(&mut self, attempt: AttemptId, outcome: Outcome, job: &JobManager) -> Result<(), Fatal> {
        let holder =
            self.holders.values_mut().find(|holder| holder.running.is_some_and(|(its, _)| its == attempt));
        let Some((Some((_, since)), &mut Holder { role, task, starts, .. })) =
            holder.map(|it| (it.running.take(), it))
        else {
            return Ok(());
        };
        let error = match outcome {
            Outcome::Fatal(error) => return Err(Fatal(format!("Flink's {} {}", role.name(), error.cause))),
            Outcome::Succeeded(_) if role == FlinkRole::JobManager => {
                self.exit = Some(Exit::Succeeded);
                return Ok(());
            }
            Outcome::Failed(error) => error,
            _ => TaskError::new("has ended"),
        };
        if role == FlinkRole::JobManager {
            self.lose_job_manager(error, job);
            return Ok(());
        }
        let cause = error.cause.clone();
        job.journal
            .edit(|record| record.add_failure(failure(role, task, starts - 1, error), Timestamp::now()));
        self.early_ends = if since.elapsed() < SETTLED { self.early_ends + 1 } else { 0 };
        if self.early_ends > MAX_EARLY_ENDS * self.holders.len().saturating_sub(1).max(1) {
            job.journal.edit(Record::blame_last_failure);
            return Err(Fatal(format!(
                "Flink's TaskManagers keep ending soon after their start; the last {cause}"
            )));
        }
        Ok(())
    }

    fn lose_job_manager(&mut self, error: TaskError, job: &JobManager) {
        // The low bytes of Flink's codes for an application that has failed, or whose result is unknown.
        let has_decided = matches!(error.exit_code, Some(163 | 165));
        if has_decided || !self.may_start_job_manager(job) {
            self.exit.get_or_insert(Exit::Failed(error));
        } else {
            job.journal.edit(|record| {
                record.add_failure(failure(FlinkRole::JobManager, 0, 0, error), Timestamp::now())
            });
        }
    }

    fn may_start_job_manager(&self, job: &JobManager) -> bool {
        let restarts =
            if self.is_highly_available { job.host.spec.settings.max_job_manager_restarts } else { 0 };
        job.journal.read(|record| FlinkProgress::of(record).job_manager_starts) <= restarts
    }

    /// Asks for enough TaskManagers for `slots`, and starts what is missing. Returns the end, once it has come.
    pub async fn keep_running(
        &mut self,
        fleet: &mut Fleet<'_>,
        job: &JobManager,
        slots: u32,
    ) -> Option<Exit> {
        self.wanted_slots = self.wanted_slots.max(slots);
        fleet.want(FlinkRole::JobManager.pool(), 1);
        fleet.want(FlinkRole::TaskManager.pool(), self.wanted_slots.div_ceil(self.slots_each) as usize);
        let may_start_job_manager = self.may_start_job_manager(job);
        for (task_manager, holder) in self.holders.iter_mut().filter(|(_, holder)| holder.running.is_none()) {
            let Some(member) = fleet.connection_mut(*task_manager).filter(|member| member.is_ready()) else {
                continue;
            };
            match holder.role {
                _ if self.exit.is_some() => break,
                FlinkRole::TaskManager if self.launch.job_manager.is_empty() => continue,
                FlinkRole::TaskManager => {}
                FlinkRole::JobManager if may_start_job_manager => {
                    job.journal.edit(|record| {
                        FlinkProgress::update(record, |progress| progress.job_manager_starts += 1)
                    });
                    // A successor must know, or it could run `main` a second time.
                    job.journal.flush().await;
                }
                FlinkRole::JobManager => {
                    self.exit = Some(Exit::Failed(TaskError::new("was lost")));
                    break;
                }
            }
            self.launches += 1;
            let (attempt, stage) = (AttemptId::new(self.epoch, self.launches), holder.role.stage());
            let running =
                RunningAttempt { attempt, stage, task: holder.task, number: holder.starts, lineage: 0 };
            (holder.running, holder.starts) = (Some((attempt, Instant::now())), holder.starts + 1);
            let runner_arguments = json!(self.launch).to_string().into();
            member.send(order::Kind::Launch(proto::Launch {
                waits: false,
                attempt: Some(running.into()),
                forwarded: Vec::new(),
                runner_arguments,
            }));
        }
        self.exit.take()
    }
}

pub fn failure(role: FlinkRole, task: u32, attempt: u32, error: TaskError) -> Failure {
    let TaskError { cause, exit_code, stderr, stdout } = error;
    Failure { stage: role.name().to_owned(), task, attempt, input: None, exit_code, cause, stderr, stdout }
}
