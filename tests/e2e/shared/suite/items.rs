//! Fanning out, going past bad items, more memory, and replaying a task.

use serde_json::{Value, json};

use crate::support::{User, numbers};

pub fn json_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn a_stage_s_lines_become_tasks_and_no_lines_are_no_error() {
    let user = User::with_job(
        r#"
stages:
  list: {parallelism: 2, run: 'printf "a$LAUNCHER_TASK\r\n\nb $LAUNCHER_TASK"'}
  none: {run: 'true'}
  single: {each: {from: list}, run: 'echo "$LAUNCHER_ITEM of $LAUNCHER_TASKS"'}
  paired: {from: {single: forward}, run: 'tr a-z A-Z'}
  batched: {each: {from: list, batch: 3}, run: 'tr "\n" +', write: out}
  empty: {each: {from: none}, run: 'false', write: nothing}
  total: {from: {empty: hash}, run: wc -l}"#,
    );
    user.launcher("run --id j job.yaml").exits(0).prints("A0 OF 4\nB 0 OF 4\nA1 OF 4\nB 1 OF 4\n0\n");
    assert_eq!((user.parts("out"), user.names_in("out").len()), (b"a0+b 0+a1+b 1+".to_vec(), 3));
    assert_eq!(user.names_in("nothing"), ["_SUCCESS"]);
    assert_eq!(user.status("j")["stages"][2]["tasks"]["total"], 4);
}

#[test]
fn a_fan_out_and_its_skipped_item_outlast_the_job_manager() {
    let user = User::with_job(
        r#"
stages:
  list: {run: seq 6}
  work:
    each: {from: list}
    tolerate: 1
    no-retry: 9
    run: 'echo ran $LAUNCHER_ITEM >&2; [ $LAUNCHER_ITEM != 1 ] || exit 9; [ $LAUNCHER_ITEM != 6 ] || sleep 8; echo $LAUNCHER_ITEM $LAUNCHER_ATTEMPT'"#,
    );
    let run = user.start("run --id j job.yaml");
    user.await_status("j", |status| status["stages"][1]["tasks"]["skipped"] == 1);
    user.await_log("j", "ran 6");
    user.place.kill_job_manager("j");
    run.wait().exits(0).prints("2 0\n3 0\n4 0\n5 0\n6 0\n").says("without 1 skipped item");
}

#[test]
fn a_failed_batch_is_divided_until_only_its_bad_items_are_left_out() {
    let user = User::with_job(
        r#"
stages:
  list: {run: seq 40}
  work:
    each: {from: list, batch: 16}
    tolerate: 20%
    backoff: 0
    write: out
    run: |
      while read -r item; do
        [ $((item % 5)) != 0 ] || { echo "no good: $item" >&2; exit 3; }
        echo $item
        echo $item >> $LAUNCHER_OUTPUT/list-$LAUNCHER_TASK.txt
      done"#,
    );
    user.launcher("run --id j job.yaml")
        .exits(0)
        .says("Skipped 8 items\n  5 (stage work, task 0) exited with code 3\n    | no good: 5\n");
    let good: String = (1..=40).filter(|item| item % 5 != 0).map(|item| format!("{item}\n")).collect();
    user.script(&[], "cat out/part-*").prints(&good);
    user.script(&[], "sort -n out/list-*.txt").prints(&good);

    let list = user.launcher("status j --skipped").exits(0).stdout();
    assert_eq!(list, std::fs::read_to_string(user.path("out/_SKIPPED.jsonl")).unwrap());
    let last = json!({"stage": "work", "task": 2, "index": 7, "item": "40", "exitCode": 3, "cause": "exited with code 3", "stderr": "no good: 40\n"});
    assert_eq!((json_lines(&list).len(), json_lines(&list).pop()), (8, Some(last)));
    assert_eq!(user.status("j")["stages"][1]["tasks"]["skipped"], 8);
}

#[test]
fn a_task_is_stopped_before_its_task_manager_s_limit_and_runs_again_with_more() {
    let job = |resources: &str| {
        format!(
            r#"
stages:
  eat:
    each: [1, 150]
    retries: 0
    resources: {resources}
    run: |
      echo taking $LAUNCHER_ITEM MiB >&2
      awk -v n=$LAUNCHER_ITEM 'BEGIN {{ s = "x"; for (i = 0; i < 20; i++) s = s s; for (i = 0; i < n; i++) {{ a[i] = s i; system("") }} system("sleep 1"); print n }}'"#
        )
    };
    let user = User::with_job(&job("{memory: 128Mi}"));
    user.launcher("run --id small job.yaml")
        .exits(1)
        .says("exceeded its TaskManager's memory of 128 MiB; raise the stage's `resources.memory` (the task's own peak was")
        .says("| taking 150 MiB");
    assert!(user.events("small", "taskmanager").iter().all(|event| event["state"] != "LOST"));

    user.write("job.yaml", job("{memory: 128Mi, max-memory: 256Mi}"));
    user.launcher("run --id grown job.yaml").exits(0).prints("1\n150\n").says("PEAK MEMORY");
    let usage = &serde_json::from_str::<Value>(&user.place.record("grown")).unwrap()["usage"][0];
    assert!((150 << 20..256 << 20).contains(&usage["peakMemory"].as_u64().unwrap()), "{usage}");
    assert!(usage["cpuMicros"].as_u64() > Some(0), "{usage}");
}

#[test]
fn a_replay_runs_one_task_here_with_its_input_and_the_edited_files() {
    let user = User::with_job(
        r#"
params: {factor: null}
files: scale.sh
stages:
  numbers: {read: in.txt, parallelism: 3}
  aside: {run: 'echo unneeded >&2'}
  scale: {from: {numbers: rebalance}, after: aside, parallelism: 2, retries: 0, run: sh scale.sh, write: out}"#,
    );
    user.write("in.txt", numbers(6));
    user.write("scale.sh", "echo typo >&2; exit 4");
    user.launcher("run --id j job.yaml --factor 10").exits(1);
    user.launcher("replay j --stage scale --task 1")
        .exits(1)
        .says("typo\nerror: task 1 of stage scale exited with code 4");

    user.write(
        "scale.sh",
        "while read n; do echo $LAUNCHER_JOB_ID $LAUNCHER_TASK/$LAUNCHER_TASKS $((n * factor)); done",
    );
    let replayed =
        user.launcher("replay j --stage scale --task 1").exits(0).prints("j 1/2 20\nj 1/2 40\nj 1/2 60\n");
    assert!(!replayed.stderr.contains("unneeded"), "{}", replayed.stderr);
    let in_shell = "ls; cat $LAUNCHER_STDIN; $LAUNCHER_RUN | tail -1";
    user.script(
        &["SHELL=sh"],
        &format!("echo '{in_shell}' | $launcher replay j --stage scale --task 0 --shell job.yaml --factor 2"),
    )
    .exits(0)
    .prints("scale.sh\n1\n3\n5\nj 0/2 10\n");
    assert_eq!(user.names_in(""), ["in.txt", "job.yaml", "scale.sh"]);
}
