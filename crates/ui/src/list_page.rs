//! The page that lists all jobs, with the running ones first. `assets/job-list.js` filters it.

use std::cmp::Reverse;

use jiff::Timestamp;
use launcher_model::{JobState, JobStatus, text};
use maud::{Markup, html};

use crate::Listing;
use crate::page::{self, Mode, Refresh};

const STATES: [JobState; 5] =
    [JobState::Created, JobState::Running, JobState::Finished, JobState::Failed, JobState::Canceled];

pub fn render(Listing { mut jobs, remarks }: Listing, now: Timestamp) -> String {
    jobs.sort_by_key(|job| (job.state.has_ended(), Reverse(job.submitted_at)));
    let content = html! {
        h1 { "Jobs" }
        (page::remarks(&remarks))
        section .card {
            div .controls role="search" {
                label { "Name or id" input #name-filter type="search"; }
                label { "State" select #state-filter {
                    option value="" { "All" }
                    @for state in STATES { option { (state) } }
                } }
                span #job-count .muted {}
            }
            div #jobs data-part {
                @if jobs.is_empty() {
                    p .empty { "No jobs yet. " code { "launcher init" } " writes an example to run." }
                } @else {
                    table .rows {
                        thead { tr { th { "Job" } th { "State" } th { "Stages" } th { "Target" } th { "Submitted" } th .number { "Duration" } } }
                        tbody { @for job in &jobs { (row(job, now)) } }
                    }
                }
            }
        }
    };
    page::document("Jobs · launcher", Mode::Served, Refresh::Live { run: "" }, content)
}

fn row(job: &JobStatus, now: Timestamp) -> Markup {
    let finished = job.finished_stages();
    html! {
        tr id={ "job-" (job.target) "-" (job.id) } data-name={ (job.name) " " (job.id) } data-state=(job.state) {
            td .lead {
                a href=(job.id) { b { (job.name) } " " span .muted { (job.id) } }
                @if let Some(reason) = &job.reason { div .muted { (text::head(reason, 140)) } }
            }
            td data-label="State" { (page::badge(job.state)) }
            td .nowrap data-label="Stages" {
                span .meter { i style={ "width: " (finished * 100 / job.stages.len().max(1)) "%" } {} }
                (finished) "/" (job.stages.len())
            }
            td .nowrap data-label="Target" { (job.target) }
            td .nowrap.double data-label="Submitted" { (page::time(job.submitted_at)) }
            td .number data-label="Duration" { (text::duration(job.duration(now))) }
        }
    }
}
