//! The lines of Flink's client that scripts parse, to the letter.

use launcher_model::{JobState, JobStatus, text};

/// Flink's for a Flink job, and otherwise ours.
fn id(status: &JobStatus) -> &str {
    status.flink.as_ref().map_or(status.id.as_str(), |flink| &flink.job_id)
}

pub fn submitted(status: &JobStatus) -> String {
    let on_yarn = status.application_id.as_ref().filter(|_| status.flink.is_some());
    let on_yarn = on_yarn.map(|id| {
        format!("Submitted application {id}\nIt ends with its job, or with: yarn application -kill {id}\n")
    });
    format!("{}Job has been submitted with JobID {}\n", on_yarn.unwrap_or_default(), id(status))
}

pub fn finished(status: &JobStatus) -> String {
    let millis = status.ended_at.map_or(0, |end| end.duration_since(status.submitted_at).as_millis());
    format!(
        "Program execution finished\nJob with JobID {} has finished.\nJob Runtime: {millis} ms\n",
        id(status)
    )
}

pub fn cancelled(status: &JobStatus) -> String {
    format!("Cancelled job {}.\n", id(status))
}

pub fn savepoint(path: &str) -> String {
    format!("Savepoint completed. Path: {path}\n")
}

pub fn list(jobs: &[JobStatus], is_wanted: impl Fn(JobState) -> bool) -> String {
    let line = |job: &JobStatus| {
        let time = text::local_time(job.submitted_at, "%d.%m.%Y %H:%M:%S");
        format!("{time} : {} : {} ({})\n", id(job), job.name, job.state)
    };
    let lines: String = jobs.iter().filter(|job| is_wanted(job.state)).map(line).collect();
    let kind = if is_wanted(JobState::Running) { "running" } else { "scheduled" };
    if lines.is_empty() { format!("No {kind} jobs.\n") } else { lines }
}
