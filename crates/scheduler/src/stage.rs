use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use launcher_model::{
    AttemptId, Exchange, Input, Plan, PoolId, Receipt, Sink, StageId, StageState, TaskCounts,
};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::TaskManagerId;

/// Spark's three sets of stages, and being in none.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Idle,
    Waiting,
    Running,
    /// Hit by a fetch failure, and awaiting the resubmit timer.
    Failed,
}

#[derive(Debug, Default)]
pub struct Task {
    /// The result that counts. It outlives its data, so that a rerun can be compared with it.
    pub receipt: Option<Receipt>,
    /// The TaskManager that has the data.
    pub holder: Option<TaskManagerId>,
    /// The TaskManager that has the receipt.
    pub keeper: Option<TaskManagerId>,
    /// Its place in the keeper's `kept`.
    pub kept_at: u32,
    /// Running attempts that have not been killed.
    pub attempts: Vec<AttemptId>,
    pub preferred: Option<TaskManagerId>,
    pub queued: bool,
    pub launches: u32,
    pub failures: u32,
    /// Attempts that ended with no verdict since the last success.
    pub interruptions: u32,
}

#[derive(Debug)]
pub struct Stage {
    pub name: String,
    pub retries: u32,
    pub pool: PoolId,
    pub is_relay: bool,
    pub inputs: Vec<Input>,
    pub parents: Vec<StageId>,
    pub readers: Vec<(StageId, Exchange)>,
    /// Whether it runs for its own sake: for its result, or for its side effects.
    pub is_goal: bool,
    pub holds_result: bool,

    pub phase: Phase,
    pub reported: StageState,
    pub attempts_started: u32,
    pub consecutive_failures: u32,
    pub tasks: Vec<Task>,

    /// Both queues may hold tasks that have left; `Task::queued` decides.
    queue: VecDeque<u32>,
    pub local_queues: BTreeMap<TaskManagerId, VecDeque<u32>>,
    pub queued: u32,
    pub running: u32,
    pub failed_attempts: u32,
    pub durations: Vec<Duration>,
    /// Slow tasks that found no slot for a second attempt.
    pub stragglers: usize,

    pub receipts: u32,
    held: u32,
    /// A sum over all receipts, so that one changing costs O(1).
    pub digest: u64,
    pub outputs_version: u64,
}

impl Stage {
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
            tasks: (0..stage.tasks).map(|_| Task::default()).collect(),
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

    pub fn attempt(&self) -> u32 {
        self.attempts_started.saturating_sub(1)
    }

    /// Whether its tasks leave data on their TaskManagers.
    pub fn keeps_data(&self) -> bool {
        self.holds_result || !self.readers.is_empty()
    }

    pub fn has_all_receipts(&self) -> bool {
        self.receipts == self.total()
    }

    /// Whether a run of the stage would have nothing to do.
    pub fn is_available(&self) -> bool {
        self.finished() == self.total()
    }

    pub fn meets_goal(&self) -> bool {
        if self.holds_result { self.is_available() } else { self.has_all_receipts() }
    }

    pub fn is_missing(&self, task: u32) -> bool {
        let task = &self.tasks[task as usize];
        if self.keeps_data() { task.holder.is_none() } else { task.receipt.is_none() }
    }

    fn finished(&self) -> u32 {
        if self.keeps_data() { self.held } else { self.receipts }
    }

    pub fn counts(&self) -> TaskCounts {
        let finished = if self.reported == StageState::Finished { self.total() } else { self.finished() };
        TaskCounts { total: self.total(), running: self.running, finished, failed: self.failed_attempts }
    }

    /// Replaces a task's result, and returns the old one.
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

    /// Queues a task if the stage runs and nothing else will deliver it. A retry goes to the front.
    pub fn enqueue(&mut self, task: u32, front: bool) {
        let state = &self.tasks[task as usize];
        if self.phase != Phase::Running
            || state.queued
            || !state.attempts.is_empty()
            || !self.is_missing(task)
        {
            return;
        }
        if let Some(task_manager) = state.preferred {
            self.local_queues.entry(task_manager).or_default().push_back(task);
        }
        if front {
            self.queue.push_front(task);
        } else {
            self.queue.push_back(task);
        }
        self.tasks[task as usize].queued = true;
        self.queued += 1;
    }

    /// Takes the next task that prefers `TaskManager`, or with `None` the next of all.
    pub fn dequeue(&mut self, task_manager: Option<TaskManagerId>) -> Option<u32> {
        let queue = match task_manager {
            Some(task_manager) => self.local_queues.get_mut(&task_manager)?,
            None => &mut self.queue,
        };
        let task = std::iter::from_fn(|| queue.pop_front()).find(|&task| self.tasks[task as usize].queued)?;
        self.tasks[task as usize].queued = false;
        self.queued -= 1;
        Some(task)
    }

    pub fn clear_queue(&mut self) {
        while self.dequeue(None).is_some() {}
        self.local_queues.clear();
        self.stragglers = 0;
    }
}
