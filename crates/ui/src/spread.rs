//! The table of stages, with how each measure is spread over the tasks.

use std::time::Duration;

use launcher_history::Attempt;
use launcher_model::{StageId, StageState, Usage, text};
use maud::{Markup, html};

use crate::analysis::{Analysis, Quartiles, StageAnalysis, duration_micros};
use crate::page;

/// An amount that each task reports.
struct Measure {
    name: &'static str,
    read: fn(&Usage) -> u64,
    show: fn(u64) -> String,
}

const MEASURES: [Measure; 6] = [
    Measure { name: "CPU time", read: |usage| usage.cpu_micros, show: show_micros },
    Measure { name: "Records in", read: |usage| usage.records_in, show: text::number },
    Measure { name: "Bytes in", read: |usage| usage.bytes_in, show: text::size },
    Measure { name: "Records out", read: |usage| usage.records_out, show: text::number },
    Measure { name: "Bytes out", read: |usage| usage.bytes_out, show: text::size },
    Measure { name: "Spilled", read: |usage| usage.bytes_spilled, show: text::size },
];

struct Row {
    name: &'static str,
    quartiles: Option<Quartiles>,
    total: Option<u64>,
    show: fn(u64) -> String,
}

pub fn render(analysis: &Analysis<'_>) -> Markup {
    html! {
        table .spread {
            thead { tr {
                th { "Per task" }
                @for heading in ["Least", "25%", "Median", "75%", "Most"] { th .number { (heading) } }
                th {}
                th .number { "Total" }
            } }
            @for stage in &analysis.stages { (stage_section(analysis, stage)) }
        }
    }
}

fn stage_section(analysis: &Analysis<'_>, stage: &StageAnalysis<'_>) -> Markup {
    let status = stage.status;
    html! {
        tbody id={ "stage-" (status.id) } {
            tr .heading { th colspan="8" {
                i .dot style=(page::stage_colour(status.id)) {} (status.name) " " (page::badge(status.state))
                span .muted { (facts(analysis, stage).join(" · ")) }
            } }
            @for row in rows(analysis, stage) { (render_row(&row, status.id)) }
        }
    }
}

/// The short phrases beside a stage's name.
fn facts(analysis: &Analysis<'_>, stage: &StageAnalysis<'_>) -> Vec<String> {
    let tasks = stage.status.tasks;
    let finished = text::number(tasks.finished.into());
    let total = text::number(tasks.total.into());
    let noun = if tasks.total == 1 { "task" } else { "tasks" };
    let mut facts = vec![format!("{finished} of {total} {noun}")];
    facts.extend(tasks.activity());
    if !stage.pace.time.is_zero() {
        facts.push(text::duration(stage.pace.time));
    }
    if stage.status.state == StageState::Running {
        facts.extend(stage.pace.outlook());
    }
    if analysis.profile.is_sample(&stage.status.name) {
        facts.push(format!("quartiles from a sample of {}", text::number(stage.finished.len() as u64)));
    }
    facts
}

fn rows(analysis: &Analysis<'_>, stage: &StageAnalysis<'_>) -> Vec<Row> {
    // A single task has no spread, only totals.
    let quartiles = |measure: &dyn Fn(&Attempt) -> u64| {
        if stage.status.tasks.total > 1 { analysis.quartiles(stage, measure) } else { None }
    };
    let mut rows = Vec::new();
    if !stage.finished.is_empty() {
        let durations = stage.finished.iter().map(|attempt| duration_micros(attempt));
        rows.push(Row {
            name: "Duration",
            quartiles: quartiles(&duration_micros),
            total: if stage.has_all_tasks() { Some(durations.sum()) } else { None },
            show: show_micros,
        });
    }
    for Measure { name, read, show } in MEASURES {
        let total = read(&stage.pace.usage);
        if total > 0 {
            rows.push(Row {
                name,
                quartiles: quartiles(&|attempt| read(&attempt.usage)),
                total: Some(total),
                show,
            });
        }
    }
    // Peaks do not add up, so only a single task's stands in the place of a total.
    if stage.pace.usage.peak_memory > 0 {
        rows.push(Row {
            name: "Peak memory",
            quartiles: quartiles(&|attempt| attempt.usage.peak_memory),
            total: if stage.status.tasks.total == 1 { Some(stage.pace.usage.peak_memory) } else { None },
            show: text::size,
        });
    }
    rows
}

fn show_micros(micros: u64) -> String {
    text::duration(Duration::from_micros(micros))
}

fn render_row(row: &Row, stage: StageId) -> Markup {
    let Row { name, quartiles, total, show } = *row;
    html! {
        tr {
            td { (name) }
            @if let Some(quartiles) = quartiles {
                @for value in quartiles.in_order() { td .number { (show(value)) } }
                td .plot style=(page::stage_colour(stage)) { (box_plot(quartiles)) }
            } @else { td colspan="6" {} }
            td .number { (total.map(show).unwrap_or_default()) }
        }
    }
}

/// The axis runs from zero at x = 2 to the maximum at x = 158.
fn box_plot(quartiles: Quartiles) -> Markup {
    let full_scale = u128::from(quartiles.max.max(1));
    let x_of = |value: u64| 2 + (u128::from(value) * 156 / full_scale) as u32;
    let [least, lower, median, upper, most] = quartiles.in_order().map(x_of);
    html! {
        svg width="160" height="12" aria-hidden="true" {
            path .axis d="M2 6H158" {}
            path .whisker d={ "M" (least) " 3v6M" (least) " 6H" (most) "M" (most) " 3v6" } {}
            rect x=(lower) y="1" width=((upper - lower).max(1)) height="10" rx="2" {}
            path .median d={ "M" (median) " 0v12" } {}
        }
    }
}
