//! Between the last task and the decision to commit: checking the results, and getting them to where they belong.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use launcher_model::{ClientRequest, Commit, Printed, Receipt, Side, Sink, StageId, Wait, text};
use launcher_runtime::blocking::on_thread;
use launcher_scheduler::Input;
use launcher_shuffle::Layout;
use launcher_storage::{Staging, Turn, Winner, check_output};

use crate::results::{HeldStage, Unreadable};
use crate::service::{Collection, Offer};
use crate::stages::driver::Driver;
use crate::stages::outputs::inputs_in_place;
use crate::stages::printed::{self, Kept};
use crate::stages::skipped;
use crate::{Fatal, JobManager};

const TURN_PAUSE: Duration = Duration::from_millis(500);

/// What the job needs a client for, at its end.
#[derive(Clone, Copy)]
struct ClientNeed<'a> {
    has_folders: bool,
    /// Why the printed result would be lost without one.
    printed_obstacle: Option<&'a str>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Handover {
    /// The record holds the ticket under which all is ready to commit.
    Prepared,
    /// A result was lost, and must be made again.
    Incomplete,
}

pub async fn hand_over(driver: &mut Driver<'_>) -> Result<Handover, Fatal> {
    let job = driver.job;
    let ticket = ticket(driver);
    driver.check_input().await?;

    let (printing, folders): (Vec<_>, Vec<_>) = held_stages(driver)
        .map(|stage| driver.held_stage(stage))
        .partition(|held| driver.plan.stages[held.stage].sink == Sink::Print);
    for held in printing.iter().chain(&folders) {
        assert_eq!(
            held.outputs.len(),
            driver.scheduler.tasks(held.stage) as usize,
            "a complete job has all its results"
        );
    }
    let Kept { printed, obstacle } = match printed::keep(job, &printing).await {
        Ok(kept) => kept,
        Err(unreadable) => return make_again(driver, unreadable),
    };

    let skipped_list = skipped::to_json_lines(driver)?;
    let need = ClientNeed { has_folders: !folders.is_empty(), printed_obstacle: obstacle.as_deref() };
    let mut offered = if printed.is_on_target() { Vec::new() } else { printing };
    offered.extend(folders.iter().cloned());
    offered.extend(folders.into_iter().map(|held| HeldStage { block: Layout::FILES, ..held }));
    if !offered.is_empty() {
        job.exchange.offer(Some(Arc::new(Offer {
            ticket: ticket.clone(),
            held: offered,
            needs_reader: obstacle.is_some(),
            skipped: if need.has_folders { skipped_list.clone() } else { Bytes::new() },
        })));
        job.journal
            .edit(|record| record.request = Some(ClientRequest::CollectResults { ticket: ticket.clone() }));
        let collection = await_client(driver, &ticket, need).await?;
        job.exchange.offer(None);
        job.journal.edit(|record| record.request = None);
        match collection {
            Some(Collection::Done) => {}
            Some(Collection::Unreadable(unreadable)) => return make_again(driver, unreadable),
            None => return Ok(Handover::Incomplete),
        }
    }

    let encoded = driver.plan.program.as_ref().is_some_and(|program| program.collects);
    job.journal.edit(|record| {
        record.printed = Printed { encoded, ..printed };
        record.status.counters = sum_counters(driver).collect();
    });
    // A table gets the list only in the partitions that are replaced, which may be none.
    let has_folders =
        driver.plan.stages.iter().any(
            |stage| matches!(stage.sink, Sink::Folder { options, .. } if !options.replaces_partitions()),
        );
    skipped::keep(driver, has_folders).await?;
    prepare_folders(driver, &ticket, &skipped_list).await?;
    job.journal.edit(|record| record.commit = Commit::Prepared { ticket: ticket.clone() });
    Ok(Handover::Prepared)
}

/// Each task has one receipt, so it counts once however often it ran.
fn sum_counters(driver: &Driver<'_>) -> impl Iterator<Item = (String, i64)> {
    let names = driver.plan.program.iter().flat_map(|program| &program.counters);
    names.enumerate().map(move |(index, name)| {
        let all = (0..driver.plan.stages.len()).flat_map(|stage| driver.receipts(stage));
        let added = all.filter_map(|receipt| receipt.counters.get(index).copied());
        (name.clone(), added.fold(0, i64::wrapping_add))
    })
}

fn held_stages(driver: &Driver<'_>) -> impl Iterator<Item = StageId> {
    (0..driver.plan.stages.len()).filter(|&stage| driver.plan.stages[stage].sink.is_held())
}

/// Names this version of the results: any change to a held one gives another ticket.
fn ticket(driver: &Driver<'_>) -> String {
    let version: u64 = held_stages(driver).map(|stage| driver.scheduler.outputs_version(stage)).sum();
    format!("{}-{version}", driver.job.journal.read(|record| record.epoch))
}

fn make_again(driver: &mut Driver<'_>, Unreadable { stage, output }: Unreadable) -> Result<Handover, Fatal> {
    driver.handle(Input::OutputUnreadable { stage, output })?;
    Ok(Handover::Incomplete)
}

/// Returns `None` if the results have changed meanwhile. A job whose results are all stored succeeds without a client.
async fn await_client(
    driver: &mut Driver<'_>,
    offered: &str,
    need: ClientNeed<'_>,
) -> Result<Option<Collection>, Fatal> {
    let job = driver.job;
    let limit = job.host.spec.settings.client_timeout;
    job.exchange.note_activity();
    loop {
        if !driver.scheduler.is_complete() || ticket(driver) != offered {
            return Ok(None);
        }
        let has_reader = job.journal.has_reader();
        if let Some(obstacle) = need.printed_obstacle
            && !has_reader
        {
            return Err(printed::undeliverable(obstacle));
        }
        if let Some(collection) = job.exchange.take_collection() {
            return Ok(Some(collection));
        }
        let is_silent = job.exchange.silence() > limit;
        if is_silent && need.has_folders {
            return Err(Fatal(format!(
                "no client collected the output within `client.timeout` ({}); keep `run` attached until the job ends",
                text::duration(limit)
            )));
        }
        if let Some(obstacle) = need.printed_obstacle
            && is_silent
        {
            return Err(printed::undeliverable(obstacle));
        }
        if !need.has_folders && (is_silent || !has_reader) {
            return Ok(Some(Collection::Done));
        }
        tokio::select! {
            event = driver.fleet.next() => driver.on_event(event?)?,
            () = job.exchange.changed.notified() => {}
        }
    }
}

async fn prepare_folders(driver: &mut Driver<'_>, ticket: &str, skipped_list: &Bytes) -> Result<(), Fatal> {
    let job = driver.job;
    let run = job.journal.read(|record| record.run.clone());
    let overwrite = job.host.spec.settings.overwrite;
    await_turns(job).await?;
    for (stage, output) in driver.plan.folders(Side::Cluster) {
        let winner = |receipt: &Receipt| Winner { attempt: receipt.attempt, staged: receipt.staged };
        let winners: Vec<_> = driver.receipts(stage).map(winner).collect();
        assert_eq!(
            winners.len(),
            driver.scheduler.tasks(stage) as usize,
            "a complete job has all its receipts"
        );
        let staging = Staging::new(&job.host.stores, output, &run);
        let ticket = ticket.to_owned();
        let stores = job.host.stores.clone();
        let options = driver.plan.stages[stage].sink.write_options();
        let inputs = inputs_in_place(&driver.plan);
        let skipped_list = skipped_list.clone();
        on_thread(move || -> Result<(), Fatal> {
            check_output(&stores, staging.output(), options, overwrite)
                .map_err(|problem| problem.to_reason())?;
            Ok(staging.prepare(&ticket, &winners, options, &inputs, &skipped_list)?)
        })
        .await?;
    }
    Ok(())
}

/// Waits until no other job commits to one of the outputs. All jobs ask in the same order, so none waits for ever.
async fn await_turns(job: &JobManager) -> Result<(), Fatal> {
    let mut stagings = job.stagings();
    stagings.sort_by_cached_key(|staging| PathBuf::from(staging.output().to_string()));
    while let Some(wait) = take_turns(&stagings).await? {
        job.journal.set_waiting(Some(wait));
        tokio::time::sleep(TURN_PAUSE).await;
    }
    job.journal.set_waiting(None);
    Ok(())
}

/// Stops at the first output whose turn another job has, and says which that is.
async fn take_turns(stagings: &[Staging]) -> Result<Option<Wait>, Fatal> {
    for staging in stagings {
        let asking = staging.clone();
        if let Turn::Taken(holder) = on_thread(move || asking.take_turn()).await? {
            return Ok(Some(Wait::CommitTurn { holder, output: staging.output().to_string() }));
        }
    }
    Ok(None)
}
