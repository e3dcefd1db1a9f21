//! Submission order, retries, placement, speculation and release.

use std::time::Duration;

use launcher_model::StageState::Running;
use launcher_model::{Exchange, Inventory, Outcome, Receipt, Share, Sink, Speculation, TaskError};
use launcher_scheduler::{Input, Policy, Scheduler, TaskManagerId};

use crate::harness::{A, B, C, Harness, POLICY, plan, receipt};

#[test]
fn missing_parents_are_submitted_recursively_in_id_order() {
    let mut harness = Harness::new(&[(1, &[]), (1, &[]), (1, &[1]), (1, &[0, 2])]);
    assert_eq!(harness.entered(Running), [0, 1]);
    harness.finish(0);
    assert_eq!(harness.entered(Running), [0, 1]);
    harness.finish(1);
    assert_eq!(harness.entered(Running), [0, 1, 2]);
    harness.finish(2);
    assert_eq!(harness.entered(Running), [0, 1, 2, 3]);
}

#[test]
fn a_retry_goes_first_and_the_last_failure_ends_the_job() {
    let mut harness = Harness::start(Scheduler::new(&plan(&[(3, &[])]), 0, 1, POLICY), &[A], 1);
    for number in 0..4 {
        assert_eq!((harness.attempt(0, 0).attempt.number, harness.failure()), (number, None));
        harness.fail(0, 0);
    }
    assert_eq!(harness.failure(), Some("task 0 of stage s0 exited with code 1 (4 failed attempts)"));
}

#[test]
fn a_lost_task_manager_counts_against_a_task_only_if_the_task_is_to_blame() {
    let mut plan = plan(&[(1, &[])]);
    plan.stages[0].retries = 0;
    let mut harness = Harness::start(Scheduler::new(&plan, 0, 1, POLICY), &[A, B], 1);
    harness.lose(A);
    assert_eq!(harness.failure(), None);
    harness.handle(Input::TaskManagerLost {
        task_manager: B,
        blame: Some(TaskError::new("exceeded its memory")),
    });
    assert_eq!(harness.failure(), Some("task 0 of stage s0 exceeded its memory (1 failed attempt)"));
}

#[test]
fn losses_that_count_against_nothing_are_bounded_too() {
    let mut harness = Harness::start(Scheduler::new(&plan(&[(1, &[])]), 0, 1, POLICY), &[], 0);
    for task_manager in (0..50).map(TaskManagerId) {
        assert_eq!(harness.failure(), None);
        harness.handle(Input::TaskManagerReady {
            task_manager,
            pool: 0,
            slots: 1,
            inventory: Inventory::default(),
        });
        harness.lose(task_manager);
    }
    assert!(harness.failure().unwrap().contains("50 times"));
}

#[test]
fn a_held_result_that_keeps_vanishing_meets_the_limit_on_stage_attempts() {
    let mut plan = plan(&[(1, &[])]);
    plan.stages[0].sink = Sink::Print;
    let mut harness =
        Harness::start(Scheduler::new(&plan, 0, 1, Policy { max_stage_attempts: 3, ..POLICY }), &[A], 1);
    for _ in 0..3 {
        harness.finish(0);
        harness.assert_complete();
        harness.handle(Input::OutputUnreadable {
            stage: 0,
            output: harness.scheduler.output(0, 0).unwrap().0.attempt,
        });
    }
    assert!(harness.failure().unwrap().contains("`stage.max-attempts`"));
}

#[test]
fn a_task_goes_where_most_of_its_input_is() {
    let mut harness =
        Harness::start(Scheduler::new(&plan(&[(3, &[]), (3, &[0])]), 0, 1, POLICY), &[A, B, C], 1);
    for (task, sizes) in [(0, [1, 9, 1]), (1, [1, 1, 9]), (2, [9, 1, 1])] {
        let launch = harness.attempt(0, task);
        let shares = (0..3).map(|task| Share { stage: 1, task, bytes: sizes[task as usize] }).collect();
        harness.end(launch, Outcome::Succeeded(Box::new(Receipt { shares, ..receipt(launch.attempt, 0) })));
    }
    assert_eq!([0, 1, 2].map(|task| harness.attempt(1, task).task_manager), [C, A, B]);
}

#[test]
fn a_change_behind_a_forward_exchange_rolls_back_one_task() {
    let mut plan = plan(&[(2, &[]), (2, &[0]), (1, &[0])]);
    plan.stages[1].inputs[0].exchange = Exchange::Forward;
    let mut harness = Harness::start(Scheduler::new(&plan, 0, 1, POLICY), &[A, B], 8);
    harness.finish(0);
    harness.finish(1);
    harness.fail_fetch_and_resubmit((2, 0), (0, 0));
    harness.succeed_with(0, 0, 1);
    harness.assert_running(&[(1, 0), (2, 0)]);
}

#[test]
fn a_straggler_gets_one_twin_elsewhere_and_the_first_to_finish_wins() {
    let speculation = Some(Speculation { finished_ratio: 0.5, multiplier: 3.0, lower_bound: Duration::ZERO });
    let mut harness = Harness::start(
        Scheduler::new(&plan(&[(2, &[])]), 0, 1, Policy { speculation, ..POLICY }),
        &[A, B, C],
        8,
    );
    let slow = harness.attempt(0, 1);
    harness.advance_millis(1_000);
    harness.succeed(0, 0);
    harness.advance_millis(2_000);
    harness.assert_running(&[(0, 1)]);
    for _ in 0..5 {
        harness.advance_millis(100);
    }
    harness.assert_running(&[(0, 1), (0, 1)]);
    assert_ne!(harness.attempt(0, 1).task_manager, slow.task_manager);

    harness.succeed_with(0, 1, 7);
    assert_eq!(harness.killed, [slow]);
    harness.end(slow, Outcome::Succeeded(Box::new(receipt(slow.attempt, 8))));
    assert_eq!(harness.scheduler.output(0, 1).unwrap().0.checksum, 7);
}

#[test]
fn a_task_manager_is_needed_while_it_runs_a_task_or_holds_unread_output() {
    let mut harness = Harness::new(&[(2, &[]), (1, &[0]), (1, &[1])]);
    assert!(!harness.scheduler.can_release(B));
    harness.finish(0);
    assert!(!harness.scheduler.can_release(B));
    harness.finish(1);
    assert_eq!([A, B].map(|task_manager| harness.scheduler.can_release(task_manager)), [false, true]);
}

#[test]
fn demand_counts_queued_and_running_tasks() {
    let mut harness = Harness::start(Scheduler::new(&plan(&[(5, &[]), (9, &[0])]), 0, 1, POLICY), &[A], 2);
    assert_eq!(harness.scheduler.demand(0), 5);
    harness.finish(0);
    assert_eq!(harness.scheduler.demand(0), 9);
}
