//! `launcher logs` prints what a job's tasks logged, and then the job's printed result.

use futures::StreamExt;
use launcher_deployer::Error;
use launcher_history::Stream;
use launcher_model::{JobState, LogLine, Problem, Record, text};

use crate::arguments::Logs;
use crate::exit::Exit;
use crate::lookup::{FoundJob, Lookup};
use crate::output::{note, print, print_from};
use crate::printed::{self, Printout};
use crate::registry::ENGINES;
use crate::report;
use crate::task_log::LogReader;

pub async fn logs(arguments: Logs) -> Result<Exit, Error> {
    let mut found = Lookup::new(&arguments.options)?.find(&arguments.id).await?;
    if let Some(remark) = &found.remark {
        note(format!("note: {remark}"));
    }
    check_filter(&arguments, &found.record).map_err(Error::Usage)?;
    if arguments.printed {
        return print_result(found, arguments.follow).await;
    }
    print_log(&arguments, &mut found).await?;
    let record = &found.record;
    if !filters_out_result(&arguments, record)
        && !record.printed.encoded
        && record.status.state == JobState::Finished
    {
        match open_printed(&found).await {
            Ok(printout) => print_from(printout)?,
            // The rest was never stored, so nothing has been lost and the command succeeds.
            Err(error) if record.printed.copy.is_none() => {
                print(&record.printed.bytes)?;
                note(format!("warning: this is only the start: {error}"));
            }
            Err(error) => return Err(error),
        }
    }
    Ok(Exit::Success)
}

/// Prints the tasks' lines from the history, the target or the record.
/// With `--follow`, it keeps `found` up to date.
async fn print_log(arguments: &Logs, found: &mut FoundJob) -> Result<(), Error> {
    let mut reader = LogReader::new(async |line: &LogLine| print_line(arguments, line));
    while let Some(client) = &found.client
        && arguments.follow
        && !found.record.has_ended()
    {
        found.record = reader.follow_once(client).await?;
    }
    // The history starts at the first line, so it would repeat what was printed from the target.
    if !reader.has_begun() && print_from_history(arguments, found).await? {
        return Ok(());
    }
    reader.read_rest(found.client.as_ref(), &found.record).await
}

/// The printed result comes from all tasks of all last stages, so a filter that omits any of them
/// omits it too.
fn filters_out_result(arguments: &Logs, record: &Record) -> bool {
    if arguments.task.is_some() || arguments.attempt.is_some() {
        return true;
    }
    let Some(wanted) = &arguments.stage else { return false };
    let stages = &record.status.stages;
    let is_last = |id| !stages.iter().any(|other| other.parents.contains(&id));
    stages.iter().any(|stage| stage.name != *wanted && is_last(stage.id))
}

async fn open_printed(found: &FoundJob) -> Result<Printout, Error> {
    let archive = found.history.as_ref().map(|history| &history.archive);
    printed::open(&found.record, found.client.as_ref(), archive).await
}

async fn print_result(mut found: FoundJob, follow: bool) -> Result<Exit, Error> {
    if follow && let Some(client) = &found.client {
        found.record = client.follow(found.record).into_end().await?;
    }
    let status = &found.record.status;
    let problem = match status.state {
        JobState::Finished if found.record.printed.encoded => {
            Problem::new(format!("job {} gave its result to a program", status.id))
                .hint("run that again with this `--id`")
        }
        JobState::Finished => return print_from(open_printed(&found).await?).map(|()| Exit::Success),
        JobState::Failed | JobState::Canceled => Problem::new(report::outcome(status)),
        JobState::Created | JobState::Running => {
            Problem::new(format!("job {} has no result yet", status.id)).hint("add `--follow` to wait for it")
        }
    };
    Err(Error::Delivery(problem))
}

fn check_filter(arguments: &Logs, record: &Record) -> Result<(), Problem> {
    let engine = ENGINES.report(&record.status);
    let names: Vec<_> = match &engine {
        Some(report) => report.log_sources.clone(),
        None => record.status.stages.iter().map(|stage| stage.name.as_str()).collect(),
    };
    if let Some(wanted) = &arguments.stage
        && !names.contains(&wanted.as_str())
    {
        return Err(Problem::new(format!("the job has no stage `{wanted}`")).suggest(wanted, names));
    }
    // Another engine's tasks are not those of the job's stages, so their numbers cannot be checked.
    if engine.is_some() {
        return Ok(());
    }
    let Some(task) = arguments.task else { return Ok(()) };
    let is_wanted = |name: &String| arguments.stage.as_ref().is_none_or(|wanted| wanted == name);
    let mut stages = record.status.stages.iter().filter(|stage| is_wanted(&stage.name));
    if stages.any(|stage| stage.size().is_none_or(|tasks| task < tasks)) {
        return Ok(());
    }
    Err(Problem::new(format!("there is no task {task}"))
        .hint("tasks count from 0; `status` shows how many there are"))
}

/// Returns false if the history is not the place to read, or cannot be read.
async fn print_from_history(arguments: &Logs, found: &FoundJob) -> Result<bool, Error> {
    let is_over = found.record.has_ended() || found.client.is_none();
    if !is_over {
        return Ok(false);
    }
    let Some(history) = found.fuller_history() else { return Ok(false) };
    if let Some(warning) = report::history_warning(&found.record) {
        note(warning);
    }
    let mut segments = match history.read(&found.record, Stream::Tasks).await {
        Ok(segments) => segments,
        Err(problem) => {
            note(format!("warning: only the end of the log is shown: {problem}"));
            return Ok(false);
        }
    };
    while let Some(segment) = segments.next().await {
        for line in segment.map_err(Error::Cluster)?.lines() {
            if let Ok(line) = serde_json::from_str::<LogLine>(line) {
                print_line(arguments, &line)?;
            }
        }
    }
    Ok(true)
}

fn print_line(arguments: &Logs, line: &LogLine) -> Result<(), Error> {
    let LogLine { stage, task, attempt, text } = line;
    let Logs { stage: wanted_stage, task: wanted_task, attempt: wanted_attempt, .. } = arguments;
    if wanted_stage.as_ref().is_some_and(|wanted| wanted != stage)
        || wanted_task.is_some_and(|wanted| wanted != *task)
        || wanted_attempt.is_some_and(|wanted| wanted != *attempt)
    {
        return Ok(());
    }
    let retry = if *attempt == 0 { String::new() } else { format!(" attempt {attempt}") };
    print(format!("[{stage} {task}{retry}] {}\n", text::printable(text)))
}
