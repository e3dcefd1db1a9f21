//! Programs on the SDK.

use std::collections::{BTreeMap, BTreeSet};

use crate::support::programs::checkout;
use crate::support::{User, random_text, sorted};

#[test]
fn word_count_equals_a_plain_count() {
    let (user, text) = (User::with_programs(), random_text(1, 5_000));
    user.write("books/a.txt", &text);
    user.write("books/b.txt", format!("\u{feff}{}", text.to_uppercase().replace('\n', "\r\n")));
    user.launcher("run -p 3 --id j ./wordcount --input books/ --output counts").exits(0).prints("");

    let mut counts = BTreeMap::new();
    text.split_whitespace().for_each(|word| *counts.entry(word).or_insert(0) += 2);
    let ranked = sorted(counts.into_iter().map(|(word, count)| (-count, word)));
    let expected: String = ranked.iter().map(|(count, word)| format!("{word}\t{}\n", -count)).collect();
    assert!(user.parts("counts") == expected.as_bytes());
    let stages = user.status("j")["stages"].take();
    let shape = |stage: &serde_json::Value| {
        format!("{} {} {}", stage["name"], stage["kind"], stage["tasks"]["total"])
    };
    assert_eq!(
        stages.as_array().unwrap().iter().map(shape).collect::<Vec<_>>(),
        [
            r#""read_lines-0" "ShuffleMap" 2"#,
            r#""reduce_by_key-1" "ShuffleMap" 3"#,
            r#""sort_by_key-2" "Result" 3"#
        ]
    );
    user.place.await_released("j");
}

#[test]
fn a_join_gets_the_client_s_table_and_counts() {
    let user = User::with_programs();
    std::os::unix::fs::symlink(checkout().join("examples/sdk/samples"), user.path("data")).unwrap();
    let run = user.launcher("run -p 2 --id j join --data data").exits(0);
    run.prints("France\t31.40\nIreland\t15.99\n").says("orders of unknown customers: 1");
    assert_eq!(user.status("j")["counters"]["orders of unknown customers"], 1);
}

fn plain_pagerank(edges: &BTreeSet<(u32, u32)>) -> BTreeMap<u32, f64> {
    let mut ranks: BTreeMap<_, _> = edges.iter().flat_map(|&(from, to)| [(from, 1.0), (to, 1.0)]).collect();
    for _ in 0..10 {
        let mut next: BTreeMap<_, _> = ranks.keys().map(|&page| (page, 0.15)).collect();
        for (from, to) in edges {
            *next.get_mut(to).unwrap() +=
                0.85 * ranks[from] / edges.range((*from, 0)..(from + 1, 0)).count() as f64;
        }
        ranks = next;
    }
    ranks
}

#[test]
fn a_task_manager_killed_in_mid_pagerank_leaves_the_result_unchanged() {
    let (user, mut random) = (User::with_programs(), fastrand::Rng::with_seed(5));
    let edges: Vec<_> = (0..2_000).map(|_| (random.u32(..300), random.u32(20..320))).collect();
    user.write("links.txt", edges.iter().map(|(from, to)| format!("{from} {to}\n")).collect::<String>());
    let clean = user.launcher("run -p 4 pagerank --input links.txt").exits(0).stdout();
    let expected = plain_pagerank(&edges.into_iter().collect());
    assert_eq!(clean.lines().count(), expected.len());
    for (page, rank) in clean.lines().map(|line| line.split_once('\t').unwrap()) {
        assert!((rank.parse::<f64>().unwrap() - expected[&page.parse().unwrap()]).abs() < 1e-9, "{page}");
    }

    let run = user.start("run -p 4 --id j -c held-pagerank probe --input links.txt");
    let victim = user.await_log("j", "held on");
    user.place.kill_task_manager("j", &victim);
    run.wait().exits(0).prints(&clean).says(&format!("lost {victim}")).says("RESUBMITTING");
}

#[test]
fn each_job_has_its_own_cluster_and_an_id_that_is_given_again_repeats_none() {
    let user = User::with_programs();
    user.write("unit.txt", "percent");
    user.launcher("run --id j probe").exits(0).prints("the sum is 10\n");
    assert_eq!(user.parts("out"), b"10 percent\n20 percent\n30 percent\n40 percent\n");
    ["j", "j-2"].iter().for_each(|id| user.place.await_released(id));
    assert!(user.launcher("logs j").exits(0).bytes.is_empty());
    let again = user.launcher("run --id j probe").exits(0).prints("the sum is 10\n");
    again.says("Job j has ended before").says("Job j-2 has ended before");
}

#[test]
fn a_panic_a_crash_and_a_hang_fail_only_their_task_which_counts_once() {
    let user = User::with_programs();
    user.launcher("run --id j -c faults probe").exits(0).prints("[0, 1, 2, 3] 4\n");
    let failures = user.status("j")["failures"].take();
    assert_eq!(
        failures.as_array().unwrap().iter().map(|failure| &failure["cause"]).collect::<Vec<_>>(),
        [
            "panicked: a bad record",
            "was killed by signal 6",
            "exited with code 0",
            "ran past its `timeout` of 8 s"
        ]
    );
    assert!(failures[0]["stderr"].as_str().unwrap().contains("probe.rs:"), "{failures}");
    assert!(user.events("j", "taskmanager").iter().all(|event| event["state"] != "LOST"));
}

#[test]
fn a_large_result_reaches_the_program() {
    User::with_programs().launcher("run -p 2 -c large probe").exits(0).prints("2000 3000000\n");
}

#[test]
fn a_detached_program_returns_and_its_job_goes_on() {
    let user = User::with_programs();
    let run = user.launcher("run -d --id j -c prints probe -d $HOME;${x}").exits(0);
    run.prints("from main\nJob has been submitted with JobID j\n");
    user.launcher("status j --follow").exits(0);
    assert!(user.launcher("logs j").stdout().ends_with("\n-d\n$HOME;${x}\n"));
}

#[test]
fn a_task_computes_with_the_client_s_value_or_not_at_all() {
    let user = User::with_programs();
    user.write("rate.txt", "100");
    let refused = user.launcher("run -c captures probe").exits(2).prints("");
    refused.says("the closure of map at probe.rs:").says("context.broadcast(value)");
    user.launcher("run -c captures probe broadcast").exits(0).prints("[100, 200, 300]\n");
}

#[test]
fn a_file_that_main_reads_must_be_shipped() {
    let user = User::with_programs();
    user.write("data/note.txt", "here");
    let run = user.launcher("run -c local-file probe").exits(1);
    run.says("exited with code 1 before it reached its job")
        .says("`on_client`")
        .says("| error: No such file");
    user.launcher("run -C data -c local-file probe").exits(0).prints("here\n");
}

#[test]
fn a_program_fans_out_and_is_told_of_the_item_that_was_skipped() {
    let user = User::with_programs();
    let expected = "[1, 4, 9, 16, 25, 36, 64, 81, 100] of 9\n7 failed: unlucky\n";
    user.launcher("run --id j -c items ./probe").exits(0).prints(expected);
    assert_eq!(
        user.status("j-2")["stages"][1]["tasks"],
        serde_json::json!({"total": 3, "running": 0, "finished": 3, "failed": 1, "skipped": 1})
    );
    user.launcher("replay j-2 --stage square --task 1")
        .exits(1)
        .says("squaring 7\nerror: task 1 of stage square failed: unlucky");
    user.script(&["LAUNCHER_ENTRY=items"], "./probe").exits(0).prints(expected);
}
