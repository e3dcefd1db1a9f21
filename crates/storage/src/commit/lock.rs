//! Jobs that write one prefix of a bucket take turns, by conditional writes to an object beside the output.
//!
//! The object names the staging folder of the job whose turn it is, so a successor of its JobManager holds it too.

use std::io::{self, ErrorKind};
use std::time::{Duration, SystemTime};

use launcher_model::Location;

use super::{IN_USE, Staging, beside};
use crate::store::{Bucket, Versioned};

const RENEWAL_INTERVAL: Duration = Duration::from_secs(60);
/// A holder that is silent for so long has died. No single request may take that long.
const EXPIRY: Duration = Duration::from_secs(20 * 60);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Turn {
    Ours,
    /// Another job has the turn. The text is the name of its staging folder.
    Taken(String),
}

/// A turn that must be renewed while the commit goes on.
pub(super) struct Lease<'a> {
    staging: &'a Staging,
    /// This goes by the wall clock, which also runs while the machine is suspended.
    renewed_at: SystemTime,
}

impl Staging {
    /// Takes or renews the turn, unless another job has it. On a file system the rename decides, so it is always ours.
    pub fn take_turn(&self) -> io::Result<Turn> {
        if self.store().renamer().is_some() {
            return Ok(Turn::Ours);
        }
        self.explain(self.try_to_lock())
    }

    fn try_to_lock(&self) -> io::Result<Turn> {
        let bucket = self.bucket()?;
        let current = bucket.read_versioned(&self.lock_object())?;
        if let Some(lock) = &current
            && holder(lock) != self.holder_name()
            && !self.has_expired(&bucket, lock)?
        {
            return Ok(Turn::Taken(holder(lock)));
        }
        if self.write_lock(&bucket, current.as_ref())? {
            return Ok(Turn::Ours);
        }
        Ok(Turn::Taken("another job".to_owned()))
    }

    /// Fails unless the turn has been ours all along.
    pub(super) fn continue_turn(&self) -> io::Result<Lease<'_>> {
        let bucket = self.bucket()?;
        let renewed_at = SystemTime::now();
        let Some(lock) = self.own_lock(&bucket)? else {
            let message = format!("{} was removed, or another job has taken it", self.lock_object());
            return Err(io::Error::new(ErrorKind::AlreadyExists, message));
        };
        if !self.write_lock(&bucket, Some(&lock))? {
            // A request that was sent twice gives this too, so the next try looks again.
            return Err(io::Error::other(format!("{} has changed", self.lock_object())));
        }
        Ok(Lease { staging: self, renewed_at })
    }

    pub(super) fn end_turn(&self) -> io::Result<()> {
        if self.store().renamer().is_none() && self.own_lock(&self.bucket()?)?.is_some() {
            self.store().remove_file(&self.lock_object())?;
        }
        Ok(())
    }

    fn own_lock(&self, bucket: &Bucket) -> io::Result<Option<Versioned>> {
        Ok(bucket.read_versioned(&self.lock_object())?.filter(|lock| holder(lock) == self.holder_name()))
    }

    /// The random line gives each renewal an ETag of its own.
    fn write_lock(&self, bucket: &Bucket, expected: Option<&Versioned>) -> io::Result<bool> {
        let content = format!("{}\n{:x}\n", self.holder_name(), fastrand::u64(..));
        bucket.write_if(&self.lock_object(), content.into(), expected)
    }

    /// The lock's age is measured by the store's clock, which is read by writing a fresh object.
    fn has_expired(&self, bucket: &Bucket, lock: &Versioned) -> io::Result<bool> {
        let fresh = self.folder.join(IN_USE);
        self.store().write(&fresh, &[])?;
        let now = bucket.read_versioned(&fresh)?.ok_or_else(|| self.gone())?.written_at;
        Ok(now.duration_since(lock.written_at).is_ok_and(|age| age > EXPIRY))
    }

    fn lock_object(&self) -> Location {
        beside(&self.output, "lock")
    }

    fn holder_name(&self) -> String {
        self.folder.name().to_owned()
    }
}

fn holder(lock: &Versioned) -> String {
    String::from_utf8_lossy(&lock.content).lines().next().unwrap_or_default().to_owned()
}

impl Lease<'_> {
    /// Renews the turn if that is due. It must be called before each change to the output.
    pub fn keep(&mut self) -> io::Result<()> {
        if !self.renewed_at.elapsed().is_ok_and(|age| age < RENEWAL_INTERVAL) {
            *self = self.staging.continue_turn()?;
        }
        Ok(())
    }
}
