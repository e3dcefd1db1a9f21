//! Deploys one job and follows it, until it has ended or no longer needs this client.

use std::cell::Cell;
use std::pin::pin;

use futures::future::{Fuse, FutureExt};
use launcher_config::options;
use launcher_deployer::client::{FileTransfer, JobClient, Update};
use launcher_deployer::{Error, Target};
use launcher_history::Archive;
use launcher_model::{JobState, Record, Sink};
use launcher_planner::Submission;
use launcher_storage::Stores;

use crate::interrupt::{Interrupt, interrupt};
use crate::output::{note, print, print_from};
use crate::printed::{self, Printout};
use crate::progress::Progress;
use crate::registry::ENGINES;
use crate::{report, sites};

/// A job that has ended or, detached, no longer needs this client.
pub struct Deployed {
    pub client: JobClient,
    pub record: Record,
}

/// Returns `None` on an interrupt.
///
/// `on_submitted` gets the job's first record. `take_result` gets the printout if the job has finished and this client is its reader.
pub async fn deploy(
    target: &'static dyn Target,
    submission: &Submission,
    rerun: bool,
    may_print: bool,
    interrupt: &mut Interrupt,
    on_submitted: &dyn Fn(&Record),
    take_result: impl FnOnce(&Record, Option<Result<Printout, Error>>) -> Result<(), Error>,
) -> Result<Option<Deployed>, Error> {
    let deployer = tokio::select! {
        biased;
        () = &mut *interrupt => return Ok(None),
        deployer = target.connect(&submission.config) => deployer.map_err(Error::Usage)?,
    };
    let client =
        JobClient::new(deployer, submission.spec.id.clone(), submission.spec.settings.client_timeout);
    let stores = Stores::from_environment();
    let files = FileTransfer::new(&client, submission, &stores);
    let run = JobRun {
        stores: &stores,
        files,
        client: &client,
        submission,
        target,
        on_submitted,
        is_remembered: Cell::new(false),
    };
    let record = tokio::select! {
        record = run.submit_and_follow(rerun, may_print) => record?,
        () = interrupt => {
            run.handle_interrupt().await?;
            return Ok(None);
        }
    };
    take_result(&record, run.deliver(&record).await?)?;
    run.conclude(&record).await;
    Ok(Some(Deployed { client, record }))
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
    target: &'static dyn Target,
    submission: &'a Submission,
    client: &'a JobClient,
    files: FileTransfer<'a>,
    stores: &'a Stores,
    on_submitted: &'a dyn Fn(&Record),
    is_remembered: Cell<bool>,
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

    async fn submit_and_follow(&self, rerun: bool, may_print: bool) -> Result<Record, Error> {
        let record = self.submit(rerun, may_print).await?;
        if self.is_done(&record) { Ok(record) } else { self.follow(record).await }
    }

    /// Submits the job, remembers its site under each of its names, and tells the user where it runs.
    async fn submit(&self, rerun: bool, may_print: bool) -> Result<Record, Error> {
        let submitted = self.client.submit(self.submission, self.stores, rerun).await;
        if matches!(submitted, Ok(_) | Err(Error::UnknownOutcome(_))) {
            self.remember(self.client.id.as_str(), submitted.as_ref().unwrap_or(&self.submission.record));
        }
        let record = submitted?;
        (self.on_submitted)(&record);
        let application = &record.status.application_id;
        if let Some(name) = application {
            self.remember(name, &record);
        }
        if let Some(report) = ENGINES.report(&record.status) {
            self.remember(&report.job_id, &record);
            if may_print && self.is_attached() {
                print(report.submitted)?;
            }
        }
        if record.has_ended() && record.run != self.submission.record.run {
            note(format!("Job {} has ended before; `--rerun` starts it afresh", self.client.id));
        }
        if !self.is_done(&record) || (application.is_some() && !record.has_ended()) {
            note(format!("Job {} is on {}", self.client.id, report::place(&record.status)));
        }
        Ok(record)
    }

    /// Shows the job's progress, and transfers the files that its JobManager asks for, until the
    /// client is done.
    async fn follow(&self, mut record: Record) -> Result<Record, Error> {
        let mut follower = self.client.follow(record.clone());
        let mut progress = Progress::new();
        let mut request = None;
        let mut transfer = pin!(Fuse::terminated());
        loop {
            progress.show(&record);
            if self.is_done(&record) {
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

    /// Puts a finished job's output folders in place. Returns its printout, if this client is the reader.
    async fn deliver(&self, record: &Record) -> Result<Option<Result<Printout, Error>>, Error> {
        if record.status.state != JobState::Finished {
            if record.has_ended() {
                self.files.discard(record);
            }
            return Ok(None);
        }
        self.files.deliver(record).await?;
        if !self.submission.record.client.has_reader() {
            return Ok(None);
        }
        if let Some(file) = self.files.take_printed(record) {
            return Ok(Some(Ok(Box::new(file))));
        }
        let history = record.history.as_ref().map(|history| Archive::new(self.stores, &history.folder));
        Ok(Some(printed::open(record, Some(self.client), history.as_ref()).await))
    }

    async fn conclude(&self, record: &Record) {
        let status = &record.status;
        if record.has_ended() {
            self.client.deployer.await_release(record).await;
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
        let ends_with_client = !self.target.outlives_client()
            || self.submission.config.get(&options::SHUTDOWN_ON_ATTACHED_EXIT)
            || self.submission.client_folders().next().is_some();
        if !ends_with_client && self.client.detach().await?.holds_files {
            note(format!(
                "Job {id} keeps running.\n  follow it: launcher status {id} --follow\n  cancel it: launcher cancel {id}"
            ));
            return Ok(());
        }
        note(format!("Cancelling job {id}"));
        let record = self.client.cancel().await?;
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
