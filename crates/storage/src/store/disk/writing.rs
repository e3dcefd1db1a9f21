//! Writing a file that must be on the disk once it is finished.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsRawFd;

use crate::NewFile;

const WRITE_BACK_BYTES: u64 = 2 << 20;

/// A file whose data goes to the disk while more is being written, so that little is left to wait for at the end.
pub struct DurableFile {
    file: File,
    written: u64,
    written_back: u64,
}

impl DurableFile {
    pub fn new(file: File) -> Self {
        Self { file, written: 0, written_back: 0 }
    }

    /// This is only a hint, which waits for nothing. `finish` reports any error of the disk.
    #[allow(unsafe_code, reason = "no safe library has this call")]
    fn start_write_back(&mut self) {
        let end = self.written / WRITE_BACK_BYTES * WRITE_BACK_BYTES;
        let (start, len) = (self.written_back as i64, (end - self.written_back) as i64);
        // SAFETY: the call takes only numbers, and the descriptor is open.
        unsafe { libc::sync_file_range(self.file.as_raw_fd(), start, len, libc::SYNC_FILE_RANGE_WRITE) };
        self.written_back = end;
    }
}

impl Write for DurableFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let len = self.file.write(bytes)?;
        self.written += len as u64;
        if self.written - self.written_back >= WRITE_BACK_BYTES {
            self.start_write_back();
        }
        Ok(len)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl NewFile for DurableFile {
    fn finish(self: Box<Self>) -> io::Result<()> {
        self.file.sync_data()
    }
}
