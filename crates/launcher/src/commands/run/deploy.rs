//! Deploys one job and follows it, until it has ended or no longer needs this client.

use std::cell::{Cell, RefCell};
use std::pin::pin;
use std::time::Duration;

use futures::future::{Fuse, FusedFuture, FutureExt};
use launcher_config::options;
use launcher_deployer::client::{FileTransfer, IfEnded, JobClient, Update};
use launcher_deployer::{Error, Target};
use launcher_history::Archive;
use launcher_model::{JobState, Record, Sink};
use launcher_planner::Submission;
use launcher_program::Connection;
use launcher_storage::Stores;

use crate::arguments::Format;
use crate::interrupt::{exit_on_interrupt, interrupt};
use crate::output::{note, print, print_from};
use crate::printed::{self, Printout};
use crate::progress::Progress;
use crate::registry::ENGINES;
use crate::relay::{self, Relay};
use crate::{document, report, sites};

/// A program that follows a job hears of it at least this often, so that it can show the time pass.
const RELAY_INTERVAL: Duration = Duration::from_secs(1);

/// A job that is about to be submitted, and who is told of it.
pub struct Deployment<'a> {
    pub target: &'static dyn Target,
    pub submission: &'a Submission,
    pub if_ended: IfEnded,
    pub format: Format,
    /// Whether the user is told only of what is unusual, as by a library.
    pub is_quiet: bool,
    /// The program that shows the job's progress and log, if one does.
    pub follower: Option<&'a Connection>,
    /// This gets the job's first record.
    pub on_submitted: &'a dyn Fn(&Record),
}

/// A job that has ended or, detached, no longer needs this client.
pub struct Deployed {
    pub client: JobClient,
    pub record: Record,
}

impl Deployment<'_> {
    /// Returns `None` on an interrupt.
    ///
    /// `take_result` gets the printout if the job has finished and this client is its reader.
    pub async fn run(
        &self,
        interrupt: impl Future<Output = ()>,
        take_result: impl FnOnce(&Record, Option<Result<Printout, Error>>) -> Result<(), Error>,
    ) -> Result<Option<Deployed>, Error> {
        let mut interrupt = pin!(interrupt);
        let submission = self.submission;
        let deployer = tokio::select! {
            biased;
            () = &mut interrupt => return Ok(None),
            deployer = self.target.connect(&submission.config) => deployer.map_err(Error::Usage)?,
        };
        let client =
            JobClient::new(deployer, submission.spec.id.clone(), submission.spec.settings.client_timeout);
        let stores = Stores::from_environment();
        let run = JobRun {
            deployment: self,
            submission,
            client: &client,
            files: FileTransfer::new(&client, submission, &stores),
            stores: &stores,
            is_remembered: Cell::new(false),
            latest: RefCell::default(),
        };
        let record = tokio::select! {
            record = run.submit_and_follow() => record?,
            () = interrupt => {
                run.handle_interrupt().await?;
                if self.format.is_document() && let Some(record) = run.latest.take() {
                    self.format.print(document::status(&record))?;
                }
                return Ok(None);
            }
        };
        run.deliver(&record).await?;
        // A long result, or a reader that stands still, can hold this up. The job has ended, so nothing is left to undo.
        let interruptible = exit_on_interrupt()?;
        take_result(&record, run.open_printout(&record).await)?;
        drop(interruptible);
        run.conclude(&record).await;
        Ok(Some(Deployed { client, record }))
    }
}

/// Writes the job's result to stdout. For a detached job, it writes that the job was submitted.
pub fn show(
    submission: &Submission,
    record: &Record,
    printed: Option<Result<Printout, Error>>,
) -> Result<(), Error> {
    match (printed, ENGINES.report(&record.status)) {
        (Some(_), Some(report)) => print(report.finished),
        (Some(printed), None) => print_from(printed?),
        (None, _) if submission.record.client.attached => Ok(()),
        (None, Some(report)) => print(report.submitted),
        (None, None) => print(launcher_flink::cli::lines::submitted(record.status.id.as_str())),
    }
}

/// The client's side of one run of a job.
struct JobRun<'a> {
    deployment: &'a Deployment<'a>,
    submission: &'a Submission,
    client: &'a JobClient,
    files: FileTransfer<'a>,
    stores: &'a Stores,
    is_remembered: Cell<bool>,
    /// The job's record as it was last seen, for the document that an interrupt prints.
    latest: RefCell<Option<Record>>,
}

impl JobRun<'_> {
    fn is_attached(&self) -> bool {
        self.submission.record.client.attached
    }

    fn remember(&self, name: &str, record: &Record) {
        let mut site = self.client.deployer.site();
        if let Some(history) = &record.history {
            site.insert(options::HISTORY_DIR.key.to_owned(), history.folder.to_string());
        }
        sites::remember(name, site);
        self.is_remembered.set(true);
    }

    /// Whether the job has ended or, if it is detached, no longer needs this client.
    fn is_done(&self, record: &Record) -> bool {
        record.has_ended() || (!self.is_attached() && record.holds_files)
    }

    async fn submit_and_follow(&self) -> Result<Record, Error> {
        let record = self.submit().await?;
        if self.is_done(&record) { Ok(record) } else { self.follow(record).await }
    }

    /// Submits the job, remembers its site under each of its names, and tells the user where it runs.
    async fn submit(&self) -> Result<Record, Error> {
        let &Deployment { if_ended, format, is_quiet, on_submitted, .. } = self.deployment;
        let submitted = self.client.submit(self.submission, self.stores, if_ended).await;
        if matches!(submitted, Ok(_) | Err(Error::UnknownOutcome(_))) {
            self.remember(self.client.id.as_str(), submitted.as_ref().unwrap_or(&self.submission.record));
        }
        let record = submitted?;
        on_submitted(&record);
        let application = &record.status.application_id;
        if let Some(name) = application {
            self.remember(name, &record);
        }
        if let Some(report) = ENGINES.report(&record.status) {
            self.remember(&report.job_id, &record);
            if !format.is_document() && self.is_attached() {
                print(report.submitted)?;
            }
        }
        if record.has_ended() && record.run != self.submission.record.run {
            note(format!("Job {} has ended before; `--rerun` starts it afresh", self.client.id));
        }
        if !is_quiet && (!self.is_done(&record) || (application.is_some() && !record.has_ended())) {
            note(format!("Job {} is on {}", self.client.id, report::place(&record.status)));
        }
        Ok(record)
    }

    /// Shows the job's progress, and transfers the files that its JobManager asks for, until the
    /// client is done.
    async fn follow(&self, mut record: Record) -> Result<Record, Error> {
        let mut follower = self.client.follow(record.clone());
        let mut relay = self.deployment.follower.map(Relay::new);
        let mut progress = if relay.is_some() { Progress::without_bars() } else { Progress::new() };
        let mut request = None;
        let mut transfer = pin!(Fuse::terminated());
        let mut unread_log = self.deployment.follower;
        let mut log = pin!(Fuse::terminated());
        loop {
            if self.deployment.format.is_document() {
                self.latest.replace(Some(record.clone()));
            }
            match &mut relay {
                Some(relay) => relay.show(&record).await,
                None => progress.show(&record),
            }
            // Before a JobManager has come there is no log, and asking for it would only load the cluster.
            if record.epoch > 0
                && let Some(program) = unread_log.take()
            {
                log.set(relay::pass_log(program, self.client, record.clone()).fuse());
            }
            if self.is_done(&record) {
                drop(follower);
                if !record.log_tail.is_empty() && !log.is_terminated() {
                    _ = tokio::time::timeout(self.submission.spec.settings.client_timeout, log).await;
                }
                return Ok(record);
            }
            if record.request != request {
                request.clone_from(&record.request);
                transfer.set(self.files.serve(record.clone()).fuse());
            }
            loop {
                tokio::select! {
                    update = follower.next() => match update? {
                        Update::Changed(changed) => {
                            record = *changed;
                            break;
                        }
                        Update::Unreachable(problem) => progress.warn_unreachable(&problem),
                    },
                    () = &mut log => {}
                    () = tokio::time::sleep(RELAY_INTERVAL), if relay.is_some() => break,
                    Err(error) = &mut transfer => {
                        // The follower is not polled again, so a call in flight would hold its
                        // connection for ever.
                        drop(follower);
                        return self.cancel_after(error).await;
                    }
                }
            }
        }
    }

    /// Cancels the job after a transfer has failed, since it cannot finish without those files.
    async fn cancel_after(&self, error: Error) -> Result<Record, Error> {
        match self.client.cancel().await {
            Ok(record) if record.status.state == JobState::Finished => Ok(record),
            Ok(record) => {
                self.files.discard(&record);
                Err(error)
            }
            Err(_) => Err(Error::UnknownOutcome(
                error.problem().clone().hint(format!("see `launcher status {}`", self.client.id)),
            )),
        }
    }

    /// Puts a finished job's output folders in place, or discards those of a job that has ended otherwise.
    async fn deliver(&self, record: &Record) -> Result<(), Error> {
        if record.status.state == JobState::Finished {
            self.files.deliver(record).await?;
        } else if record.has_ended() {
            self.files.discard(record);
        }
        Ok(())
    }

    /// Returns `None` unless the job has finished and this client is its reader.
    async fn open_printout(&self, record: &Record) -> Option<Result<Printout, Error>> {
        if record.status.state != JobState::Finished || !self.submission.record.client.has_reader() {
            return None;
        }
        if let Some(file) = self.files.take_printed(record) {
            return Some(Ok(Box::new(file)));
        }
        let history = record.history.as_ref().map(|history| Archive::new(self.stores, &history.folder));
        Some(printed::open(record, Some(self.client), history.as_ref()).await)
    }

    async fn conclude(&self, record: &Record) {
        let status = &record.status;
        if record.has_ended() {
            self.client.deployer.await_release(record).await;
        }
        if self.deployment.is_quiet {
            report::history_warning(record).inspect(|warning| note(warning));
            return;
        }
        if record.has_ended() {
            if let Some(summary) = report::summary(record) {
                note(format!("\n{summary}"));
            }
            if let Some(warning) = report::history_warning(record) {
                note(warning);
            }
            note(report::ending(record));
        }
        let checkpoints = self.submission.spec.settings.checkpoints.as_ref();
        let Some(checkpoints) = checkpoints else { return };
        // The later jobs of a program are resumed under the first one's id.
        let id = if self.submission.plan().program.is_some() { "ID" } else { status.id.as_str() };
        if status.state == JobState::Finished && status.skipped_items() > 0 {
            let has_folders =
                self.submission.plan().stages.iter().any(|stage| matches!(stage.sink, Sink::Folder { .. }));
            let overwrite = if has_folders && !self.submission.spec.settings.overwrite {
                " -Doutput.overwrite=true"
            } else {
                ""
            };
            note(format!(
                "If the job's code stays as it is, add `--resume {id}{overwrite}` to run only what was skipped"
            ));
        } else if status.state == JobState::Failed
            && checkpoints.resumed.is_none()
            && !status.failures.is_empty()
        {
            note(format!("After a fix, add `--resume {id}` to skip the tasks that have finished"));
        }
    }

    /// Detaches from the job or cancels it. A second interrupt stops the wait for that.
    async fn handle_interrupt(&self) -> Result<(), Error> {
        let id = &self.client.id;
        if !self.is_remembered.get() {
            self.remember(id.as_str(), &self.submission.record);
        }
        tokio::select! {
            () = interrupt()? => note(format!("Job {id} may still be running")),
            result = self.detach_or_cancel() => if let Err(error) = result {
                note(format!("warning: {error}"));
            }
        }
        Ok(())
    }

    async fn detach_or_cancel(&self) -> Result<(), Error> {
        let id = &self.client.id;
        let ends_with_client = !self.deployment.target.outlives_client()
            || self.deployment.follower.is_some()
            || self.submission.config.get(&options::SHUTDOWN_ON_ATTACHED_EXIT)
            || self.submission.client_folders().next().is_some();
        if !ends_with_client {
            let record = self.client.detach().await?;
            let can_go_on = record.holds_files;
            self.latest.replace(Some(record));
            if can_go_on {
                note(format!(
                    "Job {id} keeps running.\n  follow it: launcher status {id} --follow\n  cancel it: launcher cancel {id}"
                ));
                return Ok(());
            }
        }
        note(format!("Cancelling job {id}"));
        let record = self.client.cancel().await?;
        self.latest.replace(Some(record.clone()));
        if record.status.state == JobState::Finished {
            self.files.deliver(&record).await?;
        } else {
            self.files.discard(&record);
        }
        self.client.deployer.await_release(&record).await;
        note(report::ending(&record));
        Ok(())
    }
}
