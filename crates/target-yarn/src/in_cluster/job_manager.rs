//! The JobManager's life as an ApplicationMaster: registering, and telling YARN how the job ended.

use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail};
use futures::FutureExt;
use jiff::Timestamp;
use launcher_hadoop::proto::{AllocateRequest, FinalStatus, RegisterRequest};
use launcher_hadoop::yarn::{Heard, Master};
use launcher_hadoop::{Error, Tokens};
use launcher_model::{JobState, Record};
use launcher_platform::{JobManagerHost, RecordStore, Servers, liveness, update};
use launcher_rpc::{Listener, Network};
use launcher_runtime::process::{role_command, termination};
use launcher_storage::{Stores, bundle};
use tokio_util::sync::CancellationToken;

use crate::diagnosis;
use crate::in_cluster::environment::ContainerEnvironment;
use crate::in_cluster::platform::ContainerPlatform;
use crate::in_cluster::tracking;
use crate::log::HdfsLog;
use crate::store::HdfsStore;

pub async fn job_manager(servers: &dyn Servers) -> anyhow::Result<ExitCode> {
    let terminated = termination()?;
    let environment = Arc::new(ContainerEnvironment::find()?);
    let (shipment, store) = (&environment.shipment, HdfsStore::new(environment.folder.clone()));
    start_watchdog(liveness::timeout(&shipment.spec.settings)).context("cannot start the watchdog")?;
    let listener = environment.listen(&shipment.containers.job_manager_ports)?;
    let tracking_port = tracking::serve(&environment, store.clone())?;

    // Registering comes before the claim on the record: an attempt that YARN has given up must not depose its successor.
    let mut tokens = Tokens::of_this_container()?;
    let registration = RegisterRequest {
        host: environment.host.clone(),
        port: listener.local_addr()?.port().into(),
        tracking_url: format!("http://{}:{tracking_port}/", environment.host),
    };
    let token = tokens.take_master_token().context("this container is no ApplicationMaster")?;
    let mut master = Master::new(&environment.context, token, registration)?;
    let Heard::Registered(welcome) = master.heartbeat(AllocateRequest::default()).await? else {
        bail!("not registered")
    };

    let queued_ms = std::env::var("APP_SUBMIT_TIME_ENV").ok().and_then(|text| text.parse().ok());
    let end_if_overdue = |record: &mut Record| {
        if let Some(reason) = diagnosis::overdue(record, &shipment.spec.settings, queued_ms)
            .filter(|_| record.run == shipment.run)
        {
            record.abandon(&format!("{reason}: YARN had no room for it"), Timestamp::now());
        }
    };
    let is_wanted = update(&store, end_if_overdue)
        .await?
        .is_some_and(|it| it.record.run == shipment.run && !it.record.has_ended());
    if is_wanted {
        master = run(
            servers,
            &environment,
            &store,
            master,
            listener,
            ContainerPlatform::new(environment.clone(), &tokens, welcome).await?,
            terminated,
        )
        .await?;
    }

    let (status, diagnostics) =
        match store.load().await?.map(|stored| stored.record).filter(|it| it.run == shipment.run) {
            None => (FinalStatus::Killed, "the job's record was deleted".to_owned()),
            Some(Record { status, .. }) => match status.state {
                JobState::Created | JobState::Running => return Ok(ExitCode::FAILURE),
                JobState::Finished => (FinalStatus::Succeeded, String::new()),
                JobState::Failed => (FinalStatus::Failed, status.reason.unwrap_or_default()),
                JobState::Canceled => (FinalStatus::Killed, status.reason.unwrap_or_default()),
            },
        };
    let timeout = shipment.spec.settings.orphan_timeout;
    tokio::time::timeout(timeout, finish(&mut master, status, &diagnostics))
        .await
        .context("no ResourceManager answers")??;
    // Only now: another attempt would have needed the files to report the outcome.
    environment.run_folder().remove_runtime().await?;
    Ok(ExitCode::SUCCESS)
}

/// YARN itself would take ten minutes to notice a master that stands still.
fn start_watchdog(timeout: Duration) -> std::io::Result<()> {
    liveness::start_beating(Path::new(liveness::FILE))?;
    role_command("watchdog")?.args([liveness::FILE, &timeout.as_millis().to_string()]).spawn().map(drop)
}

/// Returns when the job has ended, or is a successor's business.
async fn run(
    servers: &dyn Servers,
    environment: &ContainerEnvironment,
    store: &HdfsStore,
    mut master: Master,
    listener: std::net::TcpListener,
    platform: Arc<ContainerPlatform>,
    terminated: impl Future<Output = ()> + Send,
) -> anyhow::Result<Master> {
    let work_folder = std::env::current_dir()?;
    let host = JobManagerHost {
        stores: Stores::on_hadoop(environment.context.clone()),
        spec: environment.shipment.spec.clone(),
        network: Network::tcp(environment.shipment.credentials()?),
        records: Arc::new(store.clone()),
        platform: platform.clone(),
        log: HdfsLog::start(environment.run_folder(), environment.container.clone()),
        printed: Arc::new(environment.run_folder()),
        metrics_host: environment.host.clone(),
        bundle: Some(work_folder.join(bundle::FILE_NAME)),
        work_folder,
    };
    // Either side ends the other.
    let over = CancellationToken::new();
    let (ended, progress, sweeper) = (over.clone(), store.clone(), store.clone());
    // On a task of its own, since a long commit blocks this one.
    let heartbeat = tokio::spawn(async move {
        let served =
            platform.serve(&mut master, move || progress.peek(tracking::progress).unwrap_or_default());
        let dismissal = ended.run_until_cancelled(served).await;
        ended.cancel();
        dismissal.map_or(Ok(master), Err)
    });
    tokio::spawn(async move { sweeper.sweep_neighbours().await });
    servers
        .job_manager(host, Listener::tcp(listener)?, over.run_until_cancelled(terminated).map(drop).boxed())
        .await?;
    over.cancel();
    heartbeat.await?.context("YARN has ended this attempt")
}

async fn finish(master: &mut Master, status: FinalStatus, diagnostics: &str) -> Result<(), Error> {
    loop {
        match master.finish(status, diagnostics).await {
            Err(error) if !Master::is_dismissal(&error) => {
                tracing::warn!("cannot report the outcome: {error}")
            }
            finished => return finished,
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}
