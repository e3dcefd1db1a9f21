//! What a job shows of itself, while it runs and afterwards.

use crate::support::{User, eventually};

#[test]
fn the_summary_and_the_page_outlast_the_cluster() {
    let user = User::with_job(
        r#"
stages:
  a: {parallelism: 2, run: 'echo try $LAUNCHER_ATTEMPT >&2; seq 1000; [ $LAUNCHER_TASK$LAUNCHER_ATTEMPT != 10 ]'}
  b: {from: {a: hash}, run: wc -l | tr -d ' '}"#,
    );
    let run = user
        .launcher("run --id j -Dsome.password=hunter2 -Dsome.db=Pwd=hunter2 job.yaml")
        .exits(0)
        .prints("2000\n");
    // The failed attempt's records do not count.
    let summary = run.stderr.lines().find(|line| line.starts_with("b ")).unwrap();
    assert!(summary.contains("2,000 records, 7.6 KiB  1 record, 5 B"), "{}", run.stderr);
    user.place.await_released("j");

    let page = user.page("j");
    assert_eq!(page.attempts(), ["a 0 0 succeeded", "a 1 0 failed", "a 1 1 succeeded", "b 0 0 succeeded"]);
    page.says("<pre>try 0\n</pre>")
        .says("Task 1 of stage <code>a</code> failed in 1 attempt")
        .says("some.password");
    assert!(!page.0.contains("hunter2") && !user.place.record("j").contains("hunter2"));
    user.launcher("logs j --task 1 --attempt 1").exits(0).prints("[a 1 attempt 1] try 1\n");
}

#[test]
fn a_running_job_has_a_page_and_metrics() {
    let user = User::with_job(
        "name: 'a \"job\"'\nstages: {a: {run: seq 10}, b: {from: {a: hash}, run: seq 3; echo busy >&2; sleep 600}}",
    );
    user.launcher("run -d --id j -Dmetrics.port=0 job.yaml").exits(0);
    let status = user.await_status("j", |status| status["stages"][1]["tasks"]["running"] == 1);
    let value = |metrics: &str, name: &str, labels: &str| {
        let start = format!(r#"launcher_{name}{{job_id="j",job_name="a \"job\""{labels}}} "#);
        metrics.lines().find_map(|line| line.strip_prefix(&start)?.parse::<u64>().ok())
    };
    let metrics = eventually("the running task's records", || {
        let metrics = user.place.scrape("j", status["metrics"].as_str().unwrap());
        (value(&metrics, "stage_records", r#",stage="b",direction="out""#) == Some(3)).then_some(metrics)
    });
    let expected = [
        ("job_state", r#",state="RUNNING""#, 1),
        ("stage_tasks", r#",stage="b",state="running""#, 1),
        ("stage_bytes", r#",stage="a",direction="out""#, 21),
        ("task_duration_seconds_count", r#",stage="a""#, 1),
        ("taskmanagers", "", 1),
    ];
    for (name, labels, expected) in expected {
        assert_eq!(value(&metrics, name, labels), Some(expected), "{name} in {metrics}");
    }
    let server = user.serve_page("j");
    eventually("the running attempt and its log", || {
        let is_shown = server.page().attempts() == ["a 0 0 succeeded", "b 0 0 running"];
        (is_shown && server.log("1/0/0") == "busy\n").then_some(())
    });
    assert_eq!(user.page("j").attempts(), ["a 0 0 succeeded", "b 0 0 running"]);
    user.launcher("cancel j").exits(0);
    user.place.await_released("j");
    assert_eq!(user.page("j").attempts(), ["a 0 0 succeeded", "b 0 0 stopped"]);
    assert_eq!(server.page().says("CANCELED").attempts(), ["a 0 0 succeeded", "b 0 0 stopped"]);
    assert_eq!([server.log("0/0/0"), server.log("1/0/0")], ["", "busy\n"]);
}
