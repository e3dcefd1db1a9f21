//! Between the last task and the decision to commit: getting the results to where they belong.

use std::sync::Arc;

use launcher_model::{AttemptId, ClientRequest, Printed, Side, Sink, Stage, StageId, limits, text};
use launcher_scheduler::Input;
use launcher_shuffle::Layout;
use launcher_storage::{Staging, check_output};
use tokio::task::block_in_place;

use crate::Fatal;
use crate::driver::Driver;
use crate::results::{HeldStage, Unreadable};
use crate::service::{Offer, Verdict};

/// Returns the ticket under which all is ready to commit, or `None` if a result must be made again.
pub async fn hand_over(driver: &mut Driver<'_>) -> Result<Option<String>, Fatal> {
    let job = driver.job;
    let ticket = ticket(driver);
    let held: Vec<_> = held_stages(driver).map(|stage| locate(driver, stage)).collect();
    let printing: Vec<_> =
        held.iter().filter(|held| driver.plan.stages[held.stage].sink == Sink::Print).collect();
    let printed = match read_printed(&printing).await {
        Ok(printed) => printed,
        Err(unreadable) => return make_again(driver, unreadable),
    };
    let may_be_masked =
        !printed.bytes.is_empty() && driver.plan.stages.iter().flat_map(Stage::secrets).next().is_some();
    let record_suffices = !printed.truncated && !may_be_masked;
    let needs_client = driver.plan.folders(Side::Client).next().is_some();

    if needs_client || (!record_suffices && job.journal.has_client()) {
        let folders = held.iter().filter(|held| held.block == Layout::BYTES);
        let files = folders.map(|held| HeldStage { block: Layout::FILES, ..held.clone() });
        let held = held.iter().cloned().chain(files).collect();
        job.desk.offer(Some(Arc::new(Offer { ticket: ticket.clone(), held })));
        job.journal
            .edit(|record| record.request = Some(ClientRequest::CollectResults { ticket: ticket.clone() }));
        let verdict = await_client(driver, &ticket, needs_client).await?;
        job.desk.offer(None);
        job.journal.edit(|record| record.request = None);
        match verdict {
            Some(Verdict::Collected) => {}
            Some(Verdict::Unreadable(unreadable)) => return make_again(driver, unreadable),
            None => return Ok(None),
        }
    }
    let encoded = driver.plan.program.as_ref().is_some_and(|program| program.collects);
    job.journal.edit(|record| {
        (record.printed, record.ticket) = (Printed { encoded, ..printed }, Some(ticket.clone()));
        record.status.counters = count(driver).collect();
    });
    block_in_place(|| prepare_folders(driver, &ticket))?;
    Ok(Some(ticket))
}

/// Each task has one receipt, so it counts once however often it ran.
fn count(driver: &Driver<'_>) -> impl Iterator<Item = (String, i64)> {
    let names = driver.plan.program.iter().flat_map(|program| &program.counters);
    names.enumerate().map(move |(index, name)| {
        let stages = driver.plan.stages.iter().enumerate();
        let receipts = stages.flat_map(|(id, stage)| {
            (0..stage.tasks).filter_map(move |task| driver.scheduler.output(id, task))
        });
        let added = receipts.filter_map(|(receipt, _)| receipt.counters.get(index).copied());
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

fn locate(driver: &Driver<'_>, stage: StageId) -> HeldStage {
    let output = |task| {
        let (receipt, holder) = driver.scheduler.output(stage, task)?;
        Some((receipt.attempt, holder?))
    };
    let outputs = (0..driver.plan.stages[stage].tasks).map(output).collect::<Option<_>>();
    let holders =
        driver.fleet.members.iter().filter_map(|(&worker, member)| Some((worker, member.client.clone()?)));
    let block = Layout::result_block(&driver.plan.stages[stage].sink);
    HeldStage {
        stage,
        block,
        outputs: outputs.expect("a complete job has all its results"),
        holders: holders.collect(),
    }
}

fn make_again(
    driver: &mut Driver<'_>,
    Unreadable { stage, output }: Unreadable,
) -> Result<Option<String>, Fatal> {
    driver.handle(Input::OutputUnreadable { stage, output }).map(|()| None)
}

/// As much as a record keeps, up to a line end if there is one.
async fn read_printed(stages: &[&HeldStage]) -> Result<Printed, Unreadable> {
    let mut bytes = Vec::new();
    for held in stages {
        let mut reader = held.read(true);
        while let Some(chunk) = reader.next().await? {
            bytes.extend_from_slice(&chunk.data);
            if bytes.len() > limits::KEPT_PRINTED_BYTES {
                let line_end = bytes[..limits::KEPT_PRINTED_BYTES].iter().rposition(|&byte| byte == b'\n');
                bytes.truncate(line_end.map_or(limits::KEPT_PRINTED_BYTES, |newline| newline + 1));
                return Ok(Printed { bytes, truncated: true, encoded: false });
            }
        }
    }
    Ok(Printed { bytes, truncated: false, encoded: false })
}

/// `None` if the results changed meanwhile. A job that only prints does not fail for want of a client.
async fn await_client(
    driver: &mut Driver<'_>,
    offered: &str,
    is_needed: bool,
) -> Result<Option<Verdict>, Fatal> {
    let job = driver.job;
    let limit = job.host.spec.settings.client_timeout;
    job.desk.note_activity();
    loop {
        if !driver.scheduler.is_complete() || ticket(driver) != offered {
            return Ok(None);
        }
        if let Some(verdict) = job.desk.take_verdict() {
            return Ok(Some(verdict));
        }
        let is_silent = job.desk.silence() > limit;
        if is_needed && is_silent {
            return Err(Fatal(format!(
                "no client collected the output within `client.timeout` ({}); keep `run` attached until the job ends",
                text::duration(limit)
            )));
        }
        if !is_needed && (is_silent || !job.journal.has_client()) {
            return Ok(Some(Verdict::Collected));
        }
        tokio::select! {
            event = driver.fleet.next() => driver.on_event(event?)?,
            () = job.desk.changed.notified() => {}
        }
    }
}

fn prepare_folders(driver: &Driver<'_>, ticket: &str) -> Result<(), Fatal> {
    let run = driver.job.journal.read(|record| record.run.clone());
    for (stage, output) in driver.plan.folders(Side::Cluster) {
        check_output(output, driver.job.host.spec.settings.overwrite)
            .map_err(|problem| problem.to_reason())?;
        let winner = |task| driver.scheduler.output(stage, task).map(|(receipt, _)| receipt.attempt);
        let winners: Option<Vec<AttemptId>> = (0..driver.plan.stages[stage].tasks).map(winner).collect();
        Staging::new(output, &run).prepare(
            ticket,
            &winners.expect("a complete job has all its receipts"),
            driver.plan.stages[stage].sink.compression(),
        )?;
    }
    Ok(())
}
