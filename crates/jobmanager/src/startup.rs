//! Gathering what any engine starts with: the TaskManagers, the bundle and the plan. Predecessors may have left them.

use std::path::{Path, PathBuf};

use bytes::Bytes;
use launcher_model::{ClientRequest, DraftStage, Plan, Settings, Wait, text};
use launcher_rpc::{TaskManagerClient, proto, transfer};
use launcher_runtime::blocking::on_thread;
use launcher_storage::{Stores, bundle};
use tokio::time::Instant;
use tonic::Status;

use crate::fleet::Fleet;
use crate::journal::Journal;
use crate::{Fatal, JobManager, Package, Start, packed_plan};

pub async fn gather(job: &JobManager) -> Result<Start<'_>, Fatal> {
    let mut fleet = Fleet::new(job)?;
    let (epoch, run) = job.journal.read(|record| (record.epoch, record.run.clone()));
    fleet.survey().await?;
    if epoch == 1 {
        fleet.grow_to(0, job.host.spec.first_task_managers as usize);
    }
    let bundle = obtain_bundle(job, &mut fleet, epoch).await?;
    let (plan, packed) = match copy_plan(job, &mut fleet).await? {
        Some(packed) => (packed_plan::unpack(&packed)?, packed),
        None => {
            let journal = job.journal.clone();
            let settings = job.host.spec.settings.clone();
            let bundle = bundle.clone();
            let stores = job.host.stores.clone();
            on_thread(move || make_plan(&journal, &stores, &settings, &bundle)).await?
        }
    };
    Ok(Start { fleet, plan, package: Package { bundle, plan: packed, run } })
}

/// Takes the bundle from the submission, or else from a TaskManager, or else from the client.
async fn obtain_bundle(job: &JobManager, fleet: &mut Fleet<'_>, epoch: u32) -> Result<PathBuf, Fatal> {
    if let Some(bundle) = &job.host.bundle {
        return Ok(bundle.clone());
    }
    let holders: Vec<_> = fleet
        .connections()
        .filter(|(_, connection)| connection.inventory().is_some_and(|inventory| inventory.has_bundle))
        .filter_map(|(_, connection)| connection.client())
        .collect();
    for holder in holders {
        match copy_bundle(job, holder).await {
            Ok(()) => return Ok(job.exchange.bundle_file()),
            Err(error) => tracing::warn!("cannot copy the job's files from a TaskManager: {error}"),
        }
    }
    await_bundle_from_client(job, fleet, epoch).await
}

async fn copy_bundle(job: &JobManager, mut holder: TaskManagerClient) -> Result<(), Status> {
    let chunks = holder.get_bundle(proto::Empty {}).await?.into_inner();
    let received = transfer::receive_file(chunks, &job.host.work_folder).await?;
    job.exchange.accept_bundle(&received)
}

async fn await_bundle_from_client(
    job: &JobManager,
    fleet: &mut Fleet<'_>,
    epoch: u32,
) -> Result<PathBuf, Fatal> {
    job.journal.edit(|record| {
        record.request = Some(ClientRequest::SendFiles { epoch });
        record.holds_files = false;
    });
    job.journal.set_waiting(Some(Wait::ClientFiles));
    job.exchange.note_activity();
    while !job.exchange.bundle_file().exists() {
        let limit = job.host.spec.settings.client_timeout;
        if job.exchange.silence() > limit {
            return Err(Fatal(format!(
                "no client sent the job's files within `client.timeout` ({}); run the job again",
                text::duration(limit)
            )));
        }
        tokio::select! {
            event = fleet.next() => drop(event?),
            () = job.exchange.changed.notified() => {}
        }
    }
    job.journal.edit(|record| record.request = None);
    Ok(job.exchange.bundle_file())
}

/// A job's input must be listed only once, so a plan that TaskManagers already have is copied and not made again.
/// The TaskManager with the most outputs is asked first.
async fn copy_plan(job: &JobManager, fleet: &mut Fleet<'_>) -> Result<Option<Bytes>, Fatal> {
    let began = Instant::now();
    while began.elapsed() < job.host.spec.settings.heartbeat_timeout {
        let holders = fleet.connections().filter_map(|(_, connection)| {
            let held = connection.inventory().filter(|held| held.has_plan)?;
            Some((held.outputs.len(), connection.client()?))
        });
        let mut holders: Vec<_> = holders.collect();
        if holders.is_empty() {
            break;
        }
        holders.sort_by_key(|&(outputs, _)| outputs);
        for (_, mut holder) in holders.into_iter().rev() {
            match holder.get_plan(proto::Empty {}).await {
                Ok(reply) => return Ok(Some(reply.into_inner().data)),
                Err(error) => tracing::debug!("cannot copy the job's plan from a TaskManager: {error}"),
            }
        }
        fleet.next().await?;
    }
    Ok(None)
}

fn make_plan(
    journal: &Journal,
    stores: &Stores,
    settings: &Settings,
    bundle: &Path,
) -> Result<(Plan, Bytes), Fatal> {
    let draft = bundle::read_plan(bundle).map_err(|error| format!("the job's bundle is damaged: {error}"))?;
    let is_unlisted =
        |stage: &DraftStage| stage.source.files().is_some_and(|source| !source.unlisted.is_empty());
    if draft.stages.iter().any(is_unlisted) {
        journal.set_waiting(Some(Wait::own_work("listing the job's input")));
    }
    let mut plan =
        launcher_planner::resolve(draft, stores, settings).map_err(|problem| problem.to_reason())?;
    let packed = packed_plan::pack(&mut plan)?;
    Ok((plan, packed))
}
