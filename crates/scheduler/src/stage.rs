//! The scheduler's state for one stage of the plan: its tasks, their queue and their outputs.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use launcher_model::{
    AttemptId, Exchange, Input, Plan, PoolId, Receipt, Sink, StageId, StageState, TaskCounts,
};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::TaskManagerId;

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

/// Where a task joins its stage's queue. A retry goes to the front.
#[derive(Clone, Copy, Debug)]
pub enum QueueEnd {
    Front,
    Back,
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
    pub queued: bool,
    pub launches: u32,
    pub failures: u32,
    /// How many attempts lost their TaskManager or their input since the last success.
    pub interruptions: u32,
}

#[derive(Debug)]
pub struct ScheduledStage {
    pub name: String,
    pub retries: u32,
    pub pool: PoolId,
    pub is_relay: bool,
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
    pub tasks: Vec<ScheduledTask>,

    /// Every queued task is in this queue, and also in the local queue of the TaskManager that it prefers. Taking it
    /// from one leaves a stale entry in the other, which is skipped since [`ScheduledTask::queued`] is false.
    queue: VecDeque<u32>,
    local_queues: BTreeMap<TaskManagerId, VecDeque<u32>>,
    pub queued: u32,
    pub running: u32,
    pub failed_attempts: u32,
    /// How long each successful attempt took.
    pub durations: Vec<Duration>,
    /// How many slow tasks found no free slot for a speculative attempt.
    pub stragglers: usize,

    /// How many tasks have a receipt.
    pub receipts: u32,
    /// How many tasks have a holder.
    held: u32,
    /// A digest of all receipts. It is a sum, so that replacing one receipt costs O(1).
    pub digest: u64,
    pub outputs_version: u64,
}

impl ScheduledStage {
    pub fn new(plan: &Plan, id: StageId) -> Self {
        let stage = &plan.stages[id];
        let readers: Vec<_> = plan.readers(id).collect();
        Self {
            name: stage.name.clone(),
            retries: stage.retries,
            pool: stage.pool,
            is_relay: stage.is_relay,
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
            queue: VecDeque::new(),
            local_queues: BTreeMap::new(),
            queued: 0,
            running: 0,
            failed_attempts: 0,
            durations: Vec::new(),
            stragglers: 0,
            receipts: 0,
            held: 0,
            digest: 0,
            outputs_version: 0,
        }
    }

    pub fn total(&self) -> u32 {
        self.tasks.len() as u32
    }

    /// The number of the stage's latest attempt, from 0.
    pub fn attempt(&self) -> u32 {
        self.attempts_started.saturating_sub(1)
    }

    /// Whether the stage's tasks leave data on their TaskManagers.
    pub fn leaves_data(&self) -> bool {
        self.holds_result || !self.readers.is_empty()
    }

    pub fn has_all_receipts(&self) -> bool {
        self.receipts == self.total()
    }

    /// Whether a run of the stage would have nothing to do.
    pub fn is_available(&self) -> bool {
        self.finished() == self.total()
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
        let finished = if self.reported == StageState::Finished { self.total() } else { self.finished() };
        TaskCounts { total: self.total(), running: self.running, finished, failed: self.failed_attempts }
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
            self.digest = self.digest.wrapping_add(term(new));
        }
        let old = std::mem::replace(&mut self.tasks[task as usize].receipt, receipt)?;
        self.receipts -= 1;
        self.digest = self.digest.wrapping_sub(term(&old));
        Some(old)
    }

    pub fn set_holder(&mut self, task: u32, holder: Option<TaskManagerId>) {
        let old = std::mem::replace(&mut self.tasks[task as usize].holder, holder);
        self.held = self.held + u32::from(holder.is_some()) - u32::from(old.is_some());
        self.outputs_version += 1;
    }

    /// Queues a task, unless the stage is not running, or the task is already queued, running or finished.
    pub fn enqueue(&mut self, task: u32, end: QueueEnd) {
        let state = &self.tasks[task as usize];
        let is_under_way = state.queued || !state.attempts.is_empty();
        if self.phase != Phase::Running || is_under_way || !self.is_missing(task) {
            return;
        }
        if let Some(task_manager) = state.preferred {
            self.local_queues.entry(task_manager).or_default().push_back(task);
        }
        match end {
            QueueEnd::Front => self.queue.push_front(task),
            QueueEnd::Back => self.queue.push_back(task),
        }
        self.tasks[task as usize].queued = true;
        self.queued += 1;
    }

    pub fn dequeue(&mut self) -> Option<u32> {
        let task = pop_queued(&mut self.queue, &mut self.tasks)?;
        self.queued -= 1;
        Some(task)
    }

    /// Takes the next task that prefers this TaskManager.
    pub fn dequeue_local(&mut self, task_manager: TaskManagerId) -> Option<u32> {
        let task = pop_queued(self.local_queues.get_mut(&task_manager)?, &mut self.tasks)?;
        self.queued -= 1;
        Some(task)
    }

    pub fn clear_queue(&mut self) {
        while self.dequeue().is_some() {}
        self.local_queues.clear();
        self.stragglers = 0;
    }
}

/// Skips stale entries, and takes the first task that is still queued.
fn pop_queued(queue: &mut VecDeque<u32>, tasks: &mut [ScheduledTask]) -> Option<u32> {
    while let Some(task) = queue.pop_front() {
        let state = &mut tasks[task as usize];
        if state.queued {
            state.queued = false;
            return Some(task);
        }
    }
    None
}
