//! The data that `assets/timeline.js` draws. Times are milliseconds since the submission.

use std::collections::{BTreeMap, HashSet};

use jiff::Timestamp;
use launcher_history::{Attempt, Outcome};
use launcher_model::between;
use serde::Serialize;

use crate::analysis::Analysis;

#[derive(Serialize)]
struct Timeline<'a> {
    job: &'a str,
    end: f64,
    stages: Vec<&'a str>,
    lanes: Vec<Lane<'a>>,
}

#[derive(Default, Serialize)]
struct Lane<'a> {
    name: String,
    host: Option<&'a str>,
    /// From the request to its readiness, and on to its end.
    life: [f64; 3],
    lost: Option<&'a str>,
    takeovers: Vec<f64>,
    /// Bars in the order of time, none overlapping within a row.
    rows: Vec<Vec<Bar<'a>>>,
}

/// Without names, which would be most of a large page. `Bar` in the script has them.
#[derive(Serialize)]
struct Bar<'a>(f64, f64, usize, u32, u32, u8, u8, u64, [u64; 5], Option<&'a str>);

const HELPER: u8 = 1;
const CRITICAL: u8 = 2;

/// Safe within a `script` element.
pub fn json(analysis: &Analysis<'_>) -> String {
    let (status, profile) = (&analysis.record.status, analysis.profile);
    let at = |time: Timestamp| between(status.submitted_at, time).as_micros().div_ceil(100) as f64 / 10.0;
    let end = at(analysis.now);
    let short = |name: &str| name.strip_prefix(&format!("{}-", status.id)).unwrap_or(name).to_owned();
    let mut lanes: BTreeMap<&str, Lane<'_>> = BTreeMap::new();
    for it in profile.task_managers.values() {
        let gone = it.end.map_or(end, at);
        let life = [at(it.requested), it.ready.map_or(gone, at), gone];
        let (host, lost) = (it.host.as_deref(), it.lost.as_deref());
        lanes.insert(&it.name, Lane { name: short(&it.name), host, life, lost, ..Lane::default() });
    }

    let critical: HashSet<_> = analysis.critical_stages().filter_map(|stage| Some(stage.last?.id)).collect();
    let of_stages = analysis
        .stages
        .iter()
        .flat_map(|stage| stage.attempts.iter().map(|&attempt| (attempt, stage.status.id)));
    let mut attempts: Vec<(&Attempt, _)> = of_stages.collect();
    attempts.sort_by_key(|(attempt, _)| attempt.start);
    for (it, stage) in attempts {
        let (start, usage) = (at(it.start), it.usage);
        let amounts =
            [usage.records_in, usage.bytes_in, usage.records_out, usage.bytes_out, usage.bytes_spilled];
        let flags = u8::from(it.helper) * HELPER + u8::from(critical.contains(&it.id)) * CRITICAL;
        let (outcome, stop) = (code(analysis.outcome(it)), it.end.map_or(end, at).max(start));
        let bar = Bar(
            start,
            stop,
            stage,
            it.task,
            it.attempt,
            outcome,
            flags,
            it.preparing_ms,
            amounts,
            it.input.as_deref(),
        );
        let unknown = || Lane { name: short(&it.task_manager), life: [start, start, end], ..Lane::default() };
        let rows = &mut lanes.entry(&it.task_manager).or_insert_with(unknown).rows;
        match rows.iter_mut().find(|row| row.last().is_none_or(|last| last.1 <= start)) {
            Some(row) => row.push(bar),
            None => rows.push(vec![bar]),
        }
    }

    let mut claims = profile.job_managers.iter().map(|(&epoch, &time)| (epoch, at(time)));
    let takeovers = claims.clone().filter(|&(epoch, _)| epoch > 1).map(|(_, time)| time).collect();
    let life = [0.0, claims.next().map_or(end, |(_, time)| time), end];
    let mut lanes: Vec<_> = lanes.into_values().collect();
    lanes.sort_by(|a, b| a.life[0].total_cmp(&b.life[0]).then(a.name.len().cmp(&b.name.len())));
    lanes.insert(0, Lane { name: "JobManager".to_owned(), life, takeovers, ..Lane::default() });
    let stages = status.stages.iter().map(|stage| stage.name.as_str()).collect();
    let json = serde_json::to_string(&Timeline { job: status.id.as_str(), end, stages, lanes });
    json.expect("text and numbers are valid JSON").replace('<', "\\u003c")
}

/// Its place in the script's `OUTCOMES`.
fn code(outcome: Outcome) -> u8 {
    match outcome {
        Outcome::Succeeded => 0,
        Outcome::Running => 1,
        Outcome::Failed => 2,
        Outcome::Lost => 3,
        Outcome::Stopped => 4,
        Outcome::Unknown => 5,
    }
}
