//! Stages of unknown size, backoff, concurrency, skipped items and more memory.

use std::time::Duration;

use launcher_model::{
    Backoff, Exchange, FailureKind, Inventory, Outcome, Plan, Receipt, SkippedItem, Source, StageId,
    StageState, TaskError, Tolerance,
};
use launcher_scheduler::{Input, Scheduler, TaskManagerId};

use crate::harness::{A, B, C, Harness, POLICY, plan, receipt};

fn start(plan: &Plan, task_managers: &[TaskManagerId], slots: u32) -> Harness {
    Harness::start(Scheduler::new(plan, 0, 1, POLICY), task_managers, slots)
}

/// Stage 1 has a task for every two items of stage 0, and stage 2 gathers its output.
fn fan_out() -> Plan {
    let mut plan = plan(&[(1, &[]), (0, &[0]), (1, &[1])]);
    plan.stages[1].inputs[0].exchange = Exchange::Items;
    plan.stages[1].source = Source::ParentLines { batch: 2 };
    plan
}

impl Harness {
    fn print_items(&mut self, items: u64) {
        let launch = self.attempt(0, 0);
        self.end(launch, Outcome::Succeeded(Box::new(Receipt { items, ..receipt(launch.attempt, items) })));
    }

    fn fail_with(&mut self, task: u32, kind: FailureKind) {
        self.end(self.attempt(0, task), Outcome::Failed(TaskError::of_kind(kind, "broke")));
    }

    fn skip(&mut self, stage: StageId, task: u32, item: &str) {
        let launch = self.attempt(stage, task);
        let error = self.scheduler.given_up(stage, task).expect("the attempt is a salvage");
        let skipped = vec![SkippedItem::new("s0", task, 0, Some(item), error)];
        self.end(launch, Outcome::Succeeded(Box::new(Receipt { skipped, ..receipt(launch.attempt, 0) })));
    }
}

#[test]
fn a_rerun_that_prints_other_items_gives_its_child_another_size() {
    let mut harness = start(&fan_out(), &[A, B], 8);
    assert_eq!(harness.scheduler.tasks(1), 0);
    harness.print_items(5);
    harness.assert_running(&[(1, 0), (1, 1), (1, 2)]);
    harness.lose(A);
    harness.print_items(2);
    harness.assert_running(&[(1, 0)]);
    harness.finish(1);
    harness.assert_running(&[(2, 0)]);
}

#[test]
fn a_stage_with_no_items_finishes_once_its_parent_has() {
    let mut harness = start(&fan_out(), &[A], 1);
    assert_eq!(harness.entered(StageState::Finished), [0; 0]);
    harness.print_items(0);
    assert_eq!(harness.entered(StageState::Finished), [0, 1]);
    harness.assert_running(&[(2, 0)]);
}

#[test]
fn a_stage_that_was_rolled_back_runs_again_even_if_its_only_reader_is_empty() {
    let mut harness = start(&plan(&[(1, &[]), (1, &[0]), (0, &[1]), (1, &[0])]), &[A], 2);
    harness.succeed_with(0, 0, 1);
    harness.succeed(1, 0);
    harness.fail_fetch_and_resubmit((3, 0), (0, 0));
    harness.succeed_with(0, 0, 2);
    harness.assert_running(&[(1, 0), (3, 0)]);
}

#[test]
fn too_many_items_fail_the_job_by_name() {
    let mut harness = start(&fan_out(), &[A], 1);
    harness.print_items(4_000_000);
    assert!(harness.failure().unwrap().starts_with("stage s1 would have 2000000 tasks"));
}

#[test]
fn a_slot_does_other_work_while_a_retry_waits_ever_longer() {
    let mut plan = plan(&[(2, &[])]);
    plan.stages[0].backoff = Backoff { first: Duration::from_secs(4), max: Duration::from_secs(60) };
    let mut harness = start(&plan, &[A], 1);
    harness.fail(0, 0);
    harness.succeed(0, 1);
    for (shortest, longest) in [(3_000, 5_000), (6_000, 10_000), (12_000, 20_000)] {
        harness.advance_millis(shortest - 1);
        harness.assert_running(&[]);
        assert_eq!((harness.scheduler.demand(0), harness.scheduler.awaited_retry()), (1, Some(0)));
        harness.advance_millis(longest - shortest + 1);
        harness.fail(0, 0);
    }
    assert!(harness.failure().unwrap().ends_with("(4 failed attempts)"));
}

#[test]
fn concurrency_bounds_both_the_attempts_and_the_demand() {
    let mut plan = plan(&[(9, &[]), (3, &[])]);
    plan.stages[0].concurrency = Some(2);
    let mut harness = start(&plan, &[A, B], 8);
    harness.assert_running(&[(0, 0), (0, 1), (1, 0), (1, 1), (1, 2)]);
    assert_eq!(harness.scheduler.demand(0), 5);
    harness.finish(1);
    harness.succeed(0, 1);
    harness.assert_running(&[(0, 0), (0, 2)]);
}

#[test]
fn the_item_past_the_tolerance_ends_the_job_and_is_named() {
    let mut plan = plan(&[(3, &[])]);
    plan.stages[0].tolerate = Some(Tolerance::Items(1));
    let mut harness = start(&plan, &[A], 8);
    for _ in 0..4 {
        assert_eq!(harness.scheduler.given_up(0, 0), None);
        harness.fail(0, 0);
    }
    harness.skip(0, 0, "first");
    assert_eq!((harness.scheduler.counts(0).skipped, harness.failure()), (1, None));
    harness.fail_with(2, FailureKind::Permanent);
    harness.skip(0, 2, "second");
    assert_eq!(
        harness.failure(),
        Some(
            "task 2 of stage s0 broke on second, which makes more failed items than the 1 that `tolerate` allows"
        )
    );
}

#[test]
fn no_item_is_skipped_for_a_fault_of_the_machine() {
    let mut plan = plan(&[(1, &[])]);
    plan.stages[0].tolerate = Some(Tolerance::Items(1));
    plan.stages[0].retries = 0;
    let mut harness = start(&plan, &[A], 1);
    harness.fail_with(0, FailureKind::Environment);
    assert_eq!(harness.failure(), Some("task 0 of stage s0 broke (1 failed attempt)"));
}

#[test]
fn more_memory_costs_no_retry_until_there_is_no_more() {
    let mut plan = plan(&[(1, &[])]);
    plan.stages[0].larger_pools = vec![1, 2];
    plan.stages[0].retries = 0;
    let mut harness = start(&plan, &[A], 1);
    for (pool, task_manager) in [(1, B), (2, C)] {
        harness.fail_with(0, FailureKind::OutOfMemory);
        assert_eq!(
            [0, 1, 2].map(|other| harness.scheduler.demand(other) == 1),
            [0, 1, 2].map(|other| other == pool)
        );
        harness.handle(Input::TaskManagerReady {
            task_manager,
            pool,
            slots: 1,
            inventory: Inventory::default(),
        });
        assert_eq!(harness.attempt(0, 0).task_manager, task_manager);
    }
    harness.fail_with(0, FailureKind::OutOfMemory);
    assert!(harness.failure().is_some());
}

#[test]
fn an_unexplained_kill_counts_from_the_fifth_time() {
    let mut plan = plan(&[(1, &[])]);
    plan.stages[0].retries = 0;
    let mut harness = start(&plan, &[0, 1, 2, 3, 4].map(TaskManagerId), 1);
    for kills in 1..=5 {
        let task_manager = harness.attempt(0, 0).task_manager;
        let blame = Some(TaskError::of_kind(FailureKind::LikelyOutOfMemory, "was killed"));
        harness.handle(Input::TaskManagerLost { task_manager, blame });
        assert_eq!(harness.failure().is_some(), kills == 5);
    }
}

#[test]
fn a_successor_that_chooses_another_size_keeps_no_task_of_the_old_one() {
    let mut plan = plan(&[(1, &[]), (0, &[0])]);
    plan.stages[1].auto = Some(launcher_model::AutoSize { min_tasks: 1, slots: 4 });
    let mut harness = start(&plan, &[A], 8);
    let parent = harness.attempt(0, 0);
    let written = |mebibytes: u64| Receipt { bytes: mebibytes << 20, ..receipt(parent.attempt, 7) };
    harness.end(parent, Outcome::Succeeded(Box::new(written(8))));
    harness.assert_running(&[(1, 0), (1, 1)]);
    let finished = receipt(harness.attempt(1, 0).attempt, 0);

    for (mebibytes, tasks, is_kept) in [(7, 2, true), (9, 3, false)] {
        let mut successor = Scheduler::new(&plan, 0, 2, POLICY);
        let inventory =
            Inventory { outputs: vec![written(mebibytes), finished.clone()], ..Inventory::default() };
        successor.recover(&launcher_model::StageStatus::all_waiting(&plan), &[(A, inventory)]);
        assert_eq!((successor.tasks(1), successor.output(1, 0).is_some()), (tasks, is_kept));
    }
}
