//! The contract of a `Deployer`, over one job's life.

use std::io::Read;
use std::path::Path;

use anyhow::{Context, ensure};
use futures::StreamExt;
use launcher_config::Config;
use launcher_config::yaml::Document;
use launcher_deployer::client::JobClient;
use launcher_deployer::{Deployer, Health, Target};
use launcher_jobfile::JobDefinition;
use launcher_model::{JobId, JobState, Record};
use launcher_planner::{Engines, PlannedJob, Submission};

use crate::servers::{LOG_LINE, PRINTED, answers, printed_copy};
use crate::{TIMEOUT, eventually, records, within_timeout};

/// No task of it runs. It is there to have two pools, and to print.
const JOB: &str = "
stages:
  a: {run: 'true'}
  b: {run: 'true', after: a, resources: {memory: 256 MiB}}
";

pub async fn check(target: &dyn Target, config: Config) -> anyhow::Result<()> {
    let id: JobId = "contract".parse().map_err(anyhow::Error::msg)?;
    let deployer = target.connect(&config).await?;
    let client = JobClient::new(deployer.clone(), id.clone(), TIMEOUT);
    let store = deployer.records(&id);
    ensure!(store.load().await?.is_none(), "there is a record before any submission");

    let submission = plan(target, &config, &id)?;
    ensure!(!target.dry_run(&submission)?.objects.is_empty(), "a dry run shows nothing");
    deployer.deploy(&submission).await?;
    deployer.deploy(&plan(target, &config, &id)?).await.context("a second deployment of the same job")?;
    let checked = check_live_job(&*deployer, &submission).await;
    let ended = client.cancel().await?;
    deployer.await_release(&ended).await;
    checked?;

    ensure!(ended.status.state == JobState::Canceled && ended.epoch == 1, "it has ended as {ended:?}");
    deployer.release(&ended).await.context("the release of a job that has been released")?;
    ensure!(store.load().await?.is_some(), "the record has gone with the job's processes");
    check_printed(&*deployer, &ended).await.context("after the job's end")?;
    deployer.delete(&id, &ended.run).await?;
    ensure!(store.load().await?.is_none(), "the record has outlasted its deletion");
    deployer.delete(&id, &ended.run).await.context("a second deletion")
}

fn plan(target: &dyn Target, config: &Config, id: &JobId) -> anyhow::Result<Submission> {
    let job =
        JobDefinition::from_document(&Document::parse(Path::new("job.yaml"), JOB.to_owned())?, &[], &[])?;
    let planned = PlannedJob::new(job, config, target.profile(config)?, Engines(&[]))?;
    Ok(planned.package(config.clone(), Some(id.clone()))?)
}

async fn check_live_job(deployer: &dyn Deployer, submission: &Submission) -> anyhow::Result<()> {
    let id = &submission.spec.id;
    let store = deployer.records(id);
    let mut reports =
        store.watch().filter(|record| std::future::ready(record.status.state != JobState::Created));
    let record =
        within_timeout("the JobManager's checks", reports.next()).await?.context("the watch has ended")?;
    ensure!(!record.has_ended(), "in the cluster: {}", record.status.reason.unwrap_or_default());
    ensure!(record.run == submission.record.run, "the second deployment has replaced the first");

    // These name a run that does not exist, as a client does that is late for an earlier one.
    let mut other = Record { run: "otherrun".to_owned(), ..record.clone() };
    other.status.application_id = other.status.application_id.map(|_| "application_1_9999".to_owned());
    deployer.release(&other).await.context("the release of another run")?;
    deployer.delete(id, &other.run).await.context("the deletion of another run")?;

    let listed: Vec<_> =
        deployer.list().await?.into_iter().filter(|listed| listed.status.id == *id).collect();
    ensure!(listed.len() == 1 && listed[0].run == record.run, "the job is listed {} times", listed.len());
    let health = deployer.health(&record).await?;
    ensure!(health == Health::Running, "its health is {health:?}");
    ensure!(answers(deployer.connect(&record, TIMEOUT).await?).await, "the JobManager does not answer");
    records::check(&*store).await.context("the client's record store")?;
    eventually("the line in the log", async || {
        let log = deployer.log(id, false).await.ok()??;
        log.any(async |line| line.trim_end() == LOG_LINE).await.then_some(())
    })
    .await?;
    check_printed(deployer, &record).await
}

async fn check_printed(deployer: &dyn Deployer, record: &Record) -> anyhow::Result<()> {
    let mut content = Vec::new();
    deployer.printed(record, &printed_copy()).await?.read_to_end(&mut content)?;
    ensure!(content == PRINTED, "what the job printed has changed");
    Ok(())
}
