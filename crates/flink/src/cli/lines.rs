//! The lines that Flink's client prints. Scripts parse them, so they must match to the letter.

use launcher_model::{JobState, JobStatus, text};

use crate::job::FlinkStatus;

const SECTIONS: [(&str, &[JobState]); 3] = [
    ("------------------ Running/Restarting Jobs -------------------", &[JobState::Running]),
    ("----------------------- Scheduled Jobs -----------------------", &[JobState::Created]),
    (
        "---------------------- Terminated Jobs -----------------------",
        &[JobState::Finished, JobState::Failed, JobState::Canceled],
    ),
];

/// What Flink's client says before it submits a job to YARN. It is empty for a job on another target.
pub(crate) fn on_yarn(status: &JobStatus) -> String {
    match &status.application_id {
        Some(id) => format!(
            "Submitted application {id}\nIt ends with its job, or with: yarn application -kill {id}\n"
        ),
        None => String::new(),
    }
}

/// A detached `run` prints this for any job.
pub fn submitted(id: &str) -> String {
    format!("Job has been submitted with JobID {id}\n")
}

pub(crate) fn finished(status: &JobStatus, id: &str) -> String {
    let millis = status.ended_at.map_or(0, |end| end.duration_since(status.submitted_at).as_millis());
    format!("Program execution finished\nJob with JobID {id} has finished.\nJob Runtime: {millis} ms\n")
}

pub(crate) fn cancelled(id: &str) -> String {
    format!("Cancelled job {id}.\n")
}

pub fn savepoint(path: &str) -> String {
    format!("Savepoint completed. Path: {path}\n")
}

/// Lists jobs of any engine. A Flink job is shown under its id in Flink.
pub fn list(jobs: &[JobStatus], is_wanted: impl Fn(JobState) -> bool) -> String {
    let mut text = String::new();
    for (heading, states) in SECTIONS {
        let mut lines = String::new();
        for job in jobs.iter().filter(|job| states.contains(&job.state) && is_wanted(job.state)) {
            let time = text::local_time(job.submitted_at, "%d.%m.%Y %H:%M:%S");
            let id = FlinkStatus::of(job).map_or_else(|| job.id.to_string(), |flink| flink.job_id);
            lines += &format!("{time} : {id} : {} ({})\n", job.name, job.state);
        }
        if !lines.is_empty() {
            text += &format!("{heading}\n{lines}{}\n", "-".repeat(62));
        }
    }
    if text.is_empty() {
        let kind = if is_wanted(JobState::Running) { "running" } else { "scheduled" };
        return format!("No {kind} jobs.\n");
    }
    text
}
