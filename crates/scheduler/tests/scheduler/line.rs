//! Brief tasks that wait in line at a TaskManager.

use launcher_model::{Outcome, TaskError};
use launcher_scheduler::{Input, Launch, Notice, Scheduler};

use crate::bench::{A, B, Bench, POLICY, plan};

/// Two TaskManagers of one slot, after A has ended `ended` tasks of `millis` each.
fn after(tasks: u32, ended: usize, millis: u64) -> Bench {
    let mut bench = Bench::start(Scheduler::new(&plan(&[(tasks, &[])]), 0, 1, POLICY), &[A, B], 1);
    for _ in 0..ended {
        bench.pass(millis);
        bench.succeed(0, on_a(&bench)[0].attempt.task);
    }
    bench
}

fn on_a(bench: &Bench) -> Vec<Launch> {
    bench.running.iter().copied().filter(|it| it.task_manager == A).collect()
}

#[test]
fn a_line_grows_with_each_brief_task_up_to_a_limit_and_does_not_count_as_running() {
    let bench = after(10_000, 3, 1);
    assert_eq!((on_a(&bench).len(), bench.scheduler.counts(0).running), (4, 2));
    assert_eq!(on_a(&after(10_000, 2_000, 0)).len(), 513);
}

#[test]
fn a_line_holds_little_time_and_no_more_than_its_share() {
    assert!(after(10_000, 50, 70).launched.iter().all(|launch| !launch.waits));
    assert!(on_a(&after(10_000, 500, 12)).len() < 10);
    assert!(after(4, 1, 0).launched.iter().all(|launch| !launch.waits));
}

#[test]
fn a_declined_task_goes_to_the_next_free_slot_as_its_first_attempt() {
    let mut bench = after(100, 1, 0);
    let declined = on_a(&bench)[1];
    bench.pass(100);
    bench.end(declined, Outcome::Declined);
    assert_eq!(on_a(&bench).len(), 1);
    bench.succeed(0, 1);
    let again = bench.attempt(0, declined.attempt.task);
    assert_eq!((again.task_manager, again.attempt.number, again.waits), (B, 0, false));
}

#[test]
fn no_task_is_blamed_for_the_end_of_a_task_manager_with_a_line_and_no_rerun_waits_in_one() {
    let mut bench = after(100, 3, 0);
    bench.running.retain(|it| it.task_manager != A);
    bench.handle(Input::TaskManagerLost {
        task_manager: A,
        blame: Some(TaskError::new("exceeded its memory")),
    });
    assert!(!bench.notices.iter().any(|notice| matches!(notice, Notice::TaskFailed { .. })));
    while let Some(next) = bench.running.first() {
        bench.succeed(0, next.attempt.task);
    }
    bench.assert_complete();
    assert!(bench.launched.iter().all(|it| !it.waits || it.attempt.number == 0));
}
