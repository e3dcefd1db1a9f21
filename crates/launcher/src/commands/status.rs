//! `launcher status` shows a job's state, once or until the job ends.

use std::io::IsTerminal;

use launcher_deployer::Error;
use launcher_deployer::client::{JobClient, Update};
use launcher_model::{Problem, Record, TimedEvent, Wait, text};

use crate::arguments::Status;
use crate::exit::Exit;
use crate::interrupt::interrupt;
use crate::lookup::{FoundJob, Lookup};
use crate::output::{note, print};
use crate::progress::Progress;
use crate::{document, report, skipped};

pub async fn status(arguments: Status) -> Result<Exit, Error> {
    let FoundJob { record, client, history, may_be_superseded, remark } =
        Lookup::new(&arguments.options)?.find(&arguments.id).await?;
    if let Some(remark) = remark {
        note(format!("note: {remark}"));
    }
    if arguments.follow && may_be_superseded {
        return Err(unknown_outcome(&record, "its target cannot be asked for a later run"));
    }
    if arguments.follow {
        return follow(client.as_ref(), record, &arguments).await;
    }
    if arguments.skipped {
        let items =
            skipped::fetch(&record, client.as_ref(), history.as_ref().map(|history| &history.archive))
                .await?;
        print(items.iter().map(|item| json_line(&item.without_detail())).collect::<String>())?;
    } else if arguments.events {
        print(record.events.since(0).iter().map(json_line).collect::<String>())?;
    } else if arguments.format.is_document() {
        arguments.format.print(document::status(&record))?;
    } else {
        print(report::status(&record))?;
        if let Some(warning) = report::history_warning(&record) {
            note(warning);
        }
    }
    Ok(Exit::Success)
}

async fn follow(client: Option<&JobClient>, mut record: Record, arguments: &Status) -> Result<Exit, Error> {
    let prints_document = arguments.format.is_document() && !arguments.events;
    let mut view = View::new(arguments);
    let was_interrupted = tokio::select! {
        ended = follow_to_end(client, &mut record, &mut view) => ended.map(|()| false)?,
        () = interrupt()? => true,
    };
    drop(view);
    if prints_document {
        arguments.format.print(document::status(&record))?;
    }
    if was_interrupted {
        return Ok(Exit::Interrupted);
    }
    if let Some(client) = client {
        client.deployer.await_release(&record).await;
    }
    note(report::ending(&record));
    Ok(Exit::of_job(record.status.state))
}

async fn follow_to_end(
    client: Option<&JobClient>,
    record: &mut Record,
    view: &mut View,
) -> Result<(), Error> {
    let mut follower = client.map(|client| client.follow(record.clone()));
    view.show(record)?;
    while !record.has_ended() {
        let Some(follower) = &mut follower else {
            return Err(unknown_outcome(record, "its history has no end"));
        };
        match follower.next().await? {
            Update::Unreachable(problem) => view.warn_unreachable(&problem),
            Update::Changed(changed) => {
                *record = *changed;
                view.show(record)?;
            }
        }
    }
    Ok(())
}

/// How a job is shown while it is followed.
enum View {
    Bars(Progress),
    Lines(Lines),
}

struct Lines {
    format: fn(&TimedEvent) -> Option<String>,
    /// `next_event` counts within this run.
    run: String,
    next_event: u64,
    last_notice: Option<String>,
}

impl View {
    fn new(arguments: &Status) -> Self {
        let format: fn(&TimedEvent) -> Option<String> = if arguments.events {
            |event| Some(json_line(event))
        } else if arguments.format.is_document() {
            |_| None
        } else {
            if std::io::stdout().is_terminal() {
                let progress = Progress::new();
                if progress.has_bars() {
                    return Self::Bars(progress);
                }
            }
            text_line
        };
        Self::Lines(Lines { format, run: String::new(), next_event: 0, last_notice: None })
    }

    fn show(&mut self, record: &Record) -> Result<(), Error> {
        match self {
            Self::Bars(progress) => progress.show(record),
            Self::Lines(lines) => lines.show(record)?,
        }
        Ok(())
    }

    fn warn_unreachable(&mut self, problem: &Problem) {
        match self {
            Self::Bars(progress) => progress.warn_unreachable(problem),
            Self::Lines(lines) => lines.notify(Some(format!("warning: {}; still trying", problem.message))),
        }
    }
}

impl Lines {
    fn show(&mut self, record: &Record) -> Result<(), Error> {
        let first = if self.run == record.run { self.next_event } else { 0 };
        print(record.events.since(first).iter().filter_map(self.format).collect::<String>())?;
        self.run.clone_from(&record.run);
        self.next_event = record.events.next_seq();
        // These waits are not among the events, because no JobManager is there to record them.
        self.notify(match &record.wait {
            Some(wait @ (Wait::SuccessorHeld { .. } | Wait::Submission { .. })) => Some(wait.to_string()),
            _ => None,
        });
        Ok(())
    }

    fn notify(&mut self, notice: Option<String>) {
        if notice != self.last_notice
            && let Some(notice) = &notice
        {
            note(notice);
        }
        self.last_notice = notice;
    }
}

fn unknown_outcome(record: &Record, cause: &str) -> Error {
    let problem = Problem::new(format!("the outcome of job {} is unknown: {cause}", record.status.id));
    Error::UnknownOutcome(problem.hint("if it still runs, `-t` and `-D` say where"))
}

fn json_line(value: &impl serde::Serialize) -> String {
    format!("{}\n", serde_json::json!(value))
}

fn text_line(stamped: &TimedEvent) -> Option<String> {
    Some(format!("{} {}\n", text::local_time(stamped.time, "%H:%M:%S%.3f"), report::event(&stamped.event)?))
}
