//! The stores that a job's files can be in: a disk, HDFS, and buckets.

mod disk;
mod hdfs;
mod objects;

use std::io::{self, Read, Write};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use launcher_model::{InputFile, Location, Problem};
use launcher_runtime::blocking::block_in_place;

pub use self::disk::{
    Listed, OnDisk, describe as describe_on_disk, list, list_on_disk, normalize, remove_tree, sync_folder,
};
use self::hdfs::OnHdfs;
use self::objects::InBuckets;
pub use self::objects::{Bucket, ObjectCopy, STORE_VARIABLES, Versioned, check_usable_key};
use crate::walk::no_input_files;

/// In a folder with this mode bit, only a file's owner may rename the file.
const STICKY: u32 = 0o1000;
/// This many bytes at a file's end go into its stamp. On a disk, as many at its start do too.
const EDGE_BYTES: u64 = 4 << 10;

/// The file operations that every store has. Every call may block.
///
/// A new file or folder is never more readable than the folder that it lies in.
pub trait Store: Send + Sync {
    fn exists(&self, file: &Location) -> io::Result<bool>;

    /// Fails if the path is a file.
    fn is_empty(&self, folder: &Location) -> io::Result<bool>;

    /// Returns the standard spelling of a path, so that two paths can be compared.
    fn canonical(&self, path: &Location) -> io::Result<Location>;

    /// Lists the files at any depth, each with its name within the folder and its length.
    fn files_in(&self, folder: &Location) -> io::Result<Vec<(String, u64)>>;

    /// Returns a reader that starts at `offset`, and the length of the whole file.
    fn open(&self, file: &Location, offset: u64) -> io::Result<(Box<dyn Read>, u64)>;

    /// Reads the listed version of a file from the start of `wanted`. Little past `wanted` will be read.
    fn open_input(
        &self,
        path: &Location,
        listed: &InputFile,
        wanted: Range<u64>,
    ) -> io::Result<Box<dyn InputReader>>;

    /// Never makes a folder. The file gets no permission that `mode` lacks, in a store that has permissions.
    fn create_with_mode(&self, file: &Location, mode: u32) -> io::Result<Box<dyn NewFile>>;

    fn create(&self, file: &Location) -> io::Result<Box<dyn NewFile>> {
        self.create_with_mode(file, 0o666)
    }

    fn make_folders(&self, folder: &Location) -> io::Result<()>;

    /// Makes a folder that only its owner can enter. Missing folders above it are made as usual.
    fn make_private_folder(&self, folder: &Location) -> io::Result<()>;

    fn remove_file(&self, file: &Location) -> io::Result<()>;

    fn remove_folder(&self, folder: &Location) -> io::Result<()>;

    /// Returns `None` if the store cannot rename. Such a store shows no file before it is finished.
    fn renamer(&self) -> Option<&dyn Renamer>;

    fn read(&self, file: &Location) -> io::Result<Vec<u8>> {
        let mut content = Vec::new();
        let (mut reader, _) = self.open(file, 0)?;
        reader.read_to_end(&mut content)?;
        Ok(content)
    }

    fn write(&self, file: &Location, content: &[u8]) -> io::Result<()> {
        let mut file = self.create(file)?;
        file.write_all(content)?;
        file.finish()
    }

    /// Readers see the old content or the new, and never a part.
    fn replace(&self, file: &Location, content: &[u8]) -> io::Result<()> {
        let Some(renamer) = self.renamer() else { return self.write(file, content) };
        let draft = file.parent().join(&format!(".draft-{:x}", fastrand::u64(..)));
        let moved = self.write(&draft, content).and_then(|()| renamer.rename(&draft, file));
        if moved.is_err() {
            _ = self.remove_file(&draft);
        }
        moved
    }
}

/// A store that can rename a folder in one step.
pub trait Renamer: Store {
    /// Fails if it is known already that no new folder can be renamed to this path.
    fn check_replaceable(&self, folder: &Location, overwrite: bool) -> io::Result<()>;

    /// Gives the folder `to` the group, the ACLs and the mode of `from`, and never more readers than that has.
    fn copy_access(&self, from: &Location, to: &Location) -> io::Result<()>;

    /// Replaces a file or an empty folder.
    fn rename(&self, from: &Location, to: &Location) -> io::Result<()>;

    /// Makes the names in a folder outlast a power cut.
    fn sync_folder(&self, folder: &Location) -> io::Result<()>;
}

/// An open input file. It fails once the file is plainly no longer the one that was listed.
pub trait InputReader: Read {
    /// Whether the file has changed in a way that may be only an append.
    fn has_changed(&self) -> bool;
}

/// Returns the error for an input file that has changed. `how` is a verb such as "shrunk".
pub fn changed(how: &str) -> io::Error {
    io::Error::other(format!(
        "the file has {how} since the job listed it; run the job once nothing rewrites it"
    ))
}

/// Removes from `mode` what the group and others may not do in the folder.
fn within_folder_mode(mode: u32, folder_mode: u32) -> u32 {
    mode & (folder_mode | 0o700)
}

/// A file that is being written.
pub trait NewFile: Write + Send {
    /// Returns once the content is safely stored.
    fn finish(self: Box<Self>) -> io::Result<()>;
}

/// One process's access to every store. Clones share their connections, which are made on first use.
#[derive(Clone)]
pub struct Stores(Arc<Connections>);

struct Connections {
    disk: Box<dyn Store>,
    hdfs: OnHdfs,
    buckets: InBuckets,
}

impl Stores {
    /// Takes the credentials, and Hadoop's cluster and user, from this process's environment.
    pub fn from_environment() -> Self {
        Self::with_disk(OnDisk)
    }

    /// Uses the given Hadoop cluster and user, as a process that YARN has started must.
    pub fn on_hadoop(context: Arc<launcher_hadoop::Context>) -> Self {
        Self(Arc::new(Connections {
            disk: Box::new(OnDisk),
            hdfs: OnHdfs::of(context),
            buckets: InBuckets::default(),
        }))
    }

    /// Lets a test put a disk that fails in the real one's place.
    pub fn with_disk(disk: impl Store + 'static) -> Self {
        Self(Arc::new(Connections {
            disk: Box::new(disk),
            hdfs: OnHdfs::default(),
            buckets: InBuckets::default(),
        }))
    }

    pub fn of(&self, location: &Location) -> &dyn Store {
        match location {
            Location::Disk(_) => &*self.0.disk,
            Location::Hdfs(_) => &self.0.hdfs,
            Location::Object(_) => &self.0.buckets,
        }
    }

    /// Returns the files that a `read` pattern stands for. On a disk, the pattern must be absolute.
    pub fn list_input(&self, pattern: &Location) -> Result<Vec<InputFile>, Problem> {
        let files = match pattern {
            Location::Disk(path) => return list_on_disk(Path::new("/"), &path.to_string_lossy()),
            Location::Hdfs(url) => self.0.hdfs.list(url)?,
            Location::Object(url) => self.0.buckets.list(url)?,
        };
        if files.is_empty() {
            return Err(no_input_files(pattern));
        }
        Ok(files)
    }

    pub(crate) fn bucket(&self, location: &Location) -> io::Result<Bucket> {
        Ok(self.0.buckets.locate(location)?.0)
    }
}

/// Blocks until `call` is done. Tokio's own `block_on` would swallow a wake-up meant for the main future, if that
/// is the caller.
fn wait<T>(call: impl Future<Output = T>) -> T {
    block_in_place(|| futures::executor::block_on(call))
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
