//! The session with the current JobManager: orders come in, and reports and heartbeats go out.

use std::sync::{Arc, OnceLock};

use futures::{Stream, stream};
use launcher_model::{AttemptId, JobSpec, Receipt, RunningAttempt};
use launcher_rpc::proto::{self, order, report};
use tokio::sync::mpsc;
use tokio::time::{Instant, Interval};
use tokio_util::sync::CancellationToken;
use tonic::{Status, Streaming};

use crate::assignment::Assignment;
use crate::attempt::Attempt;
use crate::hand_off;
use crate::meter::Meter;
use crate::task_manager::{Reports, Running, Session, State, TaskManager};

const QUEUED_REPORTS: usize = 256;

/// Replaces any earlier session, unless that had a higher epoch.
pub fn open(
    task_manager: &Arc<TaskManager>,
    hello: &proto::Hello,
    orders: Streaming<proto::Order>,
) -> Result<impl Stream<Item = Result<proto::Report, Status>> + use<>, Status> {
    let spec: JobSpec =
        serde_json::from_slice(&hello.spec).map_err(|error| Status::invalid_argument(error.to_string()))?;
    if hello.name != task_manager.host.name {
        return Err(Status::not_found("another TaskManager has its address"));
    }
    let mut state = task_manager.state();
    if hello.epoch < state.epoch {
        return Err(Status::failed_precondition(format!("JobManager {} has taken over", state.epoch)));
    }
    if task_manager.stopping.is_cancelled() {
        return Err(Status::unavailable("the TaskManager is stopping"));
    }
    tracing::info!(job = %spec.id, epoch = hello.epoch, "a JobManager has connected");
    let (reports, receiver) = mpsc::channel(QUEUED_REPORTS);
    _ = reports.try_send(Ok(report::Kind::Inventory(inventory(task_manager, &state)).into()));
    if let Some((_, ended)) = &state.engine_process_end {
        _ = reports.try_send(Ok(report::Kind::Ended(ended.clone()).into()));
    }
    let ended = task_manager.stopping.child_token();
    let session = Session { reports, ended };
    if let Some(previous) = state.session.replace(session.clone()) {
        previous.ended.cancel();
    }
    let heartbeats = tokio::time::interval(spec.settings.heartbeat_interval);
    state.epoch = hello.epoch;
    state.spec = Some(spec);

    let batches = stream::unfold((task_manager.clone(), receiver), async |(task_manager, mut receiver)| {
        if receiver.is_empty() {
            let pause = task_manager.state().slots.report_pause();
            pause.await;
        }
        Some((receiver.recv().await?, (task_manager, receiver)))
    });
    tokio::spawn(serve(task_manager.clone(), session, orders, heartbeats));
    Ok(batches)
}

/// Runs until the session is replaced, the JobManager disconnects, or an order fails.
async fn serve(
    task_manager: Arc<TaskManager>,
    session: Session,
    orders: Streaming<proto::Order>,
    heartbeats: Interval,
) {
    let Session { reports, ended } = session;
    tokio::select! {
        () = ended.cancelled() => {}
        () = send_heartbeats(&task_manager, &reports, heartbeats) => {}
        Err(error) = handle_orders(&task_manager, orders, &ended) => {
            _ = reports.try_send(Err(error));
        }
    }
    ended.cancel();
    // A newer session may have taken this one's place, and must stay.
    let mut state = task_manager.state();
    if state.session.as_ref().is_some_and(|current| current.ended.is_cancelled()) {
        state.session = None;
    }
}

async fn send_heartbeats(task_manager: &TaskManager, reports: &Reports, mut heartbeats: Interval) {
    while !reports.is_closed() {
        heartbeats.tick().await;
        let running =
            task_manager.state().running.iter().map(|(&id, running)| running.meter.progress(id)).collect();
        _ = reports.try_send(Ok(report::Kind::Heartbeat(proto::Heartbeat { running }).into()));
    }
}

fn inventory(task_manager: &TaskManager, state: &State) -> proto::Inventory {
    let running = state.running.values().map(|running| running.attempt);
    // An engine process that has ended is listed as running, because the report of its end follows the inventory.
    let ended_engine_process = state.engine_process_end.as_ref().map(|&(attempt, _)| attempt);
    proto::Inventory {
        has_bundle: task_manager.bundle.initialized(),
        has_plan: state.assignment.is_some(),
        is_leaving: state.is_leaving,
        outputs: state.outputs.values().map(|(receipt, _)| receipt.clone().into()).collect(),
        entrusted: state.entrusted.values().map(|receipt| receipt.clone().into()).collect(),
        running: running.chain(ended_engine_process).map(Into::into).collect(),
    }
}

async fn handle_orders(
    task_manager: &Arc<TaskManager>,
    mut orders: Streaming<proto::Order>,
    ended: &CancellationToken,
) -> Result<(), Status> {
    let mut plan = Vec::new();
    let internal = |error: anyhow::Error| Status::internal(format!("{error:#}"));
    while let Some(proto::Order { kind: Some(order) }) = orders.message().await? {
        match order {
            order::Kind::PlanPiece(piece) => plan.extend_from_slice(&piece),
            order::Kind::Assignment(order) => {
                assign(task_manager, order, std::mem::take(&mut plan), ended).await.map_err(internal)?;
            }
            order => {
                let mut state = task_manager.state();
                // This is checked under the lock, because a newer session's inventory must stay true.
                if ended.is_cancelled() {
                    break;
                }
                apply(task_manager, &mut state, order).map_err(internal)?;
            }
        }
    }
    Err(Status::cancelled("the session is over"))
}

fn out_of_turn() -> anyhow::Error {
    anyhow::anyhow!("an order came out of turn")
}

/// Reading a large plan takes time, so it happens outside the lock, and away from the task that sends heartbeats.
async fn assign(
    task_manager: &Arc<TaskManager>,
    order: proto::Assignment,
    plan: Vec<u8>,
    ended: &CancellationToken,
) -> anyhow::Result<()> {
    let (current, spec) = {
        let state = task_manager.state();
        (state.assignment.clone(), state.spec.clone().ok_or_else(out_of_turn)?)
    };
    if current.is_some_and(|current| current.order == order && current.packed_plan == plan) {
        return Ok(());
    }
    let shared = task_manager.clone();
    let assignment =
        tokio::task::spawn_blocking(move || Assignment::new(&shared, spec, order, plan)).await??;
    let mut state = task_manager.state();
    if !ended.is_cancelled() {
        state.assignment = Some(Arc::new(assignment));
    }
    Ok(())
}

pub fn apply(task_manager: &Arc<TaskManager>, state: &mut State, order: order::Kind) -> anyhow::Result<()> {
    match order {
        order::Kind::Hello(_) | order::Kind::PlanPiece(_) | order::Kind::Assignment(_) => {
            return Err(out_of_turn());
        }
        order::Kind::Locations(locations) => {
            state.locations.insert(locations.stage as usize, Arc::new(locations));
        }
        order::Kind::Launch(order) => launch(task_manager, state, order)?,
        order::Kind::Kill(attempt) => {
            if let Some(running) = state.running.get(&AttemptId(attempt)) {
                running.killed.cancel();
            }
        }
        order::Kind::Discard(discard) => {
            for attempt in discard.attempts.into_iter().map(AttemptId) {
                state.entrusted.remove(&attempt);
                if let Some((_, index)) = state.outputs.remove(&attempt) {
                    index.discard();
                }
            }
        }
        order::Kind::Adopt(order) => {
            let session = state.session.clone().ok_or_else(out_of_turn)?;
            tokio::spawn(hand_off::adopt(task_manager.clone(), session, order));
        }
        order::Kind::Entrust(entrusted) => {
            let receipts = entrusted.receipts.into_iter().map(Receipt::from);
            state.entrusted.extend(receipts.map(|receipt| (receipt.attempt, receipt)));
        }
    }
    Ok(())
}

fn launch(task_manager: &Arc<TaskManager>, state: &mut State, order: proto::Launch) -> anyhow::Result<()> {
    let running = RunningAttempt::from(order.attempt.ok_or_else(out_of_turn)?);
    let assignment = state.assignment.clone().ok_or_else(out_of_turn)?;
    let inputs = &assignment.plan.stages.get(running.stage).ok_or_else(out_of_turn)?.inputs;
    let locate = |input: &launcher_model::Input| match order
        .forwarded
        .iter()
        .find(|locations| locations.stage as usize == input.parent)
    {
        Some(forwarded) => Some(Arc::new(forwarded.clone())),
        None => state.locations.get(&input.parent).cloned(),
    };
    let locations = inputs.iter().map(locate).collect::<Option<_>>().ok_or_else(out_of_turn)?;
    let killed = task_manager.working.child_token();
    let meter = Meter::default();
    state
        .running
        .insert(running.attempt, Running { attempt: running, killed: killed.clone(), meter: meter.clone() });
    state.engine_process_end = None;
    let attempt = Attempt {
        task_manager: task_manager.clone(),
        assignment,
        running,
        terms: order.terms.unwrap_or_default(),
        task_splits: order.splits.into_iter().map(Into::into).collect(),
        list: OnceLock::new(),
        piece: None,
        locations,
        runner_arguments: order.runner_arguments,
        killed,
        meter,
        since: Instant::now(),
        first_process: OnceLock::new(),
        has_folders: false,
        reads: Default::default(),
    };
    state.slots.admit(attempt, order.waits);
    Ok(())
}
