//! Passing a job's progress and log to a program that shows them itself, as one in a notebook must.

use launcher_deployer::Error;
use launcher_deployer::client::JobClient;
use launcher_model::{Event, LogLine, Record, text};
use launcher_program::Connection;
use launcher_protocol::Message;
use serde_json::json;

use crate::output::note;
use crate::report;
use crate::task_log::LogReader;

pub struct Relay<'a> {
    connection: &'a Connection,
    next_event: u64,
}

impl<'a> Relay<'a> {
    pub fn new(connection: &'a Connection) -> Self {
        Self { connection, next_event: 0 }
    }

    pub async fn show(&mut self, record: &Record) {
        for stamped in record.events.since(self.next_event) {
            let is_in_status = matches!(
                stamped.event,
                Event::Job { .. }
                    | Event::Stage { .. }
                    | Event::Waiting { .. }
                    | Event::Failure { .. }
                    | Event::Skipped { .. }
            );
            if !is_in_status && let Some(text) = report::event(&stamped.event) {
                send(self.connection, Message::Note { text }).await;
            }
        }
        self.next_event = record.events.next_seq();
        send(self.connection, Message::Progress { status: json!(record.status) }).await;
    }
}

/// Passes on the tasks' lines until the job has ended. The job goes on even if they cannot be read.
pub async fn pass_log(connection: &Connection, client: &JobClient, mut record: Record) {
    let mut reader = LogReader::new(async |line: &LogLine| {
        let LogLine { stage, task, attempt, text, .. } = line.clone();
        let text = text::printable(&text);
        send(connection, Message::Log { stage, task, attempt, text }).await;
        Ok(())
    });
    let read = async {
        loop {
            record = reader.follow_once(client, &record).await?;
            if record.has_ended() {
                return reader.read_rest(Some(client), &record).await;
            }
        }
    };
    if let Err::<_, Error>(error) = read.await {
        note(format!("warning: what tasks print is no longer shown: {error}"));
        return;
    }
    let missing = reader.missing_lines(&record);
    if missing > 0 {
        note(format!("warning: the log was cut, and lacks {}", text::count(missing as usize, "line")));
    }
}

/// A program that has left is noticed by its closed socket, so an error here adds nothing.
async fn send(connection: &Connection, message: Message) {
    _ = connection.send(move |sender| sender.send(&message)).await;
}
