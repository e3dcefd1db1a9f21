//! Follows each attempt for the trace and the metrics. Nothing here affects scheduling.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::time::Duration;

use jiff::Timestamp;
use launcher_history::{Attempt, Edge, Outcome, TraceEvent};
use launcher_model::{AttemptId, Plan, RunningAttempt, StageId, Usage, limits, text};
use launcher_rpc::proto;
use launcher_scheduler::{Input, Scheduler, TaskManagerId};

use crate::JobManager;
use crate::fleet::Fleet;

/// An attempt that ends sooner takes one line of the trace, and not two.
const BRIEF: Duration = Duration::from_millis(200);
/// In a stage with more tasks, the names of their inputs would be most of the trace.
const TASKS_WITH_INPUT: u32 = 1_000;

pub struct Attempts<'a> {
    job: &'a JobManager,
    running: HashMap<AttemptId, Running>,
    /// Those of them that wait in line.
    waiting: BTreeSet<(TaskManagerId, AttemptId)>,
    stages: Vec<Stage>,
}

struct Running {
    entry: Attempt,
    stage: StageId,
    task_manager: TaskManagerId,
    is_traced: bool,
    is_killed: bool,
    /// In a line, reports come in batches, so only the TaskManager knows how long it took.
    is_from_line: bool,
    ran: Option<Duration>,
}

#[derive(Default)]
struct Stage {
    /// The stage that users know by its name.
    owner: StageId,
    is_helper: bool,
    slowest: Duration,
    /// Of its finished tasks, at that version of its outputs.
    usage: (Option<u64>, Usage),
}

impl<'a> Attempts<'a> {
    pub fn new(job: &'a JobManager, plan: &Plan) -> Self {
        // Hidden stages come last, so the first of each name has the id that users know.
        let mut owners = HashMap::new();
        let stage = |(id, stage): (StageId, &launcher_model::Stage)| Stage {
            owner: *owners.entry(stage.name.clone()).or_insert(id),
            is_helper: plan.shown_id(id).is_none(),
            ..Stage::default()
        };
        let stages: Vec<_> = plan.stages.iter().enumerate().map(stage).collect();
        for (reader, _) in plan.stages.iter().zip(&stages).filter(|(_, stage)| !stage.is_helper) {
            for input in &reader.inputs {
                let (from, to) = (plan.stages[input.parent].name.clone(), reader.name.clone());
                job.trace.add(TraceEvent::Edge(Edge { from, to, exchange: input.exchange }));
            }
        }
        Self { job, running: HashMap::new(), waiting: BTreeSet::new(), stages }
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
        let (Some(planned), Some(member)) = (plan.stages.get(stage), fleet.connection(task_manager)) else {
            return;
        };
        let entry = Attempt {
            id,
            stage: planned.name.clone(),
            helper: self.stages[stage].is_helper,
            task,
            attempt: number,
            task_manager: member.name.clone(),
            input: (planned.tasks <= TASKS_WITH_INPUT).then(|| input_of(planned, task)).flatten(),
            start: Timestamp::now(),
            end: None,
            outcome: Outcome::Running,
            preparing_ms: 0,
            usage: Usage::default(),
        };
        self.running.entry(id).or_insert(Running {
            entry,
            stage,
            task_manager,
            is_traced: false,
            is_killed: false,
            is_from_line: waits,
            ran: None,
        });
        self.waiting.extend(waits.then_some((task_manager, id)));
    }

    pub fn kill(&mut self, attempt: AttemptId) {
        self.running.entry(attempt).and_modify(|running| running.is_killed = true);
    }

    pub fn advance(&mut self, proto::Progress { attempt, usage, preparing_ms, ran_ns }: proto::Progress) {
        if let Some(Running { entry, ran, .. }) = self.running.get_mut(&AttemptId(attempt)) {
            (entry.usage, entry.preparing_ms) = (usage.unwrap_or_default().into(), preparing_ms);
            *ran = (ran_ns > 0).then(|| Duration::from_nanos(ran_ns));
        }
    }

    /// Before the scheduler hears of it.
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
                let line: Vec<_> = self.line_of(*task_manager).collect();
                let outcome =
                    if blame.is_some() && line.is_empty() { Outcome::Failed } else { Outcome::Lost };
                line.into_iter().for_each(|id| self.forget(id));
                self.on_task_manager(*task_manager).into_iter().for_each(|id| self.end(id, outcome, plan));
            }
            Input::TaskManagerReady { task_manager, inventory, .. } => {
                let mut unreported = self.on_task_manager(*task_manager);
                for &running in &inventory.running {
                    unreported.remove(&running.attempt);
                    self.start(running, *task_manager, false, plan, fleet);
                }
                for receipt in inventory.outputs.iter().filter(|receipt| unreported.remove(&receipt.attempt))
                {
                    self.running.entry(receipt.attempt).and_modify(|it| it.entry.usage = receipt.usage);
                    self.end(receipt.attempt, Outcome::Succeeded, plan);
                }
                unreported.into_iter().for_each(|id| self.end(id, Outcome::Lost, plan));
            }
            Input::TaskManagerUnreachable { .. } | Input::OutputUnreadable { .. } | Input::Tick => {}
        }
    }

    fn on_task_manager(&self, task_manager: TaskManagerId) -> HashSet<AttemptId> {
        self.running
            .iter()
            .filter(|(_, running)| running.task_manager == task_manager)
            .map(|(&id, _)| id)
            .collect()
    }

    fn line_of(&self, task_manager: TaskManagerId) -> impl Iterator<Item = AttemptId> {
        self.waiting
            .range((task_manager, AttemptId(0))..=(task_manager, AttemptId(u64::MAX)))
            .map(|&(_, id)| id)
    }

    /// One that never started has no place in the trace.
    fn forget(&mut self, id: AttemptId) {
        self.running.remove(&id).inspect(|running| _ = self.waiting.remove(&(running.task_manager, id)));
    }

    /// Gives the attempt's slot to the next in line, and returns when that was.
    fn vacate(&mut self, id: AttemptId, ended: &Running) -> Timestamp {
        let was_waiting = self.waiting.remove(&(ended.task_manager, id));
        let next = self.line_of(ended.task_manager).next().filter(|_| !was_waiting);
        let (now, ran) = (Timestamp::now(), ended.ran.filter(|_| ended.is_from_line || next.is_some()));
        let end = ran.and_then(|ran| ended.entry.start.checked_add(ran).ok()).map_or(now, |end| end.min(now));
        if let Some(next) = next {
            self.waiting.remove(&(ended.task_manager, next));
            self.running.entry(next).and_modify(|next| next.entry.start = next.entry.start.max(end));
        }
        end
    }

    fn end(&mut self, id: AttemptId, outcome: Outcome, plan: &Plan) {
        let Some(running) = self.running.remove(&id) else { return };
        let end = self.vacate(id, &running);
        let Running { mut entry, stage, is_killed, .. } = running;
        (entry.end, entry.outcome) = (Some(end), if is_killed { Outcome::Stopped } else { outcome });
        let duration = entry.duration(end);
        if entry.outcome == Outcome::Succeeded && !entry.helper {
            self.job.metrics.count_task(&entry.stage, duration);
            if duration > self.stages[stage].slowest {
                (self.stages[stage].slowest, entry.input) =
                    (duration, input_of(&plan.stages[stage], entry.task));
            }
        }
        tracing::debug!(stage = entry.stage, task = entry.task, attempt = entry.attempt, outcome = ?entry.outcome, "an attempt has ended");
        self.job.trace.add(TraceEvent::Attempt(entry));
    }

    pub fn trace_lasting(&mut self) {
        self.trace_running(BRIEF);
    }

    fn trace_running(&mut self, older_than: Duration) {
        let now = Timestamp::now();
        let started =
            self.running.values_mut().filter(|it| !self.waiting.contains(&(it.task_manager, it.entry.id)));
        for running in started.filter(|it| !it.is_traced && it.entry.duration(now) >= older_than) {
            running.is_traced = true;
            self.job.trace.add(TraceEvent::Attempt(running.entry.clone()));
        }
    }

    /// What the stage's finished tasks had written when [`usage`](Self::usage) was last called.
    pub fn finished_bytes(&self, stage: StageId) -> u64 {
        self.stages[stage].usage.1.bytes_out
    }

    /// For each stage that users know: its finished tasks, and what the others have done so far.
    pub fn usage(&mut self, plan: &Plan, scheduler: &Scheduler) -> Vec<Usage> {
        for (id, stage) in self.stages.iter_mut().enumerate() {
            let version = Some(scheduler.outputs_version(id));
            if stage.usage.0 != version {
                let receipts = (0..plan.stages[id].tasks).filter_map(|task| scheduler.output(id, task));
                stage.usage =
                    (version, receipts.fold(Usage::default(), |sum, (receipt, _)| sum + receipt.usage));
            }
        }
        let mut counted = HashSet::new();
        let under_way = self.running.values().filter(|it| {
            !it.is_killed
                && scheduler.output(it.stage, it.entry.task).is_none()
                && counted.insert((it.stage, it.entry.task))
        });
        let finished = self.stages.iter().map(|stage| (stage, stage.usage.1));
        let mut sums = vec![Usage::default(); self.stages.iter().filter(|stage| !stage.is_helper).count()];
        for (stage, usage) in finished.chain(under_way.map(|it| (&self.stages[it.stage], it.entry.usage))) {
            // A helper passes on records that are counted already.
            let spill = Usage { bytes_spilled: usage.bytes_spilled, ..Usage::default() };
            sums[stage.owner] = sums[stage.owner] + if stage.is_helper { spill } else { usage };
        }
        sums
    }
}

/// Whichever way the JobManager stops, the trace says what was running.
impl Drop for Attempts<'_> {
    fn drop(&mut self) {
        self.trace_running(Duration::ZERO);
        self.job.trace.send();
    }
}

fn input_of(stage: &launcher_model::Stage, task: u32) -> Option<String> {
    Some(text::head(&text::fit_to_show(&stage.source.describe(task)?), limits::EVENT_TEXT_BYTES))
}
