//! One job from its deployment until the client is done with it.

use std::cell::Cell;
use std::pin::{Pin, pin};

use futures::future::{Fuse, FutureExt};
use launcher_config::options;
use launcher_deployer::client::{Courier, JobClient, Update};
use launcher_deployer::{Error, Target};
use launcher_history::Archive;
use launcher_model::{JobState, Problem, Record};
use launcher_planner::Submission;
use launcher_runtime::process::termination;
use launcher_storage::Stores;

use crate::output::{note, print, print_from};
use crate::printed::{self, Printout};
use crate::progress::Progress;
use crate::registry::ENGINES;
use crate::{report, sites};

pub type Interrupt = Pin<Box<dyn Future<Output = ()>>>;

/// A job that has ended or, detached, no longer needs this client.
pub struct Deployed {
    pub client: JobClient,
    pub record: Record,
}

/// Ctrl-C or SIGTERM, from now on.
pub fn interrupt() -> Result<Interrupt, Error> {
    Ok(Box::pin(termination().map_err(|error| Error::Usage(Problem::new(error.to_string())))?))
}

/// Returns `None` on an interrupt. `take_result` gets the printout if the job has finished and this client is its reader.
pub async fn deploy(
    target: &'static dyn Target,
    submission: &Submission,
    rerun: bool,
    may_print: bool,
    interrupt: &mut Interrupt,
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
    let courier = Courier::new(&client, submission, &stores);
    let session = Session {
        stores: &stores,
        courier,
        client: &client,
        submission,
        target,
        is_remembered: Cell::new(false),
    };
    let record = tokio::select! {
        record = session.submit_and_follow(rerun, may_print) => record?,
        () = interrupt => return session.interrupted().await.map(|()| None),
    };
    take_result(&record, session.deliver(&record).await?)?;
    session.conclude(&record).await;
    Ok(Some(Deployed { client, record }))
}

/// What `run` writes to stdout, unless it is asked for JSON.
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

struct Session<'a> {
    target: &'static dyn Target,
    submission: &'a Submission,
    client: &'a JobClient,
    courier: Courier<'a>,
    stores: &'a Stores,
    is_remembered: Cell<bool>,
}

impl Session<'_> {
    fn is_attached(&self) -> bool {
        self.submission.record.client.attached
    }

    fn remember(&self, name: &str, record: &Record) {
        let mut site = self.client.deployer.site();
        let history = record.history.as_ref();
        site.extend(history.map(|it| (options::HISTORY_DIR.0.key.to_owned(), it.folder.to_string())));
        sites::remember(name, site);
        self.is_remembered.set(true);
    }

    /// Returns when the job has ended or, detached, when it no longer needs this client.
    async fn submit_and_follow(&self, rerun: bool, may_print: bool) -> Result<Record, Error> {
        let submitted = self.client.submit(self.submission, self.stores, rerun).await;
        if matches!(submitted, Ok(_) | Err(Error::UnknownOutcome(_))) {
            self.remember(self.client.id.as_str(), submitted.as_ref().unwrap_or(&self.submission.record));
        }
        let mut record = submitted?;
        let application = record.status.application_id.clone();
        application.iter().for_each(|name| self.remember(name, &record));
        if let Some(report) = ENGINES.report(&record.status) {
            self.remember(&report.job_id, &record);
            if may_print && self.is_attached() {
                print(report.submitted)?;
            }
        }
        let is_done = |record: &Record| record.has_ended() || (!self.is_attached() && record.holds_files);
        if record.has_ended() && record.run != self.submission.record.run {
            note(format!("Job {} has ended before; `--rerun` starts it afresh", self.client.id));
        }
        if !is_done(&record) || (application.is_some() && !record.has_ended()) {
            note(format!("Job {} is on {}", self.client.id, report::place(&record.status)));
        }
        if is_done(&record) {
            return Ok(record);
        }

        let (mut follower, mut progress) = (self.client.follow(record.clone()), Progress::new());
        let (mut request, mut errand) = (None, pin!(Fuse::terminated()));
        loop {
            progress.show(&record);
            if is_done(&record) {
                return Ok(record);
            }
            if record.request != request {
                request.clone_from(&record.request);
                errand.set(self.courier.serve(record.clone()).fuse());
            }
            loop {
                tokio::select! {
                    update = follower.next() => match update? {
                        Update::Changed(changed) => break record = *changed,
                        Update::Trouble(problem) => progress.trouble(&problem),
                    },
                    Err(error) = &mut errand => {
                        // Its call in flight may hold a connection, which it would never let go of.
                        drop(follower);
                        return self.give_up(error).await;
                    }
                }
            }
        }
    }

    /// The job cannot get by without the exchange that failed.
    async fn give_up(&self, error: Error) -> Result<Record, Error> {
        match self.client.cancel().await {
            Ok(record) if record.status.state == JobState::Finished => Ok(record),
            Ok(record) => {
                self.courier.discard(&record);
                Err(error)
            }
            Err(_) => Err(Error::UnknownOutcome(
                error.problem().clone().hint(format!("see `launcher status {}`", self.client.id)),
            )),
        }
    }

    async fn deliver(&self, record: &Record) -> Result<Option<Result<Printout, Error>>, Error> {
        if record.status.state != JobState::Finished {
            if record.has_ended() {
                self.courier.discard(record);
            }
            return Ok(None);
        }
        self.courier.deliver(record).await?;
        if !self.submission.record.client.has_reader() {
            return Ok(None);
        }
        if let Some(file) = self.courier.take_printed(record) {
            return Ok(Some(Ok(Box::new(file))));
        }
        let history = record.history.as_ref().map(|history| Archive::new(self.stores, &history.folder));
        Ok(Some(printed::open(record, Some(self.client), history.as_ref()).await))
    }

    async fn conclude(&self, record: &Record) {
        let status = &record.status;
        if record.has_ended() {
            self.client.deployer.await_release(record).await;
            report::summary(record).iter().for_each(|summary| note(format!("\n{summary}")));
            report::history_warning(record).iter().for_each(note);
            note(report::ending(record));
        }
        let checkpoints = self.submission.spec.settings.checkpoints.as_ref();
        if checkpoints.is_some_and(|it| it.resumed.is_none())
            && !status.failures.is_empty()
            && status.state == JobState::Failed
        {
            note(format!("After a fix, add `--resume {}` to skip the tasks that have finished", status.id));
        }
    }

    /// A second interrupt leaves at once.
    async fn interrupted(&self) -> Result<(), Error> {
        let id = &self.client.id;
        if !self.is_remembered.get() {
            self.remember(id.as_str(), &self.submission.record);
        }
        tokio::select! {
            () = interrupt()? => note(format!("Job {id} may still be running")),
            left = self.leave() => if let Err(error) = left {
                note(format!("warning: {error}"));
            }
        }
        Ok(())
    }

    async fn leave(&self) -> Result<(), Error> {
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
            self.courier.deliver(&record).await?;
        } else {
            self.courier.discard(&record);
        }
        self.client.deployer.await_release(&record).await;
        note(report::ending(&record));
        Ok(())
    }
}
