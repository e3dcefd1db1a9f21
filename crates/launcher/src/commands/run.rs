//! `launcher run`: the submission flow, and what an attached client does afterwards.

use std::pin::pin;

use futures::future::{Fuse, FutureExt};
use launcher_config::{Origin, options};
use launcher_deployer::client::{Courier, JobClient, PrintedOutput, Update};
use launcher_deployer::{Error, Planned, Submission, Target, roles};
use launcher_model::{JobState, Problem, Record};

use crate::arguments::Run;
use crate::output::{note, print, print_from, print_json, yaml_document};
use crate::progress::Progress;
use crate::{Exit, configuration, report, sites};

pub async fn run(arguments: Run) -> Result<Exit, Error> {
    let (target, submission) = prepare(&arguments).map_err(Error::Usage)?;
    if arguments.dry_run {
        return describe(target, &submission, arguments.format.is_json());
    }
    let deployer = target.connect(&submission.config).await.map_err(Error::Usage)?;
    let client =
        JobClient::new(deployer, submission.spec.id.clone(), submission.spec.settings.client_timeout);
    let session = Session {
        courier: Courier::new(&client, &submission),
        client: &client,
        submission: &submission,
        target,
    };

    let mut interrupt =
        pin!(roles::termination().map_err(|error| Error::Usage(Problem::new(error.to_string())))?);
    let record = tokio::select! {
        record = session.submit_and_follow(arguments.replaces_ended()) => record?,
        () = &mut interrupt => return session.interrupted().await,
    };
    session.conclude(&record, arguments.format.is_json()).await
}

/// Every step up to the deployment. Nothing is created, and no cluster is asked.
fn prepare(arguments: &Run) -> Result<(Target, Submission), Problem> {
    // Find the configuration directory, load it, and merge the job's `config`, `-D` and the flags over it.
    let (job, mut config) = configuration::with_job(&arguments.options, &arguments.job)?;
    if arguments.detached {
        config.set(options::ATTACHED.0.key, "false", Origin::Argument("--detached"))?;
    }
    if arguments.shutdown_on_attached_exit {
        config.set(options::SHUTDOWN_ON_ATTACHED_EXIT.0.key, "true", Origin::Argument("-sae"))?;
    }
    // Choose the target.
    let target = Target::choose(&config)?;
    // Package the job with its files and arguments.
    let mut planned = Planned::new(job, &config, target)?;
    arguments.resume.clone().map_or(Ok(()), |earlier| planned.resume(earlier))?;
    let submission = planned.package(config, arguments.id.clone().or(arguments.resume.clone()))?;
    if arguments.replaces_ended() {
        // What the target would refuse must show before the earlier run is deleted.
        target.describe(&submission)?;
    }
    Ok((target, submission))
}

fn describe(target: Target, submission: &Submission, as_json: bool) -> Result<Exit, Error> {
    let items = target.describe(submission).map_err(Error::Usage)?;
    if target == Target::Kubernetes && submission.client_folders().next().is_some() {
        let id = &submission.spec.id;
        note(format!(
            "note: the output comes back to a client; once these are applied, attach one with `launcher run --id {id}`"
        ));
    }
    if as_json {
        print_json(&serde_json::json!({"apiVersion": "v1", "kind": "List", "items": items}))?;
    } else {
        print(items.into_iter().map(yaml_document).collect::<String>())?;
    }
    Ok(Exit::Success)
}

struct Session<'a> {
    target: Target,
    submission: &'a Submission,
    client: &'a JobClient,
    courier: Courier<'a>,
}

impl Session<'_> {
    fn is_attached(&self) -> bool {
        self.submission.record.attached
    }

    /// Returns when the job has ended or, detached, when it no longer needs this client.
    async fn submit_and_follow(&self, rerun: bool) -> Result<Record, Error> {
        let submitted = self.client.submit(self.submission, rerun).await;
        if matches!(submitted, Ok(_) | Err(Error::UnknownOutcome(_))) {
            sites::remember(self.client.id.as_str(), self.client.deployer.site());
        }
        let mut record = submitted?;
        let application = record.status.application_id.clone();
        application.iter().for_each(|name| sites::remember(name, self.client.deployer.site()));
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
                    Err(error) = &mut errand => return self.give_up(error).await,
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

    async fn conclude(&self, record: &Record, as_json: bool) -> Result<Exit, Error> {
        let status = &record.status;
        let printed = match status.state {
            JobState::Finished => Some(self.courier.deliver(record).await?).filter(|_| self.is_attached()),
            JobState::Failed | JobState::Canceled => {
                self.courier.discard(record);
                None
            }
            JobState::Created | JobState::Running => None,
        };
        match printed {
            _ if as_json => print_json(status)?,
            Some(PrintedOutput::Collected(file)) => print_from(file)?,
            Some(PrintedOutput::Recorded) if record.printed.truncated => {
                let problem = Problem::new(format!(
                    "job {} finished without this client, and printed more than its record keeps",
                    status.id
                ));
                return Err(Error::Delivery(
                    problem.hint("`launcher logs` shows the start; `--rerun` makes all of it again"),
                ));
            }
            Some(PrintedOutput::Recorded) => print(&record.printed.bytes)?,
            None if self.is_attached() => {}
            None => print(format!("Job has been submitted with JobID {}\n", status.id))?,
        }
        if record.has_ended() {
            self.client.deployer.await_release(&status.id).await;
            note(report::ending(status));
        }
        let checkpoints = self.submission.spec.settings.checkpoints.as_ref();
        if checkpoints.is_some_and(|it| !it.resume)
            && !status.failures.is_empty()
            && status.state == JobState::Failed
        {
            note(format!("After a fix, add `--resume {}` to skip the tasks that have finished", status.id));
        }
        Ok(Exit::of_job(status.state))
    }

    /// A second interrupt leaves at once.
    async fn interrupted(&self) -> Result<Exit, Error> {
        let id = &self.client.id;
        sites::remember(id.as_str(), self.client.deployer.site());
        let again = roles::termination().map_err(|error| Error::Usage(Problem::new(error.to_string())))?;
        tokio::select! {
            () = again => note(format!("Job {id} may still be running")),
            left = self.leave() => if let Err(error) = left {
                note(format!("warning: {error}"));
            }
        }
        Ok(Exit::Interrupted)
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
        self.client.deployer.await_release(id).await;
        note(report::ending(&record.status));
        Ok(())
    }
}
