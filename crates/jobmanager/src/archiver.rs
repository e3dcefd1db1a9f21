//! Copies the job's record, trace and task log to `history.dir`. Only the job's end waits for that, and nothing fails for it.

use std::sync::Arc;
use std::time::Duration;

use launcher_history::{Archive, Stream};
use launcher_model::{Problem, Record, limits, text};
use launcher_platform::SegmentedLog;
use launcher_runtime::blocking::on_thread;
use launcher_storage::Stores;
use tokio::time::{Instant, sleep, timeout};

use crate::journal::Journal;

/// The pause between two rounds of writes.
const ROUND_INTERVAL: Duration = Duration::from_secs(3);
/// While the job runs, a round stores the record only this often.
const RECORD_INTERVAL: Duration = Duration::from_secs(30);
/// How long the job's end waits for a store that does not answer.
const LAST_WRITE_TIMEOUT: Duration = Duration::from_secs(8);
const SEGMENT_BYTES: usize = 1 << 20;
const MAX_PENDING_BYTES: usize = 32 << 20;

pub struct Archiver {
    /// It is `None` for a job that keeps no history.
    archive: Option<Archive>,
    journal: Arc<Journal>,
    trace: SegmentedLog,
    task_log: SegmentedLog,
    /// It is locked for a whole round of writes, so that an older record never replaces a newer one.
    record_stored_at: tokio::sync::Mutex<Option<Instant>>,
}

impl Archiver {
    pub fn new(journal: Arc<Journal>, stores: &Stores) -> Arc<Self> {
        let archive = journal.read(|record| Some(Archive::new(stores, &record.history.as_ref()?.folder)));
        Arc::new(Self {
            archive,
            journal,
            trace: SegmentedLog::new(SEGMENT_BYTES, MAX_PENDING_BYTES),
            task_log: SegmentedLog::new(SEGMENT_BYTES, MAX_PENDING_BYTES),
            record_stored_at: Default::default(),
        })
    }

    fn log(&self, stream: Stream) -> &SegmentedLog {
        match stream {
            Stream::Trace => &self.trace,
            Stream::Tasks => &self.task_log,
        }
    }

    pub fn append(&self, stream: Stream, lines: &str) {
        if self.archive.is_some() {
            self.log(stream).append(lines);
        }
    }

    pub fn roll_task_log(&self) {
        self.task_log.roll();
    }

    pub async fn keep_storing(self: Arc<Self>) {
        while self.archive.is_some() {
            self.catch_up().await;
            sleep(ROUND_INTERVAL).await;
        }
    }

    pub async fn catch_up(self: &Arc<Self>) {
        self.note(self.store(None).await);
    }

    /// Stores the final record, after all lines that came before it. What goes wrong is noted in the journal.
    pub async fn store_ended(self: &Arc<Self>, mut record: Record) {
        if let Some(history) = &mut record.history {
            // Whoever reads this record from the history has no use for an error that has passed.
            history.error = self.gap();
        }
        match timeout(LAST_WRITE_TIMEOUT, self.store(Some(record))).await {
            Ok(stored) => self.note(stored),
            Err(_) => self.note(Err(Problem::new(format!(
                "`history.dir` took over {}",
                text::duration(LAST_WRITE_TIMEOUT)
            )))),
        }
    }

    /// A write cannot be stopped, so the round runs on a task of its own, and keeps its locks if this future is dropped.
    async fn store(self: &Arc<Self>, ended: Option<Record>) -> Result<(), Problem> {
        let Some(archive) = self.archive.clone() else { return Ok(()) };
        let round = tokio::spawn(self.clone().store_round(archive, ended));
        round.await.unwrap_or_else(|panic| Err(Problem::new(panic.to_string())))
    }

    async fn store_round(self: Arc<Self>, archive: Archive, ended: Option<Record>) -> Result<(), Problem> {
        let mut record_stored_at = self.record_stored_at.lock().await;
        let record = Arc::new(ended.unwrap_or_else(|| self.journal.read(Record::clone)));
        for stream in [Stream::Trace, Stream::Tasks] {
            let store_segment = |number, lines: String| {
                let archive = archive.clone();
                let record = record.clone();
                on_thread(move || archive.store_segment(&record, stream, number, &lines))
            };
            self.log(stream).flush(store_segment).await?;
        }
        for number in self.task_log.take_expired().await {
            let archive = archive.clone();
            let record = record.clone();
            on_thread(move || archive.remove_segment(&record, Stream::Tasks, number)).await?;
        }
        if record.has_ended() || record_stored_at.is_none_or(|time| time.elapsed() >= RECORD_INTERVAL) {
            on_thread(move || archive.store_record(&record)).await?;
            *record_stored_at = Some(Instant::now());
        }
        Ok(())
    }

    fn gap(&self) -> Option<String> {
        let has_dropped = self.trace.has_dropped() || self.task_log.has_dropped();
        if has_dropped { Some("`history.dir` was too slow, and lacks some lines".to_owned()) } else { None }
    }

    /// Keeps the record's note on the history up to date.
    fn note(&self, stored: Result<(), Problem>) {
        let error = match stored {
            Ok(()) => self.gap(),
            Err(problem) => Some(text::head(&problem.to_reason(), limits::REASON_BYTES)),
        };
        let Some(mut history) = self.journal.read(|record| record.history.clone()) else { return };
        if history.error == error {
            return;
        }
        if let Some(error) = &error {
            tracing::warn!("{error}");
        }
        history.error = error;
        self.journal.edit(|record| record.history = Some(history));
    }
}
