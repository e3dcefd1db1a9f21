//! The table of stages, with how each measure is spread over the tasks.

use std::time::Duration;

use launcher_history::Attempt;
use launcher_model::{StageId, StageState, TaskCounts, Usage, text};
use maud::{Markup, html};

use crate::analysis::{Analysis, Quartiles, StageAnalysis, duration_micros};
use crate::{colour, page};

/// With more stages than this, each is folded into one line.
const MAX_OPEN_STAGES: usize = 6;
const QUARTILES: [&str; 5] = ["Least", "25%", "Median", "75%", "Most"];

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
    html! { @for stage in &analysis.stages { (stage_section(analysis, stage)) } }
}

fn stage_section(analysis: &Analysis<'_>, stage: &StageAnalysis<'_>) -> Markup {
    let status = stage.status;
    let is_open = analysis.stages.len() <= MAX_OPEN_STAGES || status.state == StageState::Failed;
    let mut rows = rows(analysis, stage);
    // While the job runs, empty rows keep their place, so that nothing moves as they are filled.
    if analysis.record.has_ended() {
        rows.retain(|row| row.quartiles.is_some() || row.total.is_some());
    }
    html! {
        details .stage id={ "stage-" (status.id) } open[is_open] {
            summary {
                i .dot style=(colour::of_stage(status.id)) {} b { (status.name) } " " (page::badge(status.state))
                span .muted { (facts(analysis, stage).join(" · ")) }
            }
            div id={ "tasks-of-" (status.id) } {
                @if status.tasks.total == 1 { (single_task(&rows)) }
                @else if !rows.is_empty() { (table(&rows, status.id)) }
            }
        }
    }
}

/// A single task has no spread.
fn single_task(rows: &[Row]) -> Markup {
    html! {
        dl .facts { @for Row { name, quartiles, total, show } in rows {
            @let value = total.or(quartiles.map(|only| only.max));
            div data-key=(name) { dt { (name) } dd { (value.map_or("–".to_owned(), show)) } }
        } }
    }
}

fn table(rows: &[Row], stage: StageId) -> Markup {
    html! {
        table .spread {
            thead { tr {
                th { "Per task" }
                @for heading in QUARTILES { th .number { (heading) } }
                td .plot {}
                th .number { "Total" }
            } }
            tbody { @for row in rows { (render_row(row, stage)) } }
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
    match stage.failed_tasks() {
        Some(failed) if tasks.failed > 0 => {
            facts.extend(TaskCounts { failed: 0, ..tasks }.activity());
            let attempts = text::count(tasks.failed as usize, "attempt");
            facts.push(format!("{} failed in {attempts}", text::count(failed.len(), "task")));
        }
        _ => facts.extend(tasks.activity()),
    }
    if !stage.pace.time.is_zero() {
        facts.push(text::duration(stage.pace.time));
    }
    if stage.status.state == StageState::Running {
        facts.extend(stage.pace.outlook());
    }
    if analysis.profile.is_sample(&stage.status.name) {
        let drawn = stage.finished.iter().filter(|attempt| analysis.profile.is_drawn(attempt)).count();
        facts.push(format!("quartiles from a sample of {}", text::number(drawn as u64)));
    }
    facts
}

fn rows(analysis: &Analysis<'_>, stage: &StageAnalysis<'_>) -> Vec<Row> {
    let row = |name, measure: &dyn Fn(&Attempt) -> u64, total: Option<u64>, show| {
        let quartiles = analysis.quartiles(stage, measure).filter(|quartiles| quartiles.max > 0);
        Row { name, quartiles, total, show }
    };
    let durations = stage.finished.iter().map(|attempt| duration_micros(attempt));
    let has_all_durations = stage.has_all_tasks() && !stage.finished.is_empty();
    let total_duration = if has_all_durations { Some(durations.sum()) } else { None };
    let mut rows = vec![
        row("Duration", &duration_micros, total_duration, show_micros as fn(u64) -> String),
        row("Queued", &|attempt| stage.queued(attempt.task).as_micros() as u64, None, show_micros),
    ];
    for Measure { name, read, show } in MEASURES {
        let total = Some(read(&stage.pace.usage)).filter(|&total| total > 0);
        rows.push(row(name, &|attempt| read(&attempt.usage), total, show));
    }
    rows.push(row("Peak memory", &|attempt| attempt.usage.peak_memory, None, show_peak));
    rows
}

/// A brief task ends before its memory is measured.
fn show_peak(bytes: u64) -> String {
    if bytes == 0 { "–".to_owned() } else { text::size(bytes) }
}

fn show_micros(micros: u64) -> String {
    text::duration(Duration::from_micros(micros))
}

fn render_row(row: &Row, stage: StageId) -> Markup {
    let Row { name, quartiles, total, show } = *row;
    html! {
        tr data-key=(name) {
            td .lead { (name) }
            @for (index, label) in QUARTILES.into_iter().enumerate() {
                td .number data-label=(label) { @if let Some(quartiles) = quartiles { (show(quartiles.in_order()[index])) } }
            }
            td .plot style=(colour::of_stage(stage)) { @if let Some(quartiles) = quartiles { (box_plot(quartiles)) } }
            td .number.total { (total.map(show).unwrap_or_default()) }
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
