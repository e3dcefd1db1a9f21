//! Reading a job's task log from its target, and from its record once the target has lost it.

use std::time::Duration;

use futures::StreamExt;
use launcher_deployer::Error;
use launcher_deployer::client::JobClient;
use launcher_model::{LogLine, Record};

/// This is the pause before the log of a running job is opened again, after it has closed.
const REOPEN_PAUSE: Duration = Duration::from_millis(200);

/// Passes on each line once, however often the log has to be opened again.
pub struct LogReader<Sink> {
    sink: Sink,
    /// This names the target's log that `lines_read` counts in. Another log is read from its start.
    source: String,
    lines_read: usize,
    /// The last line that was read from the target.
    last_line: Option<LogLine>,
}

impl<Sink: AsyncFnMut(&LogLine) -> Result<(), Error>> LogReader<Sink> {
    pub fn new(sink: Sink) -> Self {
        Self { sink, source: String::new(), lines_read: 0, last_line: None }
    }

    pub fn has_begun(&self) -> bool {
        self.last_line.is_some()
    }

    /// Reads a running job's log until that closes. Returns the record as it is then.
    pub async fn follow_once(&mut self, client: &JobClient) -> Result<Record, Error> {
        self.read_target(client, true).await?;
        let record = client.status().await?;
        if !record.has_ended() {
            tokio::time::sleep(REOPEN_PAUSE).await;
        }
        Ok(record)
    }

    /// Reads what there is now, and waits for no more.
    pub async fn read_rest(&mut self, client: Option<&JobClient>, record: &Record) -> Result<(), Error> {
        let Some(client) = client else { return self.read_record(record).await };
        let target_has_log = self.read_target(client, false).await?;
        if record.has_ended() && !target_has_log {
            self.read_record(record).await?;
        }
        Ok(())
    }

    /// Returns false if the target has none of the tasks' lines.
    async fn read_target(&mut self, client: &JobClient, follow: bool) -> Result<bool, Error> {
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
                (self.sink)(&line).await?;
                self.lines_read = count;
                self.last_line = Some(line);
            }
        }
        Ok(count > 0)
    }

    /// Reads the end of the log, which the record keeps, without the lines that have been read already.
    async fn read_record(&mut self, record: &Record) -> Result<(), Error> {
        let seen = record.log_tail.iter().rposition(|line| Some(line) == self.last_line.as_ref());
        let first_unseen = seen.map_or(0, |index| index + 1);
        for line in &record.log_tail[first_unseen..] {
            (self.sink)(line).await?;
        }
        Ok(())
    }
}
