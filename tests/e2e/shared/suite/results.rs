//! A job that succeeds has the whole, right result, for those who could read it before.

use crate::support::{User, sorted};

#[test]
fn a_broken_pipe_is_forgiven_only_if_its_reader_left_by_choice() {
    let user = User::with_job(
        "stages: {a: {run: 'yes | head -n 1; if seq 100000 | grep -q 1; then echo found; fi'}}",
    );
    user.launcher("run job.yaml").exits(0).prints("y\nfound\n");

    user.write("job.yaml", r#"stages: {a: {retries: 0, run: "sh -c 'echo half; kill -PIPE $$' | sort"}}"#);
    user.launcher("run job.yaml").exits(1).prints("").says("exited with code 141").says("|| true");
}

#[test]
fn output_that_a_background_process_still_writes_is_waited_for() {
    let user = User::with_job(
        r#"
config: {task.cancellation.timeout: 200 ms}
stages:
  a:
    write: out
    run: |
      (sleep 1; echo late) &
      timeout 60 sh -c 'sleep 2; echo later >$LAUNCHER_OUTPUT/file' >/dev/null 2>&1 &
      echo early"#,
    );
    user.launcher("run job.yaml").exits(0);
    assert_eq!(user.parts("out"), b"later\nearly\nlate\n");
}

#[test]
fn rebalance_gives_equal_shares_however_the_parents_hold_the_records() {
    let user = User::with_job(
        r"
stages:
  uneven: {parallelism: 12, run: 'seq $((LAUNCHER_TASK % 4 == 0 ? LAUNCHER_TASK + 1 : 0))'}
  other: {parallelism: 9, run: echo one}
  dealt: {from: {uneven: rebalance, other: rebalance}, parallelism: 12}
  counted: {from: {dealt: forward}, run: wc -l}",
    );
    user.launcher("run job.yaml").exits(0).prints(&"2\n".repeat(12));
}

#[test]
fn a_private_folder_and_a_task_s_private_files_stay_private() {
    let user = User::with_job(
        r"
stages:
  private: {run: echo salaries, write: private}
  mixed:
    write: mixed
    run: |
      umask 022; cd $LAUNCHER_OUTPUT
      mkdir -m 700 closed
      echo | tee open key closed/file >/dev/null
      chmod 600 key",
    );
    std::fs::create_dir(user.path("private")).unwrap();
    user.set_mode("", 0o755);
    user.set_mode("private", 0o700);
    user.script(&[], "umask 022; $launcher run job.yaml").exits(0);

    let names = ["private", "private/part-00000", "mixed", "mixed/open", "mixed/key", "mixed/closed/file"];
    assert_eq!(names.map(|name| user.mode(name)), [0o700, 0o600, 0o755, 0o644, 0o600, 0o600]);
}

#[test]
fn an_output_that_cannot_be_written_is_refused_before_any_task_runs() {
    let user = User::with_job(
        "params: {out: null}\nstages: {a: {run: echo, write: fine}, b: {run: echo, write: '${out}'}}",
    );
    std::os::unix::fs::symlink("nowhere", user.path("dangling")).unwrap();
    for (out, cause) in [
        ("dangling", "is a link to nothing"),
        ("dangling/out", "is a link to nothing"),
        ("job.yaml/out", "cannot be an output folder"),
        ("../state", "which is the launcher's own"),
        ("../state/jobs/x", "which is the launcher's own"),
    ] {
        user.launcher(&format!("run -Doutput.overwrite=true job.yaml --out {out}")).exits(2).says(cause);
    }
    assert_eq!(sorted(user.names_in("")), ["dangling", "job.yaml"]);
}
