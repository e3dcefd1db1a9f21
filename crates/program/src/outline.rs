//! A job's outline, by which a TaskManager checks that the program builds the same job there as on the client.
//!
//! It leaves out task counts, which may differ.

use launcher_model::text;
use launcher_protocol::Request;
use serde_json::Value;

/// Returns a line for each stage, one for the counters, and then the program's own details.
pub fn outline(request: &Request, is_one_build: bool) -> Vec<String> {
    let mut lines = Vec::new();
    if let Some(stages) = request.job["stages"].as_object() {
        lines.extend(stages.iter().map(|(name, stage)| stage_line(name, stage)));
    }
    lines.push(format!("the counters [{}]", request.counters.join(", ")));
    lines.extend(request.details.iter().cloned());
    if let Some(digest) = &request.build_digest
        && is_one_build
    {
        lines.push(format!("the closures [{digest}]"));
    }
    lines
}

fn stage_line(name: &str, stage: &Value) -> String {
    let mut parts = Vec::new();
    if let Some(parents) = stage["from"].as_object() {
        parts.extend(parents.keys().map(|parent| format!("from {parent}")));
    }
    if let Some(steps) = stage["steps"].as_array() {
        parts.extend(steps.iter().filter_map(Value::as_str).map(str::to_owned));
    }
    let paths = [&stage["read"], &stage["read"]["path"], &stage["write"], &stage["write"]["path"]];
    parts.extend(paths.into_iter().filter_map(Value::as_str).map(|path| portable_part(path).to_owned()));
    format!("stage {name} ({})", parts.join(", "))
}

/// Only the last name of an absolute path counts, because working directories and homes differ between machines.
fn portable_part(path: &str) -> &str {
    if !path.starts_with('/') {
        return path;
    }
    path.rsplit('/').find(|name| !name.is_empty()).unwrap_or(path)
}

/// Returns the first two lines that differ, cut so that the difference shows.
///
/// Lines that only one side has do not count.
pub fn first_difference(ours: &[String], theirs: &[String]) -> Option<[String; 2]> {
    const SHOWN_BYTES: usize = 400;
    let (ours, theirs) = ours.iter().zip(theirs).find(|(ours, theirs)| ours != theirs)?;
    let common = ours.bytes().zip(theirs.bytes()).take_while(|(ours, theirs)| ours == theirs).count();
    Some([ours, theirs].map(|line| text::tail(&text::head(line, common + SHOWN_BYTES / 2), SHOWN_BYTES)))
}
