//! Brief tasks that wait in line at a TaskManager.

use launcher_model::{Outcome, TaskError};
use launcher_scheduler::{Input, Launch, Notice, Scheduler};

use crate::harness::{A, B, Harness, POLICY, plan};

/// A stage on two TaskManagers of one slot each, after A has ended `ended` tasks of `millis` each.
fn after_tasks_on_a(tasks: u32, ended: usize, millis: u64) -> Harness {
    let mut harness = Harness::start(Scheduler::new(&plan(&[(tasks, &[])]), 0, 1, POLICY), &[A, B], 1);
    for _ in 0..ended {
        harness.advance_millis(millis);
        harness.succeed(0, on_a(&harness)[0].attempt.task);
    }
    harness
}

fn on_a(harness: &Harness) -> Vec<Launch> {
    harness.running.iter().copied().filter(|launch| launch.task_manager == A).collect()
}

#[test]
fn a_line_grows_with_each_brief_task_up_to_a_limit_and_does_not_count_as_running() {
    let harness = after_tasks_on_a(10_000, 3, 1);
    assert_eq!((on_a(&harness).len(), harness.scheduler.counts(0).running), (4, 2));
    assert_eq!(on_a(&after_tasks_on_a(10_000, 2_000, 0)).len(), 513);
}

#[test]
fn a_line_holds_little_time_and_no_more_than_its_share() {
    assert!(after_tasks_on_a(10_000, 50, 70).launched.iter().all(|launch| !launch.waits));
    assert!(on_a(&after_tasks_on_a(10_000, 500, 12)).len() < 10);
    assert!(after_tasks_on_a(4, 1, 0).launched.iter().all(|launch| !launch.waits));
}

#[test]
fn a_declined_task_goes_to_the_next_free_slot_as_its_first_attempt() {
    let mut harness = after_tasks_on_a(100, 1, 0);
    let declined = on_a(&harness)[1];
    harness.advance_millis(100);
    harness.end(declined, Outcome::Declined);
    assert_eq!(on_a(&harness).len(), 1);
    harness.succeed(0, 1);
    let again = harness.attempt(0, declined.attempt.task);
    assert_eq!((again.task_manager, again.attempt.number, again.waits), (B, 0, false));
}

#[test]
fn losing_a_task_manager_with_a_line_blames_no_task_and_no_rerun_waits_in_line() {
    let mut harness = after_tasks_on_a(100, 3, 0);
    harness.running.retain(|launch| launch.task_manager != A);
    harness.handle(Input::TaskManagerLost {
        task_manager: A,
        blame: Some(TaskError::new("exceeded its memory")),
    });
    assert!(!harness.notices.iter().any(|notice| matches!(notice, Notice::TaskFailed { .. })));
    while let Some(next) = harness.running.first() {
        harness.succeed(0, next.attempt.task);
    }
    harness.assert_complete();
    assert!(harness.launched.iter().all(|launch| !launch.waits || launch.attempt.number == 0));
}
