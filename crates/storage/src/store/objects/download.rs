//! Reads an object in ranges.

use std::collections::VecDeque;
use std::io::{self, Read};
use std::ops::Range;

use bytes::{Buf, Bytes};
use object_store::GetOptions;
use object_store::path::Path as Key;
use tokio_util::task::AbortOnDropHandle;

use super::{Bucket, explain, wait};
use crate::store::InputReader;

const RANGE_BYTES: u64 = 4 << 20;
const RANGES_AT_ONCE: usize = 4;
/// This much is requested past the wanted range, since the last line of a split ends there.
const TAIL_BYTES: u64 = 64 << 10;

/// Reads an object in ranges, several of them at once and ahead of the reader.
pub struct Download {
    bucket: Bucket,
    key: Key,
    /// Each request demands this ETag, so all ranges are of one version.
    e_tag: Option<String>,
    requested: u64,
    wanted_end: u64,
    len: u64,
    under_way: VecDeque<AbortOnDropHandle<object_store::Result<Bytes>>>,
    chunk: Bytes,
}

impl Download {
    /// Sends the first requests, and returns without waiting for them.
    pub fn start(bucket: Bucket, key: Key, e_tag: Option<String>, wanted: Range<u64>, len: u64) -> Self {
        let mut download = Self {
            bucket,
            key,
            e_tag,
            requested: wanted.start,
            wanted_end: len.min(wanted.end + TAIL_BYTES),
            len,
            under_way: VecDeque::new(),
            chunk: Bytes::new(),
        };
        download.request_ahead();
        download
    }

    fn request_ahead(&mut self) {
        while self.under_way.len() < RANGES_AT_ONCE && self.requested < self.wanted_end {
            let range = self.requested..self.wanted_end.min(self.requested + RANGE_BYTES);
            self.requested = range.end;
            let options = GetOptions {
                range: Some(range.into()),
                if_match: self.e_tag.clone(),
                ..GetOptions::default()
            };
            let bucket = self.bucket.clone();
            let key = self.key.clone();
            let get = async move { bucket.api.get_opts(&key, options).await?.bytes().await };
            self.under_way.push_back(AbortOnDropHandle::new(tokio::spawn(get)));
        }
    }
}

impl InputReader for Download {
    /// A changed object fails the read instead.
    fn has_changed(&self) -> bool {
        false
    }
}

impl Read for Download {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.chunk.is_empty() {
            if self.under_way.is_empty() && self.requested == self.wanted_end {
                self.wanted_end = self.len.min(self.wanted_end + RANGE_BYTES);
            }
            self.chunk = Bytes::new();
            self.request_ahead();
            let Some(next) = self.under_way.pop_front() else { return Ok(0) };
            self.chunk = wait(next)?.map_err(explain)?;
        }
        (&mut self.chunk).reader().read(buffer)
    }
}
