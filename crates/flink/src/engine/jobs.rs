//! The jobs that a jar's `main` has executed. There is one, unless it runs in application mode.

use indexmap::IndexMap;
use jiff::Timestamp;
use launcher_model::{Record, StageId, limits};

use super::rest::{JobDetails, ObservedJob};
use super::stages::Mirror;
use super::state::FlinkJobState;
use crate::job::FlinkProgress;

/// They are in the order in which they were first seen, and keyed by their ids in Flink.
#[derive(Default)]
pub struct Jobs {
    jobs: IndexMap<String, Job>,
}

#[derive(Default)]
struct Job {
    /// It comes from the REST API, or from the log if it changed after the last call.
    state: Option<FlinkJobState>,
    /// This is the job as the REST API last showed it, until that has shown its end.
    details: Option<JobDetails>,
    /// Whether the record has the job's end, so that Flink need not be asked again.
    is_settled: bool,
    /// Flink has logged that the job needs this many slots.
    logged_slots: u32,
}

impl Jobs {
    pub fn expect(&mut self, id: &str) {
        self.jobs.entry(id.to_owned()).or_default();
    }

    /// Returns each id, and whether that job is settled.
    pub fn known(&self) -> IndexMap<String, bool> {
        self.jobs.iter().map(|(id, job)| (id.clone(), job.is_settled)).collect()
    }

    pub fn mirror(&mut self, record: &mut Record, observed: Vec<ObservedJob>, now: Timestamp) {
        for ObservedJob { id, details, exceptions } in observed {
            let stages = stages_of(record, &id, details.vertices.len());
            let job = self.jobs.entry(id).or_default();
            Mirror { job: &details, stages: &stages, now }.apply(record, job.details.as_ref(), &exceptions);
            // The log may have shown the job's end after this reply was made.
            if !job.state.is_some_and(FlinkJobState::is_terminal) {
                job.state = Some(details.state);
            }
            job.is_settled = details.state.is_terminal();
            job.details = if job.is_settled { None } else { Some(details) };
        }
    }

    /// Flink's JobManager can exit between two polls, so a job's end is also read from its log.
    pub fn scan(&mut self, line: &str) {
        if let Some((id, state)) = ended_job(line) {
            self.jobs.entry(id.to_owned()).or_default().state = Some(state);
        } else if let Some((id, slots)) = required_slots(line) {
            self.jobs.entry(id.to_owned()).or_default().logged_slots = slots;
        }
    }

    /// Returns the state that matters most among the jobs. It is `None` before Flink has a job.
    pub fn state(&self) -> Option<FlinkJobState> {
        let rank = |state: &FlinkJobState| match state {
            FlinkJobState::Finished => 0,
            FlinkJobState::Other | FlinkJobState::Running => 1,
            FlinkJobState::Restarting => 2,
            FlinkJobState::Cancelling | FlinkJobState::Canceled => 3,
            FlinkJobState::Failing | FlinkJobState::Failed => 4,
        };
        self.jobs.values().filter_map(|job| job.state).max_by_key(rank)
    }

    pub fn running(&self) -> impl Iterator<Item = (&str, &JobDetails)> {
        self.jobs.iter().filter_map(|(id, job)| Some((id.as_str(), job.details.as_ref()?)))
    }

    pub fn latest(&self) -> Option<&str> {
        self.jobs.last().map(|(id, _)| id.as_str())
    }

    /// Returns how many slots the running jobs can use.
    pub fn slots(&self) -> u32 {
        let slots = |job: &Job| match &job.details {
            Some(details) if details.is_batch() => details.slots(),
            // Before Flink 1.20, only the log tells of a stream's slot sharing groups.
            Some(details) => details.slots().max(job.logged_slots),
            None => 0,
        };
        self.jobs.values().map(slots).fold(0, u32::saturating_add)
    }
}

/// Returns a stage for each of a job's vertices, as far as the record has room. New vertices get the next ids.
fn stages_of(record: &mut Record, job: &str, vertices: usize) -> Vec<StageId> {
    let mark: String = job.chars().take(8).collect();
    let mut stages = Vec::new();
    FlinkProgress::update(record, |progress| {
        let owners = &mut progress.stage_jobs;
        stages.extend((0..owners.len()).filter(|&stage| owners[stage] == mark));
        while stages.len() < vertices && owners.len() < limits::STAGES {
            stages.push(owners.len());
            owners.push(mark.clone());
        }
    });
    stages
}

fn ended_job(line: &str) -> Option<(&str, FlinkJobState)> {
    let (start, rest) = line.split_once(" reached terminal state ")?;
    let (_, id) = start.rsplit_once("Job ")?;
    let state = FlinkJobState::from_name(rest.split('.').next()?);
    (crate::job::is_flink_id(id) && state.is_terminal()).then_some((id, state))
}

fn required_slots(line: &str) -> Option<(&str, u32)> {
    let (_, rest) = line.split_once("Received resource requirements from job ")?;
    let (id, requirements) = rest.split_once(':')?;
    let counts = requirements.split("numberOfRequiredSlots=").skip(1);
    let slots = counts.filter_map(|rest| rest.split('}').next()?.parse().ok()).fold(0, u32::saturating_add);
    crate::job::is_flink_id(id).then_some((id, slots))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_failed_job_outweighs_those_that_have_finished() {
        let mut jobs = Jobs::default();
        let mut end = |digit: &str, state: &str| {
            jobs.scan(&format!(
                "INFO Dispatcher [] - Job {} reached terminal state {state}.",
                digit.repeat(32)
            ));
            jobs.state()
        };
        assert_eq!(end("not an id", "FAILED"), None);
        assert_eq!(end("a", "FINISHED"), Some(FlinkJobState::Finished));
        assert_eq!(end("b", "FAILED"), Some(FlinkJobState::Failed));
        assert_eq!(end("c", "FINISHED"), Some(FlinkJobState::Failed));
    }
}
