//! The file systems that a job's paths can be on. A path that is an `hdfs:` URL is on HDFS.

mod disk;
mod hdfs;

use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use launcher_hadoop::HdfsUrl;

pub use self::hdfs::{list_on_hdfs, use_hadoop};

/// A file system that can rename a folder in one step. Every call may block.
pub trait Store: Sync {
    fn exists(&self, path: &Path) -> io::Result<bool>;

    /// Fails for anything but a folder.
    fn is_empty(&self, folder: &Path) -> io::Result<bool>;

    /// The one spelling of a path that has several.
    fn canonical(&self, path: &Path) -> io::Result<PathBuf>;

    /// Also returns the length of the whole file.
    fn open(&self, file: &Path, offset: u64) -> io::Result<(Box<dyn Read>, u64)>;

    /// Never makes a folder.
    fn create(&self, file: &Path) -> io::Result<Box<dyn NewFile>>;

    fn make_folders(&self, folder: &Path) -> io::Result<()>;

    /// Replaces a file or an empty folder.
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;

    /// Makes the names in a folder outlast a power cut.
    fn sync_folder(&self, folder: &Path) -> io::Result<()>;

    fn remove_file(&self, file: &Path) -> io::Result<()>;

    fn remove_folder(&self, folder: &Path) -> io::Result<()>;

    fn read(&self, file: &Path) -> io::Result<Vec<u8>> {
        let mut content = Vec::new();
        self.open(file, 0)?.0.read_to_end(&mut content).map(|_| content)
    }

    fn write(&self, file: &Path, content: &[u8]) -> io::Result<()> {
        let mut file = self.create(file)?;
        file.write_all(content).and_then(|()| file.finish())
    }
}

pub trait NewFile: Write + Send {
    /// Returns once the content is safely stored.
    fn finish(self: Box<Self>) -> io::Result<()>;
}

pub fn store_of(path: &Path) -> &'static dyn Store {
    if hdfs_url(path).is_some() { &hdfs::OnHdfs } else { &disk::OnDisk }
}

pub fn hdfs_url(path: &Path) -> Option<HdfsUrl> {
    HdfsUrl::parse(path.to_str()?)
}
