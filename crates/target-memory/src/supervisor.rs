//! Keeps one JobManager running for a job, as Kubernetes' Job controller does.

use std::fs;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use launcher_platform::{JobManagerExit, JobManagerHost};
use launcher_storage::bundle;

use crate::job::Run;
use crate::platform::MemoryPlatform;
use crate::process::Process;
use crate::stores::MemoryRecords;
use crate::{Caller, Cluster};

const RESTART_PAUSE: Duration = Duration::from_secs(1);

pub async fn supervise(cluster: Arc<Cluster>, run: Arc<Run>) {
    for number in 1..=run.spec.settings.max_job_manager_restarts + 1 {
        if run.released.is_cancelled() {
            return;
        }
        let process = cluster.new_process(Caller::JobManager(number));
        run.job_managers.lock().push(process.clone());
        tokio::spawn(run_job_manager(cluster.clone(), run.clone(), process.clone(), number));
        // A JobManager behind a partition is replaced although it lives, as one on a lost node is.
        process.dead.run_until_cancelled(process.partitioned()).await;
        tokio::time::sleep(RESTART_PAUSE).await;
    }
    run.release();
}

async fn run_job_manager(cluster: Arc<Cluster>, run: Arc<Run>, process: Arc<Process>, number: u32) {
    let work_folder = run.folder.join(format!("jobmanager-{number}"));
    let host = JobManagerHost {
        spec: run.spec.clone(),
        network: run.network_of(&process),
        stores: run.stores_of(&process),
        records: Arc::new(MemoryRecords {
            cluster: cluster.clone(),
            id: run.spec.id.clone(),
            process: process.clone(),
        }),
        platform: Arc::new(MemoryPlatform {
            cluster: cluster.clone(),
            run: run.clone(),
            process: process.clone(),
        }),
        log: run.clone(),
        printed: run.clone(),
        engine_page: Default::default(),
        metrics_host: "127.0.0.1".to_owned(),
        bundle: Some(run.folder.join(bundle::FILE_NAME)),
        work_folder: work_folder.clone(),
    };
    let served = async {
        fs::create_dir(work_folder)?;
        cluster.servers.job_manager(host, run.switch.listen(&process), std::future::pending().boxed()).await
    };
    match process.dead.run_until_cancelled(served).await {
        Some(Ok(JobManagerExit::Ended(_))) => run.release(),
        Some(Ok(JobManagerExit::Stopped)) | None => {}
        Some(Err(error)) => tracing::warn!("a JobManager has failed: {error:#}"),
    }
    process.kill();
}
