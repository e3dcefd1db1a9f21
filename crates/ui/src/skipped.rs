//! The items that a job has gone on without.

use launcher_model::{Event, JobState, Record, SkippedItem, text};
use maud::{Markup, html};

struct Row {
    stage: String,
    task: u32,
    item: String,
    cause: String,
}

pub fn render(record: &Record, items: &[SkippedItem]) -> Markup {
    let total = record.status.skipped_items();
    // The list is stored only when the job finishes. Until then the events name some of the items.
    let rows = if items.is_empty() { rows_from_events(record) } else { items.iter().map(row_of).collect() };
    html! {
        @if total > 0 {
            section .card {
                h2 {
                    "Skipped items"
                    span .muted {
                        @if rows.len() < total { (rows.len()) " of " } (text::number(total as u64))
                        @if rows.len() < total && record.status.state == JobState::Finished {
                            "; " code { "launcher status " (record.status.id) " --skipped" } " lists all"
                        }
                    }
                }
                div .scrolls tabindex="0" role="group" aria-label="Skipped items" {
                    table .rows {
                        thead { tr { th { "Item" } th { "Task" } th { "Cause" } } }
                        tbody { @for Row { stage, task, item, cause } in &rows {
                            tr data-key={ (stage) " " (task) " " (item) } {
                                td .lead { code { (item) } }
                                td data-label="Task" { (stage) " " (task) }
                                td .double data-label="Cause" { (cause) }
                            }
                        } }
                    }
                }
            }
        }
    }
}

fn row_of(item: &SkippedItem) -> Row {
    let cause = text::with_last_words(&item.cause, &item.stderr);
    Row { stage: item.stage.clone(), task: item.task, item: item.name(), cause }
}

fn rows_from_events(record: &Record) -> Vec<Row> {
    let mut rows = Vec::new();
    for logged in record.events.since(0) {
        if let Event::Skipped { stage, task, item, reason } = &logged.event {
            rows.push(Row { stage: stage.clone(), task: *task, item: item.clone(), cause: reason.clone() });
        }
    }
    rows
}
