//! Situations from Spark's `DAGSchedulerSuite`. `docs/scheduling.md` says where the outcome differs, and why.

use std::time::Duration;

use launcher_model::StageState::{Canceled, Failed, Resubmitting, Running};
use launcher_model::{Outcome, Speculation, TaskError};
use launcher_scheduler::{Input, Policy, Scheduler};

use crate::bench::{A, B, Bench, POLICY, plan, receipt};

/// Stage 0 has finished, with task 0 on A and task 1 on B; both tasks of stage 1 run.
fn reducing() -> Bench {
    let mut bench = Bench::new(&[(2, &[]), (2, &[0])]);
    bench.finish(0);
    bench
}

#[test]
fn a_reducer_starts_once_all_map_outputs_exist() {
    let mut bench = Bench::new(&[(2, &[]), (1, &[0])]);
    bench.succeed(0, 0);
    bench.assert_running(&[(0, 1)]);
    bench.succeed(0, 1);
    bench.succeed(1, 0);
    bench.assert_complete();
}

#[test]
fn a_shared_parent_runs_once() {
    let mut bench = Bench::new(&[(1, &[]), (1, &[0]), (1, &[0, 1]), (1, &[2])]);
    (0..4).for_each(|stage| bench.succeed(stage, 0));
    assert_eq!(bench.entered(Running), [0, 1, 2, 3]);
    bench.assert_complete();
}

#[test]
fn an_aborted_stage_fails_the_job_and_unstarted_stages_are_not_reported() {
    let mut bench = Bench::new(&[(2, &[]), (2, &[0])]);
    bench.end(bench.attempt(0, 0), Outcome::Fatal(TaskError::new("needs a secret")));
    assert_eq!(bench.failure(), Some("task 0 of stage s0 needs a secret (1 failed attempt)"));
    assert_eq!((bench.entered(Failed), bench.entered(Canceled)), (vec![0], vec![]));
    bench.assert_running(&[]);
}

#[test]
fn cancelling_kills_the_running_stage() {
    let mut bench = Bench::new(&[(1, &[])]);
    bench.handle(Input::Cancel);
    assert_eq!((bench.entered(Canceled), bench.killed.len()), (vec![0], 1));
    assert!(!bench.scheduler.is_complete());
}

#[test]
fn a_fetch_failure_reruns_only_what_is_missing_and_only_after_the_timer() {
    let mut bench = reducing();
    bench.succeed(1, 0);
    bench.miss((1, 1), (0, 0));
    bench.pass(199);
    bench.assert_running(&[]);
    bench.pass(1);
    bench.assert_running(&[(0, 0)]);
    bench.finish(0);
    bench.assert_running(&[(1, 1)]);
    bench.finish(1);
    bench.assert_complete();
}

#[test]
fn any_number_of_fetch_failures_in_one_attempt_count_once() {
    let mut bench = Bench::new(&[(8, &[]), (8, &[0])]);
    bench.finish(0);
    (0..8).for_each(|task| bench.miss((1, task), (0, task)));
    assert_eq!(bench.entered(Resubmitting), [1]);
    bench.pass(200);
    bench.finish(0);
    bench.finish(1);
    bench.assert_complete();
}

fn miss_again(bench: &mut Bench, reader: usize) {
    bench.miss_and_resubmit((reader, 0), (reader - 1, 0));
    (0..reader).for_each(|stage| bench.finish(stage));
}

#[test]
fn the_fourth_attempt_in_a_row_that_cannot_fetch_fails_the_job() {
    let mut bench = reducing();
    (0..3).for_each(|_| miss_again(&mut bench, 1));
    assert_eq!(bench.failure(), None);
    miss_again(&mut bench, 1);
    assert!(
        bench.failure().unwrap().starts_with("stage s1 could not fetch its input in 4 attempts: refused")
    );
}

#[test]
fn a_fetch_failure_that_a_known_loss_explains_is_not_counted() {
    let mut bench = reducing();
    bench.succeed(1, 0);
    bench.lose(A);
    bench.miss_and_resubmit((1, 1), (0, 0));
    bench.finish(0);
    for _ in 0..3 {
        bench.miss_and_resubmit((1, 1), (0, 0));
        bench.finish(0);
    }
    bench.finish(1);
    bench.assert_complete();
}

#[test]
fn failed_attempts_are_counted_per_stage() {
    let mut bench = Bench::new(&[(1, &[]), (1, &[0]), (1, &[1])]);
    bench.finish(0);
    (0..2).for_each(|_| miss_again(&mut bench, 1));
    bench.finish(1);
    (0..2).for_each(|_| miss_again(&mut bench, 2));
    bench.finish(2);
    bench.assert_complete();
}

#[test]
fn a_success_clears_a_stage_s_count() {
    let mut bench = Bench::new(&[(1, &[]), (1, &[0]), (1, &[1])]);
    bench.finish(0);
    (0..3).for_each(|_| miss_again(&mut bench, 1));
    bench.finish(1);
    bench.miss_and_resubmit((2, 0), (1, 0));
    bench.finish(0);
    miss_again(&mut bench, 1);
    bench.finish(1);
    bench.finish(2);
    bench.assert_complete();
}

#[test]
fn a_second_fetch_failure_joins_the_map_attempt_that_already_runs() {
    let mut bench = reducing();
    bench.miss_and_resubmit((1, 0), (0, 0));
    bench.miss_and_resubmit((1, 1), (0, 1));
    bench.assert_running(&[(0, 0), (0, 1)]);
    assert_eq!(bench.entered(Running), [0, 1, 0]);
}

#[test]
fn a_fetch_failure_from_an_old_stage_attempt_removes_no_output() {
    let mut bench = reducing();
    miss_again(&mut bench, 1);
    bench.miss_and_resubmit((1, 1), (0, 1));
    bench.assert_running(&[(1, 0), (1, 1)]);
    assert_eq!(bench.entered(Running), [0, 1, 0, 1]);
}

#[test]
fn a_fetch_failure_drops_the_task_manager_s_outputs_in_every_stage() {
    let mut bench = Bench::new(&[(2, &[]), (2, &[0]), (1, &[1])]);
    bench.finish(0);
    bench.finish(1);
    bench.miss_and_resubmit((2, 0), (1, 0));
    for stage in 0..3 {
        bench.assert_running(&[(stage, 0)]);
        bench.finish(stage);
    }
    bench.assert_complete();
}

#[test]
fn a_success_from_a_lost_task_manager_is_ignored_and_the_reducer_waits() {
    let mut bench = Bench::new(&[(2, &[]), (1, &[0])]);
    let on_a = bench.attempt(0, 0);
    bench.lose(A);
    for _ in 0..2 {
        bench.end(on_a, Outcome::Succeeded(Box::new(receipt(on_a.attempt, 0))));
    }
    bench.succeed(0, 1);
    assert_eq!(bench.scheduler.counts(0).finished, 1);
    bench.assert_running(&[(0, 0)]);
    bench.succeed(0, 0);
    bench.assert_running(&[(1, 0)]);
}

#[test]
fn outputs_lost_while_their_stage_runs_are_made_again_in_the_same_attempt() {
    let mut bench = Bench::new(&[(3, &[]), (1, &[0])]);
    bench.succeed(0, 0);
    bench.succeed(0, 2);
    bench.lose(A);
    bench.assert_running(&[(0, 0), (0, 1), (0, 2)]);
    bench.finish(0);
    assert_eq!(bench.entered(Running), [0, 1]);
}

#[test]
fn outputs_of_two_stage_attempts_complete_a_stage_together() {
    let mut bench = Bench::new(&[(3, &[]), (3, &[0]), (1, &[1])]);
    bench.finish(0);
    let from_first_attempt = bench.attempt(1, 2);
    miss_again(&mut bench, 1);
    assert_eq!(bench.attempt(1, 2), from_first_attempt);
    bench.finish(1);
    assert_eq!(bench.entered(Running), [0, 1, 0, 1, 2]);
}

#[test]
fn an_old_attempt_s_output_on_a_lost_task_manager_never_completes_a_stage() {
    let mut bench = Bench::new(&[(2, &[]), (2, &[0]), (1, &[1])]);
    bench.finish(0);
    let on_a = bench.attempt(1, 0);
    bench.miss((1, 1), (0, 0));
    bench.lose(A);
    bench.pass(200);
    bench.finish(0);
    bench.end(on_a, Outcome::Succeeded(Box::new(receipt(on_a.attempt, 0))));
    bench.succeed(1, 1);
    bench.assert_running(&[(1, 0)]);
}

#[test]
fn a_lost_task_manager_takes_its_shuffle_data_but_not_what_it_wrote_to_storage() {
    let mut bench = reducing();
    bench.succeed(1, 0);
    bench.lose(A);
    assert_eq!(bench.scheduler.output(0, 0).unwrap().1, None);
    bench.assert_running(&[(1, 1)]);
    bench.succeed(1, 1);
    bench.assert_complete();
}

#[test]
fn a_repeated_fetch_failure_removes_nothing_more() {
    let mut bench = Bench::new(&[(3, &[]), (3, &[0])]);
    bench.finish(0);
    let lost = bench.scheduler.output(0, 0).unwrap().0.attempt;
    bench.miss_and_resubmit((1, 0), (0, 0));
    bench.succeed(0, 0);
    bench.end(bench.attempt(1, 1), Outcome::FetchFailed { stage: 0, output: lost, cause: "refused".into() });
    assert_eq!(bench.scheduler.counts(0).finished, 2);
}

#[test]
fn the_original_of_a_failed_speculative_attempt_still_ends_the_job() {
    let speculation = Some(Speculation { finished_ratio: 0.5, multiplier: 2.0, lower_bound: Duration::ZERO });
    let mut bench = Bench::start(
        Scheduler::new(&plan(&[(2, &[]), (2, &[0])]), 0, 1, Policy { speculation, ..POLICY }),
        &[A, B],
        8,
    );
    bench.finish(0);
    bench.succeed(1, 0);
    bench.pass(100);
    bench.miss_and_resubmit((1, 1), (0, 0));
    bench.assert_running(&[(0, 0), (1, 1)]);
    bench.succeed(1, 1);
    bench.assert_complete();
    assert_eq!(bench.killed[0].attempt.stage, 0);
}

#[test]
fn cancelling_also_kills_the_tasks_of_a_waiting_stage() {
    let mut bench = reducing();
    bench.miss_and_resubmit((1, 0), (0, 0));
    bench.assert_running(&[(0, 0), (1, 1)]);
    bench.handle(Input::Cancel);
    assert_eq!(bench.killed.len(), 2);
}

#[test]
fn reports_after_the_end_change_nothing() {
    let mut bench = Bench::new(&[(4, &[])]);
    let first = bench.attempt(0, 0);
    bench.finish(0);
    let notices = bench.notices.len();
    bench.end(first, Outcome::Succeeded(Box::new(receipt(first.attempt, 9))));
    bench.end(first, Outcome::Failed(TaskError::new("late")));
    bench.assert_complete();
    assert_eq!((bench.notices.len(), bench.scheduler.output(0, 0).unwrap().0.checksum), (notices, 0));
}

#[test]
fn a_changed_output_reruns_every_later_stage_in_full() {
    let mut bench = Bench::new(&[(2, &[]), (2, &[0]), (2, &[1])]);
    bench.finish(0);
    bench.finish(1);
    bench.miss_and_resubmit((2, 0), (1, 0));
    bench.succeed_with(0, 0, 1);
    assert_eq!(bench.killed.iter().map(|it| it.attempt.stage).collect::<Vec<_>>(), [2]);
    for stage in 1..3 {
        bench.assert_running(&[(stage, 0), (stage, 1)]);
        bench.finish(stage);
    }
    bench.assert_complete();
}

#[test]
fn a_finished_result_is_rolled_back_where_spark_aborts() {
    let mut bench = reducing();
    bench.succeed(1, 0);
    bench.miss_and_resubmit((1, 1), (0, 0));
    bench.succeed_with(0, 0, 1);
    bench.assert_running(&[(1, 0), (1, 1)]);
    bench.finish(1);
    bench.assert_complete();
}

#[test]
fn a_late_success_that_read_the_old_output_is_ignored() {
    let mut bench = reducing();
    let old = bench.attempt(1, 1);
    bench.miss_and_resubmit((1, 0), (0, 0));
    bench.succeed_with(0, 0, 1);
    bench.end(old, Outcome::Succeeded(Box::new(receipt(old.attempt, 0))));
    assert!(bench.scheduler.output(1, 1).is_none());
    bench.assert_running(&[(1, 0), (1, 1)]);
}
