//! Faults that need a hand on the job's processes.

use std::fs;
use std::process::Command;

use rustix::process::{Signal, kill_process};

use crate::support::{Running, User, eventually};

/// Its first attempt hangs, with a grandchild that `timeout` has put in another process group.
const HANGS_ONCE: &str = r#"
config: {heartbeat.interval: 200 ms, heartbeat.timeout: 3 s, task.cancellation.timeout: 500 ms}
stages:
  a:
    retries: 0
    run: |
      [ $LAUNCHER_ATTEMPT -gt 0 ] || { timeout 900 sh -c 'sleep 600 & echo child $! >&2; wait' & echo on $LAUNCHER_TASK_MANAGER >&2; wait; }
      echo done"#;

fn await_death(pid: &str) {
    eventually("a task's process to die", || {
        let state = Command::new("ps").args(["-o", "stat=", "-p", pid]).output().unwrap().stdout;
        matches!(state.trim_ascii().first(), None | Some(b'Z')).then_some(())
    });
}

#[test]
fn no_task_outlives_its_task_manager_however_that_ends() {
    for (signal, cause) in
        [(Signal::KILL, "its process"), (Signal::TERM, "its process"), (Signal::STOP, "no heartbeat for 3 s")]
    {
        let user = User::with_job(HANGS_ONCE);
        let run = user.start("run --id j job.yaml");
        let child = user.await_log("j", "child");
        user.place.signal_task_manager("j", &user.await_log("j", "] on"), signal);
        run.wait().exits(0).prints("done\n").says(cause);
        await_death(&child);
        user.place.await_released("j");
    }
}

#[test]
fn a_stopped_task_gets_time_to_clean_up() {
    let user = User::with_job(
        r#"
params: {note: null}
stages:
  a:
    run: sh -c 'trap "sleep 0.3; echo tidy > $note; exit" TERM; echo begun >&2; sleep 600 & wait'; true"#,
    );
    let run = user.start(&format!("run --id j job.yaml --note {}", user.path("note").display()));
    user.await_log("j", "begun");
    run.signal(Signal::INT);
    run.wait().exits(130);
    assert_eq!(fs::read_to_string(user.path("note")).unwrap(), "tidy\n");
    assert_eq!(user.status("j")["state"], "CANCELED");
}

#[test]
fn task_managers_do_not_wait_for_ever_for_a_job_manager() {
    let user = User::with_job(HANGS_ONCE);
    user.launcher("run -d --id j -Dtaskmanager.registration.timeout=2s job.yaml").exits(0);
    let child = user.await_log("j", "child");
    kill_process(user.place.processes("j", "supervisor")[0], Signal::KILL).unwrap();
    user.place.kill_job_manager("j");
    await_death(&child);
    eventually("the TaskManagers to leave", || {
        user.place.processes("j", "taskmanager").is_empty().then_some(())
    });
    user.launcher("status j --follow").exits(1).says("the job's processes were killed");
    user.place.await_released("j");
}

#[test]
fn a_job_manager_that_keeps_dying_fails_the_job() {
    let user = User::with_job(HANGS_ONCE);
    let run = user.start("run --id j -Djobmanager.max-restarts=1 job.yaml");
    let child = user.await_log("j", "child");
    user.place.kill_job_manager("j");
    run.await_output("a new JobManager");
    user.place.kill_job_manager("j");
    run.wait().exits(1).says("the JobManager was lost 2 times");
    await_death(&child);
}

#[test]
fn a_stale_job_manager_that_wakes_up_does_no_harm() {
    let user = User::with_job(
        r#"
params: {go: null}
config: {heartbeat.interval: 200 ms, heartbeat.timeout: 3 s}
stages:
  a: {write: out, run: 'echo begun >&2; until [ -e $go ]; do sleep 0.1; done; echo $LAUNCHER_ATTEMPT'}"#,
    );
    let run = user.start(&format!("run --id j job.yaml --go {}", user.path("go").display()));
    user.await_log("j", "begun");
    user.await_status("j", |status| status["stages"][0]["tasks"]["running"] == 1);
    // With the supervisor held still too, the successor is this test's to start.
    let [supervisor, stale] =
        ["supervisor", "local-jobmanager"].map(|role| user.place.processes("j", role)[0]);
    [supervisor, stale].into_iter().for_each(|pid| kill_process(pid, Signal::STOP).unwrap());
    let successor = Running::new(
        user.command(&format!("internal local-jobmanager {}", user.place.folder("j").display())),
    );
    run.await_output("a new JobManager");
    std::thread::sleep(std::time::Duration::from_secs(4));

    kill_process(stale, Signal::CONT).unwrap();
    await_death(&stale.as_raw_nonzero().to_string());
    user.write("go", "");
    successor.wait().exits(0);
    kill_process(supervisor, Signal::CONT).unwrap();
    run.wait().exits(0);
    assert_eq!(user.parts("out"), b"0\n");
    assert!(user.events("j", "taskmanager").iter().all(|event| event["state"] == "RUNNING"));
}

#[test]
fn shuffle_files_that_vanish_from_a_live_task_manager_are_made_again() {
    let user = User::with_job(
        r#"
config: {taskmanager.count: 1}
stages:
  map: {run: 'echo made $LAUNCHER_ATTEMPT; seq 1000'}
  vandal: {after: map, run: 'rm ../../../outputs/*'}
  reduce: {from: {map: hash}, after: vandal, run: grep made}"#,
    );
    user.launcher("run --id j job.yaml").exits(0).prints("made 1\n");
    assert_eq!(
        user.transitions("j", "reduce"),
        ["WAITING 0", "RUNNING 0", "RESUBMITTING 0", "RUNNING 1", "FINISHED 1"]
    );
}

#[test]
fn a_daemon_that_keeps_a_task_s_log_open_does_not_hold_the_job_up() {
    let user = User::with_job("stages: {a: {run: 'setsid sleep 600 >/dev/null & echo $!', write: out}}");
    user.launcher("run job.yaml").exits(0);
    let pid = String::from_utf8(user.parts("out")).unwrap();
    kill_process(rustix::process::Pid::from_raw(pid.trim().parse().unwrap()).unwrap(), Signal::KILL).unwrap();
}

#[test]
fn brief_tasks_do_not_wait_behind_a_long_one() {
    let user = User::with_job(
        r#"
params: {done: null}
config: {taskmanager.count: 2}
stages:
  a:
    parallelism: 600
    timeout: 1 min
    retries: 0
    run:
      - sh
      - -c
      - |
        while [ $LAUNCHER_TASK = 200 ] && [ $(wc -l <"$done") -lt 599 ]; do sleep 0.1; done
        echo $LAUNCHER_ATTEMPT >>"$done""#,
    );
    user.launcher(&format!("run --id j job.yaml --done {}", user.path("done").display())).exits(0);
    assert_eq!(std::fs::read_to_string(user.path("done")).unwrap(), "0\n".repeat(600));
    let once_each = crate::support::sorted((0..600).map(|task| format!("a {task} 0 succeeded")));
    assert_eq!(user.page("j").attempts(), once_each);
}

#[test]
fn a_daemon_of_a_brief_task_cannot_write_into_the_folder_of_a_later_one() {
    let user = User::with_job(
        r#"
config: {taskmanager.count: 1}
stages:
  a:
    parallelism: 1000
    retries: 0
    run:
      - sh
      - -ec
      - |
        [ ! -e stray ]
        case $LAUNCHER_TASK in [1-5]00)
          setsid sh -c 'echo; exec >/dev/null 2>&1; sleep 0.1; : >stray' 2>&1 &
        esac | head -n 1 >/dev/null"#,
    );
    user.launcher("run job.yaml").exits(0);
}

#[test]
fn a_task_manager_that_is_told_to_stop_hands_its_output_to_another() {
    let user = User::with_job(
        r#"
stages:
  map: {parallelism: 6, run: 'sleep 0.3; echo $LAUNCHER_TASK $LAUNCHER_ATTEMPT'}
  gate:
    from: {map: hash}
    retries: 0
    run: '[ $LAUNCHER_ATTEMPT -gt 0 ] || { echo held on $LAUNCHER_TASK_MANAGER >&2; sleep 600; }'
  reduce: {from: {map: hash}, after: gate}"#,
    );
    let run = user.start("run --id j job.yaml");
    user.place.signal_task_manager("j", &user.await_log("j", "held on"), Signal::TERM);
    run.wait().exits(0).prints("0 0\n1 0\n2 0\n3 0\n4 0\n5 0\n");
    assert_eq!(user.transitions("j", "map"), ["WAITING 0", "RUNNING 0", "FINISHED 0"]);
}

#[test]
fn folders_that_a_killed_client_left_long_ago_are_removed() {
    let user = User::with_job("stages: {a: {run: sleep 600}}");
    user.launcher("run -d --id first job.yaml").exits(0);
    let in_jobs = |script: &str| {
        user.script(&[], &format!("cd $(dirname $(find ../state -type d -name first)); {script}"))
    };
    in_jobs("mkdir .new-1 .old-1 .new-2; touch -d '2 days ago' .new-1 .old-1").exits(0);
    user.launcher("run -d --id second job.yaml").exits(0);
    eventually("their removal", || (in_jobs("ls -d .new-* .old-*").stdout() == ".new-2\n").then_some(()));
    user.launcher("cancel first").exits(0);
    user.launcher("cancel second").exits(0);
}
