//! Spark's stage scheduling as a state machine: events and the time go in, actions come out.
//!
//! `docs/scheduling.md` gives the rules. Each module below adds one group of them to [`Scheduler`].
//!
//! A finished task leaves a *receipt*, which describes its output. The TaskManager that has the output's data is
//! its *holder*, and the one that has the receipt is its *keeper*. They are the same until that TaskManager is
//! lost: the data is then gone, but the receipt moves to another keeper.

mod attempts;
mod demand;
mod hand_off;
mod line;
mod messages;
mod outputs;
mod placement;
mod queue;
mod recovery;
mod retries;
mod sizing;
mod skipping;
mod speculation;
mod stage;
mod submission;
mod task_managers;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use launcher_model::{AttemptId, Plan, Receipt, Speculation, StageId, TaskCounts};
use rustc_hash::FxHashMap;

pub use crate::messages::{
    Action, Adopted, AdoptionProgress, FailureCause, Input, Launch, Notice, TaskManagerId,
};
use crate::stage::ScheduledStage;
use crate::task_managers::TaskManagers;

/// The job's options that affect scheduling.
#[derive(Clone, Debug)]
pub struct Policy {
    pub max_consecutive_stage_attempts: u32,
    pub max_stage_attempts: u32,
    pub speculation: Option<Speculation>,
}

/// An attempt at a task that was launched and has not yet reported its end.
#[derive(Debug)]
struct Attempt {
    stage: StageId,
    task: u32,
    /// How many attempts at the task came before this one.
    number: u32,
    /// The attempt of the whole stage that launched this one.
    stage_attempt: u32,
    task_manager: TaskManagerId,
    /// Which of its stage's pools it runs in.
    memory_step: u32,
    started: Duration,
    /// A killed attempt keeps its slot until it reports its end, but its outcome is ignored.
    killed: bool,
}

/// Decides which tasks of one job run, and where.
#[derive(Debug)]
pub struct Scheduler {
    policy: Policy,
    epoch: u32,
    /// Every lineage starts from this digest, so an output of another plan is never taken for one of this plan.
    plan_digest: u64,
    stages: Vec<ScheduledStage>,
    /// The stages that the job is run for, last stages first.
    goals: Vec<StageId>,
    /// All stages, with parents before their children.
    order: Vec<StageId>,
    running_stages: BTreeSet<StageId>,
    task_managers: TaskManagers,
    /// The TaskManagers that are leaving, each with the one that is copying its output, if any is.
    leaving: BTreeMap<TaskManagerId, Option<TaskManagerId>>,
    attempts: FxHashMap<AttemptId, Attempt>,
    next_attempt_serial: u32,
    /// The TaskManager that has just reported an attempt's end, and so may have room in its line.
    line_to_fill: Option<TaskManagerId>,
    /// The tasks whose keeper was lost, and whose receipts need a new one.
    unkept: Vec<(StageId, u32)>,
    /// The tasks that sit out their stage's backoff, each after the time at which that ends.
    paused: BTreeSet<(Duration, StageId, u32)>,
    now: Duration,
    resubmit_at: Option<Duration>,
    speculate_at: Option<Duration>,
    /// Whether something has happened that may change which stages should run.
    needs_submission: bool,
    complete: bool,
    /// Whether the job has failed. The scheduler then ignores all input.
    stopped: bool,
    actions: VecDeque<Action>,
}

impl Scheduler {
    /// The plan must have no cycle, and the input that it lists must have been cut into tasks.
    ///
    /// Nothing is scheduled before the first call of [`handle`](Self::handle).
    pub fn new(plan: &Plan, plan_digest: u64, epoch: u32, policy: Policy) -> Self {
        let sizings = plan.sizings().into_iter().enumerate();
        let stages: Vec<_> = sizings.map(|(id, sizing)| ScheduledStage::new(plan, id, sizing)).collect();
        let mut goals: Vec<_> = (0..stages.len()).filter(|&id| stages[id].is_goal).collect();
        goals.sort_by_cached_key(|&id| !plan.is_last(id));
        Self {
            policy,
            epoch,
            plan_digest,
            stages,
            goals,
            order: plan.order().expect("job files with a cycle are refused"),
            running_stages: BTreeSet::new(),
            task_managers: TaskManagers::default(),
            leaving: BTreeMap::new(),
            attempts: FxHashMap::default(),
            next_attempt_serial: 0,
            line_to_fill: None,
            unkept: Vec::new(),
            paused: BTreeSet::new(),
            now: Duration::ZERO,
            resubmit_at: None,
            speculate_at: None,
            needs_submission: true,
            complete: false,
            stopped: false,
            actions: VecDeque::new(),
        }
    }

    /// Applies one event, and queues the actions that follow from it. `now` is the time since any fixed moment.
    pub fn handle(&mut self, input: Input, now: Duration) {
        if self.stopped {
            return;
        }
        self.now = now;
        match input {
            Input::TaskManagerReady { task_manager, pool, slots, inventory } => {
                self.on_task_manager_ready(task_manager, pool, slots, inventory)
            }
            Input::TaskManagerUnreachable { task_manager } => {
                self.task_managers.set_reachable(task_manager, false);
                self.forget_adoptions_by(task_manager);
            }
            Input::TaskManagerLeaving { task_manager } => self.on_task_manager_leaving(task_manager),
            Input::Adopted(adopted) => self.on_adopted(adopted),
            Input::TaskManagerLost { task_manager, blame } => self.on_task_manager_lost(task_manager, blame),
            Input::AttemptEnded { attempt, outcome } => self.on_attempt_ended(attempt, outcome),
            Input::OutputUnreadable { stage, output } => self.on_output_unreadable(stage, output),
            Input::Tick => {}
        }
        self.resubmit_if_due();
        self.end_due_pauses();
        // A stage with no tasks finishes as it is submitted, and then its children are due.
        while self.needs_submission && !self.stopped {
            self.submit_goals();
        }
        if !self.stopped {
            self.entrust_receipts();
            self.hand_off_outputs();
            self.place_tasks();
            if let Some(task_manager) = self.line_to_fill.take() {
                self.fill_line(task_manager);
            }
            self.speculate_if_due();
        }
    }

    pub fn poll_action(&mut self) -> Option<Action> {
        self.actions.pop_front()
    }

    /// When to send [`Input::Tick`].
    pub fn next_deadline(&self) -> Option<Duration> {
        if self.stopped {
            return None;
        }
        let retry_at = self.paused.first().map(|&(due, ..)| due);
        [self.resubmit_at, self.speculate_at, retry_at].into_iter().flatten().min()
    }

    /// Whether every result is in place. Losing a held result makes this false again.
    pub fn is_complete(&self) -> bool {
        self.complete && !self.stopped
    }

    /// The receipt that counts for a task, and the TaskManager that has its data.
    pub fn output(&self, stage: StageId, task: u32) -> Option<(&Receipt, Option<TaskManagerId>)> {
        let task = self.stages[stage].tasks.get(task as usize)?;
        Some((task.receipt.as_ref()?, task.holder))
    }

    /// How many tasks the stage has. It is zero while that is not known.
    pub fn tasks(&self, stage: StageId) -> u32 {
        self.stages[stage].counts().total
    }

    /// A number that changes whenever an output of the stage appears, moves or is lost.
    pub fn outputs_version(&self, stage: StageId) -> u64 {
        self.stages[stage].outputs_version
    }

    /// An attempt that waits in line at its TaskManager does not count as running.
    pub fn counts(&self, stage: StageId) -> TaskCounts {
        let counts = self.stages[stage].counts();
        let waiting = if counts.running > 0 { self.attempts_in_line(stage) } else { 0 };
        TaskCounts { running: counts.running - waiting, ..counts }
    }

    /// Whether every attempt that was launched has ended.
    pub fn is_idle(&self) -> bool {
        self.attempts.is_empty()
    }

    fn notify(&mut self, notice: Notice) {
        self.actions.push_back(Action::Notify(notice));
    }
}
