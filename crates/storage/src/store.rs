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
use launcher_runtime::blocking::block_in_place;

pub use self::disk::{describe as describe_on_disk, remove_tree, sync_folder};
pub use self::hdfs::{list_on_hdfs, use_hadoop};
pub use self::objects::{Bucket, ObjectUrl, STORE_VARIABLES, Versioned, list_objects};
pub use self::pattern::Part;

/// The bit of a folder's mode that lets only an entry's owner rename it.
const STICKY: u32 = 0o1000;

/// Every call may block. Nothing new is more readable than the folder that it lies in.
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

    /// Reads the listed version of a file from the start of `wanted`. Little past `wanted` will be read.
    fn open_input(
        &self,
        path: &Path,
        listed: &InputFile,
        wanted: Range<u64>,
    ) -> io::Result<Box<dyn InputReader>>;

    /// Never makes a folder. The file gets no permission that `mode` lacks, in a store that has permissions.
    fn create_with_mode(&self, file: &Path, mode: u32) -> io::Result<Box<dyn NewFile>>;

    fn create(&self, file: &Path) -> io::Result<Box<dyn NewFile>> {
        self.create_with_mode(file, 0o666)
    }

    fn make_folders(&self, folder: &Path) -> io::Result<()>;

    /// Only its owner can enter it. Missing folders above it are made as usual.
    fn make_private_folder(&self, folder: &Path) -> io::Result<()>;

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

    /// Readers see the old content or the new, and never a part.
    fn replace(&self, file: &Path, content: &[u8]) -> io::Result<()> {
        let Some(renamer) = self.renamer() else { return self.write(file, content) };
        let draft = file.with_file_name(format!(".draft-{:x}", fastrand::u64(..)));
        let moved = self.write(&draft, content).and_then(|()| renamer.rename(&draft, file));
        moved.inspect_err(|_| _ = self.remove_file(&draft))
    }
}

/// A store that can rename a folder in one step.
pub trait Renamer: Store {
    /// Fails if it is known already that no new folder can be renamed to this path.
    fn check_replaceable(&self, folder: &Path, overwrite: bool) -> io::Result<()>;

    /// Gives the folder `to` the group, the ACLs and the mode of `from`, and never more readers than that has.
    fn copy_access(&self, from: &Path, to: &Path) -> io::Result<()>;

    /// Replaces a file or an empty folder.
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;

    /// Makes the names in a folder outlast a power cut.
    fn sync_folder(&self, folder: &Path) -> io::Result<()>;
}

/// An open input file. It fails once the file is plainly no longer the one that was listed.
pub trait InputReader: Read {
    /// Whether the file has changed in a way that may be only an append.
    fn has_changed(&self) -> bool;
}

/// Takes from `mode` what the group and others may not do in the folder.
fn within_folder_mode(mode: u32, folder_mode: u32) -> u32 {
    mode & (folder_mode | 0o700)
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
