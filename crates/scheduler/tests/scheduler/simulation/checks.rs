//! What must hold in every schedule, worked out without the scheduler's own bookkeeping.

use std::collections::BTreeMap;

use launcher_model::{Exchange, Sizing, StageId};
use launcher_scheduler::Launch;

use super::Simulation;
use super::task_manager::InputLocation;

const EARLY: &str = "a task starts before its input exists";

impl Simulation {
    /// The number of tasks that the parents' present outputs call for.
    pub(super) fn size_of(&self, stage: StageId) -> Option<u32> {
        match self.sizings[stage] {
            None => Some(self.plan.stages[stage].tasks),
            Some(Sizing::Like(parent)) => self.size_of(parent),
            Some(Sizing::Bytes { auto, buckets }) => {
                let mut bytes = 0;
                for input in &self.plan.stages[stage].inputs {
                    for task in 0..self.size_of(input.parent)? {
                        bytes += self.scheduler.output(input.parent, task)?.0.bytes;
                    }
                }
                Some(auto.tasks(bytes, buckets))
            }
            Some(Sizing::Items { parent, batch }) => {
                let items =
                    (0..self.size_of(parent)?).map(|task| Some(self.scheduler.output(parent, task)?.0.items));
                Some(items.sum::<Option<u64>>()?.div_ceil(batch.into()) as u32)
            }
        }
    }

    pub(super) fn check_launch(&mut self, launch: Launch) {
        let (id, task) = (launch.attempt.stage, launch.attempt.task);
        let stage = &self.plan.stages[id];
        assert!(
            self.task_managers[&launch.task_manager].is_connected,
            "a task goes to an unreachable TaskManager"
        );
        assert_eq!(
            self.pool_of(launch.task_manager),
            stage.pool_at(launch.memory_step),
            "a task goes to the wrong pool"
        );
        for &parent in &stage.after {
            let mut tasks = 0..self.size_of(parent).expect(EARLY);
            assert!(tasks.all(|task| self.scheduler.output(parent, task).is_some()), "{EARLY}");
        }
        assert_eq!(self.scheduler.tasks(id), self.size_of(id).expect(EARLY), "a stage has a stale size");
        // A twin, a rollback and a salvage all start with no pause.
        if let Some(failed_at) = self.failed_at.remove(&(id, task))
            && self.policy.speculation.is_none()
            && !self.is_nondeterministic.contains(&true)
            && self.scheduler.given_up(id, task).is_none()
        {
            assert!(self.now - failed_at >= stage.backoff.first * 3 / 4, "a retry comes too soon");
            self.seen.pauses += u64::from(!stage.backoff.first.is_zero());
        }
    }

    pub(super) fn inputs_of(&self, launch: Launch) -> Vec<InputLocation> {
        let mut inputs = Vec::new();
        for input in &self.plan.stages[launch.attempt.stage].inputs {
            let is_read = |&task: &u32| input.exchange != Exchange::Forward || task == launch.attempt.task;
            for task in (0..self.size_of(input.parent).expect(EARLY)).filter(is_read) {
                let (receipt, holder) = self.scheduler.output(input.parent, task).expect(EARLY);
                let holder = holder.filter(|id| self.task_managers.contains_key(id)).expect(EARLY);
                inputs.push(InputLocation { stage: input.parent, output: receipt.attempt, holder });
            }
        }
        inputs
    }

    pub(super) fn check_concurrency(&mut self) {
        // A successor cannot count the attempts of a TaskManager that has not answered it.
        if self.has_had_late_answer {
            return;
        }
        for (id, stage) in self.plan.stages.iter().enumerate() {
            let Some(limit) = stage.concurrency else { continue };
            let live = self.task_managers.values().filter(|task_manager| !task_manager.is_dead);
            let attempts = live.flat_map(|task_manager| task_manager.running.values());
            let running = attempts.filter(|assignment| assignment.attempt.stage == id).count();
            assert!(running <= limit as usize, "a stage has passed its concurrency");
            self.seen.full_stages += u64::from(running == limit as usize);
        }
    }

    /// How many bad tasks the stage has among so many.
    fn bad_tasks_of(&self, stage: StageId, tasks: u32) -> u32 {
        self.bad_tasks.range((stage, 0)..(stage, tasks)).count() as u32
    }

    fn tolerated(&self, stage: StageId) -> u32 {
        self.plan.stages[stage].tolerate.map_or(0, |tolerance| tolerance.of(0))
    }

    pub(super) fn check_failure(&self, reason: &str) {
        let is_hopeless = |stage| self.bad_tasks_of(stage, u32::MAX) > self.tolerated(stage);
        assert!(
            (0..self.plan.stages.len()).any(is_hopeless),
            "the job failed with no task to blame: {reason}"
        );
    }

    pub(super) fn partitions(&self) -> Vec<(StageId, u32)> {
        let of_stage =
            |id| (0..self.size_of(id).expect("a complete job lacks a result")).map(move |task| (id, task));
        (0..self.plan.stages.len()).flat_map(of_stage).collect()
    }

    pub(super) fn check_result(&mut self) {
        for stage in 0..self.plan.stages.len() {
            let counts = self.scheduler.counts(stage);
            assert_eq!(Some(counts.total), self.size_of(stage), "a stage has a stale size");
            assert_eq!(
                counts.skipped,
                self.bad_tasks_of(stage, counts.total),
                "other tasks than the bad ones are skipped"
            );
            assert!(counts.skipped <= self.tolerated(stage), "a stage has skipped more than it tolerates");
            self.seen.skipped_tasks += u64::from(counts.skipped);
            self.seen.empty_stages += u64::from(counts.total == 0);
        }
        let mut versions = BTreeMap::new();
        for (stage, task) in self.partitions() {
            let (receipt, _) = self.scheduler.output(stage, task).expect("a complete job lacks a result");
            for (&partition, &checksum) in &self.made[&receipt.attempt].built_on {
                assert_eq!(
                    *versions.entry(partition).or_insert(checksum),
                    checksum,
                    "the result mixes two versions of {partition:?}"
                );
            }
        }
        assert_eq!(
            versions.len(),
            self.partitions().len(),
            "the result mixes two versions of a stage's size"
        );
        if self.has_only_harmless_faults {
            assert_eq!(self.made.len(), self.partitions().len(), "a finished task ran again");
        }
    }
}
