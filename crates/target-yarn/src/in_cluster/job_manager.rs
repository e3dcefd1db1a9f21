//! Runs the JobManager as an ApplicationMaster, which registers with YARN and reports how the job ended.

use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail};
use futures::FutureExt;
use jiff::Timestamp;
use launcher_hadoop::proto::{AllocateRequest, FinalStatus, RegisterRequest};
use launcher_hadoop::yarn::{ApplicationMasterClient, HeartbeatReply};
use launcher_hadoop::{Error, Tokens};
use launcher_model::{JobState, Problem, Record};
use launcher_platform::{JobManagerHost, RecordStore, Servers, liveness, update};
use launcher_rpc::{Listener, Network};
use launcher_runtime::process::{role_command, termination};
use launcher_storage::{Stores, bundle};
use tokio_util::sync::CancellationToken;

use crate::diagnosis;
use crate::in_cluster::environment::ContainerEnvironment;
use crate::in_cluster::platform::ContainerPlatform;
use crate::in_cluster::{tokens, tracking};
use crate::log::HdfsLog;
use crate::shipment::Shipment;
use crate::store::HdfsStore;

const FINISH_RETRY_PAUSE: Duration = Duration::from_secs(1);

pub async fn job_manager(servers: &dyn Servers) -> anyhow::Result<ExitCode> {
    let terminated = termination()?;
    let environment = Arc::new(ContainerEnvironment::find()?);
    let shipment = &environment.shipment;
    let store = HdfsStore::new(environment.folder.clone());
    start_watchdog(liveness::timeout(&shipment.spec.settings)).context("cannot start the watchdog")?;
    let listener = environment.listen(&shipment.containers.job_manager_ports)?;
    let tracking_port = tracking::serve(&environment, store.clone())?;

    // An attempt that YARN has given up fails to register. That must happen before it can claim the record from its
    // successor.
    let mut tokens = Tokens::of_this_process()?;
    let registration = RegisterRequest {
        host: environment.host.clone(),
        port: listener.local_addr()?.port().into(),
        tracking_url: format!("http://{}:{tracking_port}/", environment.host),
    };
    let token = tokens.take_master_token().context("this container is no ApplicationMaster")?;
    let mut master = ApplicationMasterClient::new(&environment.context, token, registration)?;
    let HeartbeatReply::Registered(registered) = master.heartbeat(AllocateRequest::default()).await? else {
        bail!("not registered")
    };

    let tokens = tokens::keep_fresh(environment.clone(), tokens).await;
    if should_run(&store, shipment).await? {
        let platform = ContainerPlatform::new(environment.clone(), tokens, registered).await?;
        master = run(servers, &environment, &store, master, listener, platform, terminated).await?;
    }

    let (status, diagnostics) = match store.load().await?.map(|stored| stored.record) {
        Some(Record { run, status, .. }) if run == shipment.run => match status.state {
            // Exiting without unregistering lets YARN start another attempt.
            JobState::Created | JobState::Running => return Ok(ExitCode::FAILURE),
            JobState::Finished => (FinalStatus::Succeeded, String::new()),
            JobState::Failed => (FinalStatus::Failed, status.reason.unwrap_or_default()),
            JobState::Canceled => (FinalStatus::Killed, status.reason.unwrap_or_default()),
        },
        _ => (FinalStatus::Killed, "the job's record was deleted".to_owned()),
    };
    let timeout = shipment.spec.settings.orphan_timeout;
    tokio::time::timeout(timeout, finish(&mut master, status, &diagnostics))
        .await
        .context("no ResourceManager answers")??;
    // The files are removed last, because another attempt would need them to report the outcome.
    environment.run_folder().remove_runtime().await?;
    Ok(ExitCode::SUCCESS)
}

/// Ends the job if it has waited too long in YARN's queue. Returns whether this run still exists and has not ended.
async fn should_run(store: &HdfsStore, shipment: &Shipment) -> Result<bool, Problem> {
    let queued_ms = std::env::var("APP_SUBMIT_TIME_ENV").ok().and_then(|text| text.parse().ok());
    let end_if_overdue = |record: &mut Record| {
        if record.run == shipment.run
            && let Some(reason) = diagnosis::overdue(record, &shipment.spec.settings, queued_ms)
        {
            record.abandon(&format!("{reason}: YARN had no room for it"), Timestamp::now());
        }
    };
    let Some(stored) = update(store, end_if_overdue).await? else { return Ok(false) };
    Ok(stored.record.run == shipment.run && !stored.record.has_ended())
}

/// YARN itself would take ten minutes to notice an ApplicationMaster that hangs.
fn start_watchdog(timeout: Duration) -> std::io::Result<()> {
    liveness::start_beating(Path::new(liveness::FILE))?;
    role_command("watchdog")?.args([liveness::FILE, &timeout.as_millis().to_string()]).spawn()?;
    Ok(())
}

/// Returns when the job has ended, or when this JobManager must leave it to a successor.
async fn run(
    servers: &dyn Servers,
    environment: &ContainerEnvironment,
    store: &HdfsStore,
    mut master: ApplicationMasterClient,
    listener: std::net::TcpListener,
    platform: Arc<ContainerPlatform>,
    terminated: impl Future<Output = ()> + Send,
) -> anyhow::Result<ApplicationMasterClient> {
    let work_folder = std::env::current_dir()?;
    let host = JobManagerHost {
        stores: Stores::on_hadoop(environment.context.clone()),
        spec: environment.shipment.spec.clone(),
        network: Network::tcp(environment.shipment.credentials()?),
        records: Arc::new(store.clone()),
        platform: platform.clone(),
        log: HdfsLog::start(environment.run_folder(), environment.container.clone()),
        printed: Arc::new(environment.run_folder()),
        engine_page: environment.engine_page.clone(),
        metrics_host: environment.host.clone(),
        bundle: Some(work_folder.join(bundle::FILE_NAME)),
        work_folder,
    };
    // The heartbeat and the JobManager each cancel this when they end, which stops the other.
    let shutdown = CancellationToken::new();
    // The heartbeat has a tokio task of its own, because a long commit blocks this one.
    let heartbeat = tokio::spawn({
        let shutdown = shutdown.clone();
        let store = store.clone();
        async move {
            let progress = move || store.peek(tracking::progress).unwrap_or_default();
            let error = shutdown.run_until_cancelled(platform.serve(&mut master, progress)).await;
            shutdown.cancel();
            match error {
                Some(error) => Err(error),
                None => Ok(master),
            }
        }
    });
    let sweeper = store.clone();
    tokio::spawn(async move { sweeper.sweep_neighbours().await });
    let stop = shutdown.run_until_cancelled(terminated).map(drop).boxed();
    servers.job_manager(host, Listener::tcp(listener)?, stop).await?;
    shutdown.cancel();
    heartbeat.await?.context("YARN has ended this attempt")
}

async fn finish(
    master: &mut ApplicationMasterClient,
    status: FinalStatus,
    diagnostics: &str,
) -> Result<(), Error> {
    loop {
        match master.finish(status, diagnostics).await {
            Err(error) if !ApplicationMasterClient::is_attempt_over(&error) => {
                tracing::warn!("cannot report the outcome: {error}")
            }
            finished => return finished,
        }
        tokio::time::sleep(FINISH_RETRY_PAUSE).await;
    }
}
