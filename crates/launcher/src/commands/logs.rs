use std::time::Duration;

use futures::StreamExt;
use launcher_deployer::Error;
use launcher_deployer::client::JobClient;
use launcher_history::Stream;
use launcher_model::{JobState, LogLine, Problem, Record, text};

use crate::arguments::Logs;
use crate::lookup::{Found, Lookup};
use crate::output::{note, print, print_from};
use crate::printed::{self, Printout};
use crate::registry::ENGINES;
use crate::{Exit, report};

pub async fn logs(arguments: Logs) -> Result<Exit, Error> {
    let mut found = Lookup::new(&arguments.options)?.find(&arguments.id).await?;
    found.remark.iter().for_each(|remark| note(format!("note: {remark}")));
    check_filter(&arguments, &found.record).map_err(Error::Usage)?;
    if arguments.printed {
        return print_result(found, arguments.follow).await;
    }
    let mut printer = Printer { arguments: &arguments, source: String::new(), read: 0, last: None };
    while !printer.print_stored(&found).await? {
        let (record, Some(client)) = (&found.record, &found.client) else {
            printer.print_kept(&found.record)?;
            break;
        };
        let is_whole = printer.print_live(client, arguments.follow && !record.has_ended()).await?;
        if record.has_ended() && !is_whole {
            printer.print_kept(record)?;
        }
        if record.has_ended() || !arguments.follow {
            break;
        }
        tokio::time::sleep(Duration::from_millis(200)).await;
        found.record = client.status().await?;
    }
    let record = &found.record;
    let is_filtered = arguments.task.or(arguments.attempt).is_some()
        || record.status.stages.iter().any(|stage| {
            let is_parent = record.status.stages.iter().any(|other| other.parents.contains(&stage.id));
            !is_parent && arguments.stage.as_ref().is_some_and(|wanted| *wanted != stage.name)
        });
    if !is_filtered && !record.printed.encoded && record.status.state == JobState::Finished {
        match open_printed(&found).await {
            Ok(printout) => print_from(printout)?,
            // It was never kept, so the log is as whole as it can be.
            Err(error) if record.printed.copy.is_none() => {
                print(&record.printed.bytes)?;
                note(format!("warning: this is only the start: {error}"));
            }
            Err(error) => return Err(error),
        }
    }
    Ok(Exit::Success)
}

async fn open_printed(found: &Found) -> Result<Printout, Error> {
    printed::open(&found.record, found.client.as_ref(), found.history.as_ref().map(|it| &it.archive)).await
}

async fn print_result(mut found: Found, follow: bool) -> Result<Exit, Error> {
    if let Some(client) = found.client.as_ref().filter(|_| follow) {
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
    let names = names.into_iter();
    match &arguments.stage {
        Some(wanted) if names.clone().all(|name| name != wanted) => {
            Err(Problem::new(format!("the job has no stage `{wanted}`")).suggest(wanted, names))
        }
        _ if engine.is_some() => Ok(()),
        wanted => {
            let stages = record
                .status
                .stages
                .iter()
                .filter(|stage| wanted.as_ref().is_none_or(|name| *name == stage.name));
            let totals: Vec<_> = stages.map(|stage| stage.tasks.total).collect();
            match arguments.task.filter(|task| totals.iter().all(|&total| total != 0 && total <= *task)) {
                Some(task) => Err(Problem::new(format!("there is no task {task}"))
                    .hint("tasks count from 0; `status` shows how many there are")),
                None => Ok(()),
            }
        }
    }
}

/// Prints each line once, however often the log has to be opened again.
struct Printer<'a> {
    arguments: &'a Logs,
    source: String,
    read: usize,
    last: Option<LogLine>,
}

impl Printer<'_> {
    /// False if the history is not the place to read, or cannot be read.
    async fn print_stored(&self, found: &Found) -> Result<bool, Error> {
        let is_over = found.record.has_ended() || found.client.is_none();
        let Some(history) = found.fuller_history().filter(|_| is_over && self.last.is_none()) else {
            return Ok(false);
        };
        report::history_warning(&found.record).iter().for_each(note);
        let mut segments = match history.read(&found.record, Stream::Tasks).await {
            Ok(segments) => segments,
            Err(problem) => {
                note(format!("warning: only the end of the log is shown: {problem}"));
                return Ok(false);
            }
        };
        while let Some(segment) = segments.next().await {
            let lines = segment.map_err(Error::Cluster)?;
            lines.lines().flat_map(serde_json::from_str::<LogLine>).try_for_each(|line| self.print(&line))?;
        }
        Ok(true)
    }

    /// False if the target has no log any more.
    async fn print_live(&mut self, client: &JobClient, follow: bool) -> Result<bool, Error> {
        let Some(log) = client.deployer.log(&client.id, follow).await.map_err(Error::Cluster)? else {
            return Ok(false);
        };
        if self.source != log.source {
            (self.source, self.read) = (log.source, 0);
        }
        let (mut lines, mut count) = (log.lines, 0);
        while let Some(line) = lines.next().await {
            // The others are the trace, and the JobManager's own messages.
            let Ok(line) = serde_json::from_str::<LogLine>(&line) else { continue };
            count += 1;
            if count > self.read {
                self.print(&line)?;
                (self.read, self.last) = (count, Some(line));
            }
        }
        Ok(count > 0)
    }

    fn print_kept(&self, record: &Record) -> Result<(), Error> {
        let seen = record.log_tail.iter().rposition(|line| Some(line) == self.last.as_ref());
        record.log_tail[seen.map_or(0, |index| index + 1)..].iter().try_for_each(|line| self.print(line))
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
