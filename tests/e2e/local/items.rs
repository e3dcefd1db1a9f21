//! The forms of `each`, and the keys that say what becomes of a failed task.

use crate::support::User;

#[test]
fn a_matrix_and_mappings_give_variables_and_a_list_can_come_from_a_parameter() {
    let user = User::with_job(
        r#"
params: {rates: [0.10, 0.2], places: 'eu, us', size: small}
stages:
  grid: {each: {matrix: {rate: "${rates}", depth: [1, 2]}}, run: echo $rate $depth}
  mapped: {each: [{name: a, size: 1.10, on: false, id: '7'}, {name: "$(b)"}], run: 'echo "$name $size $LAUNCHER_ITEM"'}
  listed: {each: "${places}"}"#,
    );
    let mapped =
        "a 1.10 {\"name\":\"a\",\"size\":1.10,\"on\":false,\"id\":\"7\"}\n$(b) small {\"name\":\"$(b)\"}\n";
    user.launcher("run job.yaml").exits(0).prints(&format!("0.10 1\n0.10 2\n0.2 1\n0.2 2\n{mapped}eu\nus\n"));
    user.launcher(r#"run job.yaml --rates [7] --places ["a,b"]"#)
        .exits(0)
        .prints(&format!("7 1\n7 2\n{mapped}a,b\n"));
    user.launcher("run job.yaml --rates= --places []").exits(0).prints(mapped);
}

#[test]
fn only_the_named_fields_of_a_printed_item_become_variables() {
    let user = User::with_job(
        r#"
stages:
  list: {each: ['{"n": 1, "PATH": "/nowhere"}', '{"n": "two"}', 'three']}
  work: {each: {from: list, variables: n}, tolerate: 1, run: 'echo $n | cat'}"#,
    );
    user.launcher("run job.yaml")
        .exits(0)
        .prints("1\ntwo\n")
        .says("three (stage work, task 2) has an item that is no JSON object with `n`");
}

#[test]
fn a_fan_out_can_combine_sort_and_fan_out_again() {
    let user = User::with_job(
        r#"
stages:
  list: {run: seq 5}
  parity: {each: {from: list}, run: 'echo $((LAUNCHER_ITEM % 2))', combine: count}
  label: {each: {from: parity}, from: {list: broadcast}, run: 'echo $LAUNCHER_ITEM of $(wc -l < $LAUNCHER_INPUTS/list)', resources: {memory: 1Gi}}
  ordered: {from: {label: range}, sorted: true, parallelism: 2}"#,
    );
    user.launcher("run job.yaml").exits(0).prints("0 2 of 5\n1 3 of 5\n");
}

#[test]
fn mistakes_in_the_new_keys_are_named() {
    for (stage, message) in [
        ("each: {from: lst}", "did you mean `list`"),
        ("each: {from: list}, parallelism: 2", "it cannot have `parallelism`"),
        ("each: {from: list}, from: {other: hash}", "use `broadcast`"),
        ("each: {from: list}, from: {other: forward}", "`forward` cannot pair them"),
        ("each: {from: list}, from: {list: broadcast}", "as its items already"),
        ("each: {from: list, batch: 2, variables: a}", "a batch has several items"),
        ("each: {matrix: {a: 1}}", "write `a: [a, b]`"),
        (
            "each: {matrix: {a: &n [0,1,2,3,4,5,6,7,8,9], b: *n, c: *n, d: *n, e: *n, f: *n, g: *n}}",
            "more than 1000000 combinations",
        ),
        ("each: [], from: {other: hash}", "has no items"),
        ("tolerate: 120%", "a share such as"),
        ("backoff: 5", "a duration with a unit"),
        ("no-retry: [0]", "an exit code from 1 to 255"),
        ("concurrency: 0", "from 1 to"),
        ("resources: {max-memory: 1Gi}", "needs a `memory`"),
    ] {
        let user = User::with_job(&format!(
            "stages: {{list: {{run: seq 2}}, other: {{run: seq 2}}, work: {{run: cat, {stage}}}}}"
        ));
        user.launcher("run job.yaml").exits(2).says("job.yaml:1:").says(message);
    }
}

#[test]
fn without_tolerate_no_item_is_dropped_and_with_zero_the_bad_one_is_named() {
    let job = |keys: &str| {
        format!(
            "stages: {{work: {{each: {{glob: 'in/*', batch: 9}}, run: 'xargs grep -h good | wc -l | grep -x \"$(ls $LAUNCHER_INPUTS | wc -l)\"', no-retry: [1, 123], write: out, {keys}}}}}"
        )
    };
    let user = User::with_job(&job(""));
    for number in 0..9 {
        user.write(&format!("in/{number}"), if number == 6 { "bad" } else { "good" });
    }
    user.launcher("run job.yaml").exits(1).says("in/0 and 8 more").says("(1 failed attempt)");
    user.write("job.yaml", job("tolerate: 0"));
    user.launcher("run job.yaml").exits(1).says("in/6\n");
    assert_eq!(user.names_in(""), ["in", "job.yaml"]);
}

#[test]
fn a_good_item_that_fails_once_on_its_own_is_not_skipped() {
    let user = User::with_job(
        r#"
params: {mark: null}
stages:
  list: {run: echo bad; echo flaky}
  work:
    each: {from: list, batch: 2}
    tolerate: 2
    retries: 1
    backoff: 10 ms
    run: 'read -r item; [ $item = flaky ]; [ -e $mark ] || { touch $mark; false; }; echo $item'"#,
    );
    user.launcher(&format!("run job.yaml --mark {}", user.path("mark").display()))
        .exits(0)
        .prints("flaky\n")
        .says("Skipped 1 item\n  bad ");
}

#[test]
fn binary_pieces_are_joined_as_they_are() {
    let user = User::with_job(
        "stages: {list: {run: seq 4}, work: {each: {from: list, batch: 4}, tolerate: 1, retries: 0, write: out, run: 'awk \"/3/ {exit 1} 1\" | gzip'}}",
    );
    user.launcher("run job.yaml").exits(0);
    user.script(&[], "gzip -dc < out/part-00000").exits(0).prints("1\n2\n4\n");
}

#[test]
fn a_replay_warns_of_a_list_that_has_changed() {
    let user =
        User::with_job("params: {list: null}\nstages: {list: {run: cat $list}, work: {each: {from: list}}}");
    user.write("list", "a\nb\n");
    user.launcher(&format!("run --id j job.yaml --list {}", user.path("list").display())).exits(0);
    let replay = || user.launcher("replay j --stage work --task 1").exits(0);
    assert!(!replay().prints("b\n").says("input: b").stderr.contains("warning"));
    user.write("list", "new\na\nb\n");
    replay().says("the items of stage work have changed").says("input: a");
}

#[test]
fn neither_a_mistyped_command_nor_a_failed_setup_skips_anything() {
    let user = User::with_job("stages: {work: {each: [a], run: ecoh, retries: 0, tolerate: 100%}}");
    user.launcher("run job.yaml").exits(1).says("code 127");
    let user =
        User::with_job("setup: 'false'\nstages: {work: {each: [a], run: cat, retries: 0, tolerate: 100%}}");
    user.launcher("run job.yaml").exits(1).says("since `setup` exited");
}

#[test]
fn a_corrupt_file_among_those_that_a_task_reads_is_skipped_and_each_partition_lists_it() {
    let user = User::with_job(
        r#"
stages:
  load:
    read: in/*.gz
    parallelism: 1
    retries: 0
    tolerate: 1
    write: {path: table, replace: partitions}
    run: 'while read -r day; do mkdir $LAUNCHER_OUTPUT/day=$day; touch $LAUNCHER_OUTPUT/day=$day/rows; done'"#,
    );
    user.script(
        &[],
        "mkdir in; echo 1 | gzip >in/a.gz; seq 3 9999 | gzip | head -c 30 >in/b.gz; echo 2 | gzip >in/c.gz",
    )
    .exits(0);
    user.launcher("run job.yaml").exits(0).says("in/b.gz (stage load, task 0) could not read its input");
    assert_eq!(user.names_in("table"), ["_SUCCESS", "day=1", "day=2"]);
    assert_eq!(user.names_in("table/day=2"), ["_SKIPPED.jsonl", "rows"]);
}

#[test]
fn a_secret_in_an_item_is_masked_wherever_the_item_is_named() {
    let user = User::with_job(
        "env: {KEY: {secret: db, key: password}}\nstages: {list: {run: 'echo key $KEY'}, work: {each: {from: list}, run: 'false', retries: 0, tolerate: 1}}",
    );
    user.place.add_secret("db", "password", "hunter2");
    user.launcher("run --id j job.yaml").exits(0).says("key ****** (stage work");
    assert!(!user.place.all_stored("j").contains("hunter2"));
}

#[test]
fn concurrency_bounds_the_tasks_and_the_task_managers() {
    let user = User::with_job(
        "params: {lock: null}\nstages: {work: {parallelism: 12, concurrency: 1, retries: 0, run: 'mkdir $lock; sleep 0.05; rmdir $lock'}}",
    );
    user.launcher(&format!(
        "run --id j -Dtaskmanager.count=6 job.yaml --lock {}",
        user.path("lock").display()
    ))
    .exits(0);
    assert_eq!(user.events("j", "taskmanager").len(), 1);
}

#[test]
fn a_long_backoff_is_the_job_s_reason() {
    let user = User::with_job("stages: {call: {run: 'false', backoff: 1 h}}");
    user.launcher("run -d --id j job.yaml").exits(0);
    user.await_status("j", |status| {
        status["reason"] == "waiting for the `backoff` of stage call before a retry"
    });
    user.launcher("cancel j").exits(0);
}

#[test]
fn a_replay_keeps_no_argument_that_looks_like_a_secret() {
    let user = User::with_job("params: {api_token: null}\nstages: {a: {run: 'echo ${#api_token}'}}");
    user.launcher("run --id j job.yaml --api-token hunter2").exits(0);
    user.script(&[], "grep -r hunter2 $LAUNCHER_STATE_DIR/calls").exits(1);
    user.launcher("replay j --stage a --task 0").exits(2).says("looked like a secret");
    user.launcher("replay j --stage a --task 0 job.yaml --api-token abc").exits(0).prints("3\n");
    user.launcher("replay j --stage a --task 1").exits(2).says("there is no task 1");

    user.write("job.yaml", "params: {db: null}\nstages: {a: {run: 'true'}}");
    user.launcher("run job.yaml --db Server=db;Password=hunter2").exits(0);
    user.script(&[], "grep -r hunter2 $LAUNCHER_STATE_DIR/calls").exits(1);
}

#[test]
fn a_replay_with_an_edited_job_keeps_the_added_files_of_the_run_from_any_folder() {
    let user = User::with_job("stages: {a: {run: cat lib/added}}");
    user.write("lib/added", "shipped\n");
    user.launcher("run --id j -C lib/added job.yaml").exits(0);
    user.script(&[], "cd lib; $launcher replay j --stage a --task 0 ../job.yaml")
        .exits(0)
        .prints("shipped\n");
}

#[test]
fn a_replay_with_an_edited_job_keeps_the_parallelism_of_the_run() {
    let user =
        User::with_job("stages: {a: {parallelism: 1, run: seq 8}, b: {from: {a: rebalance}, run: wc -l}}");
    user.launcher("run --id j -p 4 job.yaml").exits(0).prints("2\n2\n2\n2\n");
    user.launcher("replay j --stage b --task 0 job.yaml").exits(0).prints("2\n");
}
