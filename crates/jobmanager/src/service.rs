//! What a client can ask of the JobManager: to take the job's files, and to hand out its results.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::stream::{BoxStream, StreamExt};
use launcher_platform::{EnginePage, JobManagerHost};
use launcher_rpc::proto::job_manager_server;
use launcher_rpc::{proto, transfer};
use launcher_runtime::blocking::block_in_place;
use launcher_storage::bundle;
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::{Notify, mpsc};
use tokio::time::Instant;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Request, Response, Status, Streaming};

use crate::results::{HeldStage, Unreadable};

/// The state that the calls of clients share with the rest of the JobManager.
pub struct ClientExchange {
    bundle_digest: String,
    work_folder: PathBuf,
    engine_page: EnginePage,
    state: Mutex<State>,
    pub changed: Notify,
}

struct State {
    offer: Option<Arc<Offer>>,
    collection: Option<Collection>,
    active_at: Instant,
    transfers: usize,
}

/// One version of the job's results, ready for a client to collect.
pub struct Offer {
    pub ticket: String,
    pub held: Vec<HeldStage>,
    /// Whether it has a printed result that is stored nowhere.
    pub needs_reader: bool,
    /// The list of skipped items, if the client has folders to put it in.
    pub skipped: Bytes,
}

/// How a client's collection of an offer has ended.
pub enum Collection {
    Done,
    Unreadable(Unreadable),
}

/// While one of these exists, the client does not count as silent. If the client is gone, unanswered pings end it.
struct Transfer(Arc<ClientExchange>);

impl Transfer {
    fn new(exchange: &Arc<ClientExchange>) -> Self {
        exchange.state().transfers += 1;
        Self(exchange.clone())
    }
}

impl Drop for Transfer {
    fn drop(&mut self) {
        self.0.note_activity();
        self.0.state().transfers -= 1;
    }
}

impl ClientExchange {
    pub fn new(host: &JobManagerHost) -> Self {
        Self {
            bundle_digest: host.spec.bundle_digest.clone(),
            work_folder: host.work_folder.clone(),
            engine_page: host.engine_page.clone(),
            state: Mutex::new(State {
                offer: None,
                collection: None,
                active_at: Instant::now(),
                transfers: 0,
            }),
            changed: Notify::new(),
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    pub fn bundle_file(&self) -> PathBuf {
        self.work_folder.join(bundle::FILE_NAME)
    }

    pub fn accept_bundle(&self, received: &Path) -> Result<(), Status> {
        if block_in_place(|| bundle::digest(received))? != self.bundle_digest {
            return Err(Status::data_loss("the job's files were damaged on the way"));
        }
        std::fs::rename(received, self.bundle_file())?;
        self.changed.notify_one();
        Ok(())
    }

    pub fn offer(&self, offer: Option<Arc<Offer>>) {
        let mut state = self.state();
        state.offer = offer;
        state.collection = None;
    }

    pub fn take_collection(&self) -> Option<Collection> {
        self.state().collection.take()
    }

    pub fn note_activity(&self) {
        self.state().active_at = Instant::now();
    }

    pub fn silence(&self) -> Duration {
        let state = self.state();
        if state.transfers > 0 { Duration::ZERO } else { state.active_at.elapsed() }
    }

    fn end_collection(&self, ticket: &str, collection: Collection) -> Result<(), Status> {
        let mut state = self.state();
        state.offer_under(ticket)?;
        state.collection = Some(collection);
        self.changed.notify_one();
        Ok(())
    }

    /// A client that resumes has some chunks already, so those are skipped.
    async fn send_results(
        &self,
        offer: &Offer,
        mut to_skip: u64,
        chunks: &mpsc::Sender<Result<proto::ResultChunk, Status>>,
    ) -> Result<(), Status> {
        for held in &offer.held {
            let mut reader = held.read(false);
            loop {
                match reader.next().await {
                    Ok(None) => break,
                    Ok(Some(_)) if to_skip > 0 => to_skip -= 1,
                    Ok(Some(chunk)) => chunks.send(Ok(chunk)).await.map_err(has_left)?,
                    Err(unreadable) => {
                        self.end_collection(&offer.ticket, Collection::Unreadable(unreadable))?;
                        return Err(withdrawn());
                    }
                }
            }
        }
        for data in offer.skipped.chunks(transfer::CHUNK_BYTES).skip(to_skip as usize) {
            let chunk = proto::ResultChunk {
                data: offer.skipped.slice_ref(data),
                skipped: true,
                ..Default::default()
            };
            chunks.send(Ok(chunk)).await.map_err(has_left)?;
        }
        Ok(())
    }
}

impl State {
    fn offer_under(&self, ticket: &str) -> Result<Arc<Offer>, Status> {
        self.offer.clone().filter(|offer| offer.ticket == ticket).ok_or_else(withdrawn)
    }
}

fn has_left<Error>(_: Error) -> Status {
    Status::cancelled("the client has left")
}

fn withdrawn() -> Status {
    Status::aborted("those results are no longer on offer")
}

pub struct Service(pub Arc<ClientExchange>);

#[tonic::async_trait]
impl job_manager_server::JobManager for Service {
    type CollectStream = BoxStream<'static, Result<proto::ResultChunk, Status>>;

    async fn put_bundle(
        &self,
        request: Request<Streaming<proto::Chunk>>,
    ) -> Result<Response<proto::Empty>, Status> {
        let _transfer = Transfer::new(&self.0);
        self.0.accept_bundle(&transfer::receive_file(request.into_inner(), &self.0.work_folder).await?)?;
        Ok(Response::new(proto::Empty {}))
    }

    async fn collect(
        &self,
        request: Request<proto::Ticket>,
    ) -> Result<Response<Self::CollectStream>, Status> {
        let offer = self.0.state().offer_under(&request.get_ref().ticket)?;
        let transfer = Transfer::new(&self.0);
        let (chunks, receiver) = mpsc::channel(4);
        tokio::spawn(async move {
            if let Err(error) = transfer.0.send_results(&offer, request.get_ref().received, &chunks).await {
                _ = chunks.send(Err(error)).await;
            }
        });
        Ok(Response::new(ReceiverStream::new(receiver).boxed()))
    }

    async fn get_engine_page(
        &self,
        request: Request<proto::PagePath>,
    ) -> Result<Response<proto::Page>, Status> {
        let page = self.0.engine_page.get(&request.get_ref().path).await;
        page.map(Response::new).ok_or_else(|| Status::unavailable("the engine's page is not up yet"))
    }

    async fn confirm(&self, request: Request<proto::Ticket>) -> Result<Response<proto::Empty>, Status> {
        let proto::Ticket { ticket, is_reader, .. } = request.into_inner();
        let offer = self.0.state().offer_under(&ticket)?;
        if is_reader || !offer.needs_reader {
            self.0.end_collection(&ticket, Collection::Done)?;
        }
        Ok(Response::new(proto::Empty {}))
    }
}
