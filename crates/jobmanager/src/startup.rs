//! From a claimed job to a running scheduler, by way of what earlier JobManagers left behind.

use std::path::{Path, PathBuf};
use std::time::Instant;

use bytes::Bytes;
use jiff::Timestamp;
use launcher_model::{
    ClientRequest, JobState, Location, Plan, Settings, Side, Sink, Stage, StageStatus, Wait, text,
};
use launcher_rpc::{proto, transfer};
use launcher_runtime::blocking::on_thread;
use launcher_scheduler::{Policy, Scheduler};
use launcher_storage::{Stores, bundle, check_output, check_overlap, checkpoint, normalize};
use xxhash_rust::xxh3::xxh3_64;

use crate::driver::Driver;
use crate::fleet::Fleet;
use crate::journal::Journal;
use crate::link::Package;
use crate::task_log::TaskLog;
use crate::{Fatal, Job};

/// What either engine needs.
pub async fn gather(job: &Job) -> Result<(Fleet<'_>, Plan, Package), Fatal> {
    let mut fleet = Fleet::new(job)?;
    let (epoch, run) = job.journal.read(|record| (record.epoch, record.run.clone()));
    while !fleet.is_surveyed || (epoch > 1 && fleet.members.values().any(|member| member.owes_inventory())) {
        if let Some(error) = &fleet.watch_error {
            job.journal.set_waiting(Some(Wait::TaskManagerList { error: error.clone() }));
        } else if epoch > 1 {
            job.journal.set_waiting(Some(Wait::Takeover));
        }
        fleet.next().await?;
    }
    if epoch == 1 {
        fleet.grow_to(0, job.host.spec.first_task_managers as usize);
    }
    let bundle = obtain_bundle(job, &mut fleet, epoch).await?;
    let (plan, plan_json) = match copy_plan(job, &mut fleet).await? {
        Some(json) => (serde_json::from_slice(&json)?, json),
        None => {
            let (journal, settings, bundle) =
                (job.journal.clone(), job.host.spec.settings.clone(), bundle.clone());
            let stores = job.host.stores.clone();
            on_thread(move || make_plan(&journal, &stores, &settings, &bundle)).await?
        }
    };
    Ok((fleet, plan, Package { bundle, plan: plan_json, run }))
}

pub async fn schedule<'a>(
    job: &'a Job,
    fleet: Fleet<'a>,
    plan: Plan,
    package: Package,
    log: &'a mut TaskLog,
) -> Result<Driver<'a>, Fatal> {
    stage_outputs(job, &plan).await?;

    let settings = &job.host.spec.settings;
    if let Some(checkpoints) = &settings.checkpoints
        && job.journal.read(|record| record.status.state == JobState::Created)
    {
        let checkpoints = checkpoints.clone();
        let stores = job.host.stores.clone();
        on_thread(move || checkpoint::begin(&stores, &checkpoints))
            .await
            .map_err(|problem| problem.to_reason())?;
    }
    let policy = Policy {
        max_consecutive_stage_attempts: settings.max_consecutive_stage_attempts,
        max_stage_attempts: settings.max_stage_attempts,
        speculation: settings.speculation,
    };
    let mut scheduler =
        Scheduler::new(&plan, xxh3_64(&package.plan), job.journal.read(|record| record.epoch), policy);
    let inventories = fleet
        .members
        .iter()
        .filter_map(|(&task_manager, member)| Some((task_manager, member.inventory.clone()?.into())));
    let mut recorded = StageStatus::all_waiting(&plan);
    for stage in job.journal.read(|record| record.status.stages.clone()) {
        let id = plan.working_stage(stage.id);
        recorded[id] = stage;
    }
    scheduler.recover(&recorded, &inventories.collect::<Vec<_>>());
    fleet.supply(package);
    job.journal.edit(|record| record.set_running(Timestamp::now()));
    Ok(Driver::new(job, plan, scheduler, fleet, log))
}

/// From the submission, else from a TaskManager, else from the client.
async fn obtain_bundle(job: &Job, fleet: &mut Fleet<'_>, epoch: u32) -> Result<PathBuf, Fatal> {
    if let Some(bundle) = &job.host.bundle {
        return Ok(bundle.clone());
    }
    let holders =
        fleet.members.values().filter(|member| member.inventory.as_ref().is_some_and(|held| held.has_bundle));
    for mut holder in holders.filter_map(|member| member.client.clone()).collect::<Vec<_>>() {
        let copied = async {
            let chunks = holder.get_bundle(proto::Empty {}).await?.into_inner();
            job.desk.accept_bundle(&transfer::receive_file(chunks, &job.host.work_folder).await?)
        };
        match copied.await {
            Ok(()) => return Ok(job.desk.bundle_file()),
            Err(error) => tracing::warn!("cannot copy the job's files from a TaskManager: {error}"),
        }
    }

    job.journal.edit(|record| {
        (record.request, record.holds_files) = (Some(ClientRequest::SendFiles { epoch }), false)
    });
    job.journal.set_waiting(Some(Wait::ClientFiles));
    job.desk.note_activity();
    while !job.desk.bundle_file().exists() {
        let limit = job.host.spec.settings.client_timeout;
        if job.desk.silence() > limit {
            return Err(Fatal(format!(
                "no client sent the job's files within `client.timeout` ({}); run the job again",
                text::duration(limit)
            )));
        }
        tokio::select! {
            event = fleet.next() => drop(event?),
            () = job.desk.changed.notified() => {}
        }
    }
    job.journal.edit(|record| record.request = None);
    Ok(job.desk.bundle_file())
}

/// Input is listed once per job, so the plan that TaskManagers already work to comes first.
async fn copy_plan(job: &Job, fleet: &mut Fleet<'_>) -> Result<Option<Bytes>, Fatal> {
    let began = Instant::now();
    while began.elapsed() < job.host.spec.settings.heartbeat_timeout {
        let holders = fleet.members.values().filter_map(|member| {
            let held = member.inventory.as_ref().filter(|held| held.has_plan)?;
            Some((held.outputs.len(), member.client.clone()?))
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
    let mut plan =
        bundle::read_plan(bundle).map_err(|error| format!("the job's bundle is damaged: {error}"))?;
    let is_unlisted = |stage: &Stage| stage.source.files().is_some_and(|source| !source.unlisted.is_empty());
    if plan.stages.iter().any(is_unlisted) {
        journal.set_waiting(Some(Wait::own_work("listing the job's input")));
    }
    launcher_storage::resolve(&mut plan, settings.split_bytes, settings.default_parallelism, Some(stores))
        .map_err(|(stage, problem)| format!("stage {}: {}", plan.stages[stage].name, problem.to_reason()))?;
    if settings.checkpoints.is_some() {
        checkpoint::complete_fingerprints(&mut plan)?;
    }
    // An output on a volume may be a link. It is the folder behind it that is replaced.
    for stage in &mut plan.stages {
        if let Sink::Folder { path: Location::Disk(path), side: Side::Cluster, .. } = &mut stage.sink {
            *path = normalize(path);
        }
    }
    plan.add_hidden_stages();
    let json = serde_json::to_vec(&plan)?.into();
    Ok((plan, json))
}

/// The client has checked that too, but it cannot see the links on a volume.
fn check_apart(outputs: &[Location], kept: &[Location]) -> Result<(), String> {
    let kept: Vec<_> =
        kept.iter().filter_map(Location::on_disk).map(|folder| Location::Disk(normalize(folder))).collect();
    for (index, output) in outputs.iter().enumerate() {
        let mut others = outputs[..index].iter().chain(&outputs[index + 1..]).chain(&kept);
        if let Some(other) = others.find(|other| other.is_within(output)) {
            return Err(format!(
                "once links are followed, the output {output} is or holds {other}, which the job also writes; give each a folder of its own"
            ));
        }
    }
    Ok(())
}

/// The record names each staging folder before it exists, so that whoever ends the job can remove it.
async fn stage_outputs(job: &Job, plan: &Plan) -> Result<(), Fatal> {
    let outputs: Vec<_> = plan.folders(Side::Cluster).map(|(_, path)| path.clone()).collect();
    if outputs.is_empty() {
        return Ok(());
    }
    if outputs.iter().any(Location::is_url) {
        job.journal.set_waiting(Some(Wait::own_work("checking the job's output")));
    }
    job.journal.edit(|record| record.staged.clone_from(&outputs));
    job.journal.flush().await;
    let in_place = plan.input_files().filter(|file| file.shipped.is_none());
    let inputs: Vec<_> = in_place.map(|file| file.path.clone()).collect();
    let stores = job.host.stores.clone();
    let settings = &job.host.spec.settings;
    let history = job.journal.read(|record| record.history.as_ref().map(|history| history.folder.clone()));
    let kept: Vec<_> =
        history.into_iter().chain(settings.checkpoints.as_ref().map(|it| it.folder.clone())).collect();
    let (stagings, overwrite) = (job.stagings(), settings.overwrite);
    on_thread(move || {
        check_apart(&outputs, &kept)?;
        for staging in &stagings {
            let output = staging.output();
            check_overlap(&stores, output, &inputs)
                .and_then(|()| check_output(&stores, output, overwrite))
                .map_err(|problem| problem.to_reason())?;
        }
        for staging in &stagings {
            staging.create()?;
            staging.probe()?;
        }
        Ok(())
    })
    .await
}
