//! How a job's JobManager is doing, as YARN's report on its application shows.

use std::time::Duration;

use launcher_deployer::Health;
use launcher_hadoop::HadoopConfig;
use launcher_hadoop::proto::report::State;
use launcher_hadoop::yarn::tidy_diagnostics;
use launcher_model::{Problem, Record, limits, text};

use launcher_platform::version::{MISMATCH_EXIT_CODE, VERSION};

use super::{YarnDeployer, application_of};
use crate::diagnosis::{overdue, since};
use crate::shipment::Shipment;

/// An idle cluster takes about this long to place a JobManager, so a shorter wait is not reported.
const ORDINARY_WAIT: Duration = Duration::from_secs(3);

pub async fn health(yarn: &YarnDeployer, record: &Record) -> Result<Health, Problem> {
    let id = application_of(record)?;
    let report = yarn.client.report(id).await?;
    let summary = report.as_ref().map(|report| (report.state(), tidy_diagnostics(&report.diagnostics)));
    let obstacle = match summary {
        Some((State::Running, _)) => return Ok(Health::Running),
        Some((State::Killed, diagnostics)) => {
            return Ok(Health::Killed(format!("{id} was killed in YARN: {diagnostics}")));
        }
        Some((State::Finished | State::Failed, diagnostics)) => {
            return Ok(Health::Gone(failure(&id.to_string(), &diagnostics)));
        }
        Some(_) if record.epoch > 0 => {
            return Ok(Health::Pending(format!("YARN is waiting for one to register for {id}")));
        }
        _ if record.epoch == 0 && since(record.status.submitted_at) < ORDINARY_WAIT => {
            return Ok(Health::Running);
        }
        Some((_, diagnostics)) => {
            let queue = report.as_ref().map(|report| report.queue.as_str()).unwrap_or_default();
            // The details are dropped, because they change from moment to moment.
            let diagnostics =
                diagnostics.split("Details :").next().unwrap_or_default().trim_end_matches(['.', ' ']);
            format!("{id} is in the queue {queue}: {diagnostics}")
        }
        None => "its submission is not complete; the same `run` with its `--id` completes it".to_owned(),
    };
    let Some(shipment) = Shipment::load(&yarn.run_folder(record)).await? else {
        return Ok(Health::Gone("its staged files were removed".to_owned()));
    };
    if report.is_none() {
        check_same_cluster(&HadoopConfig(shipment.hadoop), &yarn.cluster.context.config)?;
        if record.epoch > 0 {
            return Ok(Health::Gone(format!(
                "YARN no longer knows {id}; its ResourceManager may have restarted"
            )));
        }
    }
    Ok(match overdue(record, &shipment.spec.settings, report.map(|report| report.started_ms)) {
        Some(reason) => Health::Gone(format!("{reason}: {obstacle}")),
        None => Health::Pending(obstacle),
    })
}

pub async fn is_running(yarn: &YarnDeployer, record: &Record) -> Result<bool, Problem> {
    let report = yarn.client.report(application_of(record)?).await?;
    Ok(report.is_some_and(|report| report.state() == State::Running))
}

/// Clusters can share an HDFS. A job must not count as gone only because the wrong cluster was asked about it.
fn check_same_cluster(of_job: &HadoopConfig, ours: &HadoopConfig) -> Result<(), Problem> {
    let theirs = of_job.resource_managers("address", 8032)?;
    let ours = ours.resource_managers("address", 8032)?;
    if theirs.iter().any(|address| ours.contains(address)) {
        return Ok(());
    }
    let problem = Problem::new(format!("the job went to the ResourceManager at {}", theirs.join(" or ")));
    Err(problem.hint("point HADOOP_CONF_DIR at that cluster's configuration"))
}

fn failure(application: &str, diagnostics: &str) -> String {
    let other_version = format!(
        "`yarn.launcher.binary` is not of this client's version, {VERSION}, so unset it or put `launcher-static` there"
    );
    let advice = if diagnostics.contains(&format!("exitCode: {MISMATCH_EXIT_CODE} ")) {
        &other_version
    } else if ["GLIBC_", "cannot execute"].iter().any(|sign| diagnostics.contains(sign)) {
        "the nodes cannot run this binary, so set `yarn.launcher.binary` to one that is built for them"
    } else if diagnostics.contains("memory limit") {
        "raise `jobmanager.memory.process.size`"
    } else {
        "`yarn logs` has the JobManager's log"
    };
    format!("YARN gave up on {application}; {advice}: {}", text::head(diagnostics, limits::REASON_BYTES))
}
