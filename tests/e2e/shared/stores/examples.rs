//! Each example runs from the bucket to the bucket, and must equal what one process computes.

use std::path::Path;
use std::process::Command;

use super::index::TemporaryIndex;
use super::server::{Server, tools};
use crate::support::{Running, User, unused_address};

fn python(script: &str, arguments: &[&Path]) {
    let mut python = Command::new("python3");
    python.arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(script)).args(arguments);
    python.env("PYTHONPATH", tools().join("packages"));
    Running::new(python).wait().exits(0);
}

fn copy_files(from: &Path, to: &Path) {
    std::fs::create_dir_all(to).unwrap();
    for file in std::fs::read_dir(from).unwrap().flatten().filter(|entry| entry.path().is_file()) {
        std::fs::copy(file.path(), to.join(file.file_name())).unwrap();
    }
}

/// Copies the example to the user, and its sample data to the bucket.
fn prepare(user: &User, example: &str) -> Server {
    let server = Server::start(user);
    user.configure(&user.place.with_debian());
    copy_files(&Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples").join(example), &user.path(""));
    python("examples/sample_data.py", &[example.as_ref(), &user.path("in")]);
    server.upload(user, "in");
    server
}

fn check(user: User, example: &str, options: &str) -> User {
    let server = prepare(&user, example);
    user.launcher(&format!(
        "run --id j {options} {example}.yaml --input s3://data/in --output s3://data/out"
    ))
    .exits(0);
    server.download(&user, "out");
    python("tests/e2e/shared/stores/reference.py", &[example.as_ref(), &user.path("in"), &user.path("out")]);
    assert!(server.keys().iter().all(|key| key.starts_with("in/") || key.starts_with("out/")));
    user
}

#[test]
fn visits_from_gzipped_logs_joined_with_a_csv() {
    let user = check(User::new(), "visits", "-Dread.split-size=4k");
    assert!(user.status("j")["stages"][1]["tasks"]["total"].as_u64() > Some(1));
}

#[test]
fn parquet_through_duckdb() {
    let user = User::new();
    let index = TemporaryIndex::serve(&user, &tools().join("wheels"));
    user.configure(&index.options);
    let user = check(user, "sales", "");
    assert_eq!(user.names_in("out"), ["_SUCCESS", "sales-0.parquet", "sales-1.parquet"]);
}

#[test]
fn a_partitioned_table_is_right_after_its_first_days_a_rerun_and_a_backfill() {
    let user = User::new();
    let index = TemporaryIndex::serve(&user, &tools().join("wheels"));
    user.configure(&index.options);
    let server = prepare(&user, "activity");
    let run = |id: &str, days: &str| {
        let paths = "--input s3://data/in --output s3://data/out";
        user.launcher(&format!("run --id {id} -Dread.split-size=4k activity.yaml {paths} --days {days}"))
            .exits(0);
        server.download(&user, "out");
        python(
            "tests/e2e/shared/stores/reference.py",
            &["activity".as_ref(), &user.path("in"), &user.path("out")],
        );
        user.names_in("out").join(" ").replace("day=2026-03-0", "")
    };
    assert_eq!(run("first", "2026-03-0[12]"), "_SUCCESS 1 2");

    // The day shrinks to one event, so a file of the first run would show if it stayed.
    for file in user.names_in("in/events/day=2026-03-02") {
        std::fs::remove_file(user.path(&format!("in/events/day=2026-03-02/{file}"))).unwrap();
        server.delete(&format!("in/events/day=2026-03-02/{file}"));
    }
    user.script(
        &[],
        r#"echo '{"event": 1, "customer": "c1", "cents": 5}' | gzip > in/events/day=2026-03-02/late.gz"#,
    )
    .exits(0);
    server.upload(&user, "in");
    assert_eq!(run("rerun", "2026-03-02"), "_SUCCESS 1 2");
    assert_eq!(run("backfill", "2026-03-{03..07}"), "_SUCCESS 1 2 3 4 5 6 7");
}

#[test]
fn a_batch_over_binary_files() {
    assert_eq!(check(User::new(), "audio", "").status("j")["stages"][0]["tasks"]["total"], 5);
}

#[test]
fn a_hadoop_streaming_mapper_and_reducer() {
    check(User::new(), "streaming", "");
}

#[test]
fn inference_goes_past_three_corrupt_files_and_keeps_to_two_calls_at_once() {
    let user = User::new();
    let server = prepare(&user, "inference");
    let address = unused_address(&user.place.own_address());
    let mut service = user.command_of("python3");
    service.args(["service.py", &address.ip().to_string(), &address.port().to_string()]);
    let service = Running::new(service);
    service.await_output("Serving on");

    let paths = format!("--input s3://data/in --output s3://data/out --service http://{address}");
    user.launcher(&format!("run --id j -Dtaskmanager.numberOfTaskSlots=4 inference.yaml {paths}"))
        .exits(0)
        .says("without 3 skipped items");
    server.download(&user, "out");
    let list = std::fs::read_to_string(user.path("out/_SKIPPED.jsonl")).unwrap();
    user.launcher("status j --skipped").exits(0).prints(&list);
    let skipped: Vec<serde_json::Value> =
        list.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let names: Vec<_> = skipped.iter().map(|skipped| skipped["item"].as_str().unwrap()).collect();
    assert_eq!(names, ["s3://data/in/d0017.json", "s3://data/in/d1024.json", "s3://data/in/d1031.json"]);
    assert!(skipped.iter().all(|skipped| skipped["stderr"].as_str().unwrap().contains("JSONDecodeError")));

    std::fs::remove_file(user.path("out/_SKIPPED.jsonl")).unwrap();
    let results = String::from_utf8(user.parts("out")).unwrap();
    let good = (0..2_000)
        .filter(|number| ![17, 1_024, 1_031].contains(number))
        .map(|number| format!("d{number:04}"));
    assert!(results.lines().map(|line| &line[..5]).eq(good));
    user.script(&[], &format!("curl --silent http://{address}")).exits(0).prints("2\n");
}

#[test]
fn a_sweep_s_second_round_follows_from_its_first() {
    let user = User::new();
    user.configure(&user.place.with_debian());
    copy_files(&Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples/sweep"), &user.path(""));
    user.launcher("run sweep.yaml").exits(0).prints("0.1000\t0.02\t7\n");
    user.launcher("run sweep.yaml --rates 0.003,0.03").exits(0).prints("0.1156\t0.015\t7\n");
}
