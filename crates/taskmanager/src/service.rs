//! The TaskManager's gRPC service, which JobManagers, other TaskManagers and clients call.

use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;

use futures::stream::{self, BoxStream, StreamExt};
use launcher_model::AttemptId;
use launcher_rpc::proto::{self, Chunk, order, task_manager_server};
use launcher_rpc::transfer::{self, CHUNK_BYTES};
use launcher_runtime::blocking::block_in_place;
use launcher_shuffle::{Segment, read_segments};
use launcher_storage::bundle;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Request, Response, Status, Streaming};

use crate::brief::{self, blocking_unless};
use crate::shuffle_server::ShuffleChunks;
use crate::task_manager::TaskManager;
use crate::{hand_off, session};

pub struct Service(pub Arc<TaskManager>);

type Reply<T> = Result<Response<T>, Status>;
type Replies<T> = BoxStream<'static, Result<T, Status>>;

#[tonic::async_trait]
impl task_manager_server::TaskManager for Service {
    type SessionStream = Replies<proto::Report>;
    type FetchStream = Replies<Chunk>;
    type ShuffleStream = Replies<proto::ShuffleChunk>;
    type GetOutputsStream = Replies<proto::OutputPiece>;
    type GetBundleStream = Replies<Chunk>;

    async fn session(&self, request: Request<Streaming<proto::Order>>) -> Reply<Self::SessionStream> {
        let mut orders = request.into_inner();
        let Some(proto::Order { kind: Some(order::Kind::Hello(hello)) }) = orders.message().await? else {
            return Err(Status::invalid_argument("a session starts with Hello"));
        };
        Ok(Response::new(session::open(&self.0, &hello, orders)?.boxed()))
    }

    async fn fetch(&self, request: Request<proto::FetchRequest>) -> Reply<Self::FetchStream> {
        let task_manager = self.0.clone();
        let proto::FetchRequest { outputs, block, looks_for_secrets } = request.into_inner();
        let chunks = outputs.into_iter().flat_map(move |output| {
            let secrets_of = looks_for_secrets.then(|| task_manager.clone());
            match task_manager.segments(AttemptId(output), block..block + 1) {
                Ok(segments) => Chunks::Reading(Block::new(
                    segments.into_iter().map(|(_, segment)| segment).collect(),
                    secrets_of,
                )),
                Err(cause) => Chunks::Failed(Status::not_found(cause)),
            }
        });
        // Chunks that are ready together travel together.
        Ok(Response::new(stream::iter(chunks).boxed()))
    }

    async fn shuffle(&self, request: Request<proto::ShuffleRequest>) -> Reply<Self::ShuffleStream> {
        if launcher_rpc::is_surplus(&request) {
            return Err(Status::resource_exhausted("it has too many readers"));
        }
        let chunks = ShuffleChunks::new(self.0.clone(), request.into_inner());
        Ok(Response::new(stream::iter(chunks).map(|chunk| chunk.map_err(Status::from)).boxed()))
    }

    async fn get_outputs(&self, request: Request<proto::Outputs>) -> Reply<Self::GetOutputsStream> {
        let pieces = hand_off::send_outputs(self.0.clone(), request.into_inner().attempts);
        Ok(Response::new(ReceiverStream::new(pieces).boxed()))
    }

    async fn dismiss(&self, _: Request<proto::Empty>) -> Reply<proto::Empty> {
        self.0.dismiss().await;
        Ok(Response::new(proto::Empty {}))
    }

    async fn put_bundle(&self, request: Request<Streaming<Chunk>>) -> Reply<proto::Empty> {
        let task_manager = self.0.clone();
        let received = transfer::receive_file(request.into_inner(), &task_manager.host.work_folder).await?;
        // This runs as a task of its own, so that it finishes even if the caller disconnects.
        let install = async move {
            let unpack = async || block_in_place(|| unpack_bundle(&task_manager, &received));
            task_manager.bundle.get_or_try_init(unpack).await.copied()
        };
        tokio::spawn(install).await.map_err(|error| Status::internal(error.to_string()))??;
        Ok(Response::new(proto::Empty {}))
    }

    async fn call_runner(&self, request: Request<proto::RunnerCall>) -> Reply<proto::RunnerReply> {
        let proto::RunnerCall { stage, data } = request.into_inner();
        let assignment =
            self.0.state().assignment.clone().ok_or_else(|| Status::unavailable("it has no plan"))?;
        let runner = assignment
            .runners
            .get(stage as usize)
            .ok_or_else(|| Status::not_found("there is no such stage"))?;
        let reply = runner.call(&assignment.plan, &self.0.host, &data).await?;
        Ok(Response::new(proto::RunnerReply { data: reply.into() }))
    }

    async fn get_own_ip(&self, _: Request<proto::Empty>) -> Reply<proto::OwnIp> {
        let ip = self.0.host.own_ip.clone().ok_or_else(|| Status::not_found("it was not told its IP"))?;
        Ok(Response::new(proto::OwnIp { ip }))
    }

    async fn get_plan(&self, _: Request<proto::Empty>) -> Reply<Chunk> {
        let assignment =
            self.0.state().assignment.clone().ok_or_else(|| Status::not_found("it has no plan"))?;
        Ok(Response::new(Chunk {
            ends_output: true,
            data: assignment.packed_plan.clone().into(),
            holds_secret: false,
        }))
    }

    async fn get_bundle(&self, _: Request<proto::Empty>) -> Reply<Self::GetBundleStream> {
        Ok(Response::new(transfer::read_file(&self.0.bundle_file()).await?.map(Ok).boxed()))
    }
}

fn unpack_bundle(task_manager: &TaskManager, received: &Path) -> Result<(), Status> {
    let expected = task_manager.state().spec.as_ref().map(|spec| spec.bundle_digest.clone());
    if Some(bundle::digest(received)?) != expected {
        return Err(Status::data_loss("the job's files were damaged on the way"));
    }
    bundle::unpack(received, &task_manager.unpacked_folder())?;
    Ok(std::fs::rename(received, task_manager.bundle_file())?)
}

/// The replies for one requested block. They end after its last chunk, or after an error.
enum Chunks {
    Reading(Block),
    Failed(Status),
    Ended,
}

impl Iterator for Chunks {
    type Item = Result<Chunk, Status>;

    fn next(&mut self) -> Option<Self::Item> {
        match std::mem::replace(self, Self::Ended) {
            Self::Reading(mut block) => {
                let chunk = block.next_chunk();
                if chunk.as_ref().is_ok_and(|chunk| !chunk.ends_output) {
                    *self = Self::Reading(block);
                }
                Some(chunk.map_err(Status::from))
            }
            Self::Failed(status) => Some(Err(status)),
            Self::Ended => None,
        }
    }
}

/// One block of one output, on its way to the JobManager.
struct Block {
    reader: Box<dyn Read + Send>,
    is_brief: bool,
    /// If this is set, each chunk says whether it holds one of that TaskManager's secrets.
    secrets_of: Option<Arc<TaskManager>>,
    /// The end of the last chunk, which may be the start of a secret.
    overlap: Vec<u8>,
}

impl Block {
    fn new(segments: Vec<Segment>, secrets_of: Option<Arc<TaskManager>>) -> Self {
        let is_brief = segments.iter().map(|segment| segment.len).sum::<u64>() <= brief::BYTES as u64;
        Self { reader: Box::new(read_segments(segments)), is_brief, secrets_of, overlap: Vec::new() }
    }

    fn next_chunk(&mut self) -> io::Result<Chunk> {
        let mut data = Vec::with_capacity(if self.is_brief { 0 } else { CHUNK_BYTES });
        let read = || (&mut self.reader).take(CHUNK_BYTES as u64).read_to_end(&mut data);
        let ends_output = blocking_unless(self.is_brief, read)? < CHUNK_BYTES;
        let mut holds_secret = false;
        if let Some(secrets) = self.secrets_of.as_ref().and_then(|task_manager| task_manager.secrets.get())
            && secrets.longest_line() > 0
        {
            self.overlap.extend_from_slice(&data);
            holds_secret = secrets.are_in(&self.overlap);
            self.overlap.drain(..self.overlap.len().saturating_sub(secrets.longest_line()));
        }
        Ok(Chunk { ends_output, data: data.into(), holds_secret })
    }
}
