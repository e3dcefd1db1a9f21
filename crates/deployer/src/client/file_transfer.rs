//! Sending a job's files to its JobManager, collecting its results, and putting those in place on this machine.

use std::collections::BTreeMap;
use std::fs::{File, TryLockError};
use std::io;
use std::time::{Duration, SystemTime};

use launcher_model::{ClientRequest, Problem, Record, Side, StageId};
use launcher_planner::Submission;
use launcher_rpc::{JobManagerClient, job_manager_client, proto, transfer};
use launcher_runtime::Backoff;
use launcher_runtime::blocking::block_in_place;
use launcher_storage::{Staging, Stores, commit_all};
use parking_lot::Mutex;
use tokio::time::Instant;
use tonic::Status;

use super::JobClient;
use super::download::Download;
use crate::Error;

/// A few failed tries are normal while a JobManager is replaced, so the user is warned only after this many.
const FAILURES_BEFORE_WARNING: u32 = 5;
/// An exchange is given up only after more than this many tries in a row have failed.
const MAX_FAILURES: u32 = 10;
const RETRY_PAUSE: Duration = Duration::from_millis(200);

/// Carries files between the client's machine and the JobManager, when that asks for them.
pub struct FileTransfer<'a> {
    client: &'a JobClient,
    submission: &'a Submission,
    stores: &'a Stores,
    /// What the job printed, if it came from the JobManager.
    printed: Mutex<Option<Collected>>,
}

struct Collected {
    run: String,
    ticket: String,
    file: File,
}

enum TransferError {
    /// No connection to the JobManager could be made.
    Unreachable(String),
    Broken(String),
    Disk(io::Error),
}

impl From<Status> for TransferError {
    fn from(status: Status) -> Self {
        Self::Broken(launcher_rpc::describe(&status))
    }
}

impl From<io::Error> for TransferError {
    fn from(error: io::Error) -> Self {
        Self::Disk(error)
    }
}

impl<'a> FileTransfer<'a> {
    pub fn new(client: &'a JobClient, submission: &'a Submission, stores: &'a Stores) -> Self {
        Self { client, submission, stores, printed: Mutex::new(None) }
    }

    /// Meets the record's request, through broken connections. Drop the future when the request changes.
    ///
    /// A JobManager that cannot be reached is tried again for as long as its request stands. Either a successor
    /// replaces it, or it stops waiting for this client.
    pub async fn serve(&self, record: Record) -> Result<(), Error> {
        let Some(request) = &record.request else { return Ok(()) };
        let mut download = Download::new(self.submission.plan(), self.stagings(&record));
        let mut progressed_at = Instant::now();
        let mut failures = 0;
        loop {
            let received_before = download.received;
            let (cause, was_connected) = match self.try_serve(&record, request, &mut download).await {
                Ok(()) => return Ok(()),
                Err(TransferError::Disk(error)) => return Err(undelivered(&error)),
                Err(TransferError::Unreachable(cause)) => (cause, false),
                Err(TransferError::Broken(cause)) => (cause, true),
            };
            if download.received > received_before {
                progressed_at = Instant::now();
                failures = 0;
            }
            failures += 1;
            if failures == FAILURES_BEFORE_WARNING {
                tracing::warn!("cannot exchange files with the JobManager: {cause}; still trying");
            }
            if was_connected && failures > MAX_FAILURES && progressed_at.elapsed() > 2 * self.client.timeout {
                let problem = Problem::new(format!(
                    "the exchange of files with the JobManager keeps breaking: {cause}"
                ));
                return Err(Error::Cluster(
                    problem.hint("mend the connection, or keep large files on a volume"),
                ));
            }
            tokio::time::sleep(RETRY_PAUSE).await;
        }
    }

    async fn try_serve(
        &self,
        record: &Record,
        request: &ClientRequest,
        download: &mut Download<'_>,
    ) -> Result<(), TransferError> {
        let connected = self.client.deployer.connect(record, self.client.timeout).await;
        let channel = connected.map_err(|problem| TransferError::Unreachable(problem.to_reason()))?;
        let mut job_manager = job_manager_client(channel);
        match request {
            ClientRequest::SendFiles { .. } => {
                let chunks = transfer::read_file(self.submission.bundle.path()).await?;
                job_manager.put_bundle(chunks).await?;
                Ok(())
            }
            ClientRequest::CollectResults { ticket } => {
                self.collect(job_manager, record, ticket, download).await
            }
        }
    }

    async fn collect(
        &self,
        mut job_manager: JobManagerClient,
        record: &Record,
        ticket: &str,
        download: &mut Download<'_>,
    ) -> Result<(), TransferError> {
        let request = proto::Ticket {
            ticket: ticket.to_owned(),
            received: download.received,
            is_reader: self.submission.record.client.has_reader(),
        };
        download.begin()?;
        let mut chunks = job_manager.collect(request.clone()).await?.into_inner();
        while let Some(chunk) = chunks.message().await? {
            block_in_place(|| download.store(&chunk))?;
        }
        let printed = block_in_place(|| download.prepare(ticket))?;
        *self.printed.lock() =
            Some(Collected { run: record.run.clone(), ticket: ticket.to_owned(), file: printed });
        job_manager.confirm(request).await?;
        Ok(())
    }

    /// Puts a finished job's folders in place. A later client on this machine can do it, if this one dies first.
    pub async fn deliver(&self, record: &Record) -> Result<(), Error> {
        let stagings: Vec<_> = self.stagings(record).into_values().collect();
        let Some(first) = stagings.first() else { return Ok(()) };
        if let Some(lock) = first.lock_file() {
            self.await_lock(&lock).await?;
            // Another client on this machine may have delivered them while this one waited.
            let is_ours = !self.is_delivered(record).await && first.folder().path().exists();
            if is_ours {
                self.commit(record, &stagings).await?;
            }
            // On NFS a folder cannot be removed while a file in it is open.
            drop(lock);
            self.discard(record);
            if is_ours {
                return Ok(());
            }
        }
        let submitted_at = SystemTime::from(record.status.submitted_at);
        // Any day's job renews a table's marker, so for partitions the record must say so too.
        let plan = self.submission.plan();
        let has_partitions = plan
            .folders(Side::Client)
            .any(|(stage, _)| plan.stages[stage].sink.write_options().replaces_partitions());
        let is_unproven = has_partitions && !self.is_delivered(record).await;
        let is_missing =
            |staging: &&Staging| is_unproven || staging.published_at().is_none_or(|time| time < submitted_at);
        match stagings.iter().find(is_missing) {
            None => Ok(()),
            Some(missing) => {
                let message = format!(
                    "a client has collected the job's output before, and it is not in {}",
                    missing.output()
                );
                Err(Error::Delivery(Problem::new(message).hint("add `--rerun` to make it again")))
            }
        }
    }

    async fn is_delivered(&self, record: &Record) -> bool {
        let latest = self.client.load().await.ok().flatten();
        latest.is_some_and(|latest| latest.run == record.run && latest.client.delivered)
    }

    async fn await_lock(&self, lock: &File) -> Result<(), Error> {
        let backoff = Backoff::eager(Duration::from_millis(20), Duration::from_millis(500));
        // Any other error is ignored, since the file system may have no locks. At worst, two clients then fail each other.
        while matches!(lock.try_lock(), Err(TryLockError::WouldBlock)) {
            if backoff.elapsed() > self.client.timeout {
                let problem = Problem::new("another client is still putting the job's output in place");
                return Err(Error::Delivery(
                    problem.hint("run the same command with this `--id` once it has ended"),
                ));
            }
            backoff.sleep().await;
        }
        Ok(())
    }

    async fn commit(&self, record: &Record, stagings: &[Staging]) -> Result<(), Error> {
        let ticket = record.commit.ticket().unwrap_or_default();
        block_in_place(|| {
            commit_all(stagings, ticket, self.submission.spec.settings.overwrite)
                .map_err(|failure| Error::Delivery(failure.withdraw(stagings, ticket)))
        })?;
        _ = self
            .client
            .update_client_fields(|client, stored| client.delivered |= stored.run == record.run)
            .await;
        Ok(())
    }

    /// What the finished job printed, if this client got it from the JobManager.
    pub fn take_printed(&self, record: &Record) -> Option<File> {
        let collected = self.printed.lock().take()?;
        let is_committed = collected.run == record.run && record.commit.ticket() == Some(&collected.ticket);
        if is_committed && !record.printed.is_on_target() { Some(collected.file) } else { None }
    }

    /// Removes the staging folders, with whatever is still in them.
    pub fn discard(&self, record: &Record) {
        for staging in self.stagings(record).values() {
            _ = staging.remove();
        }
    }

    fn stagings(&self, record: &Record) -> BTreeMap<StageId, Staging> {
        self.submission
            .client_folders()
            .map(|(stage, output)| (stage, Staging::new(self.stores, output, &record.run)))
            .collect()
    }
}

fn undelivered(error: &io::Error) -> Error {
    if error.kind() == io::ErrorKind::AlreadyExists {
        return Error::Delivery(Problem::new(error.to_string()));
    }
    let problem = Problem::new(format!("cannot store the job's output: {error}"));
    Error::Delivery(problem.hint("check the space and the permissions beside the output and in $TMPDIR"))
}
