//! Tests of the findings, on small made-up jobs.

use jiff::Timestamp;
use launcher_history::{Edge, Profile, TraceEvent};
use launcher_model::{AttemptId, Plan, Record, Stage, Usage};

use super::*;

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

/// Stages `a` and `b` come before `c`. Each task is its stage, its start, its end and the bytes that it read.
fn job(tasks: &[(&str, i64, i64, u64)]) -> (Record, Profile) {
    let stage = |(name, after): (&str, Vec<_>)| {
        let tasks = tasks.iter().filter(|task| task.0 == name).count() as u32;
        Stage { name: name.to_owned(), after, tasks, ..Stage::default() }
    };
    let stages = [("a", vec![]), ("b", vec![]), ("c", vec![0, 1])].map(stage).into();
    let mut record = Record::new("j".parse().unwrap(), "local", &Plan { stages, ..Plan::default() }, at(0));
    for id in 0..3 {
        record.set_stage(id, StageState::Finished, 0, at(0));
    }
    record.end(JobState::Finished, None, at(tasks.iter().map(|task| task.2).max().unwrap() + 1));
    let mut profile = Profile::new(100);
    profile.add(TraceEvent::Edge(Edge { from: "a".into(), to: "c".into(), exchange: Exchange::Hash }));
    for (task, &(stage, start, end, bytes_in)) in (0..).zip(tasks) {
        profile.add(TraceEvent::Attempt(Attempt {
            id: AttemptId::new(1, task),
            stage: stage.to_owned(),
            helper: false,
            task,
            attempt: 0,
            task_manager: "tm".to_owned(),
            input: None,
            start: at(start),
            end: Some(at(end)),
            outcome: Outcome::Succeeded,
            preparing_ms: 0,
            usage: Usage { bytes_in, ..Usage::default() },
        }));
    }
    (record, profile)
}

fn found(tasks: &[(&str, i64, i64, u64)], kind: &str) -> String {
    let (record, profile) = job(tasks);
    let findings = all(&Analysis::new(&record, &profile, at(1_000)));
    findings.into_iter().filter(|finding| finding.kind == kind).map(|finding| finding.text).collect()
}

#[test]
fn the_critical_path_takes_the_later_parent_and_covers_the_whole_job() {
    let (record, profile) = job(&[("a", 2, 4, 0), ("b", 3, 9, 0), ("c", 9, 10, 0)]);
    let path = Analysis::new(&record, &profile, at(1_000)).critical_path;
    let legs: Vec<_> = path.iter().map(|leg| (leg.step, leg.time.as_secs())).collect();
    assert_eq!(legs, [(Step::StartUp, 2), (Step::Stage(1), 7), (Step::Stage(2), 1), (Step::Ending, 1)]);
}

#[test]
fn too_few_slots_are_told_from_too_few_tasks() {
    let waves: Vec<_> = (0..8).map(|task| ("a", task / 2 * 2, task / 2 * 2 + 2, 0)).collect();
    assert!(found(&waves, "Critical path").contains("8 tasks ran at most 2 at a time"));
    assert!(
        found(&[("a", 0, 9, 0)], "Critical path")
            .contains("took 9 s, 90% of the job's time. It has a single task")
    );
}

#[test]
fn a_brief_helper_is_not_blamed_for_the_task_before_it() {
    let (record, mut profile) = job(&[("a", 0, 1, 0), ("a", 0, 8, 0), ("a", 1, 2, 0), ("a", 8, 9, 0)]);
    profile.attempts.last_entry().unwrap().get_mut().helper = true;
    let text = critical_path(&Analysis::new(&record, &profile, at(1_000))).unwrap();
    assert_eq!(text, "Stage `a` took 9 s, 90% of the job's time. Task 1 ended last, after 8 s.");
}

#[test]
fn skew_is_put_down_to_keys_only_if_the_input_shows_it() {
    let skew =
        |end, bytes| found(&[("c", 0, 1, 1 << 20), ("c", 0, 1, 1 << 20), ("c", 0, end, bytes)], "Skew");
    assert!(skew(9, 9 << 20).contains(
        "task 2 worked for 9 s, and the median task for 1 s. It read 9 MiB, and the median task 1 MiB. A few keys"
    ));
    assert!(skew(9, 1 << 20).contains("does not explain"));
    assert_eq!(skew(2, 9 << 20), "");
}
