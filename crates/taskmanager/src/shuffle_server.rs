//! Sending other TaskManagers the blocks that their tasks read. Small blocks travel together, and empty ones not at all.

use std::collections::VecDeque;
use std::io::{self, Read};
use std::sync::Arc;

use launcher_model::AttemptId;
use launcher_rpc::proto::{ShuffleChunk, ShufflePiece, ShuffleRequest};
use launcher_rpc::transfer::CHUNK_BYTES;
use launcher_shuffle::{Segment, SegmentReader};

use crate::brief::{self, blocking_unless};
use crate::task_manager::TaskManager;

/// The answer to one request.
pub struct ShuffleChunks {
    task_manager: Arc<TaskManager>,
    request: ShuffleRequest,
    /// How many of the request's outputs have been looked up.
    outputs_begun: usize,
    /// What is left to send of the last of those, with the number of each segment's block.
    unsent: VecDeque<(u32, Segment)>,
    has_ended: bool,
}

impl ShuffleChunks {
    pub fn new(task_manager: Arc<TaskManager>, request: ShuffleRequest) -> Self {
        Self { task_manager, request, outputs_begun: 0, unsent: VecDeque::new(), has_ended: false }
    }

    fn next_chunk(&mut self) -> io::Result<ShuffleChunk> {
        let mut chunk = ShuffleChunk::default();
        let mut segments = Vec::new();
        let mut len = 0;
        while len < CHUNK_BYTES && !self.has_ended {
            let Some((block, segment)) = self.unsent.front_mut() else {
                chunk.missing = self.begin_output();
                continue;
            };
            let output = self.outputs_begun - 1;
            let taken = segment.len.min((CHUNK_BYTES - len) as u64);
            let bucket = *block - self.request.first_blocks[output];
            chunk.pieces.push(ShufflePiece { output: output as u32, bucket, len: taken as u32 });
            segments.push(Segment { len: taken, ..segment.clone() });
            len += taken as usize;
            segment.offset += taken;
            segment.len -= taken;
            if segment.len == 0 {
                self.unsent.pop_front();
            }
        }
        let mut data = vec![0; len];
        blocking_unless(len <= brief::BYTES, || SegmentReader::new(segments).read_exact(&mut data))?;
        chunk.data = data.into();
        Ok(chunk)
    }

    /// Moves on to the next output, or ends the answer. Returns the output's position if it is gone.
    fn begin_output(&mut self) -> Option<u32> {
        let position = self.outputs_begun;
        let (Some(&output), Some(&first)) =
            (self.request.outputs.get(position), self.request.first_blocks.get(position))
        else {
            self.has_ended = true;
            return None;
        };
        self.outputs_begun += 1;
        let Ok(segments) = self.task_manager.segments(AttemptId(output), first..first + self.request.blocks)
        else {
            self.has_ended = true;
            return Some(position as u32);
        };
        self.unsent = segments.into();
        None
    }
}

impl Iterator for ShuffleChunks {
    type Item = io::Result<ShuffleChunk>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.has_ended {
            return None;
        }
        let chunk = self.next_chunk();
        self.has_ended |= chunk.is_err();
        Some(chunk)
    }
}
