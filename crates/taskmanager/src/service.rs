use std::io::Read;
use std::sync::Arc;

use futures::stream::{BoxStream, StreamExt};
use launcher_model::AttemptId;
use launcher_rpc::proto::task_manager_server::TaskManager;
use launcher_rpc::proto::{self, Chunk, order};
use launcher_rpc::transfer::{self, CHUNK_BYTES};
use launcher_shuffle::{SegmentReader, read_segments};
use launcher_storage::bundle;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Request, Response, Status, Streaming};

use crate::node::Node;
use crate::session;

pub struct Service(pub Arc<Node>);

type Reply<T> = Result<Response<T>, Status>;
type Replies<T> = BoxStream<'static, Result<T, Status>>;

#[tonic::async_trait]
impl TaskManager for Service {
    type SessionStream = Replies<proto::Report>;
    type FetchStream = Replies<Chunk>;
    type GetBundleStream = Replies<Chunk>;

    async fn session(&self, request: Request<Streaming<proto::Order>>) -> Reply<Self::SessionStream> {
        let mut orders = request.into_inner();
        let Some(proto::Order { kind: Some(order::Kind::Hello(hello)) }) = orders.message().await? else {
            return Err(Status::invalid_argument("a session starts with Hello"));
        };
        Ok(Response::new(ReceiverStream::new(session::open(&self.0, &hello, orders)?).boxed()))
    }

    async fn fetch(&self, request: Request<proto::FetchRequest>) -> Reply<Self::FetchStream> {
        let (chunks, receiver) = mpsc::channel(2);
        let node = self.0.clone();
        tokio::spawn(async move {
            if let Err(error) = send_blocks(&node, request.get_ref(), &chunks).await {
                _ = chunks.send(Err(error)).await;
            }
        });
        Ok(Response::new(ReceiverStream::new(receiver).boxed()))
    }

    async fn put_bundle(&self, request: Request<Streaming<Chunk>>) -> Reply<proto::Empty> {
        let node = self.0.clone();
        let received = transfer::receive_file(request.into_inner(), &node.options.work_folder).await?;
        let install = async move {
            let unpack = || {
                let expected = node.state().spec.as_ref().map(|spec| spec.bundle_digest.clone());
                if Some(bundle::digest(&received)?) != expected {
                    return Err(Status::data_loss("the job's files were damaged on the way"));
                }
                bundle::unpack(&received, &node.unpacked_folder())?;
                Ok(std::fs::rename(&received, node.bundle_file())?)
            };
            node.bundle.get_or_try_init(async || tokio::task::block_in_place(unpack)).await.copied()
        };
        tokio::spawn(install).await.map_err(|error| Status::internal(error.to_string()))??;
        Ok(Response::new(proto::Empty {}))
    }

    async fn flink(&self, request: Request<proto::FlinkRequest>) -> Reply<proto::FlinkReply> {
        let assignment = self.0.state().assignment.clone();
        let job = assignment.as_ref().and_then(|assignment| assignment.plan.flink.as_ref());
        let endpoint =
            self.0.flink_endpoint(job.ok_or_else(|| Status::unavailable("there is no Flink job here"))?)?;
        Ok(Response::new(endpoint.call(request.get_ref()).await))
    }

    async fn get_bundle(&self, _: Request<proto::Empty>) -> Reply<Self::GetBundleStream> {
        Ok(Response::new(transfer::read_file(&self.0.bundle_file()).await?.map(Ok).boxed()))
    }
}

async fn send_blocks(
    node: &Node,
    request: &proto::FetchRequest,
    chunks: &mpsc::Sender<Result<Chunk, Status>>,
) -> Result<(), Status> {
    let masking = node.state().assignment.clone().filter(|_| request.masked);
    let left = |_| Status::cancelled("the reader has left");
    for &output in &request.outputs {
        let segments = node.segments(AttemptId(output), request.block).map_err(Status::not_found)?;
        if segments.is_empty() {
            chunks.send(Ok(Chunk { ends_output: true, ..Chunk::default() })).await.map_err(left)?;
            continue;
        }
        let mut reader: Box<dyn Read + Send> = match request.decompressed {
            true => Box::new(read_segments(segments)),
            false => Box::new(SegmentReader::new(segments)),
        };
        let mut held_back = Vec::new();
        loop {
            let mut data = Vec::new();
            let read = || (&mut reader).take(CHUNK_BYTES as u64).read_to_end(&mut data);
            let ends_output = tokio::task::block_in_place(read)? < CHUNK_BYTES;
            if let Some(job) = &masking {
                data = job.secrets.mask([held_back, data].concat());
                // The end of a chunk may be the start of a secret.
                let unsafe_end = if ends_output { 0 } else { job.secrets.longest_line() };
                held_back = data.split_off(data.len().saturating_sub(unsafe_end));
            }
            let chunk = Chunk { ends_output, data: data.into() };
            chunks.send(Ok(chunk)).await.map_err(left)?;
            if ends_output {
                break;
            }
        }
    }
    Ok(())
}
