//! Publishing or discarding a job's outputs. The record is flushed before each step, since a JobManager that has been
//! replaced must do neither.

use std::time::Duration;

use launcher_model::{Commit, JobState, Record, Wait};
use launcher_runtime::blocking::on_thread;
use launcher_storage::{CommitError, Staging, checkpoint, commit_all};
use tokio::time::Instant;

use crate::{Ending, JobManager};

/// This is long, because a commit to a bucket may already have removed some of the earlier output.
const COMMIT_TIMEOUT: Duration = Duration::from_secs(15 * 60);
const RETRY_PAUSE: Duration = Duration::from_secs(2);

impl JobManager {
    /// The staging folders of the outputs that are on the cluster.
    pub(crate) fn stagings(&self) -> Vec<Staging> {
        self.journal.read(|record| {
            record.staged.iter().map(|output| Staging::new(&self.host.stores, output, &record.run)).collect()
        })
    }

    /// Returns the state and the reason with which the job ends.
    pub(crate) async fn settle(&self, ending: Ending) -> (JobState, Option<String>) {
        let has_outputs = !self.stagings().is_empty();
        let (state, reason) = match ending {
            Ending::Succeeded if !has_outputs => return (JobState::Finished, None),
            Ending::Succeeded if self.journal.decide().await => {
                if let Err(reason) = self.commit().await {
                    return (JobState::Failed, Some(reason));
                }
                (JobState::Finished, None)
            }
            Ending::Succeeded | Ending::Canceled => (JobState::Canceled, Some(Record::CANCELLED.to_owned())),
            Ending::Failed(reason) => (JobState::Failed, Some(reason)),
        };
        if has_outputs {
            self.journal.flush().await;
        }
        self.remove_stagings().await;
        (state, reason)
    }

    pub(crate) async fn remove_stagings(&self) {
        for staging in self.stagings() {
            if let Err(error) = on_thread(move || staging.remove()).await {
                tracing::warn!("a staging folder is left: {error}");
            }
        }
    }

    async fn commit(&self) -> Result<(), String> {
        let Commit::Decided { ticket } = self.journal.read(|record| record.commit.clone()) else {
            // A predecessor has published the outputs.
            return Ok(());
        };
        let mut first_failure = None;
        let overwrite = self.host.spec.settings.overwrite;
        while !self.journal.read(|record| record.commit.is_published()) {
            let stagings = self.stagings();
            let own_ticket = ticket.to_owned();
            match on_thread(move || commit_all(&stagings, &own_ticket, overwrite)).await {
                Ok(()) => self
                    .journal
                    .edit(|record| record.commit = Commit::Published { ticket: ticket.to_owned() }),
                Err(CommitError { error, is_transient: true })
                    if first_failure.get_or_insert_with(Instant::now).elapsed() < COMMIT_TIMEOUT =>
                {
                    self.journal.set_waiting(Some(Wait::CommitRetry { error: error.to_string() }));
                    tokio::time::sleep(RETRY_PAUSE).await;
                    // A successor may have taken over meanwhile.
                    self.journal.flush().await;
                }
                Err(failure) => {
                    self.journal.flush().await;
                    let stagings = self.stagings();
                    return Err(on_thread(move || failure.withdraw(&stagings, &ticket)).await.to_reason());
                }
            }
        }
        Ok(())
    }

    pub(crate) async fn remove_checkpoints(&self) {
        let Some(checkpoints) = &self.host.spec.settings.checkpoints else { return };
        // A job that has skipped items can be resumed to run just those.
        if checkpoints.keep || self.journal.read(|record| record.status.skipped_items() > 0) {
            return;
        }
        // If this JobManager has been replaced, the checkpoints may belong to a later run.
        self.journal.flush().await;
        let folder = checkpoints.folder.clone();
        let stores = self.host.stores.clone();
        if let Err(error) = on_thread(move || checkpoint::remove(&stores, &folder)).await {
            tracing::warn!("checkpoints are left in {}: {error}", checkpoints.folder);
        }
    }
}
