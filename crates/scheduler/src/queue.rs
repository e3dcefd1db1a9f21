//! The tasks of one stage that wait for a slot.

use std::collections::{BTreeMap, VecDeque};

use crate::TaskManagerId;

/// Where a task joins its stage's queue. A retry goes to the front.
#[derive(Clone, Copy, Debug)]
pub enum QueueEnd {
    Front,
    Back,
}

#[derive(Debug, Default)]
pub struct TaskQueue {
    /// An ordinary task is in this queue, and also in the local queue of the TaskManager that it prefers. Taking it
    /// from one leaves a stale entry in the other, which is skipped since the task is no longer marked as queued.
    ordinary: VecDeque<u32>,
    local: BTreeMap<TaskManagerId, VecDeque<u32>>,
    /// The tasks that need more memory, by their step. None of these queues is empty.
    larger: BTreeMap<u32, VecDeque<u32>>,
    /// The memory step at which each task is queued, if it is.
    steps: Vec<Option<u32>>,
    len: usize,
}

impl TaskQueue {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn len_at(&self, memory_step: u32) -> usize {
        if memory_step == 0 {
            return self.len - self.larger.values().map(VecDeque::len).sum::<usize>();
        }
        self.larger.get(&memory_step).map_or(0, VecDeque::len)
    }

    pub fn contains(&self, task: u32) -> bool {
        matches!(self.steps.get(task as usize), Some(Some(_)))
    }

    pub fn push(&mut self, task: u32, memory_step: u32, preferred: Option<TaskManagerId>, end: QueueEnd) {
        if self.steps.len() <= task as usize {
            self.steps.resize(task as usize + 1, None);
        }
        self.steps[task as usize] = Some(memory_step);
        self.len += 1;
        if memory_step > 0 {
            self.larger.entry(memory_step).or_default().push_back(task);
            return;
        }
        if let Some(task_manager) = preferred {
            self.local.entry(task_manager).or_default().push_back(task);
        }
        match end {
            QueueEnd::Front => self.ordinary.push_front(task),
            QueueEnd::Back => self.ordinary.push_back(task),
        }
    }

    /// Takes the next ordinary task.
    pub fn pop(&mut self) -> Option<u32> {
        let task = pop_ordinary(&mut self.ordinary, &self.steps)?;
        Some(self.unmark(task))
    }

    /// Takes the next ordinary task that prefers this TaskManager.
    pub fn pop_local(&mut self, task_manager: TaskManagerId) -> Option<u32> {
        let task = pop_ordinary(self.local.get_mut(&task_manager)?, &self.steps)?;
        Some(self.unmark(task))
    }

    /// Takes the next task that needs the memory of this step.
    pub fn pop_larger(&mut self, memory_step: u32) -> Option<u32> {
        let queue = self.larger.get_mut(&memory_step)?;
        let task = queue.pop_front()?;
        if queue.is_empty() {
            self.larger.remove(&memory_step);
        }
        Some(self.unmark(task))
    }

    fn unmark(&mut self, task: u32) -> u32 {
        self.steps[task as usize] = None;
        self.len -= 1;
        task
    }
}

/// Skips stale entries, and takes the first task that is still queued as an ordinary one.
fn pop_ordinary(queue: &mut VecDeque<u32>, steps: &[Option<u32>]) -> Option<u32> {
    while let Some(task) = queue.pop_front() {
        if steps[task as usize] == Some(0) {
            return Some(task);
        }
    }
    None
}
