//! Makes sure that a job reads one version of each file.
//!
//! A bucket guarantees that by ETag. On a file system, a reader refuses a file that is plainly another by now.
//! Any other change may be a harmless append, which only the content can tell. So each task notes a digest of
//! what it read, and if any task saw the file change, all those digests are compared with the file.

use std::io::{self, BufReader, Read};
use std::ops::Range;
use std::sync::Arc;

use launcher_model::{InputFile, Location, RangeRead};
use parking_lot::{Mutex, MutexGuard};
use xxhash_rust::xxh3::Xxh3;

use crate::store::{InputReader, changed};
use crate::{Store, Stores, at};

/// What one attempt has read so far, on any of its threads.
#[derive(Clone, Default)]
pub struct ReadLog(Arc<Mutex<Vec<RangeRead>>>);

impl ReadLog {
    pub fn reads(&self) -> Vec<RangeRead> {
        self.lock().clone()
    }

    /// Adds what an earlier attempt read, whose output this one takes over.
    pub fn extend(&self, reads: Vec<RangeRead>) {
        self.lock().extend(reads);
    }

    fn lock(&self) -> MutexGuard<'_, Vec<RangeRead>> {
        self.0.lock()
    }

    /// Reads from the start of `wanted` up to the listed length. `index` is the file's place in its stage.
    pub(crate) fn open(
        &self,
        store: &dyn Store,
        path: &Location,
        listed: &InputFile,
        index: usize,
        wanted: Range<u64>,
    ) -> io::Result<Box<dyn Read>> {
        let start = wanted.start;
        let file = store.open_input(path, listed, wanted)?;
        let mut log_index = None;
        if listed.stamp.is_some() {
            let mut reads = self.lock();
            log_index = Some(reads.len());
            reads.push(RangeRead {
                file: index,
                start,
                end: start,
                digest: Xxh3::new().digest(),
                saw_change: file.has_changed(),
            });
        }
        Ok(Box::new(LoggedReader {
            file,
            left: listed.len - start,
            hasher: Xxh3::new(),
            log: self.clone(),
            log_index,
        }))
    }
}

struct LoggedReader {
    file: Box<dyn InputReader>,
    left: u64,
    hasher: Xxh3,
    log: ReadLog,
    /// Where the log has this read. A file that cannot change is not logged.
    log_index: Option<usize>,
}

impl Read for LoggedReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let room = self.left.min(buffer.len() as u64) as usize;
        if room == 0 {
            return Ok(0);
        }
        let len = self.file.read(&mut buffer[..room])?;
        if len == 0 {
            return Err(changed("shrunk"));
        }
        self.left -= len as u64;
        // The bytes are logged before they are handed on, since a command may end as soon as it has them.
        if let Some(index) = self.log_index {
            self.hasher.update(&buffer[..len]);
            let read = &mut self.log.lock()[index];
            read.end += len as u64;
            read.digest = self.hasher.digest();
            read.saw_change = self.file.has_changed();
        }
        Ok(len)
    }
}

/// Fails unless all `reads` saw the same content. The caller passes every read of a file that has changed.
pub fn check_one_version(stores: &Stores, reads: &[(InputFile, RangeRead)]) -> io::Result<()> {
    for (file, read) in reads {
        check_still_there(stores.of(&file.path), &file.path, file, read).map_err(at(&file.path))?;
    }
    Ok(())
}

/// Fails unless the file still holds the bytes that were read.
pub(crate) fn check_still_there(
    store: &dyn Store,
    path: &Location,
    listed: &InputFile,
    read: &RangeRead,
) -> io::Result<()> {
    let file = store.open_input(path, listed, read.start..read.end)?;
    let mut hasher = Xxh3::new();
    io::copy(&mut BufReader::with_capacity(1 << 16, file.take(read.end - read.start)), &mut hasher)?;
    if hasher.digest() != read.digest {
        return Err(changed("been rewritten"));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::fs::{self, File};
    use std::os::unix::fs::FileExt;
    use std::path::Path;

    use super::*;
    use crate::OnDisk;

    const LEN: u64 = 100_000;

    /// One task reads the first half. Then the file changes, and another reads the rest.
    fn read_around(change: fn(&Path, File) -> io::Result<()>) -> io::Result<()> {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("in");
        fs::write(&path, [b'a'; LEN as usize]).unwrap();
        let listed = crate::list_on_disk(folder.path(), "in").unwrap().remove(0);
        let log = ReadLog::default();
        log.open(&OnDisk, &listed.path, &listed, 0, 0..LEN / 2)?.read_exact(&mut [0; LEN as usize / 2])?;
        // Older kernels stamp files by a clock that ticks every few milliseconds.
        std::thread::sleep(std::time::Duration::from_millis(20));
        change(&path, File::options().write(true).open(&path).unwrap()).unwrap();
        let rest =
            io::copy(&mut log.open(&OnDisk, &listed.path, &listed, 0, LEN / 2..LEN)?, &mut io::sink())?;
        assert_eq!(rest, LEN / 2);
        assert!(log.reads()[1].saw_change);
        check_one_version(
            &Stores::from_environment(),
            &log.reads().into_iter().map(|read| (listed.clone(), read)).collect::<Vec<_>>(),
        )
    }

    #[test]
    fn appending_and_touching_are_harmless() {
        read_around(|_, file| file.write_all_at(b"more", LEN)).unwrap();
        read_around(|_, file| file.set_modified(std::time::UNIX_EPOCH)).unwrap();
    }

    #[test]
    fn any_other_change_is_named() {
        let cause = |change| read_around(change).unwrap_err().to_string();
        assert!(cause(|_, file| file.set_len(LEN - 1)).contains("has shrunk"));
        assert!(
            cause(|path, _| fs::write(path, [b'b'; 2 * LEN as usize])).contains("been replaced or rewritten")
        );

        let edit_in_the_middle_and_append = |_: &Path, file: File| {
            file.write_all_at(b"b", LEN / 4)?;
            file.write_all_at(b"more", LEN)
        };
        assert!(cause(edit_in_the_middle_and_append).contains("in: the file has been rewritten"));

        let edit_and_set_the_time_back = |_: &Path, file: File| {
            let time = file.metadata()?.modified()?;
            file.write_all_at(b"b", LEN / 4)?;
            file.set_modified(time)
        };
        assert!(cause(edit_and_set_the_time_back).contains("been rewritten"));
    }
}
