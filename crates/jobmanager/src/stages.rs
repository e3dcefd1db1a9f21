//! The launcher's own engine. It runs a plan's stages with the scheduler, and prepares their results for the commit.

mod attempts;
mod driver;
mod handover;
mod input_check;
mod orders;
mod outputs;
mod printed;
mod receipts;
mod skipped;

use async_trait::async_trait;
use jiff::Timestamp;
use launcher_model::{JobState, Plan, StageStatus};
use launcher_runtime::blocking::on_thread;
use launcher_scheduler::{Policy, Scheduler};
use launcher_storage::checkpoint;
use xxhash_rust::xxh3::xxh3_64;

use self::driver::Driver;
pub use self::orders::Orders;
use crate::{Ending, Engine, Fatal, Fleet, JobManager, Start, TaskLog};

pub struct StageEngine;

#[async_trait]
impl Engine for StageEngine {
    async fn run(&self, job: &JobManager, start: Start<'_>, log: &mut TaskLog) -> Result<Ending, Fatal> {
        let Start { fleet, plan, package } = start;
        outputs::create_stagings(job, &plan).await?;
        begin_checkpoints(job, &plan).await?;
        let scheduler = recover_scheduler(job, &fleet, &plan, xxh3_64(&package.plan));
        fleet.set_package(package);
        let input_digest = launcher_planner::input_digest(&plan);
        let settings = &job.host.spec.settings;
        job.journal.edit(|record| {
            record.input_digest = Some(input_digest);
            record.pool_slots = (0..settings.pools.len()).map(|pool| settings.slots_of(pool)).collect();
            record.set_running(Timestamp::now());
        });
        let mut driver = Driver::new(job, plan, scheduler, fleet, log);
        loop {
            driver.run_stages().await?;
            if handover::hand_over(&mut driver).await? == handover::Handover::Prepared {
                return Ok(Ending::Succeeded);
            }
        }
    }
}

/// A successor leaves the checkpoints' folder as its predecessor had it.
async fn begin_checkpoints(job: &JobManager, plan: &Plan) -> Result<(), Fatal> {
    let Some(checkpoints) = job.host.spec.settings.checkpoints.clone() else { return Ok(()) };
    if job.journal.read(|record| record.status.state != JobState::Created) {
        return Ok(());
    }
    let stores = job.host.stores.clone();
    let plan = plan.clone();
    let begin = move || {
        checkpoint::begin(&stores, &checkpoints)?;
        launcher_planner::store_batches(&plan, &stores, &checkpoints.folder)
            .map_err(|error| checkpoint::unusable(&checkpoints.folder, &error))
    };
    on_thread(begin).await.map_err(|problem| Fatal(problem.to_reason()))
}

/// Makes a scheduler that knows what the record and the TaskManagers say has been done.
fn recover_scheduler(job: &JobManager, fleet: &Fleet<'_>, plan: &Plan, plan_digest: u64) -> Scheduler {
    let settings = &job.host.spec.settings;
    let policy = Policy {
        max_consecutive_stage_attempts: settings.max_consecutive_stage_attempts,
        max_stage_attempts: settings.max_stage_attempts,
        speculation: settings.speculation,
    };
    let mut scheduler = Scheduler::new(plan, plan_digest, job.journal.read(|record| record.epoch), policy);
    let mut inventories = Vec::new();
    for (id, connection) in fleet.connections() {
        if let Some(inventory) = connection.inventory() {
            inventories.push((id, inventory.clone().into()));
        }
    }
    let mut recorded = StageStatus::all_waiting(plan);
    for stage in job.journal.read(|record| record.status.stages.clone()) {
        let id = plan.working_stage(stage.id);
        recorded[id] = stage;
    }
    scheduler.recover(&recorded, &inventories);
    scheduler
}
