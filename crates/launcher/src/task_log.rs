//! Puts a job's task log together from the parts that its history, its record and its target have.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::StreamExt;
use launcher_deployer::Error;
use launcher_deployer::client::JobClient;
use launcher_history::Stream;
use launcher_model::{LogLine, LogPosition, Problem, Record};

use crate::lookup::FoundJob;

/// This is the pause before the log of a running job is opened again, after it has closed.
const REOPEN_PAUSE: Duration = Duration::from_millis(200);

/// What takes a log's lines. The compiler cannot prove an async closure `Send`, so a server needs a type of its own.
pub trait LineSink {
    async fn take(&mut self, line: &LogLine) -> Result<(), Error>;
}

impl<Closure: AsyncFnMut(&LogLine) -> Result<(), Error>> LineSink for Closure {
    async fn take(&mut self, line: &LogLine) -> Result<(), Error> {
        self(line).await
    }
}

/// Passes on each line once, however many of the parts have it.
pub struct LogReader<Sink> {
    pub sink: Sink,
    /// The number of the last line that was passed on, for each JobManager.
    last_lines: BTreeMap<u32, u64>,
    passed: u64,
}

impl<Sink: LineSink> LogReader<Sink> {
    pub fn new(sink: Sink) -> Self {
        Self { sink, last_lines: BTreeMap::new(), passed: 0 }
    }

    /// How many of the job's lines were in none of the parts, as far as that shows.
    pub fn missing_lines(&self, record: &Record) -> u64 {
        record.log_lines.max(self.last_lines.values().sum()).saturating_sub(self.passed)
    }

    /// `count` is the line's number within its part, from 1. It stands in for a position that was not stored.
    async fn pass(&mut self, line: &LogLine, count: u64) -> Result<(), Error> {
        let position = line.position.unwrap_or(LogPosition { epoch: 0, line: count });
        let last = self.last_lines.entry(position.epoch).or_default();
        if position.line <= *last {
            return Ok(());
        }
        *last = position.line;
        self.passed += 1;
        self.sink.take(line).await
    }

    /// Reads the history, if that has more than the target. Returns why it could not be opened, if it could not.
    pub async fn read_history(&mut self, found: &FoundJob) -> Result<Option<Problem>, Error> {
        let Some(history) = found.fuller_history() else { return Ok(None) };
        let mut segments = match history.read(&found.record, Stream::Tasks).await {
            Ok(segments) => segments,
            // A job that has just started has written nothing there yet.
            Err(_) if !found.record.has_ended() && found.client.is_some() => return Ok(None),
            Err(problem) => return Ok(Some(problem)),
        };
        let mut count = 0;
        while let Some(segment) = segments.next().await {
            for line in segment.map_err(Error::Cluster)?.lines() {
                if let Ok(line) = serde_json::from_str::<LogLine>(line) {
                    count += 1;
                    self.pass(&line, count).await?;
                }
            }
        }
        Ok(None)
    }

    /// Reads a running job's log until that closes. Returns the record as it is then.
    pub async fn follow_once(&mut self, client: &JobClient, record: &Record) -> Result<Record, Error> {
        self.read_target(client, record, true).await?;
        let latest = client.status().await?;
        if latest.run != record.run {
            self.last_lines.clear();
            self.passed = 0;
        }
        if !latest.has_ended() {
            tokio::time::sleep(REOPEN_PAUSE).await;
        }
        Ok(latest)
    }

    /// Reads what there is now, and waits for no more.
    pub async fn read_rest(&mut self, client: Option<&JobClient>, record: &Record) -> Result<(), Error> {
        if let Some(client) = client {
            self.read_target(client, record, false).await?;
        }
        // Lines with no position cannot be matched with those of another part.
        let has_other_part = self.passed > 0;
        for (line, count) in record.log_tail.iter().zip(1..) {
            if line.position.is_some() || !has_other_part {
                self.pass(line, count).await?;
            }
        }
        Ok(())
    }

    async fn read_target(&mut self, client: &JobClient, record: &Record, follow: bool) -> Result<(), Error> {
        let Some(mut lines) = client.deployer.log(&client.id, follow).await.map_err(Error::Cluster)? else {
            return Ok(());
        };
        let mut count = 0;
        while let Some(line) = lines.next().await {
            // The log's other lines are the trace and the JobManager's own messages.
            let Ok(line) = serde_json::from_str::<LogLine>(&line) else { continue };
            count += 1;
            if count == 1 {
                // The target may have only the latest JobManager's lines.
                for kept in &record.log_tail {
                    if kept.position.is_some() && kept.position < line.position {
                        self.pass(kept, 0).await?;
                    }
                }
            }
            self.pass(&line, count).await?;
        }
        Ok(())
    }
}
