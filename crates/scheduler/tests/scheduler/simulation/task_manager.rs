//! A simulated TaskManager, with the queues between it and the JobManager.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use launcher_model::{
    AttemptId, FailureKind, Inventory, Outcome, Receipt, RunningAttempt, SkippedItem, StageId, TaskError,
};
use launcher_scheduler::{Adopted, TaskManagerId};

/// An output, with the version of every output that went into it, its own included.
pub struct Output {
    pub partition: (StageId, u32),
    pub checksum: u64,
    pub built_on: BTreeMap<(StageId, u32), u64>,
}

impl Output {
    pub fn make<'a>(partition: (StageId, u32), noise: u64, inputs: impl Iterator<Item = &'a Self>) -> Self {
        let mut checksum = noise;
        let mut built_on = BTreeMap::new();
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

/// Where an attempt finds one output that it reads.
#[derive(Clone, Copy)]
pub struct InputLocation {
    pub stage: StageId,
    pub output: AttemptId,
    pub holder: TaskManagerId,
}

/// An attempt that the TaskManager is told to run.
#[derive(Clone)]
pub struct Assignment {
    pub attempt: RunningAttempt,
    pub waits: bool,
    pub is_salvage: bool,
    pub inputs: Vec<InputLocation>,
}

pub enum Order {
    Run(Assignment),
    Kill(AttemptId),
    Discard(AttemptId),
    Entrust(Vec<Receipt>),
    Adopt { source: TaskManagerId, outputs: Vec<AttemptId> },
}

#[derive(Default)]
pub struct TaskManager {
    pub slots: u32,
    pub is_connected: bool,
    /// The scheduler learns of a death only some time later.
    pub is_dead: bool,
    pub is_leaving: bool,
    pub orders: VecDeque<Order>,
    pub adoptions: VecDeque<Adopted>,
    pub reports: VecDeque<(AttemptId, Outcome)>,
    pub running: BTreeMap<AttemptId, Assignment>,
    line: VecDeque<Assignment>,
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
            running: self.running.values().chain(&self.line).map(|assignment| assignment.attempt).collect(),
        }
    }

    /// Messages in flight are lost, in both directions.
    pub fn disconnect(&mut self) {
        self.is_connected = false;
        self.orders.clear();
        self.reports.clear();
        self.adoptions.clear();
    }

    pub fn obey(&mut self, order: Order) {
        match order {
            Order::Run(assignment) if assignment.waits && self.running.len() as u32 >= self.slots => {
                self.line.push_back(assignment)
            }
            Order::Run(assignment) => {
                self.running.insert(assignment.attempt.attempt, assignment);
                assert!(self.running.len() as u32 <= self.slots, "a TaskManager has more tasks than slots");
            }
            Order::Kill(attempt) if self.has_attempt(attempt) => self.end(attempt, Outcome::Aborted),
            Order::Discard(attempt) => {
                self.outputs.remove(&attempt);
                self.entrusted.remove(&attempt);
            }
            Order::Entrust(receipts) => {
                self.entrusted.extend(receipts.into_iter().map(|receipt| (receipt.attempt, receipt)))
            }
            Order::Kill(_) => {}
            Order::Adopt { .. } => unreachable!("an adoption takes two TaskManagers"),
        }
    }

    pub fn copy(&self, output: AttemptId) -> Option<Receipt> {
        self.outputs.get(&output).filter(|_| self.can_serve(output)).cloned()
    }

    pub fn keep(&mut self, receipt: Receipt) -> RunningAttempt {
        let Receipt { attempt, stage, task, number, lineage, .. } = receipt;
        self.outputs.insert(attempt, receipt);
        RunningAttempt { attempt, stage, task, number, lineage }
    }

    fn has_attempt(&self, id: AttemptId) -> bool {
        self.running.contains_key(&id) || self.line.iter().any(|waiting| waiting.attempt.attempt == id)
    }

    pub fn end(&mut self, attempt: AttemptId, outcome: Outcome) {
        self.line.retain(|assignment| assignment.attempt.attempt != attempt);
        let freed_slot = self.running.remove(&attempt).is_some();
        if freed_slot && let Some(next) = self.line.pop_front() {
            self.running.insert(next.attempt.attempt, next);
        }
        if self.is_connected {
            self.reports.push_back((attempt, outcome));
        }
    }

    pub fn decline_line(&mut self) {
        while let Some(assignment) = self.line.pop_back() {
            self.end(assignment.attempt.attempt, Outcome::Declined);
        }
    }

    /// How many items an output has follows from its content, so a rerun that differs can change a child's size.
    pub fn succeed(&mut self, attempt: RunningAttempt, checksum: u64, is_skipped: bool) {
        let items = checksum.wrapping_add(attempt.stage as u64 + u64::from(attempt.task)) % 3;
        let skipped = if is_skipped { vec![SkippedItem::default()] } else { Vec::new() };
        let receipt =
            Receipt { items, bytes: items << 21, skipped, ..crate::harness::receipt(attempt, checksum) };
        self.outputs.insert(attempt.attempt, receipt.clone());
        self.end(attempt.attempt, Outcome::Succeeded(Box::new(receipt)));
    }

    pub fn fail(&mut self, attempt: AttemptId, kind: FailureKind) {
        self.end(attempt, Outcome::Failed(TaskError::of_kind(kind, "failed")));
    }

    pub fn fail_any(&mut self) {
        if let Some(&attempt) = self.running.keys().next() {
            self.fail(attempt, FailureKind::Work);
        }
    }

    pub fn lose_disk(&mut self) {
        self.damaged.extend(self.outputs.keys());
    }

    pub fn can_serve(&self, output: AttemptId) -> bool {
        !self.is_dead && self.outputs.contains_key(&output) && !self.damaged.contains(&output)
    }
}
