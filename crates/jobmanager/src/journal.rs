//! The JobManager's copy of the job's record, and the task that stores it.

mod pacing;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{anyhow, bail};
use futures::StreamExt;
use jiff::Timestamp;
use launcher_model::{Event, Record, Wait};
use launcher_platform::{RecordStore, Stored, update};
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use self::pacing::Pacing;

const RETRY_PAUSE: Duration = Duration::from_millis(500);

/// How long a new JobManager waits for the job's record to appear.
const MISSING_RECORD_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Journal {
    store: Arc<dyn RecordStore>,
    wanted: Mutex<Wanted>,
    edited: Notify,
    progressed: Notify,
    pacing: Pacing,
    /// This cuts the pause between two writes short.
    flush_requested: Notify,
    known: watch::Sender<Known>,
}

/// What the record should be.
#[derive(Clone)]
struct Wanted {
    record: Record,
    /// How many edits have led to it.
    edits: u64,
}

/// What the store is known to hold.
struct Known {
    record: Record,
    /// How many edits need no further write.
    edits: u64,
    /// Why this JobManager may no longer write, once that is so.
    deposed: Option<String>,
}

impl Journal {
    /// Takes the next epoch. From then on no earlier JobManager can write.
    pub(crate) async fn claim(
        store: Arc<dyn RecordStore>,
        port: u16,
        timeout: Duration,
    ) -> anyhow::Result<(Arc<Self>, AbortOnDropHandle<()>)> {
        let take_over = |record: &mut Record| {
            if !record.has_ended() {
                record.epoch += 1;
                record.job_manager_port = Some(port);
                record.request = None;
                record.open_logs += 1;
                record.events.push(Timestamp::now(), Event::JobManager { epoch: record.epoch });
            }
        };
        let started = Instant::now();
        let stored = loop {
            match update(&*store, take_over).await {
                Ok(Some(stored)) => break stored,
                Ok(None) if started.elapsed() > MISSING_RECORD_TIMEOUT => bail!("the job has no record"),
                Err(problem) if started.elapsed() > timeout => return Err(anyhow!(problem)),
                Err(problem) => tracing::warn!("cannot claim the job: {problem}"),
                Ok(None) => {}
            }
            sleep(RETRY_PAUSE).await;
        };
        tracing::info!(epoch = stored.record.epoch, "claimed the job");
        let journal = Arc::new(Self {
            pacing: Pacing::new(store.write_interval(), store.is_scarce()),
            progressed: Notify::new(),
            store,
            wanted: Mutex::new(Wanted { record: stored.record.clone(), edits: 0 }),
            edited: Notify::new(),
            flush_requested: Notify::new(),
            known: watch::Sender::new(Known { record: stored.record.clone(), edits: 0, deposed: None }),
        });
        let writer = journal.clone();
        let task = tokio::spawn(
            async move { _ = tokio::join!(writer.keep_writing(stored, timeout), writer.keep_watching()) }
                .in_current_span(),
        );
        Ok((journal, AbortOnDropHandle::new(task)))
    }

    pub fn read<T>(&self, read: impl FnOnce(&Record) -> T) -> T {
        read(&self.wanted.lock().record)
    }

    /// The edit is stored soon; [`flush`](Self::flush) waits for that.
    pub fn edit(&self, edit: impl FnOnce(&mut Record)) {
        let mut wanted = self.wanted.lock();
        edit(&mut wanted.record);
        wanted.edits += 1;
        self.edited.notify_one();
    }

    /// Makes an edit that nobody waits for. It is stored with the next other one, or else after a while.
    pub fn note_progress(&self, edit: impl FnOnce(&mut Record)) {
        let mut wanted = self.wanted.lock();
        edit(&mut wanted.record);
        wanted.edits += 1;
        self.progressed.notify_one();
    }

    pub fn event(&self, event: Event) {
        self.edit(|record| record.events.push(Timestamp::now(), event));
    }

    pub fn set_waiting(&self, wait: Option<Wait>) {
        let reason = wait.as_ref().map(Wait::to_reason);
        if self.read(|record| record.status.reason != reason) {
            self.edit(|record| record.set_waiting(wait, Timestamp::now()));
        }
    }

    /// Writes the record, which proves that no successor has claimed it. Never returns once one has.
    pub async fn flush(&self) -> Record {
        self.edit(|_| {});
        let edits = self.wanted.lock().edits;
        self.flush_requested.notify_one();
        let is_stored = |known: &Known| known.edits >= edits && known.deposed.is_none();
        self.wait_until(is_stored, |known| known.record.clone()).await
    }

    /// Records the decision to commit. Returns false if a cancellation got there first.
    pub async fn decide(&self) -> bool {
        self.edit(|record| record.commit.decide());
        self.flush().await.commit.is_decided()
    }

    pub async fn cancelled(&self) {
        let is_over = |known: &Known| known.record.client.cancel_requested || known.record.has_ended();
        self.wait_until(is_over, |_| ()).await;
    }

    pub fn is_cancelled(&self) -> bool {
        self.known.borrow().record.client.cancel_requested
    }

    /// Reads the record as it is stored, with what clients have written since this JobManager's claim.
    pub fn read_stored<T>(&self, read: impl FnOnce(&Record) -> T) -> T {
        read(&self.known.borrow().record)
    }

    pub fn has_reader(&self) -> bool {
        self.known.borrow().record.client.has_reader()
    }

    /// Returns the cause once this JobManager must step down.
    pub async fn deposed(&self) -> String {
        self.wait_until(|known| known.deposed.is_some(), |known| known.deposed.clone().unwrap_or_default())
            .await
    }

    /// Makes this JobManager step down. Only the first cause is kept.
    pub fn depose(&self, cause: String) {
        self.known.send_modify(|known| _ = known.deposed.get_or_insert(cause));
    }

    /// How often it is worth noting progress.
    pub fn progress_interval(&self) -> Duration {
        self.pacing.progress_interval()
    }

    /// Waits until `condition` holds, and reads from the very state for which it did.
    async fn wait_until<T>(&self, condition: impl Fn(&Known) -> bool, read: impl FnOnce(&Known) -> T) -> T {
        let mut receiver = self.known.subscribe();
        let known = receiver.wait_for(condition).await.expect("the journal holds the sender");
        read(&known)
    }

    async fn keep_watching(&self) {
        let mut records = self.store.watch();
        while let Some(record) = records.next().await {
            self.observe(record);
        }
    }

    /// Takes note of a stored record, which may show that a successor or another run has taken over.
    fn observe(&self, record: Record) {
        let (epoch, run) = self.read(|ours| (ours.epoch, ours.run.clone()));
        if record.epoch > epoch || record.run != run {
            self.depose("another JobManager has taken over".to_owned());
        } else if record.revision > self.known.borrow().record.revision {
            self.known.send_modify(|known| known.record = record);
        }
    }

    async fn keep_writing(&self, mut stored: Stored, timeout: Duration) {
        let claimed_at = Instant::now();
        let mut written_at = claimed_at;
        let mut pacing = self.pacing;
        loop {
            let progress_is_due = async {
                self.progressed.notified().await;
                sleep_until(written_at + pacing.lag(written_at - claimed_at)).await;
            };
            tokio::select! {
                () = self.edited.notified() => {}
                () = progress_is_due => {}
            }
            if self.wanted.lock().edits == self.known.borrow().edits {
                continue;
            }
            let started = Instant::now();
            while let Err(problem) = self.write(&mut stored).await {
                tracing::warn!("cannot store the job's record: {problem}");
                if started.elapsed() > timeout {
                    return self.depose(problem.to_reason());
                }
                sleep(RETRY_PAUSE).await;
            }
            written_at = Instant::now();
            let pause = pacing.pause_after_write(written_at - claimed_at);
            _ = tokio::time::timeout(pause, self.flush_requested.notified()).await;
        }
    }

    /// Stores the wanted record with compare-and-swap. The clients' fields and an end that a client has recorded are kept.
    async fn write(&self, stored: &mut Stored) -> Result<(), launcher_model::Problem> {
        while self.known.borrow().deposed.is_none() {
            let Wanted { mut record, edits } = self.wanted.lock().clone();
            let base = &stored.record;
            record.revision = base.revision + 1;
            record.client = base.client.clone();
            if base.client.cancel_requested && !base.commit.is_decided() {
                record.commit.retract_decision();
            }
            if !base.has_ended() {
                let Some(version) = self.store.replace(&record, &stored.version).await? else {
                    match self.store.load().await? {
                        Some(latest) => *stored = latest,
                        None => self.depose("the job was deleted".to_owned()),
                    }
                    self.observe(stored.record.clone());
                    continue;
                };
                *stored = Stored { record, version };
            }
            self.observe(stored.record.clone());
            self.known.send_modify(|known| known.edits = edits);
            break;
        }
        Ok(())
    }
}
