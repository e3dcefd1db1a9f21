//! `range`, `combine` and `files`.

use std::collections::BTreeMap;

use crate::support::{User, random_text, sorted};

#[test]
fn range_gives_a_total_order_over_even_parts_through_a_lost_task_manager() {
    let user = User::with_job(
        r"
stages:
  left: {read: left, parallelism: 3}
  right: {read: right}
  sort: {from: {left: range, right: range}, sorted: true, parallelism: 4, write: out, after: gate}
  gate:
    after: [left, right]
    run: '[ $LAUNCHER_ATTEMPT -gt 0 ] || { echo held on $LAUNCHER_TASK_MANAGER >&2; sleep 600; }'",
    );
    let texts = [random_text(1, 30_000), random_text(2, 10_000).to_uppercase()];
    user.write("left", &texts[0]);
    user.write("right", &texts[1]);
    let run = user.start("run --id j job.yaml");
    user.place.kill_task_manager("j", &user.await_log("j", "held on"));
    run.wait().exits(0);
    assert!(String::from_utf8(user.parts("out")).unwrap().lines().eq(sorted(texts.concat().lines())));
    let lines =
        |task| std::fs::read_to_string(user.path(&format!("out/part-0000{task}"))).unwrap().lines().count();
    assert!((0..4).map(lines).all(|lines| (8_500..11_500).contains(&lines)));
    assert_eq!(user.status("j")["stages"].as_array().unwrap().len(), 4);
}

#[test]
fn combine_gives_one_final_record_per_key_by_any_exchange() {
    let user = User::with_job(
        r#"
stages:
  count: {read: text, parallelism: 3, run: tr ' ' '\n', combine: count}
  hashed: {from: {count: hash}, parallelism: 2, write: hashed}
  ranged: {from: {count: range}, parallelism: 3, write: ranged}
  sum: {parallelism: 3, run: 'printf "k\t0.1\nk\t$LAUNCHER_TASK"', combine: sum}
  dealt: {from: {sum: rebalance}, parallelism: 2}
  max: {each: [-3, 12, 9], run: 'printf "k\t$LAUNCHER_ITEM\n"; : > $LAUNCHER_OUTPUT/$LAUNCHER_ITEM', combine: max, write: max}"#,
    );
    let text = random_text(4, 20_000);
    user.write("text", &text);
    // The small memory makes the tasks hand on several partial counts for one word.
    let small = "-Dtaskmanager.numberOfTaskSlots=64 -Dtaskmanager.memory.process.size=128m";
    user.launcher(&format!("run {small} job.yaml")).exits(0).prints("k\t3.3\n");
    let mut counts = BTreeMap::new();
    text.split_whitespace().for_each(|word| *counts.entry(word).or_insert(0) += 1);
    let expected: String = counts.iter().map(|(word, count)| format!("{word}\t{count}\n")).collect();
    assert!(user.parts("ranged") == expected.as_bytes());
    assert!(sorted(String::from_utf8(user.parts("hashed")).unwrap().lines()) == sorted(expected.lines()));
    assert_eq!(user.parts("max"), b"k\t12\n");
    assert_eq!(user.names_in("max")[..4], ["-3", "12", "9", "_SUCCESS"]);
}

#[test]
fn files_reach_their_tasks_and_the_output_byte_for_byte() {
    let user = User::with_job(
        r#"
stages:
  spread:
    each: {glob: 'in/**/*.gz', batch: 2}
    resources: {cpu: 10m}
    write: notes
    run: |
      while read -r path; do
        name=${path#$LAUNCHER_INPUTS/}
        cp "$path" "$LAUNCHER_OUTPUT/$((${name%%/*} % LAUNCHER_PARTITIONS))/${name%%/*}.bin"
        echo "$name"
      done
      : > $LAUNCHER_OUTPUT/note-$LAUNCHER_TASK
  gather:
    from: {spread: files}
    parallelism: 2
    write: out
    run: |
      mkdir $LAUNCHER_OUTPUT/task-$LAUNCHER_TASK
      cp -r $LAUNCHER_INPUTS/spread/* $LAUNCHER_OUTPUT/task-$LAUNCHER_TASK"#,
    );
    let mut random = fastrand::Rng::with_seed(1);
    let contents = [300_000, 0, 10].map(|len| (0..len).map(|_| random.u8(..)).collect::<Vec<_>>());
    contents
        .iter()
        .enumerate()
        .for_each(|(number, content)| user.write(&format!("in/{number}/a b.gz"), content));
    user.launcher("run job.yaml").exits(0);
    for (name, content) in ["task-0/0/0.bin", "task-1/0/1.bin", "task-0/1/2.bin"].iter().zip(&contents) {
        assert!(std::fs::read(user.path(&format!("out/{name}"))).unwrap() == *content, "{name}");
    }
    assert_eq!(user.names_in("out"), ["_SUCCESS", "task-0", "task-1"]);
    assert_eq!(user.names_in("notes"), ["_SUCCESS", "note-0", "note-1", "part-00000", "part-00001"]);
    assert_eq!(user.parts("notes"), b"0/a b.gz\n1/a b.gz\n2/a b.gz\n");
}

#[test]
fn a_clash_of_file_names_fails_the_job_and_leaves_nothing() {
    let user =
        User::with_job("stages: {a: {parallelism: 2, run: 'echo > $LAUNCHER_OUTPUT/same', write: out}}");
    user.launcher("run job.yaml").exits(1).says("tasks 0 and 1 both wrote `same`");
    assert_eq!(user.names_in(""), ["job.yaml"]);
}

#[test]
fn range_takes_plain_files_as_they_are_beside_a_parent_that_combines() {
    let user = User::with_job(
        r"
stages:
  sums: {read: numbers, combine: sum}
  rows: {read: {path: rows, header: skip}, parallelism: 3}
  sort: {from: {sums: range, rows: range}, sorted: true, parallelism: 2}",
    );
    user.write("numbers", "a\t1\nz\t5\na\t2\n");
    user.write("rows", "key\tnumber\nm\t1\nb\t7\nm\t1\nno number");
    user.launcher("run job.yaml").exits(0).prints("a\t3\nb\t7\nm\t1\nm\t1\nno number\nz\t5\n");
}

#[test]
fn large_stages_size_themselves_and_keep_their_ranges_through_a_lost_task_manager() {
    let user = User::with_job(
        r#"
config: {taskmanager.count: 2}
stages:
  make:
    parallelism: 3
    run: awk -v task=$LAUNCHER_TASK 'BEGIN { for (n = task; n < 9000; n += 3) printf "%04d\t%0994d\n", n * 7919 % 9000, 0 }'
  sort: {from: {make: hash}, sorted: true}
  first:
    from: {sort: range}
    parallelism: auto
    run: |
      [ $LAUNCHER_TASK != 1 ] || [ $LAUNCHER_ATTEMPT -gt 0 ] || { echo held on $LAUNCHER_TASK_MANAGER >&2; sleep 600; }
      cut -f1 | sort
    write: out"#,
    );
    let run = user.start("run --id j job.yaml");
    user.place.kill_task_manager("j", &user.await_log("j", "held on"));
    run.wait().exits(0);
    let expected: String = (0..9_000).map(|key| format!("{key:04}\n")).collect();
    assert!(user.parts("out") == expected.as_bytes());
    let stages = user.status("j")["stages"].take();
    assert_eq!([1, 2].map(|stage| stages[stage]["tasks"]["total"].as_u64()), [Some(2), Some(2)]);
}
