//! The connection to one TaskManager, made again whenever it breaks.

use std::convert::Infallible;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use launcher_model::Settings;
use launcher_rpc::proto::{self, order, report};
use launcher_rpc::{MAX_MESSAGE_BYTES, TaskManagerClient, transfer};
use launcher_runtime::Backoff;
use launcher_scheduler::TaskManagerId;
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, timeout};
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Code, Status, Streaming};

const QUEUED_ORDERS: usize = 4096;
const PLAN_PIECE_BYTES: usize = 32 << 10;

/// What every TaskManager needs before it can run tasks.
pub struct Package {
    pub bundle: PathBuf,
    pub plan: Bytes,
    pub run: String,
}

/// What a link tells the fleet.
pub enum Signal {
    Greeted(proto::Inventory),
    Ready(mpsc::Sender<proto::Order>),
    Ended(Box<proto::Ended>),
    Heartbeat(proto::Heartbeat),
    Log(proto::Log),
    Restored(proto::Attempt),
    WaitingFor(String),
    Leaving,
    Adopted(proto::Adopted),
    Broken,
    /// Nothing has been heard for the heartbeat timeout. The text is the last error.
    Silent(String),
    /// The TaskManager has refused this JobManager, because it knows a later one.
    Superseded(String),
}

pub struct Link {
    pub task_manager: TaskManagerId,
    pub address: String,
    pub client: TaskManagerClient,
    pub hello: proto::Hello,
    pub slots: u32,
    pub settings: Settings,
    pub package: watch::Receiver<Option<Arc<Package>>>,
    pub signals: mpsc::Sender<(TaskManagerId, Signal)>,
}

/// A session in which the TaskManager has answered the greeting.
struct Greeted {
    orders: mpsc::Sender<proto::Order>,
    reports: Streaming<proto::Report>,
    inventory: proto::Inventory,
}

impl Link {
    pub async fn run(mut self) {
        // A TaskManager that is just starting is worth asking often.
        let backoff = Backoff::eager(Duration::from_millis(10), Duration::from_millis(500));
        let mut heard_at = Instant::now();
        loop {
            let error = match self.greet().await {
                Ok(session) => {
                    let mut has_reported = false;
                    let Err(error) = self.run_session(session, &mut heard_at, &mut has_reported).await;
                    self.signal(Signal::Broken).await;
                    // It may be this process that stood still, so a TaskManager that has worked gets one more try.
                    if has_reported {
                        continue;
                    }
                    error
                }
                Err(error) => error,
            };
            let cause = launcher_rpc::describe(&error);
            if error.code() == Code::FailedPrecondition {
                return self.signal(Signal::Superseded(cause)).await;
            }
            if heard_at.elapsed() >= self.settings.heartbeat_timeout {
                self.signal(Signal::Silent(cause)).await;
            }
            tokio::time::sleep(backoff.pause_after(heard_at.elapsed())).await;
        }
    }

    async fn greet(&mut self) -> Result<Greeted, Status> {
        let (orders, outgoing) =
            mpsc::channel(QUEUED_ORDERS + MAX_MESSAGE_BYTES / PLAN_PIECE_BYTES + 4 * self.slots as usize);
        _ = orders.try_send(order::Kind::Hello(self.hello.clone()).into());
        let greeting = async {
            let mut reports = self.client.session(ReceiverStream::new(outgoing)).await?.into_inner();
            match reports.message().await?.and_then(|report| report.kind) {
                Some(report::Kind::Inventory(inventory)) => Ok(Greeted { orders, reports, inventory }),
                _ => Err(Status::internal("it sent no inventory")),
            }
        };
        timeout(self.settings.heartbeat_timeout / 2, greeting).await.unwrap_or_else(|_| Err(no_answer()))
    }

    /// Makes the TaskManager ready, and then passes its reports on until the session breaks.
    async fn run_session(
        &mut self,
        Greeted { orders, mut reports, inventory }: Greeted,
        heard_at: &mut Instant,
        has_reported: &mut bool,
    ) -> Result<Infallible, Status> {
        let has_bundle = inventory.has_bundle;
        self.signal(Signal::Greeted(inventory)).await;
        let waiting_since = Instant::now();
        let package = self.package.wait_for(Option::is_some).await.ok().and_then(|package| package.clone());
        let package = package.ok_or_else(|| Status::cancelled("the job is over"))?;
        // The wait for the package is not the TaskManager's silence.
        *heard_at += waiting_since.elapsed();
        if !has_bundle {
            self.client.put_bundle(transfer::read_file(&package.bundle).await?).await?;
        }
        let pieces = package
            .plan
            .chunks(PLAN_PIECE_BYTES)
            .map(|piece| order::Kind::PlanPiece(package.plan.slice_ref(piece)));
        let assignment = proto::Assignment { run: package.run.clone(), address: self.address.clone() };
        for order in pieces.chain([order::Kind::Assignment(assignment)]) {
            orders.send(order.into()).await.map_err(|_| Status::aborted("it closed the connection"))?;
        }
        self.signal(Signal::Ready(orders)).await;
        loop {
            let report = timeout(self.settings.heartbeat_timeout, reports.message())
                .await
                .map_err(|_| no_answer())??;
            match report.and_then(|report| report.kind) {
                Some(report::Kind::Ended(ended)) => self.signal(Signal::Ended(Box::new(ended))).await,
                Some(report::Kind::Log(log)) => self.signal(Signal::Log(log)).await,
                Some(report::Kind::Restored(attempt)) => self.signal(Signal::Restored(attempt)).await,
                Some(report::Kind::WaitingFor(what)) => self.signal(Signal::WaitingFor(what)).await,
                Some(report::Kind::Leaving(_)) => self.signal(Signal::Leaving).await,
                Some(report::Kind::Adopted(adopted)) => self.signal(Signal::Adopted(adopted)).await,
                // The first one is sent before the assignment is read, so it proves nothing.
                Some(report::Kind::Heartbeat(_))
                    if waiting_since.elapsed() < self.settings.heartbeat_interval / 2 =>
                {
                    continue;
                }
                Some(report::Kind::Heartbeat(beat)) if beat.running.is_empty() => {}
                Some(report::Kind::Heartbeat(beat)) => self.signal(Signal::Heartbeat(beat)).await,
                Some(report::Kind::Inventory(_)) | None => {
                    return Err(Status::aborted("it closed the connection"));
                }
            }
            *heard_at = Instant::now();
            *has_reported = true;
        }
    }

    async fn signal(&self, signal: Signal) {
        _ = self.signals.send((self.task_manager, signal)).await;
    }
}

fn no_answer() -> Status {
    Status::deadline_exceeded("it does not answer")
}
