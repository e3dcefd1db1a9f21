//! The timeline, the table of tasks and the dialog for one task. Scripts fill them from the data of `timeline`.

use launcher_model::{EngineReport, limits, text};
use maud::{Markup, PreEscaped, html};

use crate::analysis::Analysis;
use crate::page::Mode;
use crate::{colour, timeline};

pub fn render(analysis: &Analysis<'_>, engine: Option<&EngineReport>, mode: Mode<'_>) -> Markup {
    html! {
        script #timeline-data type="application/json" data-part { (PreEscaped(timeline::json(analysis, mode))) }
        section .card {
            h2 {
                "Timeline"
                span #timeline-help .muted { "Drag to zoom, and click a task for its log. Keys: arrows, Enter, + and −." }
                button #reset hidden { "Show all" }
            }
            div #timeline {
                canvas tabindex="0" role="application" aria-label="The attempts on each TaskManager over time" aria-describedby="timeline-help" {}
            }
            div #legend data-part { (legend(analysis)) (gaps(analysis, engine)) }
        }
        section #task-section .card { (task_table(analysis)) }
        (task_dialog())
    }
}

fn legend(analysis: &Analysis<'_>) -> Markup {
    html! {
        ul .legend {
            @for stage in &analysis.stages {
                li { button .link data-legend=(stage.status.id) title="Highlight this stage" {
                    i .dot style=(colour::of_stage(stage.status.id)) {} (stage.status.name)
                } }
            }
        }
        ul .legend {
            li { i .swatch.starting {} "starting" }
            li { i .swatch.preparing {} "setup or fetch" }
            li { i .swatch.failed {} "failed" }
            li { i .swatch.stopped {} "lost or stopped" }
            li { i .swatch.critical {} "held up the job" }
        }
    }
}

/// Says so if the page lacks some of the tasks.
fn gaps(analysis: &Analysis<'_>, engine: Option<&EngineReport>) -> Markup {
    let known: usize = analysis.stages.iter().map(|stage| stage.finished.len()).sum();
    let finished: usize = analysis.stages.iter().map(|stage| stage.status.tasks.finished as usize).sum();
    let record = analysis.record;
    html! {
        @if let Some(engine) = engine {
            p #other-engine .remark { (engine.engine) " schedules this job's tasks, and its own page shows them." }
        } @else if known < finished && (record.has_ended() || known < finished / 2) {
            p .remark {
                "This page shows " (text::number(known as u64)) " of the " (text::number(finished as u64)) " finished tasks. "
                @if record.history.is_none() && known < limits::SHOWN_ATTEMPTS / 2 {
                    "With " code { "history.dir" } " a job keeps them all."
                }
            }
        }
    }
}

fn task_table(analysis: &Analysis<'_>) -> Markup {
    html! {
        h2 { "Tasks" button #resort hidden { "Sort again" } }
        div .controls {
            label { "Stage" select #task-stage data-part {
                option value="" { "All" }
                @for stage in &analysis.stages { option value=(stage.status.id) { (stage.status.name) } }
            } }
            label { "Show" select #task-kind {
                option value="all" { "All tasks" }
                option value="running" { "Running" }
                option value="failed" { "With a failed attempt" }
            } }
            label { "First" select #task-order {
                option value="time" { "Slowest" }
                option value="queued" { "Longest queued" }
                option value="memory" { "Most memory" }
                option value="number" { "Lowest number" }
            } }
        }
        table #tasks .rows {
            thead { tr {
                th { "Task" }
                th { "State" }
                @for heading in ["Attempts", "Time", "Queued", "Peak memory"] { th .number { (heading) } }
                th { "Input" }
            } }
            tbody #task-rows {}
        }
        div .controls {
            button #previous-tasks { "Previous" }
            button #next-tasks { "Next" }
            span #task-count .muted {}
        }
    }
}

fn task_dialog() -> Markup {
    html! {
        dialog #task aria-labelledby="task-title" {
            h2 { span #task-title {} button #close-task { "Close" } }
            div #task-attempts .controls {}
            div #task-facts {}
            h3 #log-title { "Log" }
            p #log-remark .remark {}
            div #log-box .output tabindex="0" role="group" aria-labelledby="log-title" { pre #log {} }
        }
    }
}
