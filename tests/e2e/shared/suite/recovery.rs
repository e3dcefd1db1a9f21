//! Lost TaskManagers and JobManagers, scaling and speculation.

use crate::support::{Hold, User, eventually, random_text, sorted};

#[test]
fn only_the_outputs_of_a_killed_task_manager_are_made_again() {
    let user = User::with_job(
        r#"
stages:
  map: {parallelism: 6, retries: 0, run: 'echo "$LAUNCHER_TASK_MANAGER" >&2; sleep 0.5; echo $LAUNCHER_TASK'}
  gate:
    from: {map: hash}
    retries: 0
    run: '[ $LAUNCHER_ATTEMPT -gt 0 ] || { echo held on $LAUNCHER_TASK_MANAGER >&2; sleep 600; }'
  reduce: {from: {map: hash}, after: gate}"#,
    );
    let run = user.start("run --id j job.yaml");
    let victim = user.await_log("j", "held on");
    user.place.kill_task_manager("j", &victim);
    run.wait().exits(0).prints("0\n1\n2\n3\n4\n5\n").says(&format!("lost {victim}"));

    let log = user.launcher("logs j --stage map").stdout();
    let task_of = |line: &str| line[5..6].to_owned();
    let lost = sorted(log.lines().filter(|line| line.ends_with(&victim)).map(task_of));
    assert!(!lost.is_empty(), "{log}");
    assert_eq!(sorted(log.lines().filter(|line| line.contains("attempt")).map(task_of)), lost);
    assert_eq!(
        user.transitions("j", "map"),
        ["WAITING 0", "RUNNING 0", "FINISHED 0", "RESUBMITTING 0", "RUNNING 1", "FINISHED 1"]
    );
}

#[test]
fn random_keys_and_a_lost_task_manager_still_give_each_record_once() {
    let user = User::with_job(
        r#"
stages:
  scatter:
    read: in.txt
    parallelism: 6
    run: |
      sleep 0.5
      awk -v seed=$(od -An -N2 -tu2 /dev/urandom | tr -d ' ') 'BEGIN {srand(seed)} {print int(rand() * 1000) "\t" $0}'
  gather:
    from: {scatter: hash}
    parallelism: 5
    write: out
    run: |
      [ $LAUNCHER_TASK$LAUNCHER_ATTEMPT != 40 ] || { echo held on $LAUNCHER_TASK_MANAGER >&2; sleep 600; }
      cut -f2"#,
    );
    let text = random_text(3, 3_000);
    user.write("in.txt", &text);
    let run = user.start("run --id j job.yaml");
    let victim = user.await_log("j", "held on");
    user.await_status("j", |status| status["stages"][1]["tasks"]["finished"] == 4);
    user.place.kill_task_manager("j", &victim);
    run.wait().exits(0);
    assert!(sorted(String::from_utf8(user.parts("out")).unwrap().lines()) == sorted(text.lines()));
}

#[test]
fn a_new_job_manager_repeats_no_task() {
    let user = User::new();
    let hold = Hold::new(&user);
    let job = r#"
stages:
  one: {read: in.txt, parallelism: 3, run: 'echo "one $LAUNCHER_ATTEMPT"'}
  two:
    from: {one: forward}
    run: |
      echo in two >&2
      if [ $LAUNCHER_TASK = 2 ]; then HOLD; else sleep 2; fi
      cat
      echo "two $LAUNCHER_ATTEMPT"
  three: {from: {two: hash}, sorted: true, run: uniq -c, write: out}"#;
    user.write("job.yaml", job.replace("HOLD", &hold.script));
    // Too large for an API object, so the successor has to get it from a TaskManager.
    user.write("in.txt", random_text(4, 150_000));
    let run = user.start("run --id j job.yaml");
    user.await_status("j", |status| status["stages"][1]["state"] == "RUNNING");
    user.await_log("j", "in two");
    user.place.kill_job_manager("j");
    run.await_output("a new JobManager has taken over");
    hold.release();
    run.wait().exits(0);
    assert_eq!(user.parts("out"), b"      3 one 0\n      3 two 0\n");
    for stage in ["one", "two", "three"] {
        assert_eq!(user.transitions("j", stage), ["WAITING 0", "RUNNING 0", "FINISHED 0"]);
    }
    assert!(user.events("j", "taskmanager").iter().all(|event| event["state"] == "RUNNING"));
    user.place.await_released("j");
}

#[test]
fn task_managers_come_when_tasks_queue_and_go_when_they_idle() {
    let user = User::with_job(
        r#"
config: {taskmanager.count: 3, resourcemanager.taskmanager-timeout: 1 s}
stages:
  a: {run: &slow 'sleep 8'}
  b: {run: *slow}
  c: {run: *slow}
  d: {run: *slow}
  tail: {after: [a, b, c, d], run: sleep 600}"#,
    );
    user.launcher("run -d --id j job.yaml").exits(0);
    let count =
        |state: &str| user.events("j", "taskmanager").iter().filter(|event| event["state"] == state).count();
    eventually("two releases", || (count("RELEASED") >= 2).then_some(()));
    user.await_status("j", |status| status["stages"][4]["tasks"]["running"] == 1);
    assert_eq!((count("RUNNING"), count("RELEASED"), count("LOST")), (3, 2, 0));
}

#[test]
fn a_straggler_is_overtaken_by_its_twin() {
    let user = User::with_job(
        r#"
config: {execution.batch.speculative.enabled: true}
stages:
  a:
    parallelism: 4
    write: out
    run: 'echo $LAUNCHER_TASK $LAUNCHER_ATTEMPT; [ $LAUNCHER_TASK$LAUNCHER_ATTEMPT != 20 ] || sleep 600'"#,
    );
    user.launcher("run job.yaml").exits(0);
    assert_eq!(user.parts("out"), b"0 0\n1 0\n2 1\n3 0\n");
}
