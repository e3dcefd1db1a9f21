//! `launcher logs` prints what a job's tasks logged, and then the job's printed result.

use std::time::Duration;

use futures::StreamExt;
use launcher_deployer::Error;
use launcher_deployer::client::JobClient;
use launcher_history::Stream;
use launcher_model::{JobState, LogLine, Problem, Record, text};

use crate::arguments::Logs;
use crate::exit::Exit;
use crate::lookup::{FoundJob, Lookup};
use crate::output::{note, print, print_from};
use crate::printed::{self, Printout};
use crate::registry::ENGINES;
use crate::report;

/// With `--follow`, this is the pause before a log that has closed is opened again.
const REOPEN_PAUSE: Duration = Duration::from_millis(200);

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
    let mut printer = Printer { arguments, source: String::new(), lines_read: 0, last_line: None };
    loop {
        if printer.print_from_history(found).await? {
            return Ok(());
        }
        let record = &found.record;
        let Some(client) = &found.client else { return printer.print_from_record(record) };
        let follows = arguments.follow && !record.has_ended();
        let target_has_log = printer.print_from_target(client, follows).await?;
        if record.has_ended() && !target_has_log {
            printer.print_from_record(record)?;
        }
        if !follows {
            return Ok(());
        }
        tokio::time::sleep(REOPEN_PAUSE).await;
        found.record = client.status().await?;
    }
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

/// Prints each line once, however often the log has to be opened again.
struct Printer<'a> {
    arguments: &'a Logs,
    /// This names the target's log that `lines_read` counts in. Another log is read from its start.
    source: String,
    lines_read: usize,
    /// The last line that was read from the target.
    last_line: Option<LogLine>,
}

impl Printer<'_> {
    /// Returns false if the history is not the place to read, or cannot be read.
    async fn print_from_history(&self, found: &FoundJob) -> Result<bool, Error> {
        let is_over = found.record.has_ended() || found.client.is_none();
        // The history starts at the first line, so it would repeat what was printed from the target.
        if !is_over || self.last_line.is_some() {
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
                    self.print(&line)?;
                }
            }
        }
        Ok(true)
    }

    /// Returns false if the target has none of the tasks' lines.
    async fn print_from_target(&mut self, client: &JobClient, follow: bool) -> Result<bool, Error> {
        let Some(log) = client.deployer.log(&client.id, follow).await.map_err(Error::Cluster)? else {
            return Ok(false);
        };
        if self.source != log.source {
            self.source = log.source;
            self.lines_read = 0;
        }
        let mut lines = log.lines;
        let mut count = 0;
        while let Some(line) = lines.next().await {
            // The log's other lines are the trace and the JobManager's own messages.
            let Ok(line) = serde_json::from_str::<LogLine>(&line) else { continue };
            count += 1;
            if count > self.lines_read {
                self.print(&line)?;
                self.lines_read = count;
                self.last_line = Some(line);
            }
        }
        Ok(count > 0)
    }

    /// Prints the end of the log, which the record keeps, without the lines that have been printed already.
    fn print_from_record(&self, record: &Record) -> Result<(), Error> {
        let seen = record.log_tail.iter().rposition(|line| Some(line) == self.last_line.as_ref());
        let first_unseen = seen.map_or(0, |index| index + 1);
        for line in &record.log_tail[first_unseen..] {
            self.print(line)?;
        }
        Ok(())
    }

    fn print(&self, line: &LogLine) -> Result<(), Error> {
        let LogLine { stage, task, attempt, text } = line;
        let Logs { stage: wanted_stage, task: wanted_task, attempt: wanted_attempt, .. } = self.arguments;
        if wanted_stage.as_ref().is_some_and(|wanted| wanted != stage)
            || wanted_task.is_some_and(|wanted| wanted != *task)
            || wanted_attempt.is_some_and(|wanted| wanted != *attempt)
        {
            return Ok(());
        }
        let retry = if *attempt == 0 { String::new() } else { format!(" attempt {attempt}") };
        print(format!("[{stage} {task}{retry}] {}\n", text::printable(text)))
    }
}
