//! Puts a job's status and events into words.

use std::cmp::Reverse;
use std::time::Duration;

use jiff::Timestamp;
use launcher_model::{
    AutoSize, Event, Failure, JobState, JobStatus, Pace, Record, StageState, StageStatus, TaskManagerState,
    text,
};

use crate::output::table;
use crate::registry::ENGINES;

pub fn duration(status: &JobStatus) -> String {
    text::duration(status.duration(Timestamp::now()))
}

pub fn place(status: &JobStatus) -> String {
    match &status.application_id {
        Some(id) => format!("{} as {id}", status.target),
        None => status.target.clone(),
    }
}

pub fn status(record: &Record) -> String {
    let status = &record.status;
    let span = if status.state.has_ended() { "after" } else { "for" };
    let mut report =
        format!("Job {} on {}: {} {span} {}\n", status.id, place(status), status.state, duration(status));
    if let Some(reason) = &status.reason {
        report += &format!("Reason: {reason}\n");
    }
    if let Some(engine) = ENGINES.report(status) {
        report += &engine.status;
    }
    if let Some(address) = &status.metrics {
        report += &format!("Metrics: http://{address}/metrics\n");
    }
    let header = ["ID", "STAGE", "STATE", "TASKS", "RUNNING", "FAILED", "ATTEMPT", "TIME", ""];
    let stages = status.stages.iter().zip(record.paces(Timestamp::now()));
    report += &format!("\n{}", table(header, stages.map(|(stage, pace)| status_row(stage, &pace))));
    if !status.counters.is_empty() {
        let rows = status.counters.iter().map(|(name, value)| [name.clone(), value.to_string()]);
        report += &format!("\n{}", table(["COUNTER", "VALUE"], rows));
    }
    if let Some(skipped) = skipped(record) {
        report += &format!("\n{skipped}");
    }
    if let Some(last) = status.failures.last() {
        report += &format!("\n{}", failure(last));
    }
    report
}

fn status_row(stage: &StageStatus, pace: &Pace) -> [String; 9] {
    let tasks = stage.tasks;
    [
        stage.id.to_string(),
        stage.name.clone(),
        stage.state.to_string(),
        stage.size().map_or("?".to_owned(), |total| format!("{}/{total}", tasks.finished)),
        tasks.running.to_string(),
        tasks.failed.to_string(),
        stage.attempt.to_string(),
        if pace.time.is_zero() { "-".to_owned() } else { text::duration(pace.time) },
        if stage.state == StageState::Running { pace.outlook().join(", ") } else { String::new() },
    ]
}

/// Returns a table of what each stage that ran did. If there are very many, it shows the longest.
pub fn summary(record: &Record) -> Option<String> {
    const MAX_STAGES: usize = 20;
    let paces = record.status.stages.iter().zip(record.paces(Timestamp::now()));
    let mut ran: Vec<_> = paces.filter(|(_, pace)| !pace.time.is_zero()).collect();
    if ran.is_empty() || record.usage.is_empty() {
        return None;
    }
    let omitted = ran.len().saturating_sub(MAX_STAGES);
    ran.sort_by_key(|(_, pace)| Reverse(pace.time));
    ran.truncate(MAX_STAGES);
    ran.sort_by_key(|(stage, _)| stage.id);
    let rows = ran.iter().map(|(stage, Pace { time, tasks, usage })| {
        let size = |bytes| if bytes == 0 { "-".to_owned() } else { text::size(bytes) };
        let cpu = if usage.cpu_micros == 0 {
            "-".to_owned()
        } else {
            text::duration(Duration::from_micros(usage.cpu_micros))
        };
        let tasks = format!("{}/{}", tasks.finished, tasks.total);
        [
            stage.name.clone(),
            tasks,
            text::duration(*time),
            usage.input(),
            usage.output(),
            size(usage.bytes_spilled),
            cpu,
            size(usage.peak_memory),
        ]
    });
    let mut summary = table(["STAGE", "TASKS", "TIME", "IN", "OUT", "SPILLED", "CPU", "PEAK MEMORY"], rows);
    if omitted > 0 {
        summary += &format!("and {}\n", text::count(omitted, "shorter stage"));
    }
    summary.extend(undivided_stage(record).map(|note| format!("{note}\n")));
    Some(summary)
}

/// Names the stage that has held the job up most with its single task, if one has.
fn undivided_stage(record: &Record) -> Option<String> {
    const NOTABLE: Duration = Duration::from_secs(1);
    let now = Timestamp::now();
    let paces = record.status.stages.iter().zip(record.paces(now));
    let undivided = paces.filter(|(stage, _)| record.undivided_stages.contains(&stage.id));
    let (stage, pace) = undivided.max_by_key(|(_, pace)| pace.time)?;
    let job_time = record.status.duration(now);
    if stage.state != StageState::Finished || pace.time < NOTABLE.max(job_time / 3) {
        return None;
    }
    let setting =
        if pace.usage.bytes_in > AutoSize::SMALL_BYTES { "`parallelism: auto`" } else { "a `parallelism`" };
    Some(format!(
        "note: stage {} took {} of the job's {} in a single task; if it can work on parts of its input, give it {setting}",
        stage.name,
        text::duration(pace.time),
        text::duration(job_time)
    ))
}

/// Names the first of the items that the job has gone on without, once it has finished.
fn skipped(record: &Record) -> Option<String> {
    let count = record.status.skipped_items();
    if count == 0 {
        return None;
    }
    let mut report = format!("Skipped {}\n", text::count(count, "item"));
    for skipped in &record.skipped.first {
        report += &format!(
            "  {} (stage {}, task {}) {}\n",
            skipped.name(),
            skipped.stage,
            skipped.task,
            skipped.cause
        );
        if let Some(line) = skipped.stderr.lines().rfind(|line| !line.trim().is_empty()) {
            report += &format!("    | {line}\n");
        }
    }
    if !record.skipped.first.is_empty() && count > record.skipped.first.len() {
        report += &format!("  and {} more\n", count - record.skipped.first.len());
    }
    Some(report)
}

pub fn history_warning(record: &Record) -> Option<String> {
    let error = record.history.as_ref()?.error.as_ref()?;
    Some(format!("warning: the job's history is incomplete: {error}"))
}

pub fn failure(failure: &Failure) -> String {
    let Failure { stage, task, attempt, cause, .. } = failure;
    let mut report = format!("Stage {stage}, task {task}, attempt {attempt} {cause}\n");
    if let Some(input) = &failure.input {
        report += &format!("  input: {input}\n");
    }
    report.extend(failure.stderr.lines().map(|line| format!("  | {line}\n")));
    if !failure.stdout.is_empty() {
        report += "  the end of its stdout:\n";
        report.extend(failure.stdout.lines().map(|line| format!("  > {line}\n")));
    }
    report
}

/// Says how the job ended. For a failed job, the failure that ended it comes first.
pub fn ending(record: &Record) -> String {
    let status = &record.status;
    let mut outcome = outcome(status);
    if status.state != JobState::Failed {
        outcome[..1].make_ascii_uppercase();
        return match skipped(record) {
            Some(skipped) if status.state == JobState::Finished => {
                format!("{skipped}{outcome}; `launcher status {} --skipped` lists them", status.id)
            }
            _ => outcome,
        };
    }
    format!("{}error: {outcome}", record.fatal_failure().map(failure).unwrap_or_default())
}

pub fn outcome(status: &JobStatus) -> String {
    let id = &status.id;
    let duration = duration(status);
    let reason = status.reason.as_deref().unwrap_or_default();
    match status.state {
        JobState::Failed => format!("job {id} failed after {duration}: {reason}"),
        JobState::Canceled if reason == Record::CANCELLED => {
            format!("job {id} was cancelled after {duration}")
        }
        JobState::Canceled => format!("job {id} was cancelled after {duration}: {reason}"),
        _ if status.skipped_items() > 0 => {
            format!(
                "job {id} finished in {duration}, without {}",
                text::count(status.skipped_items(), "skipped item")
            )
        }
        _ => format!("job {id} finished in {duration}"),
    }
}

/// Returns `None` for a routine event that is not worth a line.
pub fn event(event: &Event) -> Option<String> {
    Some(match event {
        Event::Job { state, .. } => format!("job {state}"),
        Event::Stage { stage, state, attempt: 0 } => format!("stage {stage} {state}"),
        Event::Stage { stage, state, attempt } => format!("stage {stage} {state} (attempt {attempt})"),
        Event::Waiting { reason } => reason.clone(),
        Event::Failure { stage, task, attempt, reason } => {
            format!("stage {stage}, task {task}, attempt {attempt} {reason}")
        }
        Event::Skipped { stage, item, reason, .. } => {
            format!("stage {stage} goes on without {item}, which {reason}")
        }
        Event::Rollback { stage, task } => {
            format!("stage {stage}, task {task} gave different output; what used it runs again")
        }
        Event::Restored { stage, tasks } => {
            format!("stage {stage}: {} restored from checkpoints", text::count(*tasks as usize, "task"))
        }
        Event::JobManager { epoch: 2.. } => "a new JobManager has taken over".to_owned(),
        Event::TaskManager { name, state: TaskManagerState::Lost, reason, .. } => {
            format!("lost {name}: {}", reason.as_deref().unwrap_or_default())
        }
        Event::JobManager { .. } | Event::TaskManager { .. } => return None,
    })
}
