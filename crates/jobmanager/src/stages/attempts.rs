//! Follows each attempt for the trace and the metrics. Nothing here affects scheduling.
//!
//! An attempt may wait in line at its TaskManager. It then starts when another attempt there gives up its slot.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::time::Duration;

use jiff::Timestamp;
use launcher_history::{Attempt, Edge, Outcome, TraceEvent};
use launcher_model::{AttemptId, FailureKind, Inventory, Plan, RunningAttempt, Stage, StageId, Usage, text};
use launcher_rpc::proto;
use launcher_scheduler::{Input, Scheduler, TaskManagerId};

use super::receipts::receipts;
use crate::JobManager;
use crate::fleet::Fleet;

/// An attempt's start is traced only once it has run this long, so a short attempt takes one line and not two.
const TRACE_START_AFTER: Duration = Duration::from_millis(200);
/// In a stage with more tasks, the names of their inputs would be most of the trace.
const MAX_TASKS_WITH_INPUT: u32 = 1_000;

pub struct Attempts<'a> {
    job: &'a JobManager,
    running: HashMap<AttemptId, Running>,
    by_task_manager: BTreeSet<(TaskManagerId, AttemptId)>,
    /// Those of the running attempts that still wait in line.
    waiting: BTreeSet<(TaskManagerId, AttemptId)>,
    stages: Vec<StageStats>,
}

struct Running {
    /// What the trace will say about it.
    attempt: Attempt,
    stage: StageId,
    task_manager: TaskManagerId,
    /// Its items, if they are not in the plan.
    printed_input: Option<String>,
    is_start_traced: bool,
    is_killed: bool,
    /// Attempts that waited in line are reported in batches, so only the TaskManager knows how long they took.
    has_waited: bool,
    /// How long it ran, by the TaskManager's clock.
    reported_duration: Option<Duration>,
}

#[derive(Default)]
struct StageStats {
    /// The stage that users know by its name.
    owner: StageId,
    is_helper: bool,
    slowest: Duration,
    /// The sum over its finished tasks.
    finished_usage: Usage,
    /// The version of the stage's outputs for which that sum was made.
    summed_version: Option<u64>,
}

impl<'a> Attempts<'a> {
    pub fn new(job: &'a JobManager, plan: &Plan) -> Self {
        let mut owners = HashMap::new();
        let mut stages = Vec::new();
        for (id, stage) in plan.stages.iter().enumerate() {
            // Hidden stages come last, so the first of each name has the id that users know.
            let owner = *owners.entry(&stage.name).or_insert(id);
            let is_helper = plan.shown_id(id).is_none();
            stages.push(StageStats { owner, is_helper, ..StageStats::default() });
            if is_helper {
                continue;
            }
            for input in &stage.inputs {
                job.trace.add(TraceEvent::Edge(Edge {
                    from: plan.stages[input.parent].name.clone(),
                    to: stage.name.clone(),
                    exchange: input.exchange,
                }));
            }
        }
        Self {
            job,
            running: HashMap::new(),
            by_task_manager: BTreeSet::new(),
            waiting: BTreeSet::new(),
            stages,
        }
    }

    pub fn start(
        &mut self,
        attempt: RunningAttempt,
        task_manager: TaskManagerId,
        waits: bool,
        plan: &Plan,
        fleet: &Fleet<'_>,
    ) {
        let RunningAttempt { attempt: id, stage, task, number, .. } = attempt;
        let Some(planned) = plan.stages.get(stage) else { return };
        let Some(connection) = fleet.connection(task_manager) else { return };
        let attempt = Attempt {
            id,
            stage: planned.name.clone(),
            helper: self.stages[stage].is_helper,
            task,
            attempt: number,
            task_manager: connection.name.clone(),
            input: if planned.tasks <= MAX_TASKS_WITH_INPUT { input_of(planned, task) } else { None },
            start: Timestamp::now(),
            end: None,
            outcome: Outcome::Running,
            preparing_ms: 0,
            usage: Usage::default(),
        };
        self.running.entry(id).or_insert(Running {
            attempt,
            stage,
            task_manager,
            printed_input: None,
            is_start_traced: false,
            is_killed: false,
            has_waited: waits,
            reported_duration: None,
        });
        self.by_task_manager.insert((task_manager, id));
        if waits {
            self.waiting.insert((task_manager, id));
        }
    }

    pub fn kill(&mut self, id: AttemptId) {
        if let Some(running) = self.running.get_mut(&id) {
            running.is_killed = true;
        }
    }

    pub fn advance(&mut self, progress: proto::Progress) {
        let proto::Progress { attempt, usage, preparing_ms, ran_ns, input } = progress;
        let Some(running) = self.running.get_mut(&AttemptId(attempt)) else { return };
        running.attempt.usage = usage.unwrap_or_default().into();
        running.attempt.preparing_ms = preparing_ms;
        if let Some(input) = input {
            running.printed_input = Some(text::excerpt(&input));
        }
        running.reported_duration = if ran_ns > 0 { Some(Duration::from_nanos(ran_ns)) } else { None };
    }

    /// This must see each input before the scheduler does, since the scheduler may answer with new attempts.
    pub fn observe(&mut self, input: &Input, plan: &Plan, fleet: &Fleet<'_>) {
        match input {
            Input::AttemptEnded { attempt, outcome } => {
                let outcome = match outcome {
                    launcher_model::Outcome::Succeeded(_) => Outcome::Succeeded,
                    launcher_model::Outcome::Failed(_) | launcher_model::Outcome::Fatal(_) => Outcome::Failed,
                    launcher_model::Outcome::FetchFailed { .. } | launcher_model::Outcome::Aborted => {
                        Outcome::Lost
                    }
                    launcher_model::Outcome::Declined => return self.forget(*attempt),
                };
                self.end(*attempt, outcome, plan);
            }
            Input::TaskManagerLost { task_manager, blame } => {
                let is_certain =
                    blame.as_ref().is_some_and(|error| error.kind != FailureKind::LikelyOutOfMemory);
                self.on_lost(*task_manager, is_certain, plan)
            }
            Input::TaskManagerReady { task_manager, inventory, .. } => {
                self.reconcile(*task_manager, inventory, plan, fleet);
            }
            Input::TaskManagerLeaving { .. }
            | Input::Adopted(_)
            | Input::TaskManagerUnreachable { .. }
            | Input::OutputUnreadable { .. }
            | Input::Tick => {}
        }
    }

    fn on_lost(&mut self, task_manager: TaskManagerId, are_tasks_blamed: bool, plan: &Plan) {
        let line: Vec<_> = self.line_of(task_manager).collect();
        // With attempts in line, it is not known which ones were running, so none counts as failed.
        let outcome = if are_tasks_blamed && line.is_empty() { Outcome::Failed } else { Outcome::Lost };
        for id in line {
            self.forget(id);
        }
        for id in self.running_on(task_manager) {
            self.end(id, outcome, plan);
        }
    }

    /// Catches up with what happened on a TaskManager while there was no session.
    fn reconcile(
        &mut self,
        task_manager: TaskManagerId,
        inventory: &Inventory,
        plan: &Plan,
        fleet: &Fleet<'_>,
    ) {
        let mut unreported = self.running_on(task_manager);
        for &running in &inventory.running {
            unreported.remove(&running.attempt);
            self.start(running, task_manager, false, plan, fleet);
        }
        for receipt in &inventory.outputs {
            if unreported.remove(&receipt.attempt)
                && let Some(running) = self.running.get_mut(&receipt.attempt)
            {
                running.attempt.usage = receipt.usage;
                self.end(receipt.attempt, Outcome::Succeeded, plan);
            }
        }
        for id in unreported {
            self.end(id, Outcome::Lost, plan);
        }
    }

    fn running_on(&self, task_manager: TaskManagerId) -> HashSet<AttemptId> {
        attempts_on(task_manager, &self.by_task_manager).collect()
    }

    fn line_of(&self, task_manager: TaskManagerId) -> impl Iterator<Item = AttemptId> {
        attempts_on(task_manager, &self.waiting)
    }

    /// Drops an attempt that never started, and so has no place in the trace.
    fn forget(&mut self, id: AttemptId) {
        if let Some(running) = self.running.remove(&id) {
            self.by_task_manager.remove(&(running.task_manager, id));
            self.waiting.remove(&(running.task_manager, id));
        }
    }

    /// Gives the attempt's slot to the next in line, and returns the time at which the attempt ended.
    fn release_slot(&mut self, id: AttemptId, ended: &Running) -> Timestamp {
        let was_waiting = self.waiting.remove(&(ended.task_manager, id));
        let next = if was_waiting { None } else { self.line_of(ended.task_manager).next() };
        let mut end = Timestamp::now();
        let may_be_reported_late = ended.has_waited || next.is_some();
        if may_be_reported_late
            && let Some(duration) = ended.reported_duration
            && let Ok(reported_end) = ended.attempt.start.checked_add(duration)
        {
            end = end.min(reported_end);
        }
        if let Some(next) = next {
            self.waiting.remove(&(ended.task_manager, next));
            if let Some(next) = self.running.get_mut(&next) {
                next.attempt.start = next.attempt.start.max(end);
            }
        }
        end
    }

    fn end(&mut self, id: AttemptId, outcome: Outcome, plan: &Plan) {
        let Some(running) = self.running.remove(&id) else { return };
        self.by_task_manager.remove(&(running.task_manager, id));
        let end = self.release_slot(id, &running);
        let Running { mut attempt, stage, is_killed, printed_input, .. } = running;
        if attempt.task < MAX_TASKS_WITH_INPUT && printed_input.is_some() {
            attempt.input.clone_from(&printed_input);
        }
        attempt.end = Some(end);
        attempt.outcome = if is_killed { Outcome::Stopped } else { outcome };
        let duration = attempt.duration(end);
        if attempt.outcome == Outcome::Succeeded && !attempt.helper {
            self.job.metrics.count_task(&attempt.stage, duration);
            // Even in a stage with very many tasks, the trace names the input of the slowest.
            if duration > self.stages[stage].slowest {
                self.stages[stage].slowest = duration;
                attempt.input = printed_input.or_else(|| input_of(&plan.stages[stage], attempt.task));
            }
        }
        tracing::debug!(
            stage = attempt.stage,
            task = attempt.task,
            attempt = attempt.attempt,
            outcome = ?attempt.outcome,
            "an attempt has ended"
        );
        self.job.trace.add(TraceEvent::Attempt(attempt));
    }

    /// Traces the start of each attempt that has been running for a while.
    pub fn trace_lasting(&mut self) {
        self.trace_running(TRACE_START_AFTER);
    }

    fn trace_running(&mut self, older_than: Duration) {
        let now = Timestamp::now();
        for (&id, running) in &mut self.running {
            if running.is_start_traced || self.waiting.contains(&(running.task_manager, id)) {
                continue;
            }
            if running.attempt.duration(now) >= older_than {
                running.is_start_traced = true;
                self.job.trace.add(TraceEvent::Attempt(running.attempt.clone()));
            }
        }
    }

    /// What the stage's finished tasks had written when [`usage`](Self::usage) was last called.
    pub fn finished_bytes(&self, stage: StageId) -> u64 {
        self.stages[stage].finished_usage.bytes_out
    }

    /// For each stage that users know, this sums its finished tasks and what its running tasks have done so far.
    pub fn usage(&mut self, scheduler: &Scheduler) -> Vec<Usage> {
        let mut sums = vec![Usage::default(); self.stages.iter().filter(|stage| !stage.is_helper).count()];
        for (id, stage) in self.stages.iter_mut().enumerate() {
            let version = Some(scheduler.outputs_version(id));
            if stage.summed_version != version {
                stage.summed_version = version;
                stage.finished_usage =
                    receipts(scheduler, id).fold(Usage::default(), |sum, receipt| sum + receipt.usage);
            }
            stage.add_to_owner(&mut sums, stage.finished_usage);
        }
        // A task counts once, even if it has two attempts.
        let mut counted = HashSet::new();
        for running in self.running.values() {
            let task = running.attempt.task;
            if running.is_killed || scheduler.output(running.stage, task).is_some() {
                continue;
            }
            if counted.insert((running.stage, task)) {
                self.stages[running.stage].add_to_owner(&mut sums, running.attempt.usage);
            }
        }
        sums
    }
}

impl StageStats {
    fn add_to_owner(&self, sums: &mut [Usage], mut usage: Usage) {
        // A helper passes on records that are counted already, so only what it spills is new.
        if self.is_helper {
            usage = Usage { bytes_spilled: usage.bytes_spilled, ..Usage::default() };
        }
        sums[self.owner] = sums[self.owner] + usage;
    }
}

/// Whichever way the JobManager stops, the trace says what was running.
impl Drop for Attempts<'_> {
    fn drop(&mut self) {
        self.trace_running(Duration::ZERO);
        self.job.trace.send();
    }
}

fn attempts_on(
    task_manager: TaskManagerId,
    attempts: &BTreeSet<(TaskManagerId, AttemptId)>,
) -> impl Iterator<Item = AttemptId> {
    attempts.range((task_manager, AttemptId(0))..=(task_manager, AttemptId(u64::MAX))).map(|&(_, id)| id)
}

fn input_of(stage: &Stage, task: u32) -> Option<String> {
    let input = stage.source.describe(task)?;
    Some(text::excerpt(&input))
}
