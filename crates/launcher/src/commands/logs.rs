//! `launcher logs` prints what a job's tasks logged, and then the job's printed result.

use std::cell::RefCell;
use std::collections::VecDeque;

use jiff::Timestamp;
use launcher_deployer::Error;
use launcher_model::{JobState, LogLine, Problem, Record, text};

use crate::arguments::Logs;
use crate::exit::Exit;
use crate::lookup::{FoundJob, Lookup};
use crate::output::{note, print, print_from, print_or_exit};
use crate::printed::{self, Printout};
use crate::registry::ENGINES;
use crate::report;
use crate::task_log::{LineSink, LogReader};

const KEEP_ALL: &str = "set `history.dir` to keep a job's whole log";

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

/// Prints the tasks' lines from the history, the record and the target. With `--follow`, it keeps `found` up to date.
async fn print_log(arguments: &Logs, found: &mut FoundJob) -> Result<(), Error> {
    // With `--tail`, the lines that exist already wait here until the last of them is known.
    let held_back = RefCell::new(arguments.tail.map(|_| VecDeque::new()));
    let mut reader = LogReader::new(async |line: &LogLine| {
        let Some(shown) = format_line(arguments, line) else { return Ok(()) };
        let Some(held) = &mut *held_back.borrow_mut() else { return print_or_exit(shown) };
        held.push_back(shown);
        if Some(held.len()) > arguments.tail {
            held.pop_front();
        }
        Ok(())
    });
    if found.fuller_history().is_some()
        && let Some(warning) = report::history_warning(&found.record)
    {
        note(warning);
    }
    if let Some(problem) = reader.read_history(found).await? {
        note(format!("warning: only the end of the log is shown: {problem}"));
    }
    reader.read_rest(found.client.as_ref(), &found.record).await?;
    let last_lines = held_back.take().unwrap_or_default();
    let has_all_it_wants = arguments.tail == Some(last_lines.len());
    print(last_lines.into_iter().collect::<String>())?;
    let mut missing = if has_all_it_wants { reader.missing_lines(&found.record) } else { 0 };
    missing = warn_of_missing_lines(found, &reader, missing);
    if let Some(client) = &found.client
        && arguments.follow
        && !found.record.has_ended()
    {
        while !found.record.has_ended() {
            found.record = reader.follow_once(client, &found.record).await?;
        }
        reader.read_rest(Some(client), &found.record).await?;
        warn_of_missing_lines(found, &reader, missing);
    }
    let record = &found.record;
    if !has_all_it_wants && record.open_logs > u32::from(!record.has_ended()) && found.has_log_only_in_pods()
    {
        note(format!("warning: a JobManager was killed, so its last lines may be missing; {KEEP_ALL}"));
    }
    Ok(())
}

/// Says how many lines are missing beyond the `known` ones, and returns how many are in all.
fn warn_of_missing_lines(found: &FoundJob, reader: &LogReader<impl LineSink>, known: u64) -> u64 {
    let missing = reader.missing_lines(&found.record);
    if missing > known {
        let lines = text::count((missing - known) as usize, "line");
        let advice = if found.has_log_only_in_pods() { format!("; {KEEP_ALL}") } else { String::new() };
        note(format!("warning: the log was cut, and lacks {lines}{advice}"));
    }
    missing
}

/// The printed result comes from all tasks of all last stages, so a filter that omits any of them
/// omits it too.
fn filters_out_result(arguments: &Logs, record: &Record) -> bool {
    if arguments.tail.is_some() || arguments.task.is_some() || arguments.attempt.is_some() {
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

/// Returns `None` for a line that the filters leave out.
fn format_line(arguments: &Logs, line: &LogLine) -> Option<String> {
    let LogLine { stage, task, attempt, text, millis, .. } = line;
    let Logs { stage: wanted_stage, task: wanted_task, attempt: wanted_attempt, .. } = arguments;
    if wanted_stage.as_ref().is_some_and(|wanted| wanted != stage)
        || wanted_task.is_some_and(|wanted| wanted != *task)
        || wanted_attempt.is_some_and(|wanted| wanted != *attempt)
    {
        return None;
    }
    let time = match millis.and_then(|millis| Timestamp::from_millisecond(millis).ok()) {
        Some(time) if arguments.timestamps => format!("{time:.3} "),
        _ => String::new(),
    };
    let retry = if *attempt == 0 { String::new() } else { format!(" attempt {attempt}") };
    Some(format!("{time}[{stage} {task}{retry}] {}\n", text::printable(text)))
}
