//! The table of stages, with how each measure is spread over the tasks.

use std::time::Duration;

use launcher_history::Attempt;
use launcher_model::{StageState, Usage, text};
use maud::{Markup, html};

use crate::analysis::{Analysis, Stage, micros};
use crate::page;

/// Its name, how to find it and how to show it.
type Measure = (&'static str, fn(&Usage) -> u64, fn(u64) -> String);

const MEASURES: [Measure; 5] = [
    ("Records in", |usage| usage.records_in, text::number),
    ("Bytes in", |usage| usage.bytes_in, text::size),
    ("Records out", |usage| usage.records_out, text::number),
    ("Bytes out", |usage| usage.bytes_out, text::size),
    ("Spilled", |usage| usage.bytes_spilled, text::size),
];

pub fn render(analysis: &Analysis<'_>) -> Markup {
    html! {
        table .spread {
            thead { tr {
                th { "Per task" }
                @for heading in ["Least", "25%", "Median", "75%", "Most"] { th .number { (heading) } }
                th {}
                th .number { "Total" }
            } }
            @for stage in &analysis.stages { (rows(analysis, stage)) }
        }
    }
}

fn rows(analysis: &Analysis<'_>, stage: &Stage<'_>) -> Markup {
    let (status, tasks) = (stage.status, stage.status.tasks);
    let duration = |micros| text::duration(Duration::from_micros(micros));
    let (finished, total) = (text::number(tasks.finished.into()), text::number(tasks.total.into()));
    let mut facts = vec![format!("{finished} of {total} task{}", if tasks.total == 1 { "" } else { "s" })];
    // A single task has no spread, only totals.
    let spread =
        |measure: &dyn Fn(&Attempt) -> u64| analysis.spread(stage, measure).filter(|_| tasks.total > 1);
    facts.extend(tasks.activity());
    facts.extend((!stage.pace.time.is_zero()).then(|| text::duration(stage.pace.time)));
    facts.extend(stage.pace.outlook().into_iter().filter(|_| status.state == StageState::Running));
    if analysis.profile.is_sample(&status.name) {
        facts.push(format!("quartiles from a sample of {}", text::number(stage.finished.len() as u64)));
    }
    html! {
        tbody id={ "stage-" (status.id) } {
            tr .heading { th colspan="8" {
                i .dot style=(page::stage_colour(status.id)) {} (status.name) " " (page::badge(status.state))
                span .muted { (facts.join(" · ")) }
            } }
            @if !stage.finished.is_empty() {
                (row("Duration", spread(&micros), stage.is_whole().then(|| stage.finished.iter().map(|it| micros(it)).sum()), duration, status.id))
            }
            @for (name, find, show) in MEASURES.into_iter().filter(|(_, find, _)| find(&stage.pace.usage) > 0) {
                (row(name, spread(&|it| find(&it.usage)), Some(find(&stage.pace.usage)), show, status.id))
            }
        }
    }
}

fn row(
    name: &str,
    spread: Option<[u64; 5]>,
    total: Option<u64>,
    show: fn(u64) -> String,
    stage: usize,
) -> Markup {
    html! {
        tr {
            td { (name) }
            @if let Some(spread) = spread {
                @for value in spread { td .number { (show(value)) } }
                td .plot style=(page::stage_colour(stage)) { (box_plot(spread)) }
            } @else { td colspan="6" {} }
            td .number { (total.map(show).unwrap_or_default()) }
        }
    }
}

/// On a scale from zero to the most.
fn box_plot(spread: [u64; 5]) -> Markup {
    let [least, lower, median, upper, most] =
        spread.map(|value| 2 + (value as u128 * 156 / u128::from(spread[4].max(1))) as u32);
    html! {
        svg width="160" height="12" aria-hidden="true" {
            path .axis d="M2 6H158" {}
            path .whisker d={ "M" (least) " 3v6M" (least) " 6H" (most) "M" (most) " 3v6" } {}
            rect x=(lower) y="1" width=((upper - lower).max(1)) height="10" rx="2" {}
            path .median d={ "M" (median) " 0v12" } {}
        }
    }
}
