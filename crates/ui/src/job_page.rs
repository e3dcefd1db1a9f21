//! Puts the page of one job together, and renders its summary, counters and configuration.

use std::hash::{DefaultHasher, Hash, Hasher};

use jiff::Timestamp;
use launcher_model::{EngineReport, ShownOption, TaskCounts, text};
use maud::{Markup, html};

use crate::analysis::{Analysis, Leg, Step};
use crate::page::{self, Mode, Refresh, prose};
use crate::{View, attempts, colour, failures, findings, graph, skipped, spread};

pub fn render(view: &View, mode: Mode<'_>, now: Timestamp) -> String {
    let analysis = &Analysis::new(&view.record, &view.profile, now);
    let status = &view.record.status;
    let engine = view.engine.as_ref();
    let content = html! {
        header #summary data-part { (summary(analysis, engine, mode)) }
        (page::remarks(&view.remarks))
        div #failures data-part { (failures::render(analysis, engine.is_none())) }
        div #skipped data-part { (skipped::render(&view.record, &view.skipped)) }
        div #why data-part { (time_breakdown(analysis)) }
        section .card { h2 { "Stages" } div #graph data-part { (graph::render(analysis)) } }
        (attempts::render(analysis, engine, mode))
        section .card { h2 { "Tasks by stage" } div #spread data-part { (spread::render(analysis)) } }
        div #counters data-part { (counters(analysis)) }
        div #config data-part { (config(&view.record.config)) }
    };
    let run = &view.record.run;
    let version = final_version(view);
    let refresh = match &version {
        _ if mode != Mode::Served => Refresh::Never,
        Some(version) => Refresh::OnChange { run, version },
        None => Refresh::Live { run },
    };
    page::document(&format!("{} · {}", status.id, status.state), mode, refresh, content)
}

/// Returns an HTTP entity tag for the page of a job that has ended.
pub fn final_version(view: &View) -> Option<String> {
    if !view.record.has_ended() {
        return None;
    }
    let mut hasher = DefaultHasher::new();
    (&view.record.run, view.record.revision, &view.remarks).hash(&mut hasher);
    Some(format!("\"{:x}\"", hasher.finish()))
}

fn summary(analysis: &Analysis<'_>, engine: Option<&EngineReport>, mode: Mode<'_>) -> Markup {
    let status = &analysis.record.status;
    let sum = |count: fn(&TaskCounts) -> u32| {
        text::number(status.stages.iter().map(|stage| u64::from(count(&stage.tasks))).sum())
    };
    let mut facts = vec![
        ("Id", status.id.to_string()),
        ("Target", status.target.clone()),
        ("Submitted", page::time(status.submitted_at)),
        ("Duration", text::duration(analysis.total())),
        ("Tasks finished", format!("{} of {}", sum(|tasks| tasks.finished), sum(|tasks| tasks.total))),
    ];
    // Another engine does not say when its tasks start.
    if engine.is_none()
        && let Some(queued) = analysis.queued()
    {
        facts.push(("Queued before its first task", text::duration(queued)));
    }
    let peak_memory = analysis.stages.iter().map(|stage| stage.pace.usage.peak_memory).max().unwrap_or(0);
    if peak_memory > 0 {
        facts.push(("Peak memory of a task", text::size(peak_memory)));
    }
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
    if mode != Mode::Served && !status.state.has_ended() {
        facts.push(("As of", page::time(analysis.now)));
    }
    html! {
        h1 { (status.name) " " (page::badge(status.state)) }
        dl { @for (name, value) in facts { div data-key=(name) { dt { (name) } dd { (value) } } } }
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
                                Step::Stage(id) => (analysis.stages[id].status.name.as_str(), colour::of_stage(id)),
                                Step::Ending => ("ending", String::new()),
                            };
                            @let share = time.as_secs_f64() / total.max(f64::MIN_POSITIVE);
                            li style={ "flex-grow: " (format!("{:.1}", share * 1e3)) "; " (colour) } title={ (name) ": " (text::duration(time)) } {
                                span .narrow[share < 0.06] { b { (name) } " " (text::duration(time)) }
                            }
                        }
                    }
                }
                dl .findings { @for finding in &findings { div data-key=(finding.kind) { dt { (finding.kind) } dd { (prose(&finding.text)) } } } }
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
