//! Mirrors Flink's vertices into the record as stages, and its exceptions as failures.

use jiff::Timestamp;
use launcher_model::{
    Event, Failure, Record, StageId, StageKind, StageState, StageStatus, TaskCounts, limits, text,
};
use serde_json::Value;

use super::rest::{Exception, JobDetails, Vertex};
use crate::job::FlinkProgress;

/// One of Flink's jobs, as a poll has shown it.
pub struct Mirror<'a> {
    pub job: &'a JobDetails,
    /// There is one for each vertex, up to the record's limit.
    pub stages: &'a [StageId],
    pub now: Timestamp,
}

impl Mirror<'_> {
    /// `before` is the job as the previous poll showed it.
    pub fn apply(&self, record: &mut Record, before: Option<&JobDetails>, exceptions: &[Exception]) {
        record.set_running(self.now);
        // A `main` that fails shows as a job without vertices, under a name of Flink's.
        if !self.job.vertices.is_empty() {
            record.status.name = display_name(&self.job.name);
        }
        for (index, (vertex, &id)) in self.job.vertices.iter().zip(self.stages).enumerate() {
            if id == record.status.stages.len() {
                self.add_stage(record, index);
            }
            let earlier = before.and_then(|job| job.vertices.get(index));
            mirror_vertex(record, id, self.job, vertex, earlier, self.now);
        }
        let known_until = FlinkProgress::of(record).exceptions_until;
        for exception in exceptions.iter().rev().filter(|exception| exception.timestamp > known_until) {
            FlinkProgress::update(record, |progress| progress.exceptions_until = exception.timestamp);
            self.add_failure(record, exception);
        }
    }

    /// A batch job's graph can grow as it runs.
    fn add_stage(&self, record: &mut Record, index: usize) {
        let vertex = &self.job.vertices[index];
        let links: usize = record.status.stages.iter().map(|stage| stage.parents.len()).sum();
        let parents = input_ids(self.job, vertex)
            .filter_map(|input| self.job.vertices[..index].iter().position(|other| *input == other.id))
            .map(|position| self.stages[position]);
        let mut parents: Vec<_> = parents.take(limits::STAGE_LINKS.saturating_sub(links)).collect();
        parents.sort_unstable();
        parents.dedup();
        for &parent in &parents {
            record.status.stages[parent].kind = StageKind::ShuffleMap;
        }
        let name = display_name(&vertex.name);
        let state = StageState::Waiting;
        record.events.push(self.now, Event::Stage { stage: name.clone(), state, attempt: 0 });
        let tasks = TaskCounts::default();
        let id = self.stages[index];
        record.status.stages.push(StageStatus {
            id,
            name,
            kind: StageKind::Result,
            parents,
            state,
            attempt: 0,
            tasks,
        });
    }

    fn add_failure(&self, record: &mut Record, exception: &Exception) {
        // A task's name looks like `Map -> Sink (2/4) - execution #1`.
        let (vertex, rest) =
            exception.task_name().and_then(|name| name.rsplit_once(" (")).unwrap_or(("job", ""));
        let number = |text: Option<&str>| text.and_then(|text| text.parse::<u32>().ok());
        if let Some(index) = self.job.vertices.iter().position(|known| known.name == vertex)
            && let Some(&id) = self.stages.get(index)
        {
            record.status.stages[id].tasks.failed += 1;
        }
        let failure = Failure {
            stage: display_name(vertex),
            task: number(rest.split('/').next()).unwrap_or(1).saturating_sub(1),
            attempt: number(rest.rsplit('#').next()).unwrap_or(0),
            input: None,
            inputs: None,
            exit_code: None,
            stdout: String::new(),
            cause: cause_of_failure(&exception.root_cause()),
            stderr: text::head(exception.root_trace(), limits::KEPT_STDERR_BYTES),
        };
        record.add_failure(failure, self.now);
    }
}

fn mirror_vertex(
    record: &mut Record,
    id: StageId,
    job: &JobDetails,
    vertex: &Vertex,
    earlier: Option<&Vertex>,
    now: Timestamp,
) {
    let stage = &mut record.status.stages[id];
    stage.tasks.total = vertex.total();
    stage.tasks.running = vertex.count(&["INITIALIZING", "RUNNING"]);
    stage.tasks.finished = vertex.count(&["FINISHED"]);
    let old = stage.state;
    let mut attempt = stage.attempt;

    // A whole restart can happen between two polls, and then only the later start time shows it.
    let has_run = matches!(old, StageState::Running | StageState::Finished);
    let has_restarted = has_run
        && earlier.is_some_and(|earlier| earlier.start_time > 0 && vertex.start_time > earlier.start_time);
    if has_restarted {
        record.set_stage(id, StageState::Resubmitting, attempt, now);
    }
    let state = state_of(vertex, job, old);
    let was_resubmitting = has_restarted || old == StageState::Resubmitting;
    if was_resubmitting && !matches!(state, StageState::Resubmitting | StageState::Canceled) {
        attempt += 1;
    }
    record.set_stage(id, state, attempt, now);
}

/// Marks every stage as finished, since Flink may have exited before a poll saw the job's success.
pub fn finish(record: &mut Record, now: Timestamp) {
    for id in 0..record.status.stages.len() {
        let stage = &mut record.status.stages[id];
        stage.tasks.finished = stage.tasks.total;
        let attempt = stage.attempt;
        record.set_stage(id, StageState::Finished, attempt, now);
    }
}

fn display_name(name: &str) -> String {
    text::head(&text::printable(name).replace(['\n', '\t'], " "), limits::NAME_CHARS)
}

/// Returns the ids of the vertices that `vertex` reads from, as the job's plan lists them.
fn input_ids<'a>(job: &'a JobDetails, vertex: &Vertex) -> impl Iterator<Item = &'a Value> {
    let node = elements(&job.plan["nodes"]).iter().find(|node| node["id"] == vertex.id);
    let inputs = node.map(|node| elements(&node["inputs"])).unwrap_or_default();
    inputs.iter().map(|input| &input["id"])
}

fn elements(array: &Value) -> &[Value] {
    array.as_array().map(Vec::as_slice).unwrap_or_default()
}

fn state_of(vertex: &Vertex, job: &JobDetails, old: StageState) -> StageState {
    let is_ending = job.state.is_failing_or_failed() || job.state.is_cancelling_or_canceled();
    match vertex.status.as_str() {
        "FINISHED" => StageState::Finished,
        "FAILED" if is_ending => StageState::Failed,
        _ if is_ending => StageState::Canceled,
        "RUNNING" | "INITIALIZING" => StageState::Running,
        // Between two tasks of a batch job, Flink gives their vertex the state of the task that has yet to start.
        _ if vertex.count(&["FINISHED"]) > 0 && old != StageState::Finished => StageState::Running,
        _ if old == StageState::Waiting => old,
        _ => StageState::Resubmitting,
    }
}

/// The result completes the sentence "task 0 of stage a …".
pub fn cause_of_failure(root_cause: &str) -> String {
    format!("threw {root_cause}")
}
