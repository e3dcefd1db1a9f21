//! Keeps a short job's JobManager pod until those who follow the job have had a chance to open its log.

use std::time::Duration;

use kube::ResourceExt;
use launcher_model::Problem;
use launcher_platform::{InstanceState, RecordStore};
use tokio::time::{Instant, sleep};

use crate::custom::JOB_MANAGER;
use crate::diagnosis::instance_state;
use crate::run::Run;
use crate::timeouts::KUBELET_DELAY;

const POLL_INTERVAL: Duration = Duration::from_millis(500);
/// A waiting client asks for the log several times in this span.
const OPENING_TIME: Duration = Duration::from_secs(2);

/// Returns at once if the job has lasted for long enough, or if its record has the whole log.
pub async fn wait(
    run: Run<'_>,
    records: &dyn RecordStore,
    pod: &str,
    started: Instant,
) -> Result<(), Problem> {
    let deadline = started + KUBELET_DELAY;
    if Instant::now() >= deadline + OPENING_TIME {
        return Ok(());
    }
    let Some(stored) = records.load().await? else { return Ok(()) };
    if stored.record.log_lines <= stored.record.log_tail.len() as u64 {
        return Ok(());
    }
    while Instant::now() < deadline && !is_reported(run, pod).await? {
        sleep(POLL_INTERVAL).await;
    }
    sleep(OPENING_TIME).await;
    Ok(())
}

async fn is_reported(run: Run<'_>, name: &str) -> Result<bool, Problem> {
    let pods = run.pods(&JOB_MANAGER).await?;
    Ok(pods.iter().any(|pod| pod.name_any() == name && instance_state(pod) == InstanceState::Running))
}
