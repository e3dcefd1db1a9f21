//! Spark's stage scheduling as a state machine: events and the time go in, actions come out.
//!
//! `docs/scheduling.md` gives the rules. Each module below adds one group of them to [`Scheduler`].

mod attempts;
mod line;
mod messages;
mod outputs;
mod placement;
mod recovery;
mod speculation;
mod stage;
mod submission;
mod task_managers;

use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use launcher_model::{AttemptId, Plan, PoolId, Receipt, Speculation, StageId, TaskCounts};
use rustc_hash::FxHashMap;

pub use crate::messages::{Action, Input, Launch, Notice, TaskManagerId};
use crate::stage::Stage;
use crate::task_managers::TaskManagers;

#[derive(Clone, Debug)]
pub struct Policy {
    pub max_consecutive_stage_attempts: u32,
    pub max_stage_attempts: u32,
    pub speculation: Option<Speculation>,
}

#[derive(Debug)]
struct Attempt {
    stage: StageId,
    task: u32,
    number: u32,
    stage_attempt: u32,
    task_manager: TaskManagerId,
    started: Duration,
    /// It keeps its slot until it reports, but nothing that it reports counts.
    killed: bool,
}

#[derive(Debug)]
pub struct Scheduler {
    policy: Policy,
    epoch: u32,
    /// Part of every lineage, so that no output of another plan passes for one of ours.
    plan_digest: u64,
    stages: Vec<Stage>,
    /// The stages that the job is run for, last stages first.
    goals: Vec<StageId>,
    /// Parents before children.
    order: Vec<StageId>,
    running_stages: BTreeSet<StageId>,
    task_managers: TaskManagers,
    attempts: FxHashMap<AttemptId, Attempt>,
    launched: u32,
    /// The TaskManager that has just reported.
    line_to_fill: Option<TaskManagerId>,
    /// Tasks whose receipt no TaskManager keeps.
    unkept: Vec<(StageId, u32)>,
    now: Duration,
    resubmit_at: Option<Duration>,
    speculate_at: Option<Duration>,
    /// Set by whatever may change which stages should run.
    needs_submission: bool,
    complete: bool,
    stopped: bool,
    actions: VecDeque<Action>,
}

impl Scheduler {
    /// Nothing happens before the first [`handle`](Self::handle). The plan has no cycle and its tasks are counted.
    pub fn new(plan: &Plan, plan_digest: u64, epoch: u32, policy: Policy) -> Self {
        let stages: Vec<_> = (0..plan.stages.len()).map(|id| Stage::new(plan, id)).collect();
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
            attempts: FxHashMap::default(),
            launched: 0,
            line_to_fill: None,
            unkept: Vec::new(),
            now: Duration::ZERO,
            resubmit_at: None,
            speculate_at: None,
            needs_submission: true,
            complete: false,
            stopped: false,
            actions: VecDeque::new(),
        }
    }

    /// `now` is the time since any fixed moment.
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
                self.task_managers.set_reachable(task_manager, false)
            }
            Input::TaskManagerLost { task_manager, blame } => self.on_task_manager_lost(task_manager, blame),
            Input::AttemptEnded { attempt, outcome } => self.on_attempt_ended(attempt, outcome),
            Input::OutputUnreadable { stage, output } => self.on_output_unreadable(stage, output),
            Input::Cancel => self.stop(),
            Input::Tick => {}
        }
        self.resubmit_if_due();
        if self.needs_submission && !self.stopped {
            self.submit_goals();
        }
        if !self.stopped {
            self.entrust_receipts();
            self.place_tasks();
            self.line_to_fill.take().into_iter().for_each(|task_manager| self.fill_line(task_manager));
            self.speculate_if_due();
        }
    }

    pub fn poll_action(&mut self) -> Option<Action> {
        self.actions.pop_front()
    }

    /// When to send [`Input::Tick`].
    pub fn next_deadline(&self) -> Option<Duration> {
        self.resubmit_at.into_iter().chain(self.speculate_at).min().filter(|_| !self.stopped)
    }

    /// Whether every result is in place. Losing a held result makes this false again.
    pub fn is_complete(&self) -> bool {
        self.complete && !self.stopped
    }

    /// The receipt that counts for a task, and the TaskManager that has its data.
    pub fn output(&self, stage: StageId, task: u32) -> Option<(&Receipt, Option<TaskManagerId>)> {
        let task = &self.stages[stage].tasks[task as usize];
        Some((task.receipt.as_ref()?, task.holder))
    }

    /// Changes whenever an output of the stage appears, moves or goes.
    pub fn outputs_version(&self, stage: StageId) -> u64 {
        self.stages[stage].outputs_version
    }

    pub fn counts(&self, stage: StageId) -> TaskCounts {
        let counts = self.stages[stage].counts();
        let waiting = if counts.running > 0 { self.waiting_attempts(stage) } else { 0 };
        TaskCounts { running: counts.running - waiting, ..counts }
    }

    /// The slots of a pool that the job could use right now.
    pub fn demand(&self, pool: PoolId) -> usize {
        let stages =
            self.running_stages.iter().map(|&id| &self.stages[id]).filter(|stage| stage.pool == pool);
        let waiting: usize = stages.map(|stage| stage.queued as usize + stage.stragglers).sum();
        waiting + self.attempts.values().filter(|attempt| self.stages[attempt.stage].pool == pool).count()
    }

    pub fn is_idle(&self) -> bool {
        self.attempts.is_empty()
    }

    fn notify(&mut self, notice: Notice) {
        self.actions.push_back(Action::Notify(notice));
    }
}
