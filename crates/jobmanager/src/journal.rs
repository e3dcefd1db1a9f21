//! The JobManager's copy of the job's record, and the task that stores it.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{anyhow, bail};
use futures::StreamExt;
use jiff::Timestamp;
use launcher_model::{Event, Record, Wait};
use launcher_platform::{RecordStore, Stored, update};
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

const RETRY_PAUSE: Duration = Duration::from_millis(500);

pub struct Journal {
    store: Arc<dyn RecordStore>,
    /// What the record should be, and the number of edits that led to it.
    wanted: Mutex<(Record, u64)>,
    edited: Notify,
    hurry: Notify,
    known: watch::Sender<Known>,
}

/// What the store is known to hold.
struct Known {
    record: Record,
    edits: u64,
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
                (record.job_manager_port, record.request) = (Some(port), None);
                record.events.push(Timestamp::now(), Event::JobManager { epoch: record.epoch });
            }
        };
        let started = Instant::now();
        let stored = loop {
            match update(&*store, take_over).await {
                Ok(Some(stored)) => break stored,
                Ok(None) if started.elapsed() > RETRY_PAUSE * 20 => bail!("the job has no record"),
                Err(problem) if started.elapsed() > timeout => return Err(anyhow!(problem)),
                Err(problem) => tracing::warn!("cannot claim the job: {problem}"),
                Ok(None) => {}
            }
            sleep(RETRY_PAUSE).await;
        };
        tracing::info!(epoch = stored.record.epoch, "claimed the job");
        let journal = Arc::new(Self {
            store,
            wanted: Mutex::new((stored.record.clone(), 0)),
            edited: Notify::new(),
            hurry: Notify::new(),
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
        read(&self.wanted.lock().0)
    }

    /// The edit is stored soon; [`flush`](Self::flush) waits for that.
    pub fn edit(&self, edit: impl FnOnce(&mut Record)) {
        let mut wanted = self.wanted.lock();
        edit(&mut wanted.0);
        wanted.1 += 1;
        self.edited.notify_one();
    }

    pub fn event(&self, event: Event) {
        self.edit(|record| record.events.push(Timestamp::now(), event));
    }

    pub fn set_waiting(&self, wait: Option<Wait>) {
        let reason = wait.as_ref().map(Wait::to_string);
        if self.read(|record| record.status.reason != reason) {
            self.edit(|record| record.set_waiting(wait, Timestamp::now()));
        }
    }

    /// Writes the record, which proves that no successor has claimed it. Never returns once one has.
    pub async fn flush(&self) -> Record {
        self.edit(|_| {});
        let edits = self.wanted.lock().1;
        self.hurry.notify_one();
        self.once(|known| (known.edits >= edits && known.deposed.is_none()).then(|| known.record.clone()))
            .await
    }

    /// Records the decision to commit. False if a cancellation got there first.
    pub async fn decide(&self) -> bool {
        self.edit(|record| record.commit.decide());
        self.flush().await.commit.is_decided()
    }

    pub async fn cancelled(&self) {
        self.once(|known| (known.record.client.cancel_requested || known.record.has_ended()).then_some(()))
            .await;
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

    pub async fn deposed(&self) -> String {
        self.once(|known| known.deposed.clone()).await
    }

    pub fn depose(&self, cause: String) {
        self.known.send_modify(|known| _ = known.deposed.get_or_insert(cause));
    }

    pub fn write_interval(&self) -> Duration {
        self.store.write_interval()
    }

    async fn once<T>(&self, find: impl Fn(&Known) -> Option<T>) -> T {
        let mut known = self.known.subscribe();
        loop {
            if let Some(found) = find(&known.borrow_and_update()) {
                return found;
            }
            _ = known.changed().await;
        }
    }

    async fn keep_watching(&self) {
        let mut records = self.store.watch();
        while let Some(record) = records.next().await {
            self.observe(record);
        }
    }

    fn observe(&self, record: Record) {
        let (epoch, run) = self.read(|ours| (ours.epoch, ours.run.clone()));
        if record.epoch > epoch || record.run != run {
            self.depose("another JobManager has taken over".to_owned());
        } else if record.revision > self.known.borrow().record.revision {
            self.known.send_modify(|known| known.record = record);
        }
    }

    async fn keep_writing(&self, mut stored: Stored, timeout: Duration) {
        loop {
            self.edited.notified().await;
            let started = Instant::now();
            while let Err(problem) = self.write(&mut stored).await {
                tracing::warn!("cannot store the job's record: {problem}");
                if started.elapsed() > timeout {
                    return self.depose(problem.to_reason());
                }
                sleep(RETRY_PAUSE).await;
            }
            _ = tokio::time::timeout(self.store.write_interval(), self.hurry.notified()).await;
        }
    }

    async fn write(&self, stored: &mut Stored) -> Result<(), launcher_model::Problem> {
        while self.known.borrow().deposed.is_none() {
            let (mut record, edits) = self.wanted.lock().clone();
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
