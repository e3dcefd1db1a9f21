//! History, diagrams, logs and counts, as far as they are the same on every target.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use crate::support::User;

#[test]
fn a_history_of_format_1_opens_whole() {
    let user = User::new();
    let sample = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/e2e/local/history-format-1");
    user.configure(&format!("history.dir: {}\n", sample.display()));
    assert_eq!(user.status("sample")["state"], "FINISHED");
    user.launcher("logs sample")
        .exits(0)
        .prints("[a 0] try 0\n[a 0 attempt 1] try 1\n3\n")
        .says("from the history");
    let attempts = ["a 0 0 failed", "a 0 1 succeeded", "b 0 0 succeeded"];
    assert_eq!(user.page("sample").says(">hash<").attempts(), attempts);

    // The record alone has the attempts too.
    user.write("copy/records/sample.json", fs::read(sample.join("records/sample.json")).unwrap());
    assert_eq!(user.page("sample -Dhistory.dir=copy").says("does not see").attempts(), attempts);
    user.launcher("status other").exits(3).says("there is no job `other`");
}

#[test]
fn a_history_without_an_end_gives_no_outcome() {
    let (user, other) = (User::with_job("stages: {a: {run: sleep 600}}"), User::new());
    user.launcher("run -d --id j -Dhistory.dir=history job.yaml").exits(0);
    other.configure(&format!("history.dir: {}\n", user.path("history").display()));
    other.await_status("j", |_| true);
    other.launcher("status j --follow").exits(4).says("may be out of date");
    user.launcher("cancel j").exits(0);
    other.launcher("status j --follow").exits(1).says("was cancelled");
}

#[test]
fn the_history_stays_known_but_never_speaks_for_a_target_that_cannot_be_asked() {
    let user = User::with_job("stages: {a: {each: ['db://bob:hunter2@host/x?key=hunter2'], run: 'true'}}");
    user.launcher("run --id j -Dhistory.dir=history job.yaml").exits(0);
    user.launcher("run --id j job.yaml").exits(0).says("has ended before");
    fs::write(user.place.folder("j").join("record.json"), "damaged").unwrap();
    user.launcher("status j").exits(0).says("may be out of date");
    user.launcher("status j --follow").exits(4).says("its target cannot be asked");
    fs::remove_dir_all(user.place.folder("j")).unwrap();
    user.launcher("status j --follow").exits(0);
    assert!(!user.page("j").says("…@host/x?…").0.contains("hunter2"));
}

#[test]
fn a_history_that_cannot_be_written_is_reported_and_fails_no_job() {
    let user = User::with_job("stages: {a: {run: echo hi}}");
    let run = user.launcher("run -Dhistory.dir=job.yaml/history job.yaml").exits(0).prints("hi\n");
    run.says("the job's history is incomplete: cannot write the history in");
    user.write("reads.yaml", "stages: {a: {read: .}}");
    user.launcher("run -Dhistory.dir=history reads.yaml").exits(2).says("`history.dir` is within the input");
    let on_pods = "run -t k8s-per-job -Dhistory.dir=history --dry-run job.yaml";
    user.launcher(on_pods).exits(2).says("logs in history would vanish with the cluster");
}

#[test]
fn each_kind_of_input_and_output_is_counted_once() {
    let user = User::with_job(
        r#"
config: {taskmanager.memory.process.size: 32m}
stages:
  lines: {read: in.txt, parallelism: 2}
  sort: {from: {lines: hash}, sorted: true, parallelism: 2, run: 'tail -1 | cut -c1', combine: count}
  totals: {from: {sort: forward}, run: 'cat >/dev/null; printf 12345 >$LAUNCHER_OUTPUT/0/f'}
  files: {from: {totals: files}, run: printf unended}"#,
    );
    user.write("in.txt", (0..400_000).map(|number| format!("{number:09}\n")).collect::<String>());
    user.launcher("run --id j job.yaml").exits(0);
    let usage = |counts: [u64; 5]| {
        let [records_in, bytes_in, records_out, bytes_out, spilled] = counts;
        json!({"recordsIn": records_in, "bytesIn": bytes_in, "recordsOut": records_out, "bytesOut": bytes_out, "bytesSpilled": spilled})
    };
    let expected = [
        [400_000, 4_000_000, 400_000, 4_000_000, 0],
        [400_000, 4_000_000, 2, 4, 4_000_000],
        [1, 4, 0, 10, 0],
        [0, 10, 1, 7, 0],
    ];
    let mut recorded = serde_json::from_str::<Value>(&user.place.record("j")).unwrap()["usage"].take();
    for of_stage in recorded.as_array_mut().unwrap() {
        of_stage.as_object_mut().unwrap().retain(|key, _| key != "cpuMicros" && key != "peakMemory");
    }
    assert_eq!(recorded, json!(expected.map(usage)));
    user.page("j").says("Stage <code>sort</code> sorted 3.8 MiB on disk");
}

#[test]
fn json_logs_name_the_job_the_stage_and_the_task() {
    let user = User::with_job("stages: {a: {retries: 0, run: exit 7}}");
    user.launcher("run --id j -Dlog.format=JSON job.yaml").exits(1);
    let log = fs::read_to_string(user.place.folder("j").join("jobmanager.log")).unwrap();
    let lines: Vec<Value> = log.lines().map(|line| serde_json::from_str(line).expect(line)).collect();
    assert!(lines.iter().all(|line| line["job"] == "j" && line["timestamp"].is_string()), "{log}");
    let failure = lines.iter().find(|line| line["level"] == "WARN").expect(&log);
    assert_eq!(
        json!([failure["stage"], failure["task"], failure["cause"]]),
        json!(["a", 0, "exited with code 7"])
    );
}

#[test]
fn info_draws_the_graph_for_graphviz_and_mermaid() {
    let user = User::with_job(
        "name: 'a \"b\"'\nstages: {end: {run: x}, b_c: {from: {end: hash}, parallelism: 2}, d: {after: b_c, run: x}}",
    );
    user.launcher("info -o dot job.yaml").exits(0).prints(
        r#"digraph "a \"b\"" {
  rankdir=LR;
  node [shape=box, style=rounded];
  s0 [label="end\n1 task"];
  s1 [label="b_c\n2 tasks"];
  s2 [label="d\n1 task"];
  s0 -> s1 [label="hash"];
  s1 -> s2 [label="after", style=dashed];
}
"#,
    );
    user.launcher("info -o mermaid job.yaml").exits(0).prints(
        r#"flowchart LR
  s0["end<br>1 task"]
  s1["b#95;c<br>2 tasks"]
  s2["d<br>1 task"]
  s0 -->|hash| s1
  s1 -.->|after| s2
"#,
    );
    let stages = &user.launcher("info -o json job.yaml").exits(0).json()["stages"];
    assert_eq!(stages[1]["inputs"], json!([{"stage": 0, "exchange": "hash"}]));
}

#[test]
fn an_export_replaces_only_an_earlier_page_and_a_dash_is_stdout() {
    let job = "stages: {a: {run: echo}}";
    let user = User::with_job(job);
    user.launcher("run --id j job.yaml").exits(0);
    user.launcher("ui j --export job.yaml").exits(2).says("job.yaml: it exists, and is not a job's page");
    assert_eq!(fs::read_to_string(user.path("job.yaml")).unwrap(), job);
    for _ in 0..2 {
        user.page("j").says("FINISHED");
    }
    user.launcher("ui j --export -").exits(0).shows("</html>");
    assert_eq!(user.names_in(""), ["job.yaml", "page.html"]);
}
