//! Bringing a task's share of its parents' outputs to this machine.
//!
//! All of it arrives before the command starts, so no command ever sees a part of its input as the whole.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use launcher_model::{AttemptId, Outcome};
use launcher_rpc::proto;
use launcher_runtime::blocking::block_in_place;
use launcher_shuffle::{Data, Segment};
use tokio::time::{Instant, sleep};
use tonic::{Code, Status};

use crate::task_manager::{TaskManager, output_is_gone};

const PEERS_AT_ONCE: usize = 4;
/// A fetch is retried, because a short network outage should not make the parent stage run again.
const RETRY_PAUSES: [Duration; 3] =
    [Duration::from_millis(100), Duration::from_millis(500), Duration::from_secs(2)];
/// A peer that has too many readers is asked again after a random pause, which grows between these bounds.
const BUSY_PAUSES: Range<Duration> = Duration::from_millis(500)..Duration::from_secs(15);
const BUSY_TIMEOUT: Duration = Duration::from_secs(1_800);

pub struct Fetch<'a> {
    pub task_manager: &'a TaskManager,
    pub own_address: &'a str,
    pub locations: &'a proto::Locations,
    pub spool: &'a Spool,
}

/// The blocks in a row that a task takes from one of a stage's outputs. They are as many for each output.
pub struct Wanted {
    pub output: usize,
    pub blocks: Range<u32>,
}

pub struct Fetched {
    pub output: usize,
    /// Which of the wanted blocks the segment is from, counted from 0.
    pub bucket: u32,
    pub segment: Segment,
}

/// Where an attempt keeps what it has fetched: in memory at first, and then in a file for each download.
pub struct Spool {
    folder: PathBuf,
    memory_budget: usize,
    arrived_bytes: AtomicUsize,
    files: AtomicUsize,
}

struct SpoolFile {
    path: Arc<Path>,
    file: File,
    len: u64,
}

enum FetchError {
    Peer(Status),
    /// The peer no longer has the output at this position in the request.
    Missing(usize),
    Disk(io::Error),
}

impl Fetch<'_> {
    /// Returns the segments in the order of their outputs, and not in that of their arrival.
    pub async fn run(&self, wanted: Vec<Wanted>) -> Result<Vec<Fetched>, Outcome> {
        let mut by_peer: BTreeMap<u32, Vec<Wanted>> = BTreeMap::new();
        for wanted in wanted {
            by_peer.entry(self.locations.address_indexes[wanted.output]).or_default().push(wanted);
        }
        let mut by_peer: Vec<_> = by_peer.into_iter().collect();
        // Otherwise all readers would ask the same peer at the same time.
        fastrand::shuffle(&mut by_peer);
        let fetches = stream::iter(by_peer).map(|(peer, wanted)| self.fetch_from(peer, wanted));
        let mut fetched = fetches.buffer_unordered(PEERS_AT_ONCE).try_concat().await?;
        fetched.sort_by_key(|fetched| fetched.output);
        Ok(fetched)
    }

    fn output_id(&self, wanted: &Wanted) -> AttemptId {
        AttemptId(self.locations.outputs[wanted.output])
    }

    fn failed(&self, wanted: &Wanted, cause: String) -> Outcome {
        Outcome::FetchFailed { stage: self.locations.stage as usize, output: self.output_id(wanted), cause }
    }

    async fn fetch_from(&self, peer: u32, wanted: Vec<Wanted>) -> Result<Vec<Fetched>, Outcome> {
        let address = &self.locations.addresses[peer as usize];
        if address == self.own_address {
            return self.look_up(&wanted);
        }
        let began = Instant::now();
        let mut busy_at = None;
        let mut pauses = RETRY_PAUSES.into_iter();
        loop {
            let mut file = None;
            let downloaded = self.download(address, &wanted, &mut file).await;
            if downloaded.is_err()
                && let Some(file) = file
            {
                _ = block_in_place(|| fs::remove_file(file.path));
            }
            let status = match downloaded {
                Ok(fetched) => return Ok(fetched),
                Err(FetchError::Disk(error)) => {
                    return Err(self.task_manager.failure("could not store its input", &error));
                }
                Err(FetchError::Missing(position)) => {
                    let cause = output_is_gone(self.output_id(&wanted[position]));
                    return Err(self.failed(&wanted[position], format!("{address}: {cause}")));
                }
                Err(FetchError::Peer(status)) => status,
            };
            if status.code() == Code::ResourceExhausted {
                busy_at = Some(Instant::now());
            }
            // A peer that has just been busy may be too busy to accept the next connection at all.
            let is_busy =
                busy_at.is_some_and(|time| time.elapsed() < self.task_manager.host.heartbeat_timeout);
            if is_busy && began.elapsed() < BUSY_TIMEOUT {
                self.task_manager.peers.close(address);
                sleep(began.elapsed().clamp(BUSY_PAUSES.start, BUSY_PAUSES.end).mul_f64(fastrand::f64()))
                    .await;
            } else if let Some(pause) = pauses.next() {
                sleep(pause).await;
            } else {
                return Err(
                    self.failed(&wanted[0], format!("{address}: {}", launcher_rpc::describe(&status)))
                );
            }
        }
    }

    fn look_up(&self, wanted: &[Wanted]) -> Result<Vec<Fetched>, Outcome> {
        let mut fetched = Vec::new();
        for wanted in wanted {
            let segments = self.task_manager.segments(self.output_id(wanted), wanted.blocks.clone());
            for (block, segment) in segments.map_err(|cause| self.failed(wanted, cause))? {
                fetched.push(Fetched { output: wanted.output, bucket: block - wanted.blocks.start, segment });
            }
        }
        Ok(fetched)
    }

    /// The answer is whole if its stream ends with no error.
    async fn download(
        &self,
        address: &str,
        wanted: &[Wanted],
        file: &mut Option<SpoolFile>,
    ) -> Result<Vec<Fetched>, FetchError> {
        let request = proto::ShuffleRequest {
            outputs: wanted.iter().map(|wanted| self.output_id(wanted).0).collect(),
            first_blocks: wanted.iter().map(|wanted| wanted.blocks.start).collect(),
            blocks: wanted[0].blocks.len() as u32,
        };
        let peer = self.task_manager.peer(address);
        let mut peer = peer.map_err(|error| FetchError::Peer(Status::internal(error.to_string())))?;
        let mut chunks = peer.shuffle(request).await.map_err(FetchError::Peer)?.into_inner();

        let mut fetched = Vec::new();
        while let Some(chunk) = chunks.message().await.map_err(FetchError::Peer)? {
            if let Some(position) = chunk.missing {
                return Err(FetchError::Missing(position as usize));
            }
            let (data, mut offset) = self.spool.store(chunk.data, file).map_err(FetchError::Disk)?;
            for proto::ShufflePiece { output, bucket, len } in chunk.pieces {
                let segment = Segment { data: data.clone(), offset, len: len.into() };
                fetched.push(Fetched { output: wanted[output as usize].output, bucket, segment });
                offset += u64::from(len);
            }
        }
        Ok(fetched)
    }
}

pub fn segments_of(fetched: impl IntoIterator<Item = Fetched>) -> Vec<Segment> {
    fetched.into_iter().map(|fetched| fetched.segment).collect()
}

impl Spool {
    pub fn new(folder: PathBuf, memory_budget: usize) -> Self {
        Self { folder, memory_budget, arrived_bytes: AtomicUsize::new(0), files: AtomicUsize::new(0) }
    }

    /// Returns where the bytes now are. `file` is the download's own, once it has needed one.
    fn store(&self, bytes: Bytes, file: &mut Option<SpoolFile>) -> io::Result<(Data, u64)> {
        let arrived = self.arrived_bytes.fetch_add(bytes.len(), Ordering::Relaxed) + bytes.len();
        if arrived <= self.memory_budget || bytes.is_empty() {
            // The copy lets go of the connection's buffer, which can be far larger.
            return Ok((Data::Memory(Bytes::copy_from_slice(&bytes)), 0));
        }
        block_in_place(|| {
            let file = match file {
                Some(file) => file,
                None => file.insert(self.create_file()?),
            };
            let offset = file.len;
            file.file.write_all(&bytes)?;
            file.len += bytes.len() as u64;
            Ok((Data::File(file.path.clone()), offset))
        })
    }

    fn create_file(&self) -> io::Result<SpoolFile> {
        fs::create_dir_all(&self.folder)?;
        let path = self.folder.join(format!("fetched-{}", self.files.fetch_add(1, Ordering::Relaxed)));
        Ok(SpoolFile { file: File::create(&path)?, path: path.into(), len: 0 })
    }
}
