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

use crate::task_manager::TaskManager;

const PEERS_AT_ONCE: usize = 4;
/// A fetch is retried, because a short network outage should not make the parent stage run again.
const RETRY_PAUSES: [Duration; 3] =
    [Duration::from_millis(100), Duration::from_millis(500), Duration::from_secs(2)];

pub struct Fetch<'a> {
    pub task_manager: &'a TaskManager,
    pub own_address: &'a str,
    pub locations: &'a proto::Locations,
    /// For each of the stage's outputs, the block to take.
    pub blocks: &'a [u32],
    pub folder: &'a Path,
}

enum FetchError {
    /// `arrived` outputs were complete when the peer failed.
    Peer {
        arrived: usize,
        status: Status,
    },
    Disk(std::io::Error),
}

impl Fetch<'_> {
    /// Returns the segments of each of these outputs, in the order of the outputs and not of their arrival.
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
                let own =
                    self.task_manager.segments(AttemptId(self.locations.outputs[task]), self.blocks[task]);
                let own = own.map_err(|cause| failed(task, cause))?;
                segments.extend(own.into_iter().map(|segment| (task, segment)));
            }
            return Ok(segments);
        }
        let name = format!("fetched-{}-{}-{peer}", self.locations.stage, self.blocks[tasks[0]]);
        let file: Arc<Path> = self.folder.join(name).into();
        let mut pauses = RETRY_PAUSES.into_iter();
        loop {
            match self.download(address, &tasks, &file).await {
                Ok(segments) => return Ok(segments),
                Err(FetchError::Disk(error)) => {
                    return Err(self.task_manager.failure("could not store its input", &error));
                }
                Err(FetchError::Peer { arrived, status }) => match pauses.next() {
                    Some(pause) if status.code() != Code::NotFound => tokio::time::sleep(pause).await,
                    _ => {
                        let cause = format!("{address}: {}", launcher_rpc::describe(&status));
                        return Err(failed(tasks[arrived], cause));
                    }
                },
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
        let failed_at_once = |status| FetchError::Peer { arrived: 0, status };
        let peer = self.task_manager.peer(address);
        let mut peer = peer.map_err(|error| failed_at_once(Status::internal(error.to_string())))?;
        let mut chunks = peer.fetch(request).await.map_err(failed_at_once)?.into_inner();
        tokio::fs::create_dir_all(self.folder).await.map_err(FetchError::Disk)?;
        let mut spool =
            BufWriter::with_capacity(1 << 18, tokio::fs::File::create(file).await.map_err(FetchError::Disk)?);
        let mut segments = Vec::new();
        let mut end = 0;
        for (arrived, &task) in tasks.iter().enumerate() {
            let offset = end;
            loop {
                let chunk = match chunks.message().await {
                    Ok(Some(chunk)) => chunk,
                    Ok(None) => {
                        return Err(FetchError::Peer { arrived, status: Status::aborted("it ended early") });
                    }
                    Err(status) => return Err(FetchError::Peer { arrived, status }),
                };
                spool.write_all(&chunk.data).await.map_err(FetchError::Disk)?;
                end += chunk.data.len() as u64;
                if chunk.ends_output {
                    break;
                }
            }
            if end > offset {
                segments.push((task, Segment { data: Data::File(file.clone()), offset, len: end - offset }));
            }
        }
        // Dropping an unfinished stream resets it, and many resets make a peer close the connection.
        _ = chunks.message().await;
        spool.flush().await.map_err(FetchError::Disk)?;
        Ok(segments)
    }
}
