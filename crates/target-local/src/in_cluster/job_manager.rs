//! A local job's JobManager.

use std::net::{Ipv4Addr, TcpListener};
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Context;
use futures::FutureExt;
use launcher_platform::{JobManagerExit, JobManagerHost, Servers, liveness};
use launcher_rpc::{Credentials, Listener, Network};
use launcher_runtime::process::termination;
use launcher_storage::Stores;

use crate::cleanup::release;
use crate::folder::JobFolder;
use crate::processes::Processes;
use crate::task_log::TaskLogFile;

pub async fn job_manager(folder: PathBuf, servers: &dyn Servers) -> anyhow::Result<ExitCode> {
    let stop = termination()?;
    let folder = JobFolder(folder);
    let spec = folder.read_spec().context("cannot read the job")?;
    liveness::start_beating(&folder.heartbeat()).context("cannot write in the job's folder")?;
    let host = JobManagerHost {
        stores: Stores::from_environment(),
        spec: spec.job.clone(),
        network: Network::tcp(
            Credentials::read(&folder.runtime()).context("cannot read the job's credentials")?,
        ),
        records: Arc::new(folder.clone()),
        platform: Arc::new(Processes::new(folder.clone(), spec)),
        log: Arc::new(TaskLogFile::new(std::io::stdout().as_fd().try_clone_to_owned()?.into())?),
        printed: Arc::new(folder.clone()),
        engine_page: Default::default(),
        metrics_host: Ipv4Addr::LOCALHOST.to_string(),
        bundle: Some(folder.bundle()),
        work_folder: folder.runtime(),
    };
    let listener = Listener::tcp(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?)?;
    if servers.job_manager(host, listener, stop.boxed()).await? == JobManagerExit::Stopped {
        return Ok(ExitCode::FAILURE);
    }
    if let Some(record) = folder.read_record()? {
        release(&folder, &record).await;
    }
    Ok(ExitCode::SUCCESS)
}
