//! The data from which the scripts show a job's attempts. `assets/job.js` reads it.
//! Times are milliseconds since the submission.

use std::collections::{BTreeMap, HashSet};

use jiff::Timestamp;
use launcher_history::{Attempt, Outcome};
use launcher_model::{Failure, StageId, between};
use serde::{Serialize, Serializer};

use crate::analysis::Analysis;
use crate::findings;
use crate::page::Mode;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Timeline<'a> {
    job: &'a str,
    end: f64,
    stages: Vec<&'a str>,
    stage_starts: Vec<Option<f64>>,
    lanes: Vec<Lane<'a>>,
    failures: &'a [&'a Failure],
    /// An exported page has this in place of the logs.
    logs_command: Option<&'a str>,
}

/// The JobManager and each TaskManager have one lane.
#[derive(Default, Serialize)]
struct Lane<'a> {
    name: String,
    host: Option<&'a str>,
    life: Life,
    /// Why the TaskManager was lost, if it was.
    lost: Option<&'a str>,
    /// When a new JobManager took over.
    takeovers: Vec<f64>,
    /// The bars of a row are in order of time, and do not overlap.
    rows: Vec<Vec<Bar<'a>>>,
}

impl<'a> Lane<'a> {
    /// Puts the bar in the first row that has room. Bars must be added in order of their start.
    fn add(&mut self, bar: Bar<'a>) {
        match self.rows.iter_mut().find(|row| row.last().is_none_or(|last| last.end <= bar.start)) {
            Some(row) => row.push(bar),
            None => self.rows.push(vec![bar]),
        }
    }
}

#[derive(Default)]
struct Life {
    requested: f64,
    ready: f64,
    end: f64,
}

impl Serialize for Life {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        [self.requested, self.ready, self.end].serialize(serializer)
    }
}

/// One attempt, as the timeline draws it.
struct Bar<'a> {
    attempt: &'a Attempt,
    start: f64,
    end: f64,
    stage: StageId,
    outcome: Outcome,
    is_critical: bool,
}

const HELPER_FLAG: u8 = 1;
const CRITICAL_FLAG: u8 = 2;

/// A bar is sent as an array, because field names would be most of a large page. `Bar` in the script has the same order.
impl Serialize for Bar<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Attempt { task, attempt, helper, preparing_ms, usage, input, .. } = self.attempt;
        let outcome = outcome_index(self.outcome);
        let mut flags = 0;
        if *helper {
            flags |= HELPER_FLAG;
        }
        if self.is_critical {
            flags |= CRITICAL_FLAG;
        }
        let amounts = [
            usage.records_in,
            usage.bytes_in,
            usage.records_out,
            usage.bytes_out,
            usage.bytes_spilled,
            usage.peak_memory,
            usage.cpu_micros / 1_000,
        ];
        (self.start, self.end, self.stage, task, attempt, outcome, flags, preparing_ms, amounts, input)
            .serialize(serializer)
    }
}

/// The result has no `<`, so it is safe within a `script` element.
pub fn json(analysis: &Analysis<'_>, mode: Mode<'_>) -> String {
    let status = &analysis.record.status;
    let mut lanes = vec![job_manager_lane(analysis)];
    lanes.extend(task_manager_lanes(analysis));
    let timeline = Timeline {
        job: status.id.as_str(),
        end: offset(analysis, analysis.now),
        stages: status.stages.iter().map(|stage| stage.name.as_str()).collect(),
        stage_starts: analysis.stages.iter().map(|stage| Some(offset(analysis, stage.start?))).collect(),
        lanes,
        failures: &analysis.failures,
        logs_command: match mode {
            Mode::Served => None,
            Mode::Exported { logs_command } => Some(logs_command),
        },
    };
    let json = serde_json::to_string(&timeline).expect("text and numbers are valid JSON");
    json.replace('<', "\\u003c")
}

/// The milliseconds from the submission to `time`, rounded up to a tenth.
fn offset(analysis: &Analysis<'_>, time: Timestamp) -> f64 {
    between(analysis.record.status.submitted_at, time).as_micros().div_ceil(100) as f64 / 10.0
}

fn job_manager_lane<'a>(analysis: &Analysis<'a>) -> Lane<'a> {
    let starts_by_epoch = &analysis.profile.job_managers;
    let first_start = starts_by_epoch.values().next().copied().unwrap_or(analysis.now);
    let successors = starts_by_epoch.iter().filter(|&(&epoch, _)| epoch > 1);
    Lane {
        name: "JobManager".to_owned(),
        life: Life {
            requested: 0.0,
            ready: offset(analysis, first_start),
            end: offset(analysis, analysis.now),
        },
        takeovers: successors.map(|(_, &start)| offset(analysis, start)).collect(),
        ..Lane::default()
    }
}

fn task_manager_lanes<'a>(analysis: &Analysis<'a>) -> Vec<Lane<'a>> {
    let prefix = format!("{}-", analysis.record.status.id);
    let short_name = |name: &str| name.strip_prefix(&prefix).unwrap_or(name).to_owned();
    let mut lanes: BTreeMap<&str, Lane<'_>> = BTreeMap::new();
    for task_manager in analysis.profile.task_managers.values() {
        let end = task_manager.end.unwrap_or(analysis.now);
        let lane = Lane {
            name: short_name(&task_manager.name),
            host: task_manager.host.as_deref(),
            life: Life {
                requested: offset(analysis, task_manager.requested),
                ready: offset(analysis, task_manager.ready.unwrap_or(end)),
                end: offset(analysis, end),
            },
            lost: task_manager.lost.as_deref(),
            ..Lane::default()
        };
        lanes.insert(&task_manager.name, lane);
    }
    for bar in bars(analysis) {
        let name = &bar.attempt.task_manager;
        // If the profile lacks the TaskManager, its lane starts with its first attempt.
        let lane = lanes.entry(name).or_insert_with(|| Lane {
            name: short_name(name),
            life: Life { requested: bar.start, ready: bar.start, end: offset(analysis, analysis.now) },
            ..Lane::default()
        });
        lane.add(bar);
    }
    let mut lanes: Vec<_> = lanes.into_values().collect();
    // Among those requested together, the shorter name comes first, so that number 9 comes before number 10.
    lanes.sort_by(|a, b| a.life.requested.total_cmp(&b.life.requested).then(a.name.len().cmp(&b.name.len())));
    lanes
}

/// Returns a bar for each attempt, in order of their start.
fn bars<'a>(analysis: &Analysis<'a>) -> Vec<Bar<'a>> {
    let mut critical = HashSet::new();
    for stage in analysis.critical_stages() {
        critical.extend(stage.critical_attempt.map(|attempt| attempt.id));
        critical.extend(findings::straggler(analysis, stage).map(|straggler| straggler.attempt.id));
    }
    let mut bars = Vec::new();
    for stage in &analysis.stages {
        for &attempt in &stage.attempts {
            let start = offset(analysis, attempt.start);
            bars.push(Bar {
                attempt,
                start,
                end: offset(analysis, attempt.end.unwrap_or(analysis.now)).max(start),
                stage: stage.status.id,
                outcome: analysis.outcome(attempt),
                is_critical: critical.contains(&attempt.id),
            });
        }
    }
    bars.sort_by_key(|bar| bar.attempt.start);
    bars
}

/// The outcome's index in the script's `OUTCOMES`.
fn outcome_index(outcome: Outcome) -> u8 {
    match outcome {
        Outcome::Succeeded => 0,
        Outcome::Running => 1,
        Outcome::Failed => 2,
        Outcome::Lost => 3,
        Outcome::Stopped => 4,
        Outcome::Unknown => 5,
    }
}
