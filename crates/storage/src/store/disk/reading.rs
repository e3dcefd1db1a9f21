//! Reading a file on a disk that someone else may change.

use std::fs::{File, Metadata};
use std::io::{self, Read};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;

use launcher_model::{InputFile, Location, Stamp};
use rustix::fs::{Mode, OFlags};
use xxhash_rust::xxh3::xxh3_64;

use crate::store::{EDGE_BYTES, InputReader, changed};

/// These are the magic numbers of FUSE, CIFS and SMB2, on which each machine may number the files in its own way.
const WITHOUT_SHARED_INODES: [u32; 3] = [0x6573_5546, 0xff53_4d42, 0xfe53_4d42];

/// Returns the file's length and stamp, as they are now.
pub fn describe(path: &Path) -> io::Result<InputFile> {
    let opened = Opened::new(path)?;
    let metadata = opened.file.metadata()?;
    let stamp = opened.stamp(&metadata, Some(opened.edges(metadata.len())?));
    Ok(InputFile { stamp: Some(stamp), ..InputFile::new(Location::Disk(path.to_owned()), metadata.len()) })
}

struct Opened {
    file: File,
    has_shared_inodes: bool,
}

impl Opened {
    fn new(path: &Path) -> io::Result<Self> {
        // Opening must not wait for a writer, should a named pipe have taken the file's place.
        let file =
            rustix::fs::open(path, OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty())?;
        let file_system = rustix::fs::fstatfs(&file)?.f_type as u32;
        Ok(Self { file: file.into(), has_shared_inodes: !WITHOUT_SHARED_INODES.contains(&file_system) })
    }

    fn stamp(&self, metadata: &Metadata, edges: Option<u64>) -> Stamp {
        let nanoseconds = |seconds: i64, rest| seconds.wrapping_mul(1_000_000_000).wrapping_add(rest);
        Stamp {
            inode: if self.has_shared_inodes { metadata.ino() } else { 0 },
            modified_ns: nanoseconds(metadata.mtime(), metadata.mtime_nsec()),
            changed_ns: nanoseconds(metadata.ctime(), metadata.ctime_nsec()),
            edges,
        }
    }

    /// Returns a digest of both ends of the first `len` bytes.
    fn edges(&self, len: u64) -> io::Result<u64> {
        let edge = len.min(EDGE_BYTES);
        let mut bytes = vec![0; 2 * edge as usize];
        let (head, tail) = bytes.split_at_mut(edge as usize);
        self.file.read_exact_at(head, 0)?;
        self.file.read_exact_at(tail, len - edge)?;
        Ok(xxh3_64(&bytes))
    }
}

/// Looks at the file after each read, so that no byte of a rewritten file is handed on unnoticed.
pub struct Reader {
    opened: Opened,
    position: u64,
    listed_len: u64,
    /// The length and the stamp that were last found to be acceptable. A shipped copy has none.
    accepted: Option<(u64, Stamp)>,
    has_changed: bool,
}

impl Reader {
    pub fn open(path: &Path, listed: &InputFile, position: u64) -> io::Result<Self> {
        let mut reader = Self {
            opened: Opened::new(path)?,
            position,
            listed_len: listed.len,
            accepted: listed.stamp.map(|stamp| (listed.len, stamp)),
            has_changed: false,
        };
        reader.check()?;
        Ok(reader)
    }

    fn check(&mut self) -> io::Result<()> {
        let Some((len, stamp)) = self.accepted else { return Ok(()) };
        let metadata = self.opened.file.metadata()?;
        let current = (metadata.len(), self.opened.stamp(&metadata, stamp.edges));
        if current == (len, stamp) {
            return Ok(());
        }
        if metadata.len() < self.listed_len {
            return Err(changed("shrunk"));
        }
        if Some(self.opened.edges(self.listed_len)?) != stamp.edges {
            return Err(changed("been replaced or rewritten"));
        }
        self.accepted = Some(current);
        self.has_changed = true;
        Ok(())
    }
}

impl Read for Reader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.opened.file.read_at(buffer, self.position)?;
        self.position += len as u64;
        self.check()?;
        Ok(len)
    }
}

impl InputReader for Reader {
    fn has_changed(&self) -> bool {
        self.has_changed
    }
}
