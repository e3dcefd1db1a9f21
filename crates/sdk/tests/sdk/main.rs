//! Tests of the SDK in a program that has no launcher.
#![allow(clippy::unwrap_used)]

mod operators;

use std::fs;
use std::io::Write;

use launcher_sdk::{Context, current_task};

#[test]
fn each_operator_equals_its_plain_version() {
    for seed in 0..150 {
        operators::check(&Context::local(), seed).unwrap();
    }
}

#[test]
fn narrow_steps_fuse_and_a_shuffle_begins_a_stage() {
    let stage = |mut seen: Vec<String>| {
        seen.push(current_task().unwrap().stage);
        seen
    };
    let start = Context::local().parallelize([Vec::new()]).map(stage).filter(|_| true).map(stage);
    let end = start.distinct().map(stage).repartition(2).named("last").map(stage);
    assert_eq!(end.collect().unwrap(), [["parallelize-0", "parallelize-0", "distinct-1", "last"]]);
}

#[test]
fn files_as_people_save_them_give_the_clean_lines() {
    let folder = tempfile::tempdir().unwrap();
    let context = Context::local();
    fs::write(folder.path().join("a.csv"), "\u{feff}head\r\none\r\n\r\ntwo").unwrap();
    fs::write(folder.path().join("_skipped"), "x").unwrap();
    let mut zipped = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    zipped.write_all(b"head\nthree\n").unwrap();
    fs::write(folder.path().join("b.GZ"), zipped.finish().unwrap()).unwrap();
    assert_eq!(
        context.read_lines(folder.path()).collect().unwrap(),
        ["head", "one", "", "two", "head", "three"]
    );
    assert_eq!(context.read_rows(folder.path().join("*")).collect().unwrap(), ["one", "", "two", "three"]);

    fs::write(folder.path().join("a.csv"), b"caf\xe9\r\n").unwrap();
    assert_eq!(context.read_byte_lines(folder.path().join("a.csv")).collect().unwrap(), [b"caf\xe9\r"]);
    let error = context.read_lines(folder.path()).count().unwrap_err().to_string();
    assert!(error.contains("is not UTF-8; convert the file, or use `read_byte_lines`"), "{error}");
}

#[test]
fn output_is_replaced_only_on_request_and_never_if_it_is_read() {
    let folder = tempfile::tempdir().unwrap();
    let context = Context::local();
    let output = folder.path().join("out");
    let write = |number: u8| {
        context.parallelize([number]).union(&context.parallelize([9])).write(&output);
        context.execute()
    };
    write(1).unwrap();
    assert!(write(2).unwrap_err().to_string().contains("exists"));
    context.configure("output.overwrite", true);
    write(3).unwrap();
    context.read_lines(&output).filter(|_| false).write(&output);
    assert!(context.execute().is_err());
    context.parallelize([4]).write(&output);
    let early = context.read_lines(folder.path().join("*/part-*")).count();
    assert!(early.unwrap_err().to_string().ends_with("call `execute` first"));
    assert_eq!(fs::read_to_string(output.join("part-00000")).unwrap(), "3\n9\n");
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
}

#[test]
fn each_mistake_is_an_error_that_names_its_cause() {
    let context = Context::local();
    let numbers = context.parallelize([1, 0]);
    let rate = fastrand::i32(..);
    let errors = [
        (numbers.map(|n| 1 / n).count(), "task 0 of stage parallelize-0 panicked: attempt to divide by zero"),
        (numbers.try_map(|_| "x".parse::<u8>()).count(), "failed: try_map at main.rs:"),
        (
            numbers.map(|n| serde_json::json!([n])).repartition(1).count(),
            "Value does not survive its encoding",
        ),
        (numbers.try_map(|_| Context::local().broadcast(1)).count(), "cannot be used within a task"),
        (context.on_client(|| Ok(numbers.count()?)), "or `on_client`"),
        (numbers.map(|_| Context::local().counter("late")).count(), "first named within a task"),
        (context.broadcast(serde_json::json!([1])).map(|_| 0), "does not survive its encoding"),
        (context.read_lines("no/such/*.txt").count(), "no file matches no/such/*.txt"),
        (context.read_lines("hdfs:///logs").count(), "a URL needs the launcher"),
        (numbers.parallelism(0).count(), "must be 1 or more"),
        (context.execute().map(|_| 0), "nothing to execute"),
        (Context::local().parallelize([1]).map(move |n| n * rate).count(), "context.broadcast(value)"),
    ];
    for (result, expected) in errors {
        let error = result.unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}
