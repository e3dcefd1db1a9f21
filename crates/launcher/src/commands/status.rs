use launcher_deployer::Error;
use launcher_deployer::client::{JobClient, Update};
use launcher_model::{Problem, Record, Stamped, Wait, text};

use crate::arguments::Status;
use crate::lookup::{Found, Lookup};
use crate::output::{note, print, print_json};
use crate::{Exit, report};

pub async fn status(arguments: Status) -> Result<Exit, Error> {
    let Found { record, client, may_be_superseded, remark, .. } =
        Lookup::new(&arguments.options)?.find(&arguments.id).await?;
    remark.iter().for_each(|remark| note(format!("note: {remark}")));
    if arguments.follow && may_be_superseded {
        return Err(unknown_outcome(&record, "its target cannot be asked for a later run"));
    }
    if arguments.follow {
        return follow(client.as_ref(), record, &arguments).await;
    }
    if arguments.events {
        print(record.events.since(0).iter().map(json_line).collect::<String>())?;
    } else if arguments.format.is_json() {
        print_json(&record.status)?;
    } else {
        print(report::status(&record))?;
        report::history_warning(&record).iter().for_each(note);
    }
    Ok(Exit::Success)
}

async fn follow(client: Option<&JobClient>, mut record: Record, arguments: &Status) -> Result<Exit, Error> {
    let mut follower = client.map(|client| client.follow(record.clone()));
    let (mut next_event, mut told) = (0, None);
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
        let news = match follower
            .as_mut()
            .ok_or_else(|| unknown_outcome(&record, "its history has no end"))?
            .next()
            .await?
        {
            Update::Trouble(problem) => Some(format!("warning: {}; still trying", problem.message)),
            Update::Changed(changed) => {
                record = *changed;
                // A wait for a new JobManager is no event, for there is none to record it.
                match &record.wait {
                    Some(wait @ Wait::SuccessorHeld { .. }) => Some(wait.to_string()),
                    _ => None,
                }
            }
        };
        if news != told {
            news.iter().for_each(note);
            told = news;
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

fn json_line(event: &Stamped) -> String {
    format!("{}\n", serde_json::json!(event))
}

fn text_line(stamped: &Stamped) -> Option<String> {
    Some(format!("{} {}\n", text::local_time(stamped.time, "%H:%M:%S%.3f"), report::event(&stamped.event)?))
}
