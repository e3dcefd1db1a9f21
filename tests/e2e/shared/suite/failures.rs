//! Tasks that fail, and how that is told.

use serde_json::json;

use crate::support::User;

#[test]
fn a_traceback_is_shown_by_run_and_by_status_once_the_cluster_is_gone() {
    let user = User::with_job(
        r#"
stages:
  parse:
    each: [good, bad]
    retries: 1
    run: |
      [ "$LAUNCHER_ITEM" = good ] || { printf 'Traceback:\nKeyError: user\n' >&2; exit 7; }
  report: {from: {parse: hash}, write: out}"#,
    );
    let told = "Stage parse, task 1, attempt 1 exited with code 7\n  input: bad\n  | Traceback:\n  | KeyError: user\n";
    user.launcher("run --id j job.yaml").exits(1).prints("").says(told);
    user.place.await_released("j");
    assert!(user.launcher("status j").exits(0).stdout().contains(told));
    let status = user.status("j");
    let expected = json!({"stage": "parse", "task": 1, "attempt": 1, "input": "bad", "exitCode": 7,
        "cause": "exited with code 7", "stderr": "Traceback:\nKeyError: user\n"});
    assert_eq!((&status["state"], &status["failures"][1]), (&json!("FAILED"), &expected));
    assert_eq!([&status["stages"][0]["state"], &status["stages"][1]["state"]], ["FAILED", "CANCELED"]);
    user.launcher("status j --follow").exits(1);
    assert_eq!(user.names_in(""), ["job.yaml"]);
}

#[test]
fn only_the_attempt_that_succeeds_counts() {
    let user = User::with_job(
        r#"stages: {a: {run: 'echo "try $LAUNCHER_ATTEMPT"; [ "$LAUNCHER_ATTEMPT" = 2 ] | cat'}}"#,
    );
    user.launcher("run --id j job.yaml").exits(0).prints("try 2\n");
    assert_eq!(
        user.status("j")["stages"][0]["tasks"],
        json!({"total": 1, "running": 0, "finished": 1, "failed": 2, "skipped": 0})
    );
}

#[test]
fn a_task_that_ignores_sigterm_is_killed_after_its_timeout() {
    let user = User::with_job(
        r#"stages: {a: {timeout: 6 s, retries: 0, run: 'trap "" TERM; echo stuck >&2; sleep 600'}}"#,
    );
    user.launcher("run -Dtask.cancellation.timeout=1s job.yaml")
        .exits(1)
        .says("ran past its `timeout` of 6 s")
        .says("| stuck");
}

#[test]
fn a_missing_program_is_named() {
    let user = User::with_job("stages: {a: {retries: 0, run: [no-such-program]}}");
    user.launcher("run job.yaml").exits(1).says("could not start `no-such-program`");
}

#[test]
fn a_job_fails_at_its_deadline() {
    let user = User::with_job("stages: {a: {run: sleep 600}}");
    user.launcher("run --id j -Djob.timeout=3s job.yaml").exits(1).says("`job.timeout` of 3 s");
    user.place.await_released("j");
}

#[test]
fn a_huge_error_and_many_failures_leave_a_small_record() {
    let user = User::with_job(
        r#"
stages:
  flaky: {parallelism: 300, run: '[ "$LAUNCHER_ATTEMPT" = 1 ]'}
  loud: {after: flaky, retries: 0, run: 'head -c 10485760 /dev/zero | tr "\0" x >&2; echo " the end" >&2; false'}"#,
    );
    user.launcher("run --id j -Dtaskmanager.numberOfTaskSlots=4 job.yaml").exits(1).says("xxx the end");
    assert_eq!(user.status("j")["failures"].as_array().unwrap().len(), 10);
    assert_eq!(user.transitions("j", "flaky"), ["WAITING 0", "RUNNING 0", "FINISHED 0"]);
    assert!(user.place.record("j").len() < 100_000);
}
