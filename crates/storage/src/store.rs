//! The places that a job's paths can be in. A path that is a URL is on HDFS or in an object store.

mod disk;
mod hdfs;
mod objects;
mod pattern;

use std::io::{self, Read, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

use launcher_hadoop::HdfsUrl;
use launcher_model::InputFile;

pub use self::hdfs::{list_on_hdfs, use_hadoop};
pub use self::objects::{Bucket, ObjectUrl, STORE_VARIABLES, list_objects};
pub use self::pattern::Part;

/// Every call may block.
pub trait Store: Sync {
    fn exists(&self, file: &Path) -> io::Result<bool>;

    /// Fails for a file.
    fn is_empty(&self, folder: &Path) -> io::Result<bool>;

    /// The one spelling of a path that has several.
    fn canonical(&self, path: &Path) -> io::Result<PathBuf>;

    /// At any depth, by their names within the folder, with their lengths.
    fn files_in(&self, folder: &Path) -> io::Result<Vec<(String, u64)>>;

    /// Also returns the length of the whole file.
    fn open(&self, file: &Path, offset: u64) -> io::Result<(Box<dyn Read>, u64)>;

    /// Reads from the start of `wanted` up to the length that was listed. Little past `wanted` will be read.
    fn open_input(&self, path: &Path, listed: &InputFile, wanted: Range<u64>) -> io::Result<Box<dyn Read>> {
        let (file, len) = self.open(path, wanted.start)?;
        if len < listed.len {
            return Err(io::Error::other("the file has shrunk since the job listed it"));
        }
        Ok(Box::new(file.take(listed.len - wanted.start)))
    }

    /// Never makes a folder.
    fn create(&self, file: &Path) -> io::Result<Box<dyn NewFile>>;

    fn make_folders(&self, folder: &Path) -> io::Result<()>;

    fn remove_file(&self, file: &Path) -> io::Result<()>;

    fn remove_folder(&self, folder: &Path) -> io::Result<()>;

    /// A store without one shows no file before it is finished.
    fn renamer(&self) -> Option<&dyn Renamer>;

    fn read(&self, file: &Path) -> io::Result<Vec<u8>> {
        let mut content = Vec::new();
        self.open(file, 0)?.0.read_to_end(&mut content).map(|_| content)
    }

    fn write(&self, file: &Path, content: &[u8]) -> io::Result<()> {
        let mut file = self.create(file)?;
        file.write_all(content).and_then(|()| file.finish())
    }
}

/// A store that can rename a folder in one step.
pub trait Renamer: Store {
    /// Replaces a file or an empty folder.
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;

    /// Makes the names in a folder outlast a power cut.
    fn sync_folder(&self, folder: &Path) -> io::Result<()>;
}

pub trait NewFile: Write + Send {
    /// Returns once the content is safely stored.
    fn finish(self: Box<Self>) -> io::Result<()>;
}

pub fn store_of(path: &Path) -> &'static dyn Store {
    match (hdfs_url(path), ObjectUrl::of(path)) {
        (Some(_), _) => &hdfs::OnHdfs,
        (_, Some(_)) => &objects::InBucket,
        (None, None) => &disk::OnDisk,
    }
}

pub fn hdfs_url(path: &Path) -> Option<HdfsUrl> {
    HdfsUrl::parse(path.to_str()?)
}

/// Of a store that the launcher knows.
pub fn is_url(path: &Path) -> bool {
    hdfs_url(path).is_some() || ObjectUrl::of(path).is_some()
}

/// Tokio's own `block_on` would swallow a wake-up meant for the main future, if that is the caller.
fn wait<T>(call: impl Future<Output = T>) -> T {
    tokio::task::block_in_place(|| futures::executor::block_on(call))
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use tokio::sync::oneshot;
    use tokio::time::sleep;

    use super::wait;

    #[tokio::test(flavor = "multi_thread")]
    async fn the_main_future_hears_of_what_happened_while_it_waited() {
        let (sender, news) = oneshot::channel();
        let call = async {
            sender.send(()).unwrap();
            sleep(Duration::from_millis(20)).await;
        };
        tokio::select! {
            biased;
            () = sleep(Duration::from_secs(5)) => panic!("it was never woken"),
            (heard, ()) = async { tokio::join!(biased; news, async { wait(call) }) } => heard.unwrap(),
        }
    }
}
