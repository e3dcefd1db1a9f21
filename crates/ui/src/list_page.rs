//! The page that lists all jobs, with the running ones first.

use std::cmp::Reverse;

use jiff::Timestamp;
use launcher_model::{JobStatus, text};
use maud::{Markup, html};

use crate::Listing;
use crate::page::{self, Mode};

pub fn render(Listing { mut jobs, remarks }: Listing, now: Timestamp) -> String {
    jobs.sort_by_key(|job| (job.state.has_ended(), Reverse(job.submitted_at)));
    let content = html! {
        h1 { "Jobs" }
        (page::remarks(&remarks))
        section #jobs .card.wide data-part {
            @if jobs.is_empty() {
                p .empty { "No jobs yet. " code { "launcher init" } " writes an example to run." }
            } @else {
                table {
                    thead { tr { th { "Job" } th { "State" } th { "Stages" } th { "Target" } th { "Submitted" } th .number { "Duration" } } }
                    tbody { @for job in &jobs { (row(job, now)) } }
                }
            }
        }
    };
    page::document("Jobs · launcher", Mode::Served, true, content)
}

fn row(job: &JobStatus, now: Timestamp) -> Markup {
    let finished = job.finished_stages();
    html! {
        tr {
            td {
                a href=(job.id) { (job.id) }
                @if let Some(reason) = &job.reason { div .muted { (text::head(reason, 140)) } }
            }
            td { (page::badge(job.state)) }
            td .nowrap {
                span .meter data-state=(job.state) { i style={ "width: " (finished * 100 / job.stages.len().max(1)) "%" } {} }
                (finished) "/" (job.stages.len())
            }
            td .nowrap { (job.target) }
            td .nowrap { (page::time(job.submitted_at)) }
            td .number { (text::duration(job.duration(now))) }
        }
    }
}
