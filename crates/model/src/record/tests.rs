//! Tests of the record's size, its end and its format.

use super::*;
use crate::{SkippedItem, Stage, TaskError, TaskManagerState};

fn record_of(stages: Vec<Stage>) -> Record {
    let plan = Plan { name: "job".into(), stages, ..Plan::default() };
    Record::new("job".parse().unwrap(), "local", &plan, Timestamp::now())
}

#[test]
fn the_largest_record_fits_in_one_kubernetes_object() {
    let name = "s".repeat(limits::NAME_CHARS);
    let after: Vec<_> = (0..limits::STAGE_LINKS / limits::STAGES).map(|n| 400 + n).collect();
    let stage = Stage { name: name.clone(), after, tasks: 100_000, ..Stage::default() };
    let mut record = record_of(vec![stage; limits::STAGES]);
    let now = Timestamp::now();
    let quotes = "\"".repeat(3_000);
    let failure = |stderr: String| Failure {
        stage: name.clone(),
        task: 99_999,
        attempt: 99,
        input: Some(quotes.clone()),
        inputs: crate::Inputs::of(10_000, std::iter::repeat_n("\"".to_owned(), 10_000)),
        exit_code: Some(1),
        cause: quotes.clone(),
        stdout: quotes.clone(),
        stderr,
    };
    for _ in 0..2 * limits::KEPT_FAILURES {
        record.add_failure(failure("\"".repeat(10_000)), now);
    }
    record.add_failure(failure("\x01".repeat(10 << 20)), now);
    for n in 0..5_000 {
        record.set_stage(n % limits::STAGES, StageState::Resubmitting, n as u32, now);
        let host = Some(name.clone());
        let reason = Some(quotes[..400].to_owned());
        let lost = Event::TaskManager { name: name.clone(), state: TaskManagerState::Lost, host, reason };
        record.events.push(now, lost);
    }
    record.status.counters =
        (0..limits::COUNTERS).map(|n| (format!("{n}{}", &quotes[..61]), i64::MIN)).collect();
    record.printed.bytes = vec![0; limits::KEPT_PRINTED_BYTES];
    record.fatal_detail = vec![0; limits::DETAIL_BYTES];
    let error =
        TaskError { stderr: quotes.clone(), detail: record.fatal_detail.clone(), ..TaskError::new(&quotes) };
    let skipped = SkippedItem::new(&name, 99_999, 99_999, Some(&quotes), &error);
    record.skipped.first = vec![skipped; limits::KEPT_SKIPPED_ITEMS];
    record.end(JobState::Failed, Some(&quotes), now);

    let usage = Usage {
        records_in: 1 << 40,
        bytes_in: 1 << 46,
        records_out: 1 << 40,
        bytes_out: 1 << 46,
        bytes_spilled: 1 << 46,
        peak_memory: 1 << 36,
        cpu_micros: 1 << 40,
    };
    record.item_digests = vec![u32::MAX; limits::STAGES];
    record.usage = vec![usage; limits::STAGES];

    let size = record.to_json().len()
        + limits::KEPT_LOG_BYTES
        + limits::KEPT_CONFIG_BYTES
        + 2 * limits::KEPT_LIST_BYTES;
    assert!(size < limits::STORED_RECORD_BYTES, "{size} bytes");
}

#[test]
fn an_ended_job_never_changes() {
    let mut record = record_of(vec![Stage::default()]);
    record.end(JobState::Canceled, Some("cancelled"), Timestamp::now());
    let ended = record.clone();
    record.end(JobState::Finished, None, Timestamp::now());
    record.set_waiting(Some(Wait::Takeover), Timestamp::now());
    record.set_running(Timestamp::now());
    assert_eq!(record, ended);
    assert_eq!(record.status.stages[0].state, StageState::Canceled);
}

#[test]
fn a_record_from_a_later_release_is_refused_by_name() {
    let problem = Record::from_json(br#"{"formatVersion": 2, "status": 7}"#).unwrap_err();
    assert_eq!(problem.hint.as_deref(), Some("upgrade this launcher"));
}
