//! A job's status and events in words.

use std::cmp::Reverse;

use jiff::Timestamp;
use launcher_model::{Event, Failure, JobState, JobStatus, Pace, Record, StageState, TaskManagerState, text};

use crate::output::table;
use crate::registry::ENGINES;

pub fn duration(status: &JobStatus) -> String {
    text::duration(status.duration(Timestamp::now()))
}

pub fn place(status: &JobStatus) -> String {
    let application = status.application_id.as_ref().map(|id| format!(" as {id}"));
    format!("{}{}", status.target, application.unwrap_or_default())
}

pub fn status(record: &Record) -> String {
    let status = &record.status;
    let span = if status.state.has_ended() { "after" } else { "for" };
    let mut report =
        format!("Job {} on {}: {} {span} {}\n", status.id, place(status), status.state, duration(status));
    report.extend(status.reason.iter().map(|reason| format!("Reason: {reason}\n")));
    if let Some(engine) = ENGINES.report(status) {
        report += &engine.status;
    }
    report.extend(status.metrics.iter().map(|address| format!("Metrics: http://{address}/metrics\n")));
    let rows = status.stages.iter().zip(record.paces(Timestamp::now())).map(|(stage, pace)| {
        let tasks = stage.tasks;
        let progress =
            if tasks.total == 0 { "?".to_owned() } else { format!("{}/{}", tasks.finished, tasks.total) };
        let numbers = [tasks.running, tasks.failed, stage.attempt].map(|number| number.to_string());
        let [running, failed, attempt] = numbers;
        [
            stage.id.to_string(),
            stage.name.clone(),
            stage.state.to_string(),
            progress,
            running,
            failed,
            attempt,
            if pace.time.is_zero() { "-".to_owned() } else { text::duration(pace.time) },
            if stage.state == StageState::Running { pace.outlook().join(", ") } else { String::new() },
        ]
    });
    report += &format!(
        "\n{}",
        table(["ID", "STAGE", "STATE", "TASKS", "RUNNING", "FAILED", "ATTEMPT", "TIME", ""], rows)
    );
    if !status.counters.is_empty() {
        let rows = status.counters.iter().map(|(name, value)| [name.clone(), value.to_string()]);
        report += &format!("\n{}", table(["COUNTER", "VALUE"], rows));
    }
    report.extend(status.failures.last().map(|last| format!("\n{}", failure(last))));
    report
}

/// What each stage that ran did; of very many, the longest.
pub fn summary(record: &Record) -> Option<String> {
    const MAX_STAGES: usize = 20;
    let paces = record.status.stages.iter().zip(record.paces(Timestamp::now()));
    let mut ran: Vec<_> =
        paces.filter(|(_, pace)| !pace.time.is_zero() && !record.usage.is_empty()).collect();
    ran.sort_by_key(|(_, pace)| Reverse(pace.time));
    let others = ran.drain(MAX_STAGES.min(ran.len())..).len();
    ran.sort_by_key(|(stage, _)| stage.id);
    let rows = ran.iter().map(|(stage, Pace { time, tasks, usage })| {
        let spill = if usage.bytes_spilled == 0 { "-".to_owned() } else { text::size(usage.bytes_spilled) };
        let tasks = format!("{}/{}", tasks.finished, tasks.total);
        [stage.name.clone(), tasks, text::duration(*time), usage.input(), usage.output(), spill]
    });
    let mut summary = table(["STAGE", "TASKS", "TIME", "IN", "OUT", "SPILLED"], rows);
    summary.extend((others > 0).then(|| format!("and {}\n", text::count(others, "shorter stage"))));
    (!ran.is_empty()).then_some(summary)
}

pub fn history_warning(record: &Record) -> Option<String> {
    Some(format!("warning: the job's history is incomplete: {}", record.history.as_ref()?.error.as_ref()?))
}

pub fn failure(failure: &Failure) -> String {
    let Failure { stage, task, attempt, cause, .. } = failure;
    let mut report = format!("Stage {stage}, task {task}, attempt {attempt} {cause}\n");
    report.extend(failure.input.iter().map(|input| format!("  input: {input}\n")));
    report.extend(failure.stderr.lines().map(|line| format!("  | {line}\n")));
    if !failure.stdout.is_empty() {
        report += "  the end of its stdout:\n";
        report.extend(failure.stdout.lines().map(|line| format!("  > {line}\n")));
    }
    report
}

/// How the job ended, with the failure that ended it.
pub fn ending(record: &Record) -> String {
    let status = &record.status;
    let mut outcome = outcome(status);
    if status.state != JobState::Failed {
        outcome[..1].make_ascii_uppercase();
        return outcome;
    }
    format!("{}error: {outcome}", record.fatal_failure().map(failure).unwrap_or_default())
}

pub fn outcome(status: &JobStatus) -> String {
    let (id, duration, reason) = (&status.id, duration(status), status.reason.as_deref().unwrap_or_default());
    match status.state {
        JobState::Failed => format!("job {id} failed after {duration}: {reason}"),
        JobState::Canceled if reason == Record::CANCELLED => {
            format!("job {id} was cancelled after {duration}")
        }
        JobState::Canceled => format!("job {id} was cancelled after {duration}: {reason}"),
        _ => format!("job {id} finished in {duration}"),
    }
}

/// `None` for routine that is not worth a line.
pub fn event(event: &Event) -> Option<String> {
    Some(match event {
        Event::Job { state, .. } => format!("job {state}"),
        Event::Stage { stage, state, attempt: 0 } => format!("stage {stage} {state}"),
        Event::Stage { stage, state, attempt } => format!("stage {stage} {state} (attempt {attempt})"),
        Event::Waiting { reason } => reason.clone(),
        Event::Failure { stage, task, attempt, reason } => {
            format!("stage {stage}, task {task}, attempt {attempt} {reason}")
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
