//! What must be the same in a job on the client and on a TaskManager. Task counts may differ.

use launcher_model::text;
use launcher_protocol::Request;
use serde_json::Value;

/// A line for each stage, one for the counters, and then the program's own details.
pub fn outline(request: &Request, is_one_build: bool) -> Vec<String> {
    let stage = |(name, stage): (&String, &Value)| {
        let steps = stage["steps"].as_array().into_iter().flatten().filter_map(Value::as_str);
        let parents =
            stage["from"].as_object().into_iter().flatten().map(|(parent, _)| format!("from {parent}"));
        let paths = [&stage["read"], &stage["read"]["path"], &stage["write"], &stage["write"]["path"]];
        let paths = paths.into_iter().filter_map(Value::as_str).map(portable_part);
        format!(
            "stage {name} ({})",
            parents.chain(steps.chain(paths).map(str::to_owned)).collect::<Vec<_>>().join(", ")
        )
    };
    let stages = request.job["stages"].as_object().into_iter().flatten().map(stage);
    let mut lines: Vec<_> = stages.collect();
    lines.push(format!("the counters [{}]", request.counters.join(", ")));
    lines.extend(request.details.iter().cloned());
    if let Some(digest) = &request.build_digest
        && is_one_build
    {
        lines.push(format!("the closures [{digest}]"));
    }
    lines
}

/// An absolute path may start from a working directory or a home, which differ between machines.
fn portable_part(path: &str) -> &str {
    path.rsplit('/').find(|name| !name.is_empty()).filter(|_| path.starts_with('/')).unwrap_or(path)
}

/// Both lines, cut so that what differs shows. Lines that only one side has do not count.
pub fn first_difference(ours: &[String], theirs: &[String]) -> Option<[String; 2]> {
    const SHOWN_BYTES: usize = 400;
    let (ours, theirs) = ours.iter().zip(theirs).find(|(ours, theirs)| ours != theirs)?;
    let common = ours.bytes().zip(theirs.bytes()).take_while(|(ours, theirs)| ours == theirs).count();
    Some([ours, theirs].map(|line| text::tail(&text::head(line, common + SHOWN_BYTES / 2), SHOWN_BYTES)))
}
