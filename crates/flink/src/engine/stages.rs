//! Flink's vertices as the record's stages, and its exceptions as failures.

use jiff::Timestamp;
use launcher_model::{Event, Failure, Record, StageKind, StageState, StageStatus, TaskCounts, limits, text};

use super::rest::{Exception, JobDetails, Vertex};
use crate::job::FlinkProgress;

/// `before` is what the last call got.
pub fn mirror(
    record: &mut Record,
    job: &JobDetails,
    before: Option<&JobDetails>,
    exceptions: &[Exception],
    now: Timestamp,
) {
    record.set_running(now);
    // A `main` that fails shows as a job without vertices, under a name of Flink's.
    if !job.vertices.is_empty() {
        record.status.name = name(&job.name);
    }
    add_stages(record, job, now);
    for (id, vertex) in job.vertices.iter().enumerate().take(limits::STAGES) {
        let stage = &mut record.status.stages[id];
        let running = vertex.count(&["INITIALIZING", "RUNNING"]);
        stage.tasks = TaskCounts {
            total: vertex.total(),
            running,
            finished: vertex.count(&["FINISHED"]),
            ..stage.tasks
        };
        let (old, attempt) = (stage.state, stage.attempt);
        let has_run = matches!(old, StageState::Running | StageState::Finished);
        // A restart can fit between two looks.
        let earlier_start =
            before.and_then(|job| job.vertices.get(id)).map_or(-1, |vertex| vertex.start_time);
        let has_restarted = has_run && earlier_start > 0 && vertex.start_time > earlier_start;
        let state = state_of(vertex, job, old);
        if has_restarted {
            record.set_stage(id, StageState::Resubmitting, attempt, now);
        }
        let starts_again =
            (has_restarted || old == StageState::Resubmitting) && state != StageState::Resubmitting;
        record.set_stage(id, state, attempt + u32::from(starts_again && state != StageState::Canceled), now);
    }
    let known_until = FlinkProgress::of(record).exceptions_until;
    for exception in exceptions.iter().rev().filter(|exception| exception.timestamp > known_until) {
        FlinkProgress::update(record, |progress| progress.exceptions_until = exception.timestamp);
        add_failure(record, job, exception, now);
    }
}

/// For a success whose last state was not seen.
pub fn finish(record: &mut Record, now: Timestamp) {
    for id in 0..record.status.stages.len() {
        let stage = &mut record.status.stages[id];
        stage.tasks.finished = stage.tasks.total;
        let attempt = stage.attempt;
        record.set_stage(id, StageState::Finished, attempt, now);
    }
}

fn name(flink_s: &str) -> String {
    text::head(&text::printable(flink_s).replace(['\n', '\t'], " "), limits::NAME_CHARS)
}

/// A batch's graph can grow as it runs.
fn add_stages(record: &mut Record, job: &JobDetails, now: Timestamp) {
    let vertices = &job.vertices[..job.vertices.len().min(limits::STAGES)];
    let mut links: usize = record.status.stages.iter().map(|stage| stage.parents.len()).sum();
    for (id, vertex) in vertices.iter().enumerate().skip(record.status.stages.len()) {
        let node = job.plan["nodes"].as_array().into_iter().flatten().find(|node| node["id"] == vertex.id);
        let inputs = node.and_then(|node| node["inputs"].as_array()).into_iter().flatten();
        let parents =
            inputs.filter_map(|input| vertices[..id].iter().position(|other| input["id"] == other.id));
        let mut parents: Vec<_> = parents.take(limits::STAGE_LINKS.saturating_sub(links)).collect();
        parents.sort_unstable();
        parents.dedup();
        links += parents.len();
        parents.iter().for_each(|&parent| record.status.stages[parent].kind = StageKind::ShuffleMap);
        let (name, state) = (name(&vertex.name), StageState::Waiting);
        record.events.push(now, Event::Stage { stage: name.clone(), state, attempt: 0 });
        let tasks = TaskCounts::default();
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
}

fn state_of(vertex: &Vertex, job: &JobDetails, old: StageState) -> StageState {
    let is_ending = ["FAILING", "FAILED", "CANCELLING", "CANCELED"].contains(&job.state.as_str());
    match vertex.status.as_str() {
        "FINISHED" => StageState::Finished,
        "FAILED" if is_ending => StageState::Failed,
        _ if is_ending => StageState::Canceled,
        "RUNNING" | "INITIALIZING" => StageState::Running,
        // Between two of a batch's tasks, Flink calls their vertex by the state of the next.
        _ if vertex.count(&["FINISHED"]) > 0 && old != StageState::Finished => StageState::Running,
        _ if old == StageState::Waiting => old,
        _ => StageState::Resubmitting,
    }
}

/// Completes "task 0 of stage a …".
pub fn cause_of_failure(root_cause: &str) -> String {
    format!("threw {root_cause}")
}

fn add_failure(record: &mut Record, job: &JobDetails, exception: &Exception, now: Timestamp) {
    // Such as `Map -> Sink (2/4) - execution #1`.
    let (vertex, rest) = exception.task_name().and_then(|name| name.rsplit_once(" (")).unwrap_or(("job", ""));
    let number = |text: Option<&str>| text.and_then(|text| text.parse::<u32>().ok());
    let id = job.vertices.iter().position(|known| known.name == vertex);
    id.and_then(|id| record.status.stages.get_mut(id)).into_iter().for_each(|stage| stage.tasks.failed += 1);
    let failure = Failure {
        stage: name(vertex),
        task: number(rest.split('/').next()).unwrap_or(1).saturating_sub(1),
        attempt: number(rest.rsplit('#').next()).unwrap_or(0),
        input: None,
        exit_code: None,
        stdout: String::new(),
        cause: cause_of_failure(&exception.root_cause()),
        stderr: text::head(exception.root_trace(), limits::KEPT_STDERR_BYTES),
    };
    record.add_failure(failure, now);
}
