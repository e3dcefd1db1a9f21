//! Situations from Spark's `DAGSchedulerSuite`. `docs/scheduling.md` says where the outcome differs, and why.

use std::time::Duration;

use launcher_model::StageState::{Canceled, Failed, Resubmitting, Running};
use launcher_model::{Outcome, Speculation, TaskError};
use launcher_scheduler::{Policy, Scheduler};

use crate::harness::{A, B, Harness, POLICY, plan, receipt};

/// Stage 0 has finished, with task 0 on A and task 1 on B; both tasks of stage 1 run.
fn reducing() -> Harness {
    let mut harness = Harness::new(&[(2, &[]), (2, &[0])]);
    harness.finish(0);
    harness
}

#[test]
fn a_reducer_starts_once_all_map_outputs_exist() {
    let mut harness = Harness::new(&[(2, &[]), (1, &[0])]);
    harness.succeed(0, 0);
    harness.assert_running(&[(0, 1)]);
    harness.succeed(0, 1);
    harness.succeed(1, 0);
    harness.assert_complete();
}

#[test]
fn a_shared_parent_runs_once() {
    let mut harness = Harness::new(&[(1, &[]), (1, &[0]), (1, &[0, 1]), (1, &[2])]);
    for stage in 0..4 {
        harness.succeed(stage, 0);
    }
    assert_eq!(harness.entered(Running), [0, 1, 2, 3]);
    harness.assert_complete();
}

#[test]
fn an_aborted_stage_fails_the_job_and_unstarted_stages_are_not_reported() {
    let mut harness = Harness::new(&[(2, &[]), (2, &[0])]);
    harness.end(harness.attempt(0, 0), Outcome::Fatal(TaskError::new("needs a secret")));
    assert_eq!(harness.failure(), Some("task 0 of stage s0 needs a secret (1 failed attempt)"));
    assert_eq!((harness.entered(Failed), harness.entered(Canceled)), (vec![0], vec![]));
    harness.assert_running(&[]);
}

#[test]
fn a_fetch_failure_reruns_only_what_is_missing_and_only_after_the_timer() {
    let mut harness = reducing();
    harness.succeed(1, 0);
    harness.fail_fetch((1, 1), (0, 0));
    harness.advance_millis(199);
    harness.assert_running(&[]);
    harness.advance_millis(1);
    harness.assert_running(&[(0, 0)]);
    harness.finish(0);
    harness.assert_running(&[(1, 1)]);
    harness.finish(1);
    harness.assert_complete();
}

#[test]
fn any_number_of_fetch_failures_in_one_attempt_count_once() {
    let mut harness = Harness::new(&[(8, &[]), (8, &[0])]);
    harness.finish(0);
    for task in 0..8 {
        harness.fail_fetch((1, task), (0, task));
    }
    assert_eq!(harness.entered(Resubmitting), [1]);
    harness.advance_millis(200);
    harness.finish(0);
    harness.finish(1);
    harness.assert_complete();
}

fn fail_fetch_and_rerun_parents(harness: &mut Harness, reader: usize) {
    harness.fail_fetch_and_resubmit((reader, 0), (reader - 1, 0));
    for stage in 0..reader {
        harness.finish(stage);
    }
}

#[test]
fn the_fourth_attempt_in_a_row_that_cannot_fetch_fails_the_job() {
    let mut harness = reducing();
    for _ in 0..3 {
        fail_fetch_and_rerun_parents(&mut harness, 1);
    }
    assert_eq!(harness.failure(), None);
    fail_fetch_and_rerun_parents(&mut harness, 1);
    assert!(
        harness.failure().unwrap().starts_with("stage s1 could not fetch its input in 4 attempts: refused")
    );
}

#[test]
fn a_fetch_failure_that_a_known_loss_explains_is_not_counted() {
    let mut harness = reducing();
    harness.succeed(1, 0);
    harness.lose(A);
    harness.fail_fetch_and_resubmit((1, 1), (0, 0));
    harness.finish(0);
    for _ in 0..3 {
        harness.fail_fetch_and_resubmit((1, 1), (0, 0));
        harness.finish(0);
    }
    harness.finish(1);
    harness.assert_complete();
}

#[test]
fn failed_attempts_are_counted_per_stage() {
    let mut harness = Harness::new(&[(1, &[]), (1, &[0]), (1, &[1])]);
    harness.finish(0);
    for _ in 0..2 {
        fail_fetch_and_rerun_parents(&mut harness, 1);
    }
    harness.finish(1);
    for _ in 0..2 {
        fail_fetch_and_rerun_parents(&mut harness, 2);
    }
    harness.finish(2);
    harness.assert_complete();
}

#[test]
fn a_stage_that_finishes_clears_its_count_of_failed_attempts() {
    let mut harness = Harness::new(&[(1, &[]), (1, &[0]), (1, &[1])]);
    harness.finish(0);
    for _ in 0..3 {
        fail_fetch_and_rerun_parents(&mut harness, 1);
    }
    harness.finish(1);
    harness.fail_fetch_and_resubmit((2, 0), (1, 0));
    harness.finish(0);
    fail_fetch_and_rerun_parents(&mut harness, 1);
    harness.finish(1);
    harness.finish(2);
    harness.assert_complete();
}

#[test]
fn a_second_fetch_failure_joins_the_map_attempt_that_already_runs() {
    let mut harness = reducing();
    harness.fail_fetch_and_resubmit((1, 0), (0, 0));
    harness.fail_fetch_and_resubmit((1, 1), (0, 1));
    harness.assert_running(&[(0, 0), (0, 1)]);
    assert_eq!(harness.entered(Running), [0, 1, 0]);
}

#[test]
fn a_fetch_failure_from_an_old_stage_attempt_removes_no_output() {
    let mut harness = reducing();
    fail_fetch_and_rerun_parents(&mut harness, 1);
    harness.fail_fetch_and_resubmit((1, 1), (0, 1));
    harness.assert_running(&[(1, 0), (1, 1)]);
    assert_eq!(harness.entered(Running), [0, 1, 0, 1]);
}

#[test]
fn a_fetch_failure_drops_all_outputs_of_that_task_manager_in_every_stage() {
    let mut harness = Harness::new(&[(2, &[]), (2, &[0]), (1, &[1])]);
    harness.finish(0);
    harness.finish(1);
    harness.fail_fetch_and_resubmit((2, 0), (1, 0));
    for stage in 0..3 {
        harness.assert_running(&[(stage, 0)]);
        harness.finish(stage);
    }
    harness.assert_complete();
}

#[test]
fn a_success_from_a_lost_task_manager_is_ignored_and_the_reducer_waits() {
    let mut harness = Harness::new(&[(2, &[]), (1, &[0])]);
    let on_a = harness.attempt(0, 0);
    harness.lose(A);
    for _ in 0..2 {
        harness.end(on_a, Outcome::Succeeded(Box::new(receipt(on_a.attempt, 0))));
    }
    harness.succeed(0, 1);
    assert_eq!(harness.scheduler.counts(0).finished, 1);
    harness.assert_running(&[(0, 0)]);
    harness.succeed(0, 0);
    harness.assert_running(&[(1, 0)]);
}

#[test]
fn outputs_lost_while_their_stage_runs_are_made_again_in_the_same_attempt() {
    let mut harness = Harness::new(&[(3, &[]), (1, &[0])]);
    harness.succeed(0, 0);
    harness.succeed(0, 2);
    harness.lose(A);
    harness.assert_running(&[(0, 0), (0, 1), (0, 2)]);
    harness.finish(0);
    assert_eq!(harness.entered(Running), [0, 1]);
}

#[test]
fn outputs_of_two_stage_attempts_complete_a_stage_together() {
    let mut harness = Harness::new(&[(3, &[]), (3, &[0]), (1, &[1])]);
    harness.finish(0);
    let from_first_attempt = harness.attempt(1, 2);
    fail_fetch_and_rerun_parents(&mut harness, 1);
    assert_eq!(harness.attempt(1, 2), from_first_attempt);
    harness.finish(1);
    assert_eq!(harness.entered(Running), [0, 1, 0, 1, 2]);
}

#[test]
fn output_of_an_old_attempt_on_a_lost_task_manager_never_completes_a_stage() {
    let mut harness = Harness::new(&[(2, &[]), (2, &[0]), (1, &[1])]);
    harness.finish(0);
    let on_a = harness.attempt(1, 0);
    harness.fail_fetch((1, 1), (0, 0));
    harness.lose(A);
    harness.advance_millis(200);
    harness.finish(0);
    harness.end(on_a, Outcome::Succeeded(Box::new(receipt(on_a.attempt, 0))));
    harness.succeed(1, 1);
    harness.assert_running(&[(1, 0)]);
}

#[test]
fn a_lost_task_manager_takes_its_shuffle_data_but_not_what_it_wrote_to_storage() {
    let mut harness = reducing();
    harness.succeed(1, 0);
    harness.lose(A);
    assert_eq!(harness.scheduler.output(0, 0).unwrap().1, None);
    harness.assert_running(&[(1, 1)]);
    harness.succeed(1, 1);
    harness.assert_complete();
}

#[test]
fn a_repeated_fetch_failure_removes_nothing_more() {
    let mut harness = Harness::new(&[(3, &[]), (3, &[0])]);
    harness.finish(0);
    let lost = harness.scheduler.output(0, 0).unwrap().0.attempt;
    harness.fail_fetch_and_resubmit((1, 0), (0, 0));
    harness.succeed(0, 0);
    harness
        .end(harness.attempt(1, 1), Outcome::FetchFailed { stage: 0, output: lost, cause: "refused".into() });
    assert_eq!(harness.scheduler.counts(0).finished, 2);
}

#[test]
fn the_original_of_a_failed_speculative_attempt_still_ends_the_job() {
    let speculation = Some(Speculation { finished_ratio: 0.5, multiplier: 2.0, lower_bound: Duration::ZERO });
    let mut harness = Harness::start(
        Scheduler::new(&plan(&[(2, &[]), (2, &[0])]), 0, 1, Policy { speculation, ..POLICY }),
        &[A, B],
        8,
    );
    harness.finish(0);
    harness.succeed(1, 0);
    harness.advance_millis(100);
    harness.fail_fetch_and_resubmit((1, 1), (0, 0));
    harness.assert_running(&[(0, 0), (1, 1)]);
    harness.succeed(1, 1);
    harness.assert_complete();
    assert_eq!(harness.killed[0].attempt.stage, 0);
}

#[test]
fn reports_after_the_end_change_nothing() {
    let mut harness = Harness::new(&[(4, &[])]);
    let first = harness.attempt(0, 0);
    harness.finish(0);
    let notices = harness.notices.len();
    harness.end(first, Outcome::Succeeded(Box::new(receipt(first.attempt, 9))));
    harness.end(first, Outcome::Failed(TaskError::new("late")));
    harness.assert_complete();
    assert_eq!((harness.notices.len(), harness.scheduler.output(0, 0).unwrap().0.checksum), (notices, 0));
}

#[test]
fn a_changed_output_reruns_every_later_stage_in_full() {
    let mut harness = Harness::new(&[(2, &[]), (2, &[0]), (2, &[1])]);
    harness.finish(0);
    harness.finish(1);
    harness.fail_fetch_and_resubmit((2, 0), (1, 0));
    harness.succeed_with(0, 0, 1);
    assert_eq!(harness.killed.iter().map(|launch| launch.attempt.stage).collect::<Vec<_>>(), [2]);
    for stage in 1..3 {
        harness.assert_running(&[(stage, 0), (stage, 1)]);
        harness.finish(stage);
    }
    harness.assert_complete();
}

#[test]
fn a_finished_result_is_rolled_back_where_spark_aborts() {
    let mut harness = reducing();
    harness.succeed(1, 0);
    harness.fail_fetch_and_resubmit((1, 1), (0, 0));
    harness.succeed_with(0, 0, 1);
    harness.assert_running(&[(1, 0), (1, 1)]);
    harness.finish(1);
    harness.assert_complete();
}

#[test]
fn a_late_success_that_read_the_old_output_is_ignored() {
    let mut harness = reducing();
    let old = harness.attempt(1, 1);
    harness.fail_fetch_and_resubmit((1, 0), (0, 0));
    harness.succeed_with(0, 0, 1);
    harness.end(old, Outcome::Succeeded(Box::new(receipt(old.attempt, 0))));
    assert!(harness.scheduler.output(1, 1).is_none());
    harness.assert_running(&[(1, 0), (1, 1)]);
}
