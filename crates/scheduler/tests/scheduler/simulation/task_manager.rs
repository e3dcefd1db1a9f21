//! A simulated TaskManager, with the queues between it and the JobManager.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use launcher_model::{AttemptId, Inventory, Outcome, Receipt, RunningAttempt, StageId, TaskError};
use launcher_scheduler::TaskManagerId;

/// An output, with the version of every output that went into it, its own included.
pub struct Data {
    pub partition: (StageId, u32),
    pub checksum: u64,
    pub built_on: BTreeMap<(StageId, u32), u64>,
}

impl Data {
    pub fn make<'a>(partition: (StageId, u32), noise: u64, inputs: impl Iterator<Item = &'a Self>) -> Self {
        let (mut checksum, mut built_on) = (noise, BTreeMap::new());
        for input in inputs {
            checksum = fastrand::Rng::with_seed(checksum.rotate_left(7) ^ input.checksum).u64(..);
            for (&ancestor, &version) in &input.built_on {
                assert_eq!(
                    *built_on.entry(ancestor).or_insert(version),
                    version,
                    "a task mixes two versions of {ancestor:?}"
                );
            }
        }
        built_on.insert(partition, checksum);
        Self { partition, checksum, built_on }
    }
}

#[derive(Clone)]
pub struct Job {
    pub attempt: RunningAttempt,
    pub waits: bool,
    pub inputs: Vec<(StageId, AttemptId, TaskManagerId)>,
}

pub enum Order {
    Run(Job),
    Kill(AttemptId),
    Discard(AttemptId),
    Entrust(Vec<Receipt>),
}

#[derive(Default)]
pub struct TaskManager {
    pub slots: u32,
    pub is_connected: bool,
    /// The scheduler hears of it some time later.
    pub is_dead: bool,
    pub orders: VecDeque<Order>,
    pub reports: VecDeque<(AttemptId, Outcome)>,
    pub running: BTreeMap<AttemptId, Job>,
    line: VecDeque<Job>,
    outputs: BTreeMap<AttemptId, Receipt>,
    entrusted: BTreeMap<AttemptId, Receipt>,
    damaged: BTreeSet<AttemptId>,
}

impl TaskManager {
    pub fn new(slots: u32) -> Self {
        Self { slots, ..Self::default() }
    }

    pub fn inventory(&self) -> Inventory {
        Inventory {
            outputs: self.outputs.values().cloned().collect(),
            entrusted: self.entrusted.values().cloned().collect(),
            running: self.running.values().chain(&self.line).map(|job| job.attempt).collect(),
        }
    }

    /// What was on the way is lost, in both directions.
    pub fn disconnect(&mut self) {
        self.is_connected = false;
        self.orders.clear();
        self.reports.clear();
    }

    pub fn obey_next(&mut self) {
        match self.orders.pop_front() {
            Some(Order::Run(job)) if job.waits && self.running.len() as u32 >= self.slots => {
                self.line.push_back(job)
            }
            Some(Order::Run(job)) => {
                self.running.insert(job.attempt.attempt, job);
                assert!(self.running.len() as u32 <= self.slots, "a task_manager has more tasks than slots");
            }
            Some(Order::Kill(attempt)) if self.inventory().running.iter().any(|it| it.attempt == attempt) => {
                self.end(attempt, Outcome::Aborted)
            }
            Some(Order::Discard(attempt)) => {
                _ = (self.outputs.remove(&attempt), self.entrusted.remove(&attempt))
            }
            Some(Order::Entrust(receipts)) => {
                self.entrusted.extend(receipts.into_iter().map(|it| (it.attempt, it)))
            }
            Some(Order::Kill(_)) | None => {}
        }
    }

    pub fn end(&mut self, attempt: AttemptId, outcome: Outcome) {
        self.line.retain(|job| job.attempt.attempt != attempt);
        if self.running.remove(&attempt).is_some() {
            self.running.extend(self.line.pop_front().map(|job| (job.attempt.attempt, job)));
        }
        if self.is_connected {
            self.reports.push_back((attempt, outcome));
        }
    }

    pub fn decline_line(&mut self) {
        while let Some(job) = self.line.pop_back() {
            self.end(job.attempt.attempt, Outcome::Declined);
        }
    }

    pub fn succeed(&mut self, attempt: RunningAttempt, checksum: u64) {
        let receipt = crate::bench::receipt(attempt, checksum);
        self.outputs.insert(attempt.attempt, receipt.clone());
        self.end(attempt.attempt, Outcome::Succeeded(Box::new(receipt)));
    }

    pub fn fail(&mut self, attempt: AttemptId) {
        self.end(attempt, Outcome::Failed(TaskError::new("failed")));
    }

    pub fn fail_any(&mut self) {
        if let Some(&attempt) = self.running.keys().next() {
            self.fail(attempt);
        }
    }

    pub fn lose_disk(&mut self) {
        self.damaged.extend(self.outputs.keys());
    }

    pub fn can_serve(&self, output: AttemptId) -> bool {
        !self.is_dead && self.outputs.contains_key(&output) && !self.damaged.contains(&output)
    }
}
