use std::io::{self, Read};
use std::sync::Arc;

use futures::stream::{self, BoxStream, StreamExt};
use launcher_model::AttemptId;
use launcher_rpc::proto::task_manager_server::TaskManager;
use launcher_rpc::proto::{self, Chunk, order};
use launcher_rpc::transfer::{self, CHUNK_BYTES};
use launcher_runtime::blocking::block_in_place;
use launcher_shuffle::{Segment, SegmentReader, read_segments};
use launcher_storage::bundle;
use tonic::{Request, Response, Status, Streaming};

use crate::brief::{self, blocking_unless};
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
        Ok(Response::new(session::open(&self.0, &hello, orders)?.boxed()))
    }

    async fn fetch(&self, request: Request<proto::FetchRequest>) -> Reply<Self::FetchStream> {
        let (node, proto::FetchRequest { outputs, blocks, looks_for_secrets, decompressed }) =
            (self.0.clone(), request.into_inner());
        let chunks = outputs.into_iter().zip(blocks).flat_map(move |(output, block)| {
            let searched = looks_for_secrets.then(|| node.clone());
            let segments = node.segments(AttemptId(output), block).map_err(Status::not_found);
            let mut block = Some(segments.map(|segments| Block::new(segments, decompressed, searched)));
            std::iter::from_fn(move || {
                let read = block.take()?.and_then(|mut rest| Ok((rest.next_chunk()?, rest)));
                Some(read.map(|(chunk, rest)| {
                    block = (!chunk.ends_output).then_some(Ok(rest));
                    chunk
                }))
            })
        });
        // Chunks that are ready together travel together.
        Ok(Response::new(stream::iter(chunks).boxed()))
    }

    async fn put_bundle(&self, request: Request<Streaming<Chunk>>) -> Reply<proto::Empty> {
        let node = self.0.clone();
        let received = transfer::receive_file(request.into_inner(), &node.host.work_folder).await?;
        let install = async move {
            let unpack = || {
                let expected = node.state().spec.as_ref().map(|spec| spec.bundle_digest.clone());
                if Some(bundle::digest(&received)?) != expected {
                    return Err(Status::data_loss("the job's files were damaged on the way"));
                }
                bundle::unpack(&received, &node.unpacked_folder())?;
                Ok(std::fs::rename(&received, node.bundle_file())?)
            };
            node.bundle.get_or_try_init(async || block_in_place(unpack)).await.copied()
        };
        tokio::spawn(install).await.map_err(|error| Status::internal(error.to_string()))??;
        Ok(Response::new(proto::Empty {}))
    }

    async fn call_runner(&self, request: Request<proto::RunnerCall>) -> Reply<proto::RunnerReply> {
        let proto::RunnerCall { stage, data } = request.into_inner();
        let job = self.0.state().assignment.clone().ok_or_else(|| Status::unavailable("it has no plan"))?;
        let runner =
            job.runners.get(stage as usize).ok_or_else(|| Status::not_found("there is no such stage"))?;
        let reply = runner.call(&job.plan, &self.0.host.work_folder, &data).await?;
        Ok(Response::new(proto::RunnerReply { data: reply.into() }))
    }

    async fn get_own_ip(&self, _: Request<proto::Empty>) -> Reply<proto::OwnIp> {
        let ip = self.0.host.own_ip.clone().ok_or_else(|| Status::not_found("it was not told its IP"))?;
        Ok(Response::new(proto::OwnIp { ip }))
    }

    async fn get_plan(&self, _: Request<proto::Empty>) -> Reply<Chunk> {
        let job = self.0.state().assignment.clone().ok_or_else(|| Status::not_found("it has no plan"))?;
        Ok(Response::new(Chunk {
            ends_output: true,
            data: job.plan_json.clone().into(),
            holds_secret: false,
        }))
    }

    async fn get_bundle(&self, _: Request<proto::Empty>) -> Reply<Self::GetBundleStream> {
        Ok(Response::new(transfer::read_file(&self.0.bundle_file()).await?.map(Ok).boxed()))
    }
}

/// One block of one output, on its way to a reader.
struct Block {
    reader: Box<dyn Read + Send>,
    is_brief: bool,
    /// Whose secrets to look for, if any.
    searched: Option<Arc<Node>>,
    /// The end of the last chunk, which may be the start of a secret.
    overlap: Vec<u8>,
}

impl Block {
    fn new(segments: Vec<Segment>, decompressed: bool, searched: Option<Arc<Node>>) -> Self {
        let is_brief = segments.iter().map(|segment| segment.len).sum::<u64>() <= brief::BYTES as u64;
        let reader: Box<dyn Read + Send> = match decompressed {
            true => Box::new(read_segments(segments)),
            false => Box::new(SegmentReader::new(segments)),
        };
        Self { reader, is_brief, searched, overlap: Vec::new() }
    }

    fn next_chunk(&mut self) -> io::Result<Chunk> {
        let mut data = Vec::with_capacity(if self.is_brief { 0 } else { CHUNK_BYTES });
        let read = || (&mut self.reader).take(CHUNK_BYTES as u64).read_to_end(&mut data);
        let ends_output = blocking_unless(self.is_brief, read)? < CHUNK_BYTES;
        let mut holds_secret = false;
        if let Some(secrets) = self.searched.as_ref().and_then(|node| node.secrets.get())
            && secrets.longest_line() > 0
        {
            self.overlap.extend_from_slice(&data);
            holds_secret = secrets.are_in(&self.overlap);
            self.overlap.drain(..self.overlap.len().saturating_sub(secrets.longest_line()));
        }
        Ok(Chunk { ends_output, data: data.into(), holds_secret })
    }
}
