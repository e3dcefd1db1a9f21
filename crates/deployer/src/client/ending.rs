//! Cancelling a job, and deleting it.

use std::time::Duration;

use futures::StreamExt;
use jiff::Timestamp;
use launcher_model::{JobState, Problem, Record, text};

use super::JobClient;
use crate::{Error, Health};

/// How long a JobManager gets to cancel its job before the client does it.
const CANCEL_TIMEOUT: Duration = Duration::from_secs(10);

impl JobClient {
    /// Returns the ended job, which has finished if the decision to commit came first.
    pub async fn cancel(&self) -> Result<Record, Error> {
        let error = match self.cancel_directly().await {
            Err(error @ Error::Cluster(_)) => error,
            ended => return ended,
        };
        // The job may have no record yet, or one that its author may not write.
        match self.deployer.requests() {
            Some(requests) if matches!(requests.cancel(&self.id).await, Ok(true)) => {
                self.await_cancellation().await
            }
            _ => Err(error),
        }
    }

    async fn await_cancellation(&self) -> Result<Record, Error> {
        let end = self.follow(self.status().await?).into_end();
        tokio::time::timeout(self.timeout, end).await.unwrap_or_else(|_| {
            let waited = text::duration(self.timeout);
            let problem = Problem::new(format!(
                "job {} is marked to be cancelled, and has not ended in {waited}",
                self.id
            ));
            Err(Error::UnknownOutcome(problem.hint("check that the operator runs")))
        })
    }

    async fn cancel_directly(&self) -> Result<Record, Error> {
        let record = self
            .update_client_fields(|client, record| {
                if !record.has_ended() && !record.commit.is_decided() {
                    client.cancel_requested = true;
                }
            })
            .await?;
        if record.has_ended() {
            return self.release_unless_finished(record).await;
        }
        if record.commit.is_decided() {
            return self.follow(record).into_end().await;
        }
        if record.epoch > 0 && matches!(self.deployer.health(&record).await, Ok(Health::Running)) {
            let mut ends = self
                .records
                .watch()
                .filter(|seen| std::future::ready(seen.has_ended() && seen.run == record.run));
            if let Ok(Some(ended)) = tokio::time::timeout(CANCEL_TIMEOUT, ends.next()).await {
                return Ok(ended);
            }
        }
        let cancel =
            |record: &mut Record| record.end(JobState::Canceled, Some(Record::CANCELLED), Timestamp::now());
        let mut latest = self
            .change(|latest| {
                if latest.run == record.run {
                    cancel(latest)
                }
            })
            .await?;
        // If another run has the id by now, the run that was to be cancelled has ended already.
        if latest.run != record.run {
            latest = record;
            cancel(&mut latest);
        }
        self.release_unless_finished(latest).await
    }

    /// A job that has finished is released by its JobManager. Any other job may have had none to do so.
    async fn release_unless_finished(&self, record: Record) -> Result<Record, Error> {
        if record.status.state != JobState::Finished {
            self.deployer.release(&record).await.map_err(Error::Cluster)?;
        }
        Ok(record)
    }

    /// Cancels the job if it runs, and removes all that the target keeps of it.
    pub async fn delete(&self) -> Result<(), Error> {
        if let Some(requests) = self.deployer.requests()
            && requests.delete(&self.id).await.map_err(Error::Cluster)?
        {
            return Ok(());
        }
        let record = self.cancel_directly().await?;
        self.deployer.await_release(&record).await;
        self.deployer.delete(&self.id, &record.run).await.map_err(Error::Cluster)
    }
}
