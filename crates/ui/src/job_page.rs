//! Renders the page of one job: its summary, stages, timeline, failures, counters and configuration.

use jiff::Timestamp;
use launcher_model::{EngineReport, Failure, JobState, ShownOption, TaskCounts, text};
use maud::{Markup, PreEscaped, html};

use crate::analysis::{Analysis, Leg, Step};
use crate::page::{self, Mode, prose};
use crate::{View, findings, graph, spread, timeline};

/// This many of the newest failures are shown expanded, and the others are collapsed.
const OPEN_FAILURES: usize = 1;
const STAGES_IN_LEGEND: usize = 8;

pub fn render(view: &View, mode: Mode, now: Timestamp) -> String {
    let analysis = &Analysis::new(&view.record, &view.profile, now);
    let status = &view.record.status;
    let engine = view.engine.as_ref();
    let has_failed = status.state == JobState::Failed;
    let content = html! {
        header #summary data-part { (summary(analysis, engine, mode)) }
        (page::remarks(&view.remarks))
        div #fatal-failures data-part { @if has_failed { (failures(analysis, engine)) } }
        div #why data-part { (time_breakdown(analysis)) }
        section .card { h2 { "Stages" } div #graph .wide data-part { (graph::render(analysis)) } }
        section .card {
            h2 { "Timeline" span .muted { "Drag to zoom" } button #reset hidden { "Show all" } }
            div #timeline { canvas role="img" aria-label="The attempts on each TaskManager over time" {} }
            div #tooltip hidden {}
            div #legend data-part { (legend(analysis, engine)) }
            p #selection hidden {}
            script #timeline-data type="application/json" data-part { (PreEscaped(timeline::json(analysis))) }
        }
        section .card { h2 { "Tasks" } div #spread .wide data-part { (spread::render(analysis)) } }
        div #failures data-part { @if !has_failed { (failures(analysis, engine)) } }
        div #counters data-part { (counters(analysis)) }
        div #config data-part { (config(&view.record.config)) }
    };
    page::document(&format!("{} · {}", status.id, status.state), mode, !status.state.has_ended(), content)
}

fn summary(analysis: &Analysis<'_>, engine: Option<&EngineReport>, mode: Mode) -> Markup {
    let status = &analysis.record.status;
    let sum = |count: fn(&TaskCounts) -> u32| {
        text::number(status.stages.iter().map(|stage| u64::from(count(&stage.tasks))).sum())
    };
    let mut facts = vec![
        ("Id", status.id.to_string()),
        ("Target", status.target.clone()),
        ("Submitted", page::time(status.submitted_at)),
        ("Duration", text::duration(analysis.total())),
        ("Tasks", format!("{} of {}", sum(|tasks| tasks.finished), sum(|tasks| tasks.total))),
    ];
    if status.skipped_items() > 0 {
        facts.push(("Skipped items", sum(|tasks| tasks.skipped)));
    }
    if let Some(id) = &status.application_id {
        facts.push(("Application", id.clone()));
    }
    let engine_label;
    if let Some(engine) = engine {
        engine_label = format!("{}'s job", engine.engine);
        facts.push((&engine_label, engine.job_id.clone()));
    }
    if mode == Mode::Exported && !status.state.has_ended() {
        facts.push(("As of", page::time(analysis.now)));
    }
    html! {
        h1 { (status.name) " " (page::badge(status.state)) }
        dl { @for (name, value) in facts { div { dt { (name) } dd { (value) } } } }
        @if let Some(engine) = engine && mode == Mode::Served && !status.state.has_ended() {
            p { a href={ (status.id) "/engine" } target="_blank" rel="noopener" { "Open " (engine.engine) "'s own page" } }
        }
        @if let Some(reason) = &status.reason { p .callout data-state=(status.state) { (prose(&page::sentence(reason))) } }
    }
}

fn time_breakdown(analysis: &Analysis<'_>) -> Markup {
    let findings = findings::all(analysis);
    let total = analysis.total().as_secs_f64();
    html! {
        @if !findings.is_empty() {
            section .card {
                h2 { "Where the time went" }
                @if !analysis.critical_path.is_empty() {
                    ol .path aria-label="The critical path" {
                        @for &Leg { step, time } in &analysis.critical_path {
                            @let (name, colour) = match step {
                                Step::StartUp => ("start-up", String::new()),
                                Step::Stage(id) => (analysis.stages[id].status.name.as_str(), page::stage_colour(id)),
                                Step::Ending => ("ending", String::new()),
                            };
                            @let share = time.as_secs_f64() / total.max(f64::MIN_POSITIVE);
                            li style={ "flex-grow: " (format!("{:.1}", share * 1e3)) "; " (colour) } title={ (name) ": " (text::duration(time)) } {
                                span .narrow[share < 0.06] { b { (name) } " " (text::duration(time)) }
                            }
                        }
                    }
                }
                dl .findings { @for finding in &findings { dt { (finding.kind) } dd { (prose(&finding.text)) } } }
            }
        }
    }
}

fn legend(analysis: &Analysis<'_>, engine: Option<&EngineReport>) -> Markup {
    let known: usize = analysis.stages.iter().map(|stage| stage.finished.len()).sum();
    let finished: usize = analysis.stages.iter().map(|stage| stage.status.tasks.finished as usize).sum();
    let record = analysis.record;
    html! {
        ul .legend {
            @for stage in analysis.stages.iter().filter(|stage| !stage.attempts.is_empty()).take(STAGES_IN_LEGEND) {
                li { i .dot style=(page::stage_colour(stage.status.id)) {} (stage.status.name) }
            }
            li .apart { i .swatch.starting {} "starting" }
            li { i .swatch.preparing {} "setup or fetch" }
            li { i .swatch.failed {} "failed" }
            li { i .swatch.stopped {} "lost or stopped" }
            li { i .swatch.critical {} "held up the job" }
        }
        @if let Some(engine) = engine {
            p .remark { (engine.engine) " schedules this job's tasks, and its own page shows them." }
        } @else if known < finished && (record.has_ended() || known < finished / 2) {
            p .remark {
                "This shows " (text::number(known as u64)) " of the " (text::number(finished as u64)) " finished tasks. "
                @if record.history.is_none() && known < launcher_model::limits::SHOWN_ATTEMPTS / 2 {
                    "With " code { "history.dir" } " a job keeps them all."
                }
            }
        }
    }
}

fn failures(analysis: &Analysis<'_>, engine: Option<&EngineReport>) -> Markup {
    let status = &analysis.record.status;
    // The record keeps only the latest failures, and the trace may have earlier ones.
    let older = analysis.profile.failures.iter().filter(|failure| !status.failures.contains(failure));
    let failures: Vec<_> = older.chain(&status.failures).collect();
    let total: usize = status.stages.iter().map(|stage| stage.tasks.failed as usize).sum();
    html! {
        @if !failures.is_empty() {
            section .card {
                h2 {
                    "Failures"
                    span .muted { @if total > failures.len() { (failures.len()) " of " (total) " are kept; " } "newest first" }
                }
                @for (age, (index, failure)) in failures.iter().enumerate().rev().enumerate() {
                    (failure_details(failure, index, age < OPEN_FAILURES, analysis, engine))
                }
            }
        }
    }
}

fn failure_details(
    failure: &Failure,
    index: usize,
    is_open: bool,
    analysis: &Analysis<'_>,
    engine: Option<&EngineReport>,
) -> Markup {
    let Failure { stage, task, attempt, input, cause, stderr, stdout, .. } = failure;
    let status = &analysis.record.status;
    html! {
        details .failure id={ "failure-" (index) } open[is_open] {
            summary { b { (stage) } ", task " (task) ", attempt " (attempt) " " (cause) }
            @if let Some(input) = input { p { span .muted { "Input " } code { (input) } } }
            @if stderr.is_empty() { p .muted { "It wrote nothing to stderr." } } @else { pre { (stderr) } }
            @if !stdout.is_empty() { p .muted { "The end of its stdout" } pre { (stdout) } }
            @if engine.is_none() {
                p .muted { code { "launcher logs " (status.id) " --stage " (stage) " --task " (task) " --attempt " (attempt) } }
            }
        }
    }
}

fn counters(analysis: &Analysis<'_>) -> Markup {
    let counters = &analysis.record.status.counters;
    html! {
        @if !counters.is_empty() {
            section .card {
                h2 { "Counters" }
                table { @for (name, value) in counters { tr { td { (name) } td .number { (value) } } } }
            }
        }
    }
}

fn config(options: &[ShownOption]) -> Markup {
    let (set, defaults): (Vec<_>, Vec<_>) = options.iter().partition(|option| option.origin.is_some());
    let table = |options: &[&ShownOption]| {
        html! {
            table .options { @for ShownOption { key, value, origin } in options {
                tr { td { code { (key) } } td { code { (value) } } td .muted { (origin.as_deref().unwrap_or("default")) } }
            } }
        }
    };
    html! {
        @if !options.is_empty() {
            section .card {
                h2 { "Configuration" }
                (table(&set))
                details #defaults { summary { (defaults.len()) " at their default" } (table(&defaults)) }
            }
        }
    }
}
