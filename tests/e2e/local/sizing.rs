//! Stages that size themselves, and the TaskManagers that a local job gets.

use std::collections::BTreeSet;

use crate::support::{User, numbers, sorted};

fn tasks(user: &User, id: &str) -> Vec<u64> {
    let stages = user.status(id)["stages"].take();
    stages.as_array().unwrap().iter().map(|stage| stage["tasks"]["total"].as_u64().unwrap()).collect()
}

/// About 10 MB in 5,000 keys, which are not in order.
fn large_text() -> String {
    (0..10_000).map(|line| format!("{:04}\t{line:0994}\n", line * 7_919 % 5_000)).collect()
}

#[test]
fn small_input_keeps_one_task_and_its_order_by_every_exchange() {
    let user = User::with_job(
        "
stages:
  make: {parallelism: 2, run: 'seq $((LAUNCHER_TASK * 50 + 1)) $((LAUNCHER_TASK * 50 + 50))'}
  hash: {from: {make: hash}, write: hash}
  range: {from: {make: range}, write: range}
  rebalance: {from: {make: rebalance}, write: rebalance}",
    );
    user.launcher("info job.yaml").exits(0).shows("auto");
    user.launcher("run --id j job.yaml").exits(0);
    assert_eq!(tasks(&user, "j"), [2, 1, 1, 1]);
    for output in ["hash", "range", "rebalance"] {
        assert_eq!(String::from_utf8(user.parts(output)).unwrap(), numbers(100), "{output}");
    }
}

#[test]
fn large_input_fills_the_slots_only_where_that_cannot_change_the_records() {
    let user = User::with_job(
        "
config: {taskmanager.count: 3}
stages:
  lines: {read: text}
  hash: {from: {lines: hash}, write: hash}
  dealt: {from: {lines: rebalance}, write: dealt}
  sorted: {from: {lines: rebalance}, sorted: true, write: sorted}
  copied: {from: {lines: broadcast}, write: copied}
  command: {from: {lines: hash}, run: wc -l, write: command}
  paired: {from: {lines: hash}}
  child: {from: {paired: forward}, run: wc -l, write: child}
  asked: {from: {lines: hash}, parallelism: auto, sorted: true, run: cut -f1 | uniq, write: asked}",
    );
    let text = large_text();
    user.write("text", &text);
    user.launcher("run --id j job.yaml").exits(0);
    assert_eq!(tasks(&user, "j"), [1, 3, 3, 3, 1, 1, 1, 1, 3]);

    let output = |folder| String::from_utf8(user.parts(folder)).unwrap();
    let in_order = sorted(text.lines());
    assert!(output("sorted").lines().eq(in_order.iter().copied()));
    for folder in ["hash", "dealt", "copied"] {
        assert!(sorted(output(folder).lines()) == in_order, "{folder}");
    }
    assert_eq!([output("command").trim(), output("child").trim()], ["10000"; 2]);
    assert_eq!(output("asked").lines().count(), 5_000);

    user.launcher("run --id p -p 2 -Doutput.overwrite=true job.yaml").exits(0);
    assert_eq!(tasks(&user, "p"), [1, 2, 2, 2, 2, 2, 2, 2, 3]);
}

#[test]
fn small_files_share_a_task_unless_something_could_tell() {
    let user = User::with_job(
        "
stages:
  joined: {read: in, write: joined}
  command: {read: in, run: wc -l, write: command}
  asked: {read: in, run: wc -l, parallelism: auto, write: asked}
  sorted: {read: in, sorted: true, write: sorted}
  headed: {read: {path: in, header: repeat}, write: headed}",
    );
    for file in 10..30 {
        user.write(&format!("in/{file}"), format!("name\n{file}"));
    }
    user.launcher("run --id j job.yaml").exits(0);
    assert_eq!(tasks(&user, "j"), [1, 20, 1, 20, 20]);
    let expected: String = (10..30).map(|file| format!("name\n{file}\n")).collect();
    assert_eq!(String::from_utf8(user.parts("joined")).unwrap(), expected);
}

#[test]
fn auto_is_refused_where_the_input_decides_the_tasks() {
    for (keys, cause) in [
        ("run: date", "has no input to divide"),
        ("from: {a: broadcast}", "has no input to divide"),
        ("from: {a: forward}", "`forward` pairs"),
        ("from: {a: files}, run: date", "how many tasks to leave `files` for"),
        ("each: [1, 2]", "`each` makes a task"),
    ] {
        let user =
            User::with_job(&format!("stages:\n  a: {{run: date}}\n  b: {{parallelism: Auto, {keys}}}"));
        user.launcher("run job.yaml")
            .exits(2)
            .says("`parallelism` cannot be `auto`")
            .says(cause)
            .says("job.yaml:3");
    }
}

#[test]
fn a_resumed_stage_that_sizes_itself_never_takes_the_tasks_of_a_fixed_number() {
    let user = User::with_job(
        r#"
params: {tasks: null}
config: {checkpoint.dir: saved, checkpoint.keep: true, output.overwrite: true}
stages:
  lines: {read: text}
  keys: {from: {lines: hash}, parallelism: '${tasks}', run: cut -f1 | sort -u, write: out}"#,
    );
    user.write("text", large_text());
    user.launcher("run --id fixed job.yaml --tasks 3").exits(0);
    let fixed = user.parts("out");
    user.launcher("run --id auto --resume fixed job.yaml --tasks auto").exits(0);
    let auto = user.parts("out");
    assert_eq!(tasks(&user, "auto"), [1, 3]);
    assert!(auto != fixed && auto.len() == fixed.len());
    user.launcher("run --resume auto -Dtaskmanager.count=1 job.yaml --tasks auto")
        .exits(0)
        .says("3 tasks restored");
    assert!(user.parts("out") == auto);
}

#[test]
fn a_combine_of_many_tasks_ends_in_few_and_passes_their_files_on() {
    let user = User::with_job(
        "
params: {name: null}
stages:
  a: {parallelism: 40, run: 'echo key; eval \"touch $LAUNCHER_OUTPUT/$name\"', combine: count, write: out}",
    );
    user.launcher("run job.yaml --name same").exits(1).says("two tasks left `same`");
    user.launcher("run job.yaml --name file-$LAUNCHER_TASK").exits(0);
    assert_eq!(user.parts("out"), b"key\t40\n");
    assert_eq!(user.names_in("out").len(), 42);
}

#[test]
fn many_tasks_pass_files_through_folders_that_are_used_again() {
    let user = User::with_job(
        r#"
stages:
  leave:
    parallelism: 40
    run: |
      [ "$(find "$LAUNCHER_OUTPUT" -mindepth 1 | wc -l)" -eq 40 ]
      mkdir "$LAUNCHER_OUTPUT/0/unused"
      echo $LAUNCHER_TASK >"$LAUNCHER_OUTPUT/$((39 - LAUNCHER_TASK))/number"
  take: {from: {leave: files}, parallelism: 40, run: 'cd "$LAUNCHER_INPUTS/leave" && echo */* $(cat */number)'}"#,
    );
    let expected: String = (0..40).rev().map(|task| format!("{task}/number {task}\n")).collect();
    user.launcher("run job.yaml").exits(0).prints(&expected);
}

#[test]
fn the_summary_names_a_single_task_that_has_held_the_job_up() {
    let job =
        |keys: &str| format!("stages: {{a: {{run: seq 3}}, b: {{from: {{a: hash}}, run: sleep 3{keys}}}}}");
    let [unset, chosen] = ["", ", parallelism: 1"].map(|keys| User::with_job(&job(keys)));
    let runs = [&unset, &chosen].map(|user| user.start("run -Dtaskmanager.count=2 job.yaml"));
    let [unset, chosen] = runs.map(|run| run.wait().exits(0));
    unset.says("note: stage b took").says("in a single task").says("give it a `parallelism`");
    assert!(!chosen.stderr.contains("note:"), "{}", chosen.stderr);
}

#[test]
fn the_slots_of_a_local_job_that_shuffles_share_task_managers_unless_it_sizes_them() {
    let cores = std::thread::available_parallelism().unwrap().get();
    let meeting = r#"
params: {gate: null, cores: null}
stages:
  meet:
    parallelism: ${cores}
    run: |
      touch "$gate/$LAUNCHER_TASK"
      until [ $(ls "$gate" | wc -l) = $cores ]; do sleep 0.05; done
      echo $LAUNCHER_TASK_MANAGER
"#;
    let shuffle = "  gather: {from: {meet: hash}}";
    for (child, flags, expected) in [
        (shuffle, "", cores.div_ceil(8)),
        (shuffle, "-Dtaskmanager.memory.process.size=512m", cores),
        ("", "", cores),
    ] {
        let user = User::with_job(&format!("{meeting}{child}"));
        user.write("../conf/config.yaml", "");
        std::fs::create_dir(user.path("gate")).unwrap();
        let line = format!("run {flags} job.yaml --cores {cores} --gate {}", user.path("gate").display());
        assert_eq!(user.launcher(&line).exits(0).stdout().lines().collect::<BTreeSet<_>>().len(), expected);
    }
}

#[test]
fn a_replay_divides_the_input_as_the_job_did_whatever_slots_there_are_now() {
    let user = User::with_job(
        "
stages:
  lines: {read: text}
  count: {from: {lines: hash}, parallelism: auto, run: wc -l, write: out}",
    );
    user.write("text", large_text());
    user.configure("taskmanager.count: 3\n");
    user.launcher("run --id j job.yaml").exits(0);
    assert_eq!(tasks(&user, "j"), [1, 3]);
    user.configure("taskmanager.count: 2\n");
    let first_part = std::fs::read_to_string(user.path("out/part-00000")).unwrap();
    let replayed = user.launcher("replay j --stage count --task 0").exits(0).prints(&first_part);
    assert!(!replayed.stderr.contains("warning"), "{}", replayed.stderr);
}
