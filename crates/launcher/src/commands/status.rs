//! `launcher status` shows a job's state, once or until the job ends.

use launcher_deployer::Error;
use launcher_deployer::client::{JobClient, Update};
use launcher_model::{Problem, Record, TimedEvent, Wait, text};

use crate::arguments::Status;
use crate::exit::Exit;
use crate::lookup::{FoundJob, Lookup};
use crate::output::{note, print, print_json};
use crate::{report, skipped};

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
    } else if arguments.format.is_json() {
        print_json(&record.status)?;
    } else {
        print(report::status(&record))?;
        if let Some(warning) = report::history_warning(&record) {
            note(warning);
        }
    }
    Ok(Exit::Success)
}

async fn follow(client: Option<&JobClient>, mut record: Record, arguments: &Status) -> Result<Exit, Error> {
    let mut follower = client.map(|client| client.follow(record.clone()));
    let mut next_event = 0;
    let mut last_notice = None;
    loop {
        let events = record.events.since(next_event);
        if arguments.events {
            print(events.iter().map(json_line).collect::<String>())?;
        } else if !arguments.format.is_json() {
            print(events.iter().filter_map(text_line).collect::<String>())?;
        }
        next_event = record.events.next_seq();
        if record.has_ended() {
            break;
        }
        let Some(follower) = &mut follower else {
            return Err(unknown_outcome(&record, "its history has no end"));
        };
        let notice = match follower.next().await? {
            Update::Unreachable(problem) => Some(format!("warning: {}; still trying", problem.message)),
            Update::Changed(changed) => {
                record = *changed;
                // The wait for a new JobManager is not among the events, because only a JobManager
                // records those.
                match &record.wait {
                    Some(wait @ Wait::SuccessorHeld { .. }) => Some(wait.to_string()),
                    _ => None,
                }
            }
        };
        if notice != last_notice {
            if let Some(notice) = &notice {
                note(notice);
            }
            last_notice = notice;
        }
    }
    if arguments.format.is_json() && !arguments.events {
        print_json(&record.status)?;
    }
    if let Some(client) = client {
        client.deployer.await_release(&record).await;
    }
    note(report::ending(&record));
    Ok(Exit::of_job(record.status.state))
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
