//! Keeps one of Flink's processes running on each of our TaskManagers.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::time::Duration;

use jiff::Timestamp;
use launcher_jobmanager::{Connection, Fatal, Fleet, JobManager};
use launcher_model::{
    AttemptId, Failure, FailureKind, Outcome, Record, RunningAttempt, TaskError, limits, text,
};
use launcher_rpc::proto::{self, order};
use launcher_scheduler::{Input, TaskManagerId};
use serde_json::json;
use tokio::time::Instant;

use crate::exception::{last_cause, without_routine_lines};
use crate::job::{FlinkJob, FlinkProgress, FlinkRole};
use crate::messages::FlinkLaunch;

/// The job fails once Flink's TaskManagers have exited early more than this often in a row, for each of them.
const MAX_EARLY_EXITS: usize = 3;
/// A process that has run for less than this has exited early.
const STABLE_UPTIME: Duration = Duration::from_secs(60);

/// A shell reports a signal as 128 plus its number.
const SIGNAL_EXIT_CODES: RangeInclusive<i32> = 129..=159;

/// How Flink's JobManager ended.
pub enum Exit {
    Succeeded,
    Failed(TaskError),
}

pub struct Processes {
    assignments: BTreeMap<TaskManagerId, Assignment>,
    launch: FlinkLaunch,
    /// Whether Flink's JobManager can go on where an earlier one stopped.
    pub is_highly_available: bool,
    /// Earlier losses of Flink's JobManager no longer count once it has run for this long.
    failure_window: Option<Duration>,
    /// This is the last root cause in the log of Flink's JobManager.
    pub job_manager_cause: Option<String>,
    exit: Option<Exit>,
    epoch: u32,
    launches: u32,
    next_task: u32,
    early_exits: usize,
    slots_per_task_manager: u32,
    most_task_managers: u32,
    wanted_slots: u32,
}

/// The Flink process that one of our TaskManagers runs. It is a task of its role's stage, and each start is an attempt.
struct Assignment {
    role: FlinkRole,
    task: u32,
    starts: u32,
    running: Option<RunningProcess>,
    /// This is the last root cause that the process has logged.
    logged_cause: Option<String>,
    /// A JVM says in two lines why it does not start, and those can arrive apart.
    last_line: String,
}

#[derive(Clone, Copy)]
struct RunningProcess {
    attempt: AttemptId,
    since: Instant,
}

impl Assignment {
    fn runs(&self, attempt: AttemptId) -> bool {
        self.running.is_some_and(|process| process.attempt == attempt)
    }

    /// Notes a new start of the process, and returns the order for it.
    fn start(&mut self, attempt: AttemptId, launch: &FlinkLaunch) -> proto::Launch {
        let running = RunningAttempt {
            attempt,
            stage: self.role.stage(),
            task: self.task,
            number: self.starts,
            lineage: 0,
        };
        self.running = Some(RunningProcess { attempt, since: Instant::now() });
        self.starts += 1;
        self.logged_cause = None;
        self.last_line.clear();
        proto::Launch {
            waits: false,
            terms: None,
            attempt: Some(running.into()),
            forwarded: Vec::new(),
            splits: Vec::new(),
            runner_arguments: json!(launch).to_string().into(),
        }
    }
}

impl Processes {
    pub fn new(job: &JobManager, flink: &FlinkJob, job_id: &str) -> Self {
        let settings = &job.host.spec.settings;
        Self {
            assignments: BTreeMap::new(),
            launch: FlinkLaunch { job_id: job_id.to_owned(), job_manager: String::new() },
            is_highly_available: flink.is_highly_available(),
            // A JVM may take longer than Flink's default window just to start, and then no loss would ever count.
            failure_window: flink.failure_window.map(|window| window.max(STABLE_UPTIME)),
            job_manager_cause: None,
            exit: None,
            epoch: job.journal.read(|record| record.epoch),
            launches: 0,
            next_task: 0,
            early_exits: 0,
            slots_per_task_manager: settings.pools[0].slots,
            most_task_managers: settings.share_of_task_managers(),
            wanted_slots: settings.default_parallelism.unwrap_or(1),
        }
    }

    /// Returns the TaskManager that is to run Flink's JobManager.
    pub fn job_manager(&self) -> Option<TaskManagerId> {
        let (&task_manager, _) =
            self.assignments.iter().find(|(_, assignment)| assignment.role == FlinkRole::JobManager)?;
        Some(task_manager)
    }

    /// Notes where Flink's TaskManagers can reach their JobManager. `address` is that of our `task_manager`.
    pub fn locate_job_manager(&mut self, task_manager: TaskManagerId, address: &str, port: u32) {
        if self.job_manager() == Some(task_manager)
            && let Some((host, _)) = address.rsplit_once(':')
        {
            self.launch.job_manager = format!("{host}:{port}");
        }
    }

    pub fn has_exited(&self) -> bool {
        self.exit.is_some()
    }

    pub fn scan(&mut self, log: &proto::Log) {
        let Some(attempt) = log.attempt else { return };
        let mut assignment = self.assignments.values_mut().find(|one| one.runs(AttemptId(attempt.id)));
        let line_before = match (&mut assignment, log.lines.last()) {
            (Some(assignment), Some(last)) => std::mem::replace(&mut assignment.last_line, last.clone()),
            _ => String::new(),
        };
        let lines: Vec<_> = [&line_before].into_iter().chain(&log.lines).collect();
        let Some(cause) = last_cause(&lines) else { return };
        let cause = text::head(cause, limits::REASON_BYTES / 2);
        if attempt.stage as usize == FlinkRole::JobManager.stage() {
            self.job_manager_cause = Some(cause);
        } else if let Some(assignment) = assignment {
            assignment.logged_cause = Some(cause);
        }
    }

    pub fn most_slots(&self) -> u32 {
        self.most_task_managers.saturating_mul(self.slots_per_task_manager)
    }

    pub fn handle(&mut self, input: Input, job: &JobManager) -> Result<(), Fatal> {
        match input {
            Input::TaskManagerReady { task_manager, pool, inventory, .. } => {
                self.on_ready(task_manager, FlinkRole::of_pool(pool), inventory.running.first());
            }
            Input::TaskManagerLost { task_manager, blame } => {
                if let Some(lost) = self.assignments.remove(&task_manager)
                    && lost.role == FlinkRole::JobManager
                    && lost.starts > 0
                {
                    self.forgive_if_stable(lost.running, job);
                    self.lose_job_manager(
                        lost.starts - 1,
                        blame
                            .filter(|error| error.kind != FailureKind::LikelyOutOfMemory)
                            .unwrap_or_else(|| TaskError::new("was lost")),
                        job,
                    );
                }
            }
            Input::TaskManagerLeaving { task_manager } => self.on_evicted(task_manager, job),
            Input::AttemptEnded { attempt, outcome } => return self.on_end(attempt, outcome, job),
            _ => {}
        }
        Ok(())
    }

    /// A process cannot move, so it counts as lost. Its next start uses up none of the job's restarts.
    fn on_evicted(&mut self, task_manager: TaskManagerId, job: &JobManager) {
        let Some(evicted) = self.assignments.remove(&task_manager) else { return };
        if evicted.role != FlinkRole::JobManager || evicted.running.is_none() {
            return;
        }
        if self.is_highly_available {
            job.journal
                .edit(|record| FlinkProgress::update(record, |progress| progress.job_manager_starts -= 1));
        }
        self.lose_job_manager(evicted.starts - 1, TaskError::new("was lost"), job);
    }

    /// `running` is the process that the TaskManager runs already, as after a reconnection or under a new JobManager.
    fn on_ready(&mut self, task_manager: TaskManagerId, role: FlinkRole, running: Option<&RunningAttempt>) {
        let task = match (running, role) {
            (Some(running), _) => running.task,
            (None, FlinkRole::TaskManager) => self.next_task,
            (None, FlinkRole::JobManager) => 0,
        };
        let assignment = self.assignments.entry(task_manager).or_insert(Assignment {
            role,
            task,
            starts: 0,
            running: None,
            logged_cause: None,
            last_line: String::new(),
        });
        match running {
            Some(running) => {
                assignment.starts = running.number + 1;
                assignment.running = Some(RunningProcess { attempt: running.attempt, since: Instant::now() });
            }
            None => assignment.running = None,
        }
        if role == FlinkRole::TaskManager {
            self.next_task = self.next_task.max(assignment.task + 1);
        }
    }

    fn on_end(&mut self, attempt: AttemptId, outcome: Outcome, job: &JobManager) -> Result<(), Fatal> {
        let Some(assignment) = self.assignments.values_mut().find(|assignment| assignment.runs(attempt))
        else {
            return Ok(());
        };
        let Some(process) = assignment.running.take() else { return Ok(()) };
        let Assignment { role, task, starts, .. } = *assignment;
        let logged_cause = assignment.logged_cause.take();
        let mut error = match outcome {
            Outcome::Fatal(error) => return Err(Fatal(format!("Flink's {} {}", role.title(), error.cause))),
            Outcome::Succeeded(_) if role == FlinkRole::JobManager => {
                self.exit = Some(Exit::Succeeded);
                return Ok(());
            }
            Outcome::Failed(error) => error,
            _ => TaskError::new("has ended"),
        };
        if role == FlinkRole::JobManager {
            self.forgive_if_stable(Some(process), job);
            self.lose_job_manager(starts - 1, error, job);
            return Ok(());
        }
        if has_exited_by_itself(&error)
            && let Some(logged) = logged_cause
        {
            error.cause += &format!(" after {logged}");
        }
        let failure = failure(role, task, starts - 1, error);
        let cause = failure.cause.clone();
        job.journal.edit(|record| record.add_failure(failure, Timestamp::now()));
        if process.since.elapsed() < STABLE_UPTIME {
            self.early_exits += 1;
        } else {
            self.early_exits = 0;
        }
        // One of the assignments is Flink's JobManager.
        let task_managers = self.assignments.len().saturating_sub(1).max(1);
        if self.early_exits > MAX_EARLY_EXITS * task_managers {
            job.journal.edit(Record::blame_last_failure);
            return Err(Fatal(format!(
                "Flink's TaskManagers keep ending soon after their start; the last {cause}"
            )));
        }
        Ok(())
    }

    /// Starts the count of the JobManager's losses afresh, if the one that was lost had run for long enough.
    fn forgive_if_stable(&self, lost: Option<RunningProcess>, job: &JobManager) {
        if let (Some(process), Some(window)) = (lost, self.failure_window)
            && process.since.elapsed() >= window
        {
            job.journal
                .edit(|record| FlinkProgress::update(record, |progress| progress.job_manager_starts = 1));
        }
    }

    fn lose_job_manager(&mut self, attempt: u32, error: TaskError, job: &JobManager) {
        // These are the low bytes of Flink's exit codes for an application that has failed, or whose result is unknown.
        let has_decided = matches!(error.exit_code, Some(163 | 165));
        if has_decided || !self.may_start_job_manager(job) {
            self.exit.get_or_insert(Exit::Failed(error));
        } else {
            job.journal.edit(|record| {
                record.add_failure(failure(FlinkRole::JobManager, 0, attempt, error), Timestamp::now())
            });
        }
    }

    fn may_start_job_manager(&self, job: &JobManager) -> bool {
        let restarts =
            if self.is_highly_available { job.host.spec.settings.max_job_manager_restarts } else { 0 };
        job.journal.read(|record| FlinkProgress::of(record).job_manager_starts) <= restarts
    }

    /// Asks for enough TaskManagers for `slots`, and starts what is missing.
    /// Returns how Flink's JobManager ended, once it will not be started again.
    pub async fn keep_running(
        &mut self,
        fleet: &mut Fleet<'_>,
        job: &JobManager,
        slots: u32,
    ) -> Option<Exit> {
        self.wanted_slots = self.wanted_slots.max(slots);
        fleet.want(FlinkRole::JobManager.pool(), 1);
        let task_managers = self.wanted_slots.div_ceil(self.slots_per_task_manager);
        fleet.want(FlinkRole::TaskManager.pool(), task_managers as usize);
        if self.exit.is_some() {
            return self.exit.take();
        }
        let may_start_job_manager = self.may_start_job_manager(job);
        for (&task_manager, assignment) in &mut self.assignments {
            let is_ready = fleet.connection(task_manager).is_some_and(Connection::is_ready);
            if assignment.running.is_some() || !is_ready {
                continue;
            }
            match assignment.role {
                FlinkRole::TaskManager if self.launch.job_manager.is_empty() => continue,
                FlinkRole::TaskManager => {}
                FlinkRole::JobManager if may_start_job_manager => {
                    self.job_manager_cause = None;
                    job.journal.edit(|record| {
                        FlinkProgress::update(record, |progress| progress.job_manager_starts += 1)
                    });
                    // The start is stored first, or a successor of this JobManager could run `main` a second time.
                    job.journal.flush().await;
                }
                FlinkRole::JobManager => return Some(Exit::Failed(TaskError::new("was lost"))),
            }
            self.launches += 1;
            let launch = assignment.start(AttemptId::new(self.epoch, self.launches), &self.launch);
            fleet.send(task_manager, order::Kind::Launch(launch));
        }
        None
    }
}

/// A process that was killed has not said why, and what it logged before would mislead.
pub fn has_exited_by_itself(error: &TaskError) -> bool {
    error.exit_code.is_some_and(|code| !SIGNAL_EXIT_CODES.contains(&code))
}

pub fn failure(role: FlinkRole, task: u32, attempt: u32, error: TaskError) -> Failure {
    let TaskError { mut cause, exit_code, stderr, stdout, kind, .. } = error;
    // The launcher's own words for this speak of its TaskManager, which means something else to Flink's users.
    if kind == FailureKind::OutOfMemory {
        cause = format!(
            "outgrew its container; raise `{0}.memory.process.size` or `{0}.memory.jvm-overhead.min`",
            role.name()
        );
    }
    let stderr = without_routine_lines(&stderr);
    Failure {
        stage: role.name().to_owned(),
        task,
        attempt,
        input: None,
        inputs: None,
        exit_code,
        cause,
        stderr,
        stdout,
    }
}
