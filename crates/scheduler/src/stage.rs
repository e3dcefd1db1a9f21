//! The scheduler's state for one stage of the plan: its tasks, their queue and their outputs.

use std::time::Duration;

use launcher_model::{
    AttemptId, Backoff, Exchange, Input, Plan, PoolId, Receipt, Sink, Sizing, StageId, StageState,
    TaskCounts, TaskError, Tolerance,
};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::TaskManagerId;
use crate::queue::{QueueEnd, TaskQueue};
use crate::skipping::tolerant_predecessors;

/// Which of Spark's sets of waiting, running and failed stages a stage is in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// The stage has not been submitted, or has finished.
    Idle,
    /// The stage waits for a parent.
    Waiting,
    Running,
    /// A task could not fetch its input, and the stage waits for the resubmit timer.
    Failed,
}

#[derive(Debug, Default)]
pub struct ScheduledTask {
    /// The result that counts. It outlives its data, so that a rerun can be compared with it.
    pub receipt: Option<Receipt>,
    /// The TaskManager that has the data.
    pub holder: Option<TaskManagerId>,
    /// The TaskManager that has the receipt.
    pub keeper: Option<TaskManagerId>,
    /// The task's index in its keeper's `kept` list, which makes removal from that list O(1).
    pub kept_index: u32,
    /// Running attempts that have not been killed.
    pub attempts: Vec<AttemptId>,
    /// The TaskManager that holds the most of the task's input.
    pub preferred: Option<TaskManagerId>,
    /// The end of its backoff.
    pub paused_until: Option<Duration>,
    /// How many times it has been given more memory.
    pub memory_step: u32,
    /// The error with which it used up its retries. Its attempts from then on salvage what they can.
    pub given_up: Option<Box<TaskError>>,
    pub launches: u32,
    pub failures: u32,
    /// How many attempts lost their TaskManager or their input since the last success.
    pub interruptions: u32,
}

#[derive(Debug)]
pub struct ScheduledStage {
    pub name: String,
    pub retries: u32,
    pub backoff: Backoff,
    pub tolerate: Option<Tolerance>,
    /// The stages that may skip items, and whose side effects this one may rely on.
    pub tolerant_predecessors: Vec<StageId>,
    pub concurrency: u32,
    /// The pool for each memory step.
    pub pools: Vec<PoolId>,
    pub sizing: Option<Sizing>,
    pub is_relay: bool,
    pub is_hidden: bool,
    pub inputs: Vec<Input>,
    pub parents: Vec<StageId>,
    pub readers: Vec<(StageId, Exchange)>,
    /// Whether the stage runs for its result or its side effects, and not only to feed another stage.
    pub is_goal: bool,
    /// Whether the stage's result stays on the TaskManagers until the JobManager fetches it.
    pub holds_result: bool,

    pub phase: Phase,
    /// The state in the stage's latest notice.
    pub reported: StageState,
    pub attempts_started: u32,
    pub consecutive_failures: u32,
    /// Whether `tasks` has its length. A stage with no tasks is not sized before its parents have finished either, so
    /// that it does not finish ahead of them.
    pub is_sized: bool,
    pub tasks: Vec<ScheduledTask>,
    /// How many items its tasks share, if they have any.
    pub items: Option<u64>,

    pub queue: TaskQueue,
    pub running: u32,
    /// The attempts that have not reported their end. Unlike `running`, this includes those that were killed.
    pub launched: u32,
    pub failed_attempts: u32,
    /// How long each successful attempt took.
    pub durations: Vec<Duration>,
    /// How many slow tasks found no free slot for a speculative attempt.
    pub stragglers: usize,

    /// How many tasks have a receipt.
    pub receipts: u32,
    /// How many tasks have a holder.
    held: u32,
    /// How many items the receipts have left out.
    pub skipped: u32,
    /// A digest of all receipts. It is a sum, so that replacing one receipt costs O(1).
    pub digest: u64,
    pub outputs_version: u64,
    /// An attempt with a lower id may look for one of the stage's outputs on a TaskManager that has handed it off.
    pub moved_before: AttemptId,
}

impl ScheduledStage {
    pub fn new(plan: &Plan, id: StageId, sizing: Option<Sizing>) -> Self {
        let stage = &plan.stages[id];
        let readers: Vec<_> = plan.readers(id).collect();
        Self {
            name: stage.name.clone(),
            retries: stage.retries,
            backoff: stage.backoff,
            tolerate: stage.tolerate,
            tolerant_predecessors: tolerant_predecessors(plan, id),
            concurrency: stage.concurrency.unwrap_or(u32::MAX),
            pools: [&[stage.pool], &stage.larger_pools[..]].concat(),
            sizing,
            is_relay: stage.is_relay,
            is_hidden: stage.is_relay || stage.range_step.is_some(),
            inputs: stage.inputs.clone(),
            parents: stage.parents(),
            is_goal: readers.is_empty() || stage.sink != Sink::None,
            holds_result: stage.sink.is_held(),
            readers,
            phase: Phase::Idle,
            reported: StageState::Waiting,
            attempts_started: 0,
            consecutive_failures: 0,
            tasks: (0..stage.tasks).map(|_| ScheduledTask::default()).collect(),
            is_sized: stage.tasks > 0,
            items: stage.source.item_count().map(|count| count as u64),
            queue: TaskQueue::default(),
            running: 0,
            launched: 0,
            skipped: 0,
            failed_attempts: 0,
            durations: Vec::new(),
            stragglers: 0,
            receipts: 0,
            held: 0,
            digest: 0,
            outputs_version: 0,
            moved_before: AttemptId(0),
        }
    }

    pub fn total(&self) -> u32 {
        self.tasks.len() as u32
    }

    /// The number of the stage's latest attempt, from 0.
    pub fn attempt(&self) -> u32 {
        self.attempts_started.saturating_sub(1)
    }

    /// The memory step whose pool this is.
    pub fn step_of(&self, pool: PoolId) -> Option<u32> {
        self.pools.iter().position(|&own| own == pool).map(|step| step as u32)
    }

    /// Whether its `concurrency` allows another attempt.
    pub fn may_launch(&self) -> bool {
        self.launched < self.concurrency
    }

    /// Whether the stage's tasks leave data on their TaskManagers.
    pub fn leaves_data(&self) -> bool {
        self.holds_result || !self.readers.is_empty()
    }

    pub fn has_all_receipts(&self) -> bool {
        self.is_sized && self.receipts == self.total()
    }

    /// Whether the stage has its size only while its parents have their results. An empty stage has nothing else to
    /// show that it needs them.
    pub fn is_sized_by_parents(&self) -> bool {
        self.sizing.is_some() || self.tasks.is_empty()
    }

    /// Whether a run of the stage would have nothing to do.
    pub fn is_available(&self) -> bool {
        self.is_sized && self.finished() == self.total()
    }

    /// Whether the job has what it needs from a goal. Only a held result needs its data to still exist.
    pub fn meets_goal(&self) -> bool {
        if self.holds_result { self.is_available() } else { self.has_all_receipts() }
    }

    /// Whether a run of the stage would have to run this task.
    pub fn is_missing(&self, task: u32) -> bool {
        let task = &self.tasks[task as usize];
        if self.leaves_data() { task.holder.is_none() } else { task.receipt.is_none() }
    }

    fn finished(&self) -> u32 {
        if self.leaves_data() { self.held } else { self.receipts }
    }

    pub fn counts(&self) -> TaskCounts {
        let total = if self.is_sized { self.total() } else { 0 };
        let finished = if self.reported == StageState::Finished { total } else { self.finished() };
        TaskCounts {
            total,
            running: self.running,
            finished,
            failed: self.failed_attempts,
            skipped: self.skipped,
        }
    }

    /// Replaces a task's receipt and holder, and returns the old receipt.
    pub fn set_output(
        &mut self,
        task: u32,
        receipt: Option<Receipt>,
        holder: Option<TaskManagerId>,
    ) -> Option<Receipt> {
        self.set_holder(task, holder);
        let term = |receipt: &Receipt| xxh3_64_with_seed(&receipt.checksum.to_le_bytes(), task.into());
        if let Some(new) = &receipt {
            self.receipts += 1;
            self.skipped += new.skipped.len() as u32;
            self.digest = self.digest.wrapping_add(term(new));
        }
        let old = std::mem::replace(&mut self.tasks[task as usize].receipt, receipt)?;
        self.receipts -= 1;
        self.skipped -= old.skipped.len() as u32;
        self.digest = self.digest.wrapping_sub(term(&old));
        Some(old)
    }

    pub fn set_holder(&mut self, task: u32, holder: Option<TaskManagerId>) {
        let old = std::mem::replace(&mut self.tasks[task as usize].holder, holder);
        self.held = self.held + u32::from(holder.is_some()) - u32::from(old.is_some());
        self.outputs_version += 1;
    }

    /// Queues a task, unless the stage is not running, or the task is already queued, paused, running or finished.
    pub fn enqueue(&mut self, task: u32, end: QueueEnd) {
        let state = &self.tasks[task as usize];
        let is_under_way =
            self.queue.contains(task) || state.paused_until.is_some() || !state.attempts.is_empty();
        if self.phase != Phase::Running || is_under_way || !self.is_missing(task) {
            return;
        }
        self.queue.push(task, state.memory_step, state.preferred, end);
    }

    pub fn clear_queue(&mut self) {
        self.queue = TaskQueue::default();
        self.stragglers = 0;
    }
}
