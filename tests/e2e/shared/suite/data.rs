//! What goes into tasks and what comes out.

use std::collections::BTreeMap;

use crate::support::{Hold, User, eventually, random_text, sorted};

#[test]
fn the_example_from_init_counts_words() {
    let user = User::new();
    user.launcher("init example").exits(0);
    user.launcher("run example/wordcount.yaml --top 2").exits(0).prints("     23 the\n      5 and\n");
}

#[test]
fn the_stages_example_runs_parents_first_and_in_id_order() {
    let user = User::with_job(include_str!("../../../../examples/stages.yaml"));
    let printed = user.launcher("run --id j job.yaml").exits(0).stdout();
    assert_eq!(sorted(printed.lines()), ["apple\t6", "pear\t4"]);
    let started: Vec<_> =
        user.events("j", "stage").into_iter().filter(|event| event["state"] == "RUNNING").collect();
    assert_eq!(
        started.iter().map(|event| &event["stage"]).collect::<Vec<_>>(),
        ["prices", "orders", "totals", "revenue"]
    );
    assert_eq!(user.transitions("j", "revenue"), ["WAITING 0", "RUNNING 0", "FINISHED 0"]);
}

#[test]
fn input_too_large_for_an_api_object_is_counted_into_a_folder() {
    let user = User::with_job(
        r"
stages:
  words: {read: text, run: tr ' ' '\n'}
  count: {from: {words: hash}, sorted: true, parallelism: 3, run: uniq -c, write: deep/counts}",
    );
    let texts = [random_text(1, 150_000), random_text(2, 10)];
    user.write("text/a b ü.txt", &texts[0]);
    user.write("text/no-newline", texts[1].trim_end());
    user.write("text/empty", "");
    user.write("text/_SUCCESS", "skipped");
    // The small memory makes both the shuffle and the sort spill.
    user.launcher("run -Dread.split-size=300k -Dtaskmanager.numberOfTaskSlots=64 -Dtaskmanager.memory.process.size=128m job.yaml").exits(0).prints("");

    let mut expected = BTreeMap::new();
    texts
        .iter()
        .flat_map(|text| text.split_whitespace())
        .for_each(|word| *expected.entry(word).or_insert(0) += 1);
    let counts = String::from_utf8(user.parts("deep/counts")).unwrap();
    let counts = sorted(
        counts
            .lines()
            .map(|line| line.trim().split_once(' ').map(|(n, word)| (word, n.parse().unwrap())).unwrap()),
    );
    assert!(counts == expected.into_iter().collect::<Vec<(_, u32)>>());
    assert_eq!(user.names_in("deep/counts"), ["_SUCCESS", "part-00000", "part-00001", "part-00002"]);
    assert_eq!(user.names_in("deep"), ["counts"]);
}

#[test]
fn each_exchange_routes_records_as_promised() {
    let user = User::with_job(
        r#"
stages:
  source: {each: [a, b], run: 'printf "$LAUNCHER_ITEM\t2\n$LAUNCHER_ITEM\t1"'}
  forward: {from: {source: forward}, run: &line 'echo "$LAUNCHER_STAGE $LAUNCHER_TASK/$LAUNCHER_TASKS:" $(cat)'}
  broadcast: {from: {source: broadcast}, parallelism: 2, run: *line}
  rebalance: {from: {source: rebalance}, parallelism: 2, run: *line}
  sorted: {from: {source: hash}, sorted: true, run: *line}
  union: {from: {source: hash, other: hash}, sorted: true}
  other: {each: [ab]}
  side: {read: in.txt, from: {other: broadcast}, run: 'echo side $(cat - "$LAUNCHER_INPUTS/other")'}"#,
    );
    user.write("in.txt", "own\n");
    user.launcher("run job.yaml").exits(0).prints(
        "forward 0/2: a 2 a 1\nforward 1/2: b 2 b 1\n\
         broadcast 0/2: a 2 a 1 b 2 b 1\nbroadcast 1/2: a 2 a 1 b 2 b 1\n\
         rebalance 0/2: a 2 b 2\nrebalance 1/2: a 1 b 1\n\
         sorted 0/1: a 1 a 2 b 1 b 2\n\
         a\t1\na\t2\nab\nb\t1\nb\t2\n\
         side own ab\n",
    );
}

#[test]
fn a_command_that_reads_stdin_while_its_input_is_in_files_fails_the_job() {
    let user = User::with_job(
        r#"
files: count.sh
stages:
  a: {run: echo 1}
  b: {run: echo 2}
  both: {from: {a: hash, b: broadcast}, run: sh count.sh}"#,
    );
    user.write("count.sh", "cat - \"$LAUNCHER_INPUTS/b\" | wc -l\n");
    user.launcher("run job.yaml")
        .exits(1)
        .prints("")
        .says("read stdin, but its input is in $LAUNCHER_INPUTS/a and $LAUNCHER_INPUTS/b");
    user.write("count.sh", "cat - \"$LAUNCHER_INPUTS/a\" \"$LAUNCHER_INPUTS/b\" | wc -l\n");
    user.launcher("run job.yaml").exits(0).prints("2\n");

    user.write(
        "job.yaml",
        "stages: {a: {run: 'touch $LAUNCHER_OUTPUT/0/left'}, b: {from: {a: files}, run: wc -l}}",
    );
    user.launcher("run job.yaml").exits(1).says("read stdin, but its input is in $LAUNCHER_INPUTS/a;");
}

#[test]
fn a_command_with_its_own_input_fails_the_job_if_it_never_opens_its_parents_file() {
    let user = User::with_job(
        r#"
params: {rows: 3, command: wc -l}
stages:
  a: {run: seq $rows}
  own: {read: in, from: {a: broadcast}, run: eval "$command"}
"#,
    );
    user.write("in", "one\n");
    user.launcher("run job.yaml").exits(1).prints("").says("never opened $LAUNCHER_INPUTS/a");
    // An empty file has nothing to miss.
    user.launcher("run job.yaml --rows 0").exits(0).prints("1\n");
    // Like an installed program's, this code is not searched, so only what it does counts.
    let mut command = user.command("run job.yaml --command");
    command.arg(r#"cat - "$LAUNCHER_INPUTS/a""#);
    crate::support::Running::new(command).wait().exits(0).prints("one\n1\n2\n3\n");

    let stages =
        "a: {run: seq 3}, list: {run: echo x}, b: {each: {from: list}, from: {a: broadcast}, run: cat}";
    user.write("job.yaml", format!("stages: {{{stages}}}"));
    user.launcher("run job.yaml").exits(1).says("never opened $LAUNCHER_INPUTS/a");

    let own = "{read: in, from: {a: broadcast, b: broadcast}, run: cat - $LAUNCHER_INPUTS/a}";
    user.write("job.yaml", format!("stages: {{a: {{run: seq 3}}, b: {{run: seq 3}}, own: {own}}}"));
    user.launcher("run job.yaml").exits(1).says("never opened $LAUNCHER_INPUTS/b");
}

#[test]
fn any_bytes_pass_through_and_long_output_is_printed_whole() {
    let user = User::with_job("stages: {a: {read: in, parallelism: 3}, b: {from: {a: forward}}}");
    let mut random = fastrand::Rng::with_seed(5);
    let bytes: Vec<u8> = (0..600_000).map(|_| random.u8(..)).chain(*b"\n").collect();
    user.write("in", &bytes);
    assert!(user.launcher("run job.yaml").exits(0).bytes == bytes);
}

#[test]
fn files_parameters_and_variables_reach_tasks_as_they_are() {
    let user = User::new();
    user.write(
        "jobs/job.yaml",
        r#"
params: {text: null, version: 1.10, input: none}
files: [lib, ../outside.txt]
config: {containerized.taskmanager.env.SHARED: $(HOME)}
stages:
  show:
    read: ${input}
    env: {OWN: 007}
    run: [sh, lib/show.sh, '$text']"#,
    );
    user.write(
        "jobs/lib/show.sh",
        r#"printf '%s\n' "$1" "$text" "$version $OWN $SHARED $LAUNCHER_JOB_ID"; cat outside.txt -"#,
    );
    user.write("outside.txt", "outside\n");
    user.write("typed.txt", "typed\n");
    let text = "$(touch x); 'a' \"b\" `c` ${version} ü";
    let mut command = user.command("run --id j jobs/job.yaml --input typed.txt --text");
    command.arg(text);
    crate::support::Running::new(command)
        .wait()
        .exits(0)
        .prints(&format!("$text\n{text}\n1.10 007 $(HOME) j\noutside\ntyped\n"));
}

#[test]
fn after_orders_stages_and_their_output_goes_to_the_log() {
    let user = User::with_job(
        "stages: {last: {after: first, run: 'seq 100000 | head -n 1'}, first: {run: echo noted}}",
    );
    user.launcher("run --id j job.yaml").exits(0).prints("1\n");
    let order: Vec<_> = user
        .events("j", "stage")
        .iter()
        .map(|event| format!("{}{}", event["stage"], event["state"]).replace('"', ""))
        .collect();
    assert_eq!(order[2..], ["firstRUNNING", "firstFINISHED", "lastRUNNING", "lastFINISHED"]);
    user.place.await_released("j");
    user.launcher("logs j").exits(0).prints("[first 0] noted\n1\n");
    user.launcher("logs j --stage first").exits(0).prints("[first 0] noted\n");
}

#[test]
fn output_that_is_still_on_its_way_when_the_script_ends_counts() {
    let user = User::with_job("stages: {a: {run: '(sleep 1; echo late) & echo early'}}");
    user.launcher("run job.yaml").exits(0).prints("early\nlate\n");
}

#[test]
fn no_task_sees_what_another_did_to_the_job_s_files() {
    let user = User::with_job(
        "files: [x]\nstages: {a: {run: 'echo spoilt > x || true'}, b: {after: a, run: cat x}}",
    );
    user.write("x", "whole\n");
    user.launcher("run -Dtaskmanager.count=1 job.yaml").exits(0).prints("whole\n");
}

#[test]
fn existing_output_is_replaced_only_on_request_and_only_by_a_success() {
    let user = User::with_job(
        "params: {say: null}\nstages: {a: {run: 'echo $say; [ $say != bad ]', retries: 0, write: out}}",
    );
    user.launcher("run job.yaml --say one").exits(0);
    user.launcher("run job.yaml --say two").exits(2).says("already exists").says("-Doutput.overwrite=true");
    user.launcher("run -Doutput.overwrite=true job.yaml --say bad").exits(1);
    assert_eq!(user.parts("out"), b"one\n");
    user.launcher("run -Doutput.overwrite=true job.yaml --say two").exits(0);
    assert_eq!(user.parts("out"), b"two\n");
    assert_eq!(user.names_in(""), ["job.yaml", "out"]);
}

#[test]
fn a_secret_reaches_its_stage_and_the_result_and_nothing_else() {
    let user = User::with_job(
        r#"
stages:
  without: {run: 'echo "none${TOKEN:-}"'}
  with:
    env: {TOKEN: {secret: api, key: token}}
    run: 'echo "using $TOKEN" >&2; [ "$LAUNCHER_ATTEMPT" = 1 ]; echo "$TOKEN"'"#,
    );
    user.launcher("run job.yaml").exits(1).says("needs the key `token` of the secret `api`");
    user.place.add_secret("api", "token", "hunter2");
    let run = user.launcher("run --id j job.yaml").exits(0).prints("none\nhunter2\n");
    let shown = ["logs j", "status j", "status j -o json", "status j --events"]
        .map(|line| user.launcher(line).exits(0).stdout());
    assert!(shown[0].contains("using ******") && shown[0].ends_with("none\nhunter2\n"), "{}", shown[0]);
    let log = shown[0].strip_suffix("hunter2\n").unwrap().to_owned();
    assert!(![log, shown[1..].concat(), run.stderr, user.place.all_stored("j")].concat().contains("hunter2"));
}

#[test]
fn a_stage_with_resources_has_task_managers_of_its_own_that_go_when_it_ends() {
    let user = User::new();
    let hold = Hold::new(&user);
    let job = r#"
config: {taskmanager.count: 3}
stages:
  a: {parallelism: 2, run: 'echo $LAUNCHER_TASK'}
  big: {from: {a: hash}, parallelism: 2, resources: {memory: 300m}, run: 'sed "s/$/ $LAUNCHER_TASK_MANAGER/"'}
  c: {from: {big: rebalance}, parallelism: 1, run: 'sort >rows; cat rows >&2; cat rows; echo $LAUNCHER_TASK_MANAGER; HOLD'}"#;
    user.write("job.yaml", job.replace("HOLD", &hold.script));
    let run = user.start("run --id j job.yaml");
    let of_big = user.await_log("j", "[c 0] 0");
    let is_released = |event: &serde_json::Value| event["name"] == of_big && event["state"] == "RELEASED";
    eventually("its release", || user.events("j", "taskmanager").iter().any(is_released).then_some(()));
    hold.release();
    let printed = run.wait().exits(0).stdout();
    let [zero, big, one, _, ordinary] = printed.split_whitespace().collect::<Vec<_>>()[..] else {
        panic!("{printed}")
    };
    assert!((zero, one) == ("0", "1") && big != ordinary, "{printed}");
    let stages = user.status("j")["stages"].take();
    assert_eq!(
        (stages.as_array().unwrap().len(), &stages[1]["name"], &stages[2]["parents"][0]),
        (3, &"big".into(), &1.into())
    );
}
