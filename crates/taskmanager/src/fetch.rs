//! Bringing a task's share of its parents' outputs to this machine.
//!
//! All of it arrives before the command starts, so no command ever sees a part of its input as the whole.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use launcher_model::{AttemptId, Outcome};
use launcher_rpc::proto;
use launcher_shuffle::{Data, Segment};
use tokio::io::{AsyncWriteExt, BufWriter};
use tonic::{Code, Status};

use crate::node::Node;

const PEERS_AT_ONCE: usize = 4;
/// A short cut in the network should not cost a stage attempt.
const RETRY_PAUSES: [Duration; 3] =
    [Duration::from_millis(100), Duration::from_millis(500), Duration::from_secs(2)];

pub struct Fetch<'a> {
    pub node: &'a Node,
    pub own_address: &'a str,
    pub locations: &'a proto::Locations,
    /// For each of the stage's outputs, the block to take.
    pub blocks: &'a [u32],
    pub folder: &'a Path,
}

enum FetchError {
    /// With the number of outputs that had arrived.
    Peer(usize, Status),
    Disk(std::io::Error),
}

impl Fetch<'_> {
    /// The segments of each of these outputs, wherever they came from and whenever.
    pub async fn run(&self, outputs: Range<usize>) -> Result<Vec<Vec<Segment>>, Outcome> {
        let mut tasks_by_peer = vec![Vec::new(); self.locations.addresses.len()];
        for task in outputs.clone() {
            tasks_by_peer[self.locations.address_indexes[task] as usize].push(task);
        }
        let asked = tasks_by_peer.into_iter().enumerate().filter(|(_, tasks)| !tasks.is_empty());
        let fetches =
            stream::iter(asked.collect::<Vec<_>>()).map(|(peer, tasks)| self.fetch_tasks(peer, tasks));
        let mut segments = vec![Vec::new(); outputs.len()];
        for (task, segment) in fetches.buffer_unordered(PEERS_AT_ONCE).try_concat().await? {
            segments[task - outputs.start].push(segment);
        }
        Ok(segments)
    }

    async fn fetch_tasks(&self, peer: usize, tasks: Vec<usize>) -> Result<Vec<(usize, Segment)>, Outcome> {
        let address = &self.locations.addresses[peer];
        let failed = |task: usize, cause| Outcome::FetchFailed {
            stage: self.locations.stage as usize,
            output: AttemptId(self.locations.outputs[task]),
            cause,
        };
        if address == self.own_address {
            let mut segments = Vec::new();
            for task in tasks {
                let own = self.node.segments(AttemptId(self.locations.outputs[task]), self.blocks[task]);
                segments.extend(
                    own.map_err(|cause| failed(task, cause))?.into_iter().map(|segment| (task, segment)),
                );
            }
            return Ok(segments);
        }
        let file: Arc<Path> = self
            .folder
            .join(format!("fetched-{}-{}-{peer}", self.locations.stage, self.blocks[tasks[0]]))
            .into();
        let mut pauses = RETRY_PAUSES.into_iter();
        loop {
            match self.download(address, &tasks, &file).await {
                Ok(segments) => return Ok(segments),
                Err(FetchError::Disk(error)) => {
                    return Err(self.node.failure("could not store its input", &error));
                }
                Err(FetchError::Peer(arrived, status)) => {
                    match pauses.next().filter(|_| status.code() != Code::NotFound) {
                        Some(pause) => tokio::time::sleep(pause).await,
                        None => {
                            return Err(failed(
                                tasks[arrived],
                                format!("{address}: {}", launcher_rpc::describe(&status)),
                            ));
                        }
                    }
                }
            }
        }
    }

    async fn download(
        &self,
        address: &str,
        tasks: &[usize],
        file: &Arc<Path>,
    ) -> Result<Vec<(usize, Segment)>, FetchError> {
        let outputs = tasks.iter().map(|&task| self.locations.outputs[task]).collect();
        let blocks = tasks.iter().map(|&task| self.blocks[task]).collect();
        let request = proto::FetchRequest { outputs, blocks, looks_for_secrets: false, decompressed: false };
        let mut peer = self
            .node
            .peer(address)
            .map_err(|error| FetchError::Peer(0, Status::internal(error.to_string())))?;
        let mut chunks =
            peer.fetch(request).await.map_err(|status| FetchError::Peer(0, status))?.into_inner();
        tokio::fs::create_dir_all(self.folder).await.map_err(FetchError::Disk)?;
        let mut spool =
            BufWriter::with_capacity(1 << 18, tokio::fs::File::create(file).await.map_err(FetchError::Disk)?);
        let (mut segments, mut end) = (Vec::new(), 0);
        for (arrived, &task) in tasks.iter().enumerate() {
            let offset = end;
            loop {
                let chunk = chunks
                    .message()
                    .await
                    .and_then(|chunk| chunk.ok_or_else(|| Status::aborted("it ended early")));
                let chunk = chunk.map_err(|status| FetchError::Peer(arrived, status))?;
                spool.write_all(&chunk.data).await.map_err(FetchError::Disk)?;
                end += chunk.data.len() as u64;
                if chunk.ends_output {
                    break;
                }
            }
            segments.extend(
                (end > offset)
                    .then(|| (task, Segment { data: Data::File(file.clone()), offset, len: end - offset })),
            );
        }
        // Dropping an unfinished stream resets it, and many resets make a peer close the connection.
        _ = chunks.message().await;
        spool.flush().await.map_err(FetchError::Disk)?;
        Ok(segments)
    }
}
