//! Copies the job's record, trace and task log to `history.dir`. Only the job's end waits for that, and nothing fails for it.

use std::sync::Arc;
use std::time::Duration;

use launcher_history::{Archive, Stream};
use launcher_model::{Problem, Record, limits, text};
use launcher_storage::Stores;
use parking_lot::{Mutex, MutexGuard};
use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep, timeout};

use crate::journal::Journal;

const INTERVAL: Duration = Duration::from_secs(3);
const RECORD_INTERVAL: Duration = Duration::from_secs(30);
/// How long the job's end waits for a store that does not answer.
const LAST_TIMEOUT: Duration = Duration::from_secs(8);
const SEGMENT_BYTES: usize = 1 << 20;
const MAX_PENDING_BYTES: usize = 32 << 20;

pub struct Archiver {
    archive: Option<Archive>,
    journal: Arc<Journal>,
    /// By [`Stream`].
    pending: Mutex<[Pending; 2]>,
    progress: Arc<tokio::sync::Mutex<Progress>>,
}

#[derive(Default)]
struct Pending {
    lines: String,
    has_dropped: bool,
}

#[derive(Default)]
struct Progress {
    segments: [Segment; 2],
    record_stored_at: Option<Instant>,
}

/// No store can append, so the newest one is replaced whole until it is full.
#[derive(Default)]
struct Segment {
    number: u32,
    lines: String,
    stored_bytes: usize,
}

impl Archiver {
    pub fn new(journal: Arc<Journal>, stores: &Stores) -> Arc<Self> {
        let archive = journal.read(|record| Some(Archive::new(stores, &record.history.as_ref()?.folder)));
        Arc::new(Self { archive, journal, pending: Mutex::default(), progress: Arc::default() })
    }

    fn pending(&self) -> MutexGuard<'_, [Pending; 2]> {
        self.pending.lock()
    }

    pub fn append(&self, stream: Stream, lines: &str) {
        if self.archive.is_some() {
            let pending = &mut self.pending()[stream as usize];
            match pending.lines.len() < MAX_PENDING_BYTES {
                true => pending.lines.push_str(lines),
                false => pending.has_dropped = true,
            }
        }
    }

    pub async fn keep_storing(self: Arc<Self>) {
        while self.archive.is_some() {
            self.catch_up().await;
            sleep(INTERVAL).await;
        }
    }

    pub async fn catch_up(self: &Arc<Self>) {
        self.note(self.store(None).await);
    }

    /// With all that came before. What goes wrong is noted in the journal.
    pub async fn store_ended(self: &Arc<Self>, mut record: Record) {
        // An error that passed is of no interest to one who has read this very record.
        record.history.iter_mut().for_each(|history| history.error = self.gap());
        let silence =
            || Err(Problem::new(format!("`history.dir` took over {}", text::duration(LAST_TIMEOUT))));
        self.note(timeout(LAST_TIMEOUT, self.store(Some(record))).await.unwrap_or_else(|_| silence()));
    }

    async fn store(self: &Arc<Self>, ended: Option<Record>) -> Result<(), Problem> {
        let Some(archive) = self.archive.clone() else { return Ok(()) };
        let (this, mut progress) = (self.clone(), self.progress.clone().lock_owned().await);
        let stored = spawn_blocking(move || {
            let record = ended.unwrap_or_else(|| this.journal.read(Record::clone));
            for stream in [Stream::Trace, Stream::Tasks] {
                let segment = &mut progress.segments[stream as usize];
                // What failed last time comes first, so that a segment does not grow while the store is away.
                if segment.stored_bytes < segment.lines.len() {
                    segment.store(&archive, &record, stream)?;
                }
                let lines = std::mem::take(&mut this.pending()[stream as usize].lines);
                if !lines.is_empty() {
                    segment.lines += &lines;
                    segment.store(&archive, &record, stream)?;
                }
            }
            if record.has_ended()
                || progress.record_stored_at.is_none_or(|at| at.elapsed() >= RECORD_INTERVAL)
            {
                archive.store_record(&record)?;
                progress.record_stored_at = Some(Instant::now());
            }
            Ok(())
        });
        stored.await.unwrap_or_else(|panic| Err(Problem::new(panic.to_string())))
    }

    fn gap(&self) -> Option<String> {
        let has_dropped = self.pending().iter().any(|pending| pending.has_dropped);
        has_dropped.then(|| "`history.dir` was too slow, and lacks some lines".to_owned())
    }

    fn note(&self, stored: Result<(), Problem>) {
        let error = stored
            .err()
            .map(|problem| text::head(&problem.to_reason(), limits::REASON_BYTES))
            .or_else(|| self.gap());
        if self.journal.read(|record| record.history.as_ref().is_some_and(|history| history.error != error)) {
            error.iter().for_each(|error| tracing::warn!("{error}"));
            self.journal.edit(|record| record.history.iter_mut().for_each(|it| it.error.clone_from(&error)));
        }
    }
}

impl Segment {
    fn store(&mut self, archive: &Archive, record: &Record, stream: Stream) -> Result<(), Problem> {
        archive.store_segment(record, stream, self.number, &self.lines)?;
        self.stored_bytes = self.lines.len();
        if self.stored_bytes >= SEGMENT_BYTES {
            *self = Self { number: self.number + 1, ..Self::default() };
        }
        Ok(())
    }
}
