//! A job's failures, grouped by their cause.

use indexmap::IndexMap;
use launcher_model::text::last_words;
use launcher_model::{Failure, text};
use maud::{Markup, html};

use crate::analysis::Analysis;

/// Any further groups are folded into one line.
const LISTED_GROUPS: usize = 6;
const SUMMARY_BYTES: usize = 160;

/// What failures have in common if they have the same cause.
#[derive(PartialEq, Eq, Hash)]
struct Cause<'a> {
    stage: &'a str,
    exit_code: Option<i32>,
    words: Vec<&'a str>,
}

impl<'a> Cause<'a> {
    /// Leaves out the words that differ from task to task: numbers, paths, quoted values and the input's name.
    fn of(failure: &'a Failure) -> Self {
        let is_particular = |word: &str| {
            word.contains(|c: char| c.is_numeric() || "/'\"`".contains(c))
                || failure.input.as_deref() == Some(word.trim_matches(|c: char| !c.is_alphanumeric()))
        };
        let words = failure.cause.split_whitespace().chain(last_words(&failure.stderr).split_whitespace());
        Self {
            stage: &failure.stage,
            exit_code: failure.exit_code,
            words: words.filter(|word| !is_particular(word)).collect(),
        }
    }
}

struct Group<'a> {
    /// The oldest comes first.
    failures: Vec<&'a Failure>,
    /// The failure that ended the job, if it is one of these.
    fatal: Option<&'a Failure>,
}

/// The group that ended the job comes first, and the others in the order of their first failure.
fn group<'a>(failures: &[&'a Failure], fatal: Option<&'a Failure>) -> Vec<Group<'a>> {
    let mut by_cause: IndexMap<Cause<'_>, Vec<&Failure>> = IndexMap::new();
    for &failure in failures {
        by_cause.entry(Cause::of(failure)).or_default().push(failure);
    }
    let mut groups = Vec::new();
    for failures in by_cause.into_values() {
        let fatal = fatal.filter(|fatal| failures.iter().any(|failure| failure.is_same_as(fatal)));
        groups.push(Group { failures, fatal });
    }
    groups.sort_by_key(|group| group.fatal.is_none());
    groups
}

/// With `has_tasks`, a task's name opens its dialog. Another engine's tasks have none.
pub fn render(analysis: &Analysis<'_>, has_tasks: bool) -> Markup {
    let record = analysis.record;
    let groups = group(&analysis.failures, record.fatal_failure());
    let (listed, folded) = groups.split_at(groups.len().min(LISTED_GROUPS));
    let kept = analysis.failures.len();
    let total: usize = record.status.stages.iter().map(|stage| stage.tasks.failed as usize).sum();
    // A finished job has made its failures good.
    let opens_first = record.status.state != launcher_model::JobState::Finished;
    html! {
        @if !groups.is_empty() {
            section .card {
                h2 {
                    "Failures"
                    span .muted {
                        (text::count(total.max(kept), "attempt")) ", by cause"
                        @if total > kept { "; " (kept) " of them are kept" }
                    }
                }
                @for (index, group) in listed.iter().enumerate() {
                    (render_group(group, index == 0 && opens_first, analysis, has_tasks))
                }
                @if !folded.is_empty() {
                    details #other-causes .failure {
                        summary { (text::count(folded.len(), "more cause")) }
                        @for group in folded { (render_group(group, false, analysis, has_tasks)) }
                    }
                }
            }
        }
    }
}

fn render_group(group: &Group<'_>, is_open: bool, analysis: &Analysis<'_>, has_tasks: bool) -> Markup {
    let first = group.failures[0];
    // The example stays the same while the job runs, since someone may be reading it.
    let example = group.fatal.unwrap_or(first);
    let latest_by_task: IndexMap<_, _> =
        group.failures.iter().map(|&failure| (failure.task, failure)).collect();
    let error = text::head(last_words(&example.stderr), SUMMARY_BYTES);
    let name = |failure: &Failure, label: String| {
        let stage = analysis.stages.iter().position(|stage| stage.status.name == failure.stage);
        html! {
            @if let Some(stage) = stage && has_tasks {
                button .link data-stage=(stage) data-task=(failure.task) data-attempt=(failure.attempt) { (label) }
            } @else { span { (label) } }
        }
    };
    html! {
        details .failure data-key={ (first.stage) " " (first.task) " " (first.attempt) } open[is_open] {
            summary {
                b { (first.stage) } ": "
                (text::count(latest_by_task.len(), "task")) ", " (text::count(group.failures.len(), "attempt"))
                " · " (example.cause)
                @if !error.is_empty() { " · " code { (error) } }
            }
            p {
                (name(example, format!("Task {}, attempt {}", example.task, example.attempt)))
                @if group.fatal.is_some() { ", which ended the job" }
            }
            (render_example(example, !has_tasks))
            @if latest_by_task.len() > 1 {
                p .muted { "All tasks with this cause" }
                div .names { @for failure in latest_by_task.values() { (name(failure, failure.task.to_string())) } }
            }
        }
    }
}

/// Another engine's failure is a stack trace, which has the error at its start.
fn render_example(failure: &Failure, is_stack_trace: bool) -> Markup {
    let output_box = |label: &str, text: &str| {
        html! { div .output.from-start[is_stack_trace] tabindex="0" role="group" aria-label=(label) { pre { (text) } } }
    };
    html! {
        @if let Some(inputs) = &failure.inputs {
            p .muted {
                "Its " (text::count(inputs.count as usize, "input"))
                @if inputs.names.len() < inputs.count as usize { "; the first " (inputs.names.len()) " are kept" }
            }
            div .names tabindex="0" { @for name in &inputs.names { code { (name) } } }
        } @else if let Some(input) = &failure.input {
            p { span .muted { "Input " } code { (input) } }
        }
        @if failure.stderr.is_empty() { p .muted { "It wrote nothing to stderr." } }
        @else { (output_box("Its error", &failure.stderr)) }
        @if !failure.stdout.is_empty() {
            p .muted { "The end of its stdout" }
            (output_box("The end of its stdout", &failure.stdout))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn failure(input: &str, exit_code: i32, stderr: &str) -> Failure {
        Failure {
            stage: "a".to_owned(),
            task: 0,
            attempt: 0,
            input: Some(input.to_owned()),
            inputs: None,
            exit_code: Some(exit_code),
            cause: format!("exited with code {exit_code}"),
            stderr: stderr.to_owned(),
            stdout: String::new(),
        }
    }

    #[test]
    fn failures_that_differ_only_in_their_particulars_share_a_group_and_the_fatal_one_comes_first() {
        let mut failures = [
            failure("eu", 1, "reading\nValueError: row 17 of eu: bad value 'x'\n"),
            failure("us", 1, "ValueError: row 4 of us: bad value 'y'\n    at parse (line 3)\n"),
            failure("us", 2, "ValueError: row 4 of us: bad value 'y'\n"),
            failure("eu", 1, "TimeoutError: no answer\n\nNode.js v22.1.0\n"),
            failure("eu", 1, "TypeError: no function\n\nNode.js v22.1.0\n"),
        ];
        for (failure, task) in failures.iter_mut().zip(0..) {
            failure.task = task;
        }
        let groups = group(&failures.each_ref(), Some(&failures[3]));
        let sizes: Vec<_> =
            groups.iter().map(|group| (group.failures.len(), group.fatal.is_some())).collect();
        assert_eq!(sizes, [(1, true), (2, false), (1, false), (1, false)]);
    }
}
