//! Writing an object in parts.
//!
//! The parts of an unfinished upload are billed, but no listing shows them. So each upload leaves a note until
//! it ends, by which whoever removes the folder can abort the upload of a process that died.

use std::collections::VecDeque;
use std::io::{self, Write};

use launcher_model::text;
use object_store::multipart::PartId;
use object_store::path::Path as Key;
use object_store::{MultipartId, ObjectStoreExt};
use tokio_util::task::AbortOnDropHandle;

use super::{Bucket, explain, parse_key, wait};
use crate::NewFile;

/// All parts but the last are equally long, as some stores demand.
const PART_BYTES: usize = 8 << 20;
const MAX_PARTS: usize = 10_000;
const PARTS_AT_ONCE: usize = 2;
const NOTE_EXTENSION: &str = "launcher-upload";

/// An object that is being written. The upload is aborted if this is dropped before it is finished.
pub struct Upload {
    bucket: Bucket,
    key: Key,
    /// The note's key starts with this.
    note_beside: Key,
    buffer: Vec<u8>,
    /// The id of the multipart upload, and the key of its note. An object of one part needs neither.
    started: Option<(MultipartId, Key)>,
    under_way: VecDeque<AbortOnDropHandle<object_store::Result<PartId>>>,
    parts: Vec<PartId>,
}

impl Upload {
    pub fn new(bucket: Bucket, key: Key, note_beside: Key) -> Self {
        Self {
            bucket,
            key,
            note_beside,
            buffer: Vec::new(),
            started: None,
            under_way: VecDeque::new(),
            parts: Vec::new(),
        }
    }

    /// Returns the id of the multipart upload, which the first call starts.
    async fn upload_id(&mut self) -> io::Result<MultipartId> {
        if let Some((id, _)) = &self.started {
            return Ok(id.clone());
        }
        let note = parse_key(&format!("{}.{:x}.{NOTE_EXTENSION}", self.note_beside, fastrand::u64(..)))?;
        let id = self.bucket.api.create_multipart(&self.key).await.map_err(explain)?;
        self.started = Some((id.clone(), note.clone()));
        let content = serde_json::to_vec(&(self.key.as_ref(), &id))?;
        self.bucket.api.put(&note, content.into()).await.map_err(explain)?;
        Ok(id)
    }

    async fn send_part(&mut self) -> io::Result<()> {
        self.await_parts(PARTS_AT_ONCE - 1).await?;
        let number = self.parts.len() + self.under_way.len();
        if number == MAX_PARTS {
            let limit = text::size((PART_BYTES * MAX_PARTS) as u64);
            return Err(io::Error::other(format!("an object can have {limit} at most; raise `parallelism`")));
        }
        let id = self.upload_id().await?;
        let bucket = self.bucket.clone();
        let key = self.key.clone();
        let content = std::mem::take(&mut self.buffer).into();
        let put = async move { bucket.api.put_part(&key, &id, number, content).await };
        self.under_way.push_back(AbortOnDropHandle::new(tokio::spawn(put)));
        Ok(())
    }

    /// Waits for the oldest parts, until no more than `left_under_way` are unfinished.
    async fn await_parts(&mut self, left_under_way: usize) -> io::Result<()> {
        let due = self.under_way.len().saturating_sub(left_under_way);
        for part in self.under_way.drain(..due) {
            self.parts.push(part.await?.map_err(explain)?);
        }
        Ok(())
    }

    async fn complete(&mut self) -> io::Result<()> {
        let Some((id, note)) = self.started.clone() else {
            let content = std::mem::take(&mut self.buffer).into();
            return self.bucket.api.put(&self.key, content).await.map(drop).map_err(explain);
        };
        self.send_part().await?;
        self.await_parts(0).await?;
        self.bucket
            .api
            .complete_multipart(&self.key, &id, std::mem::take(&mut self.parts))
            .await
            .map_err(explain)?;
        self.started = None;
        self.bucket.api.delete(&note).await.map_err(explain)
    }
}

impl Write for Upload {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.buffer.len() == PART_BYTES && !bytes.is_empty() {
            wait(self.send_part())?;
        }
        let taken = bytes.len().min(PART_BYTES - self.buffer.len());
        self.buffer.extend_from_slice(&bytes[..taken]);
        Ok(taken)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl NewFile for Upload {
    fn finish(mut self: Box<Self>) -> io::Result<()> {
        wait(self.complete())
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        let Some((id, note)) = self.started.take() else { return };
        _ = wait(async {
            // A part that arrives after the abort can stay in the store.
            _ = self.await_parts(0).await;
            self.bucket.api.abort_multipart(&self.key, &id).await?;
            self.bucket.api.delete(&note).await
        });
    }
}

pub fn may_be_note(name: &str, len: u64) -> bool {
    name.ends_with(NOTE_EXTENSION) && len < 1 << 16
}

pub fn abort_noted(bucket: &Bucket, note: &[u8]) {
    if let Ok((key, id)) = serde_json::from_slice::<(String, MultipartId)>(note)
        && let Ok(key) = parse_key(&key)
    {
        // Stores differ in how they answer for an upload that has ended, and the rest must go in any case.
        _ = wait(bucket.api.abort_multipart(&key, &id));
    }
}
