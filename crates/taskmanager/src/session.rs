//! The conversation with the current JobManager.

use std::sync::{Arc, OnceLock};

use futures::{Stream, stream};
use launcher_model::{AttemptId, JobSpec, Receipt, RunningAttempt};
use launcher_rpc::proto::{self, order, report};
use tokio::sync::mpsc;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tonic::{Status, Streaming};

use crate::assignment::Assignment;
use crate::attempt::Attempt;
use crate::meter::Meter;
use crate::node::{Node, Running, Session, State};

const QUEUED_REPORTS: usize = 256;

/// Replaces any earlier session, unless that had a higher epoch.
pub fn open(
    node: &Arc<Node>,
    hello: &proto::Hello,
    orders: Streaming<proto::Order>,
) -> Result<impl Stream<Item = Result<proto::Report, Status>> + use<>, Status> {
    let spec: JobSpec =
        serde_json::from_slice(&hello.spec).map_err(|error| Status::invalid_argument(error.to_string()))?;
    if hello.name != node.host.name {
        return Err(Status::not_found("another TaskManager has its address"));
    }
    let mut state = node.state();
    if hello.epoch < state.epoch {
        return Err(Status::failed_precondition(format!("JobManager {} has taken over", state.epoch)));
    }
    if node.stopping.is_cancelled() {
        return Err(Status::unavailable("the TaskManager is stopping"));
    }
    tracing::info!(job = %spec.id, epoch = hello.epoch, "a JobManager has connected");
    let (reports, receiver) = mpsc::channel(QUEUED_REPORTS);
    _ = reports.try_send(Ok(report::Kind::Inventory(inventory(node, &state)).into()));
    if let Some((_, ended)) = &state.engine_process_end {
        _ = reports.try_send(Ok(report::Kind::Ended(ended.clone()).into()));
    }
    let ended = node.stopping.child_token();
    if let Some(previous) = state.session.replace(Session { reports: reports.clone(), ended: ended.clone() })
    {
        previous.ended.cancel();
    }
    let mut heartbeats = tokio::time::interval(spec.settings.heartbeat_interval);
    (state.epoch, state.spec) = (hello.epoch, Some(spec));

    let batches = stream::unfold((node.clone(), receiver), async |(node, mut receiver)| {
        if receiver.is_empty() {
            let pause = node.state().slots.report_pause();
            pause.await;
        }
        Some((receiver.recv().await?, (node, receiver)))
    });
    let node = node.clone();
    tokio::spawn(async move {
        let beat = async {
            while !reports.is_closed() {
                heartbeats.tick().await;
                let running = node.state().running.iter().map(|(&id, it)| it.meter.progress(id)).collect();
                _ = reports.try_send(Ok(report::Kind::Heartbeat(proto::Heartbeat { running }).into()));
            }
        };
        tokio::select! {
            () = ended.cancelled() => {}
            () = beat => {}
            Err(error) = obey(&node, orders, &ended) => drop(reports.try_send(Err(error))),
        }
        ended.cancel();
        node.state().session.take_if(|session| session.ended.is_cancelled());
    });
    Ok(batches)
}

fn inventory(node: &Node, state: &State) -> proto::Inventory {
    let untold = state.engine_process_end.as_ref().map(|&(attempt, _)| attempt);
    proto::Inventory {
        has_bundle: node.bundle.initialized(),
        has_plan: state.assignment.is_some(),
        outputs: state.outputs.values().map(|(receipt, _)| receipt.clone().into()).collect(),
        entrusted: state.entrusted.values().map(|receipt| receipt.clone().into()).collect(),
        running: state
            .running
            .values()
            .map(|running| running.attempt)
            .chain(untold)
            .map(Into::into)
            .collect(),
    }
}

async fn obey(
    node: &Arc<Node>,
    mut orders: Streaming<proto::Order>,
    ended: &CancellationToken,
) -> Result<(), Status> {
    let mut plan = Vec::new();
    let internal = |error: anyhow::Error| Status::internal(format!("{error:#}"));
    while let Some(proto::Order { kind: Some(order) }) = orders.message().await? {
        match order {
            order::Kind::PlanPiece(piece) => plan.extend_from_slice(&piece),
            order::Kind::Assignment(order) => {
                assign(node, order, std::mem::take(&mut plan), ended).await.map_err(internal)?;
            }
            order => {
                let mut state = node.state();
                // Checked under the lock: nothing may change behind the inventory that a successor was given.
                if ended.is_cancelled() {
                    break;
                }
                apply(node, &mut state, order).map_err(internal)?;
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
    node: &Arc<Node>,
    order: proto::Assignment,
    plan: Vec<u8>,
    ended: &CancellationToken,
) -> anyhow::Result<()> {
    let (current, spec) = {
        let state = node.state();
        (state.assignment.clone(), state.spec.clone().ok_or_else(out_of_turn)?)
    };
    if current.is_some_and(|current| current.order == order && current.plan_json == plan) {
        return Ok(());
    }
    let own_node = node.clone();
    let assignment =
        tokio::task::spawn_blocking(move || Assignment::new(&own_node, spec, order, plan)).await??;
    let mut state = node.state();
    if !ended.is_cancelled() {
        state.assignment = Some(Arc::new(assignment));
    }
    Ok(())
}

fn apply(node: &Arc<Node>, state: &mut State, order: order::Kind) -> anyhow::Result<()> {
    match order {
        order::Kind::Hello(_) | order::Kind::PlanPiece(_) | order::Kind::Assignment(_) => {
            return Err(out_of_turn());
        }
        order::Kind::Locations(locations) => {
            _ = state.locations.insert(locations.stage as usize, Arc::new(locations))
        }
        order::Kind::Launch(launch) => {
            let running = RunningAttempt::from(launch.attempt.ok_or_else(out_of_turn)?);
            let job = state.assignment.clone().ok_or_else(out_of_turn)?;
            let inputs = &job.plan.stages.get(running.stage).ok_or_else(out_of_turn)?.inputs;
            let locate = |input: &launcher_model::Input| {
                let forwarded =
                    launch.forwarded.iter().find(|locations| locations.stage as usize == input.parent);
                forwarded.cloned().map(Arc::new).or_else(|| state.locations.get(&input.parent).cloned())
            };
            let locations = inputs.iter().map(locate).collect::<Option<_>>().ok_or_else(out_of_turn)?;
            let (killed, meter) = (node.stopping.child_token(), Meter::default());
            let known = Running { attempt: running, killed: killed.clone(), meter: meter.clone() };
            state.running.insert(running.attempt, known);
            state.engine_process_end = None;
            let attempt = Attempt {
                node: node.clone(),
                job,
                running,
                locations,
                runner_arguments: launch.runner_arguments,
                killed,
                meter,
                since: Instant::now(),
                first_process: OnceLock::new(),
                has_folders: false,
                reads: Default::default(),
            };
            state.slots.admit(attempt, launch.waits);
        }
        order::Kind::Kill(attempt) => {
            state.running.get(&AttemptId(attempt)).iter().for_each(|running| running.killed.cancel())
        }
        order::Kind::Discard(discard) => {
            for attempt in discard.attempts.into_iter().map(AttemptId) {
                state.entrusted.remove(&attempt);
                if let Some((_, index)) = state.outputs.remove(&attempt) {
                    index.discard();
                }
            }
        }
        order::Kind::Entrust(entrusted) => {
            let receipts = entrusted.receipts.into_iter().map(Receipt::from);
            state.entrusted.extend(receipts.map(|receipt| (receipt.attempt, receipt)));
        }
    }
    Ok(())
}
