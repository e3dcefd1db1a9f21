//! What attempts write into a staging folder.
//!
//! Each finished file gives a digest of its name and length. An attempt's receipt holds their wrapping sum,
//! by which the commit knows that all of them are still there.

use std::io::{self, BufReader, Read, Write};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use launcher_model::{AttemptId, WriteOptions};

use super::manifest::{EMPTY_STDOUT, FILES, STDOUT, UNCOMMITTED, file_digest, staged_name};
use super::{IN_USE, Staging};
use crate::compression::compressed;
use crate::{NewFile, at, unless_missing};

/// An attempt's stdout. Finishing it ends the attempt's writing.
pub struct Part {
    staging: Staging,
    attempt: AttemptId,
    options: WriteOptions,
    file: Option<Box<dyn NewFile>>,
    /// This counts the bytes after compression.
    stored_bytes: Arc<AtomicU64>,
}

impl Staging {
    pub fn part(&self, attempt: AttemptId, options: WriteOptions) -> Part {
        Part { staging: self.clone(), attempt, options, file: None, stored_bytes: Arc::default() }
    }

    /// Stages a file and returns its digest. `name` is the file's path within the output.
    pub fn add_file(
        &self,
        attempt: AttemptId,
        name: &Path,
        mode: u32,
        options: WriteOptions,
        content: &mut dyn Read,
    ) -> io::Result<u64> {
        self.explain(self.write_file(attempt, name, mode, options, content).map_err(at(name.display())))
    }

    fn write_file(
        &self,
        attempt: AttemptId,
        name: &Path,
        mode: u32,
        options: WriteOptions,
        content: &mut dyn Read,
    ) -> io::Result<u64> {
        let name = name.to_str().ok_or_else(|| io::Error::other("its name is not UTF-8; choose another"))?;
        let staged = format!("{}/{name}{UNCOMMITTED}", staged_name(attempt, FILES));
        let path = self.folder.join(&staged);
        if options.replaces_partitions() {
            self.make_partition_folders(attempt, name)?;
        }
        self.store().make_folders(&path.parent())?;
        let mut file = self.store().create_with_mode(&path, mode)?;
        let len = io::copy(&mut BufReader::with_capacity(1 << 16, content), &mut file)?;
        file.finish()?;
        Ok(file_digest(&staged, len))
    }

    /// Gives a file's staged folders the access of the table's own, since a partition may have fewer readers than its table.
    fn make_partition_folders(&self, attempt: AttemptId, file: &str) -> io::Result<()> {
        let Some(store) = self.store().renamer() else { return Ok(()) };
        for folder in launcher_formats::outer_folders(file) {
            let staged = self.folder.join(&staged_name(attempt, FILES)).join(folder);
            if !store.exists(&staged)? {
                store.make_folders(&staged)?;
                unless_missing(store.copy_access(&self.output.join(folder), &staged))?;
            }
        }
        Ok(())
    }

    /// Removes what an attempt that does not count has written.
    pub fn discard(&self, attempt: AttemptId) {
        let staged = |kind| self.folder.join(&staged_name(attempt, kind));
        if self.check_in_use().is_ok() {
            _ = self.store().remove_file(&staged(STDOUT));
            _ = self.store().remove_folder(&staged(FILES));
        }
    }

    /// An attempt can outlive its job and write after the removal. Then it is the one to remove the folder again.
    fn check_in_use(&self) -> io::Result<()> {
        if self.store().exists(&self.folder.join(IN_USE))? {
            return Ok(());
        }
        self.remove()?;
        Err(io::Error::other(format!("{} has been removed", self.folder)))
    }
}

impl Part {
    fn take_file(&mut self, kind: &str) -> io::Result<Box<dyn NewFile>> {
        if let Some(file) = self.file.take() {
            return Ok(file);
        }
        let file =
            self.staging.store().create(&self.staging.folder.join(&staged_name(self.attempt, kind)))?;
        compressed(Box::new(Counted { file, bytes: self.stored_bytes.clone() }), self.options.compression)
    }

    /// Finishes the file and returns its digest.
    pub fn finish(mut self) -> io::Result<u64> {
        let kind = if self.file.is_some() { STDOUT } else { EMPTY_STDOUT };
        let finished = self.take_file(kind).and_then(NewFile::finish);
        self.staging.explain(finished.and_then(|()| self.staging.check_in_use()))?;
        Ok(file_digest(&staged_name(self.attempt, kind), self.stored_bytes.load(Ordering::Relaxed)))
    }
}

impl Write for Part {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        // A later stage takes this stdout, and the output folder does not.
        if !self.options.takes_stdout() {
            return Ok(bytes.len());
        }
        let written = self.take_file(STDOUT).and_then(|file| self.file.insert(file).write(bytes));
        self.staging.explain(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// A file that counts the bytes written to it.
struct Counted {
    file: Box<dyn NewFile>,
    bytes: Arc<AtomicU64>,
}

impl Write for Counted {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let len = self.file.write(bytes)?;
        self.bytes.fetch_add(len as u64, Ordering::Relaxed);
        Ok(len)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

impl NewFile for Counted {
    fn finish(self: Box<Self>) -> io::Result<()> {
        self.file.finish()
    }
}
