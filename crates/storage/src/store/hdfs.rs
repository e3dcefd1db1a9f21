//! HDFS as a store.

mod listing;

use std::io::{self, ErrorKind, Read, Write};
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::{Buf, Bytes};
use launcher_hadoop::{Context, HadoopConfig, Hdfs, HdfsReader, HdfsWriter};
use launcher_model::{HdfsUrl, InputFile, Location, Problem};
use xxhash_rust::xxh3::xxh3_64;

use super::{EDGE_BYTES, InputReader, NewFile, Renamer, STICKY, Store, changed, wait, within_folder_mode};

const HADOOP_CALL_TIMEOUT: Duration = Duration::from_secs(60);
const ACL_INHERITANCE: &str = "dfs.namenode.posix.acl.inheritance.enabled";

/// HDFS as a [`Store`]. Unless it is given a context, it logs in on first use as the environment says.
#[derive(Default)]
pub struct OnHdfs {
    context: OnceLock<Result<Arc<Context>, Problem>>,
}

impl OnHdfs {
    pub fn of(context: Arc<Context>) -> Self {
        Self { context: OnceLock::from(Ok(context)) }
    }

    fn context(&self) -> Result<Arc<Context>, Problem> {
        let from_environment = || {
            let config = HadoopConfig::find_directory().map(|directory| HadoopConfig::load(&directory, &[]));
            Context::log_in(config.transpose()?.unwrap_or_default(), None, HADOOP_CALL_TIMEOUT).map(Arc::new)
        };
        self.context.get_or_init(from_environment).clone()
    }

    fn locate(&self, location: &Location) -> io::Result<(Hdfs, HdfsUrl)> {
        let url = location.on_hdfs().ok_or(ErrorKind::InvalidInput)?;
        let found = self.context().and_then(|context| Ok((context.hdfs(url)?, context.qualify(url)?)));
        found.map_err(|problem| io::Error::other(problem.to_reason()))
    }

    /// Two folders in one view can be on different NameNodes, and then no call covers both.
    fn locate_both(&self, from: &Location, to: &Location) -> io::Result<(Hdfs, HdfsUrl, HdfsUrl)> {
        let (hdfs, from) = self.locate(from)?;
        let (_, to) = self.locate(to)?;
        if from.authority != to.authority {
            return Err(io::Error::new(
                ErrorKind::CrossesDevices,
                format!("{from} and {to} are on different NameNodes"),
            ));
        }
        Ok((hdfs, from, to))
    }

    /// Limits the mode of a new file or folder by the cluster's umask, and by the mode of the nearest folder above.
    fn permitted(&self, hdfs: &Hdfs, url: &HdfsUrl, mode: u32) -> io::Result<u32> {
        let context = self.context().map_err(io::Error::other)?;
        // If the umask cannot be read, everything stays private.
        let masked = mode & !context.config.umask().unwrap_or(0o077);
        let inherits_acls =
            context.config.get(ACL_INHERITANCE).is_none() || context.config.is_true(ACL_INHERITANCE);
        for folder in Path::new(&url.path).ancestors().skip(1) {
            if let Some(found) = crate::unless_missing(wait(hdfs.status(&folder.to_string_lossy())))? {
                // As on a disk, a default ACL takes the umask's place.
                let has_acl = inherits_acls && wait(hdfs.overrides_umask(&found))?;
                return Ok(within_folder_mode(if has_acl { mode } else { masked }, found.permission.into()));
            }
        }
        Ok(masked)
    }
}

fn nanoseconds(milliseconds: u64) -> i64 {
    (milliseconds as i64).wrapping_mul(1_000_000)
}

/// Returns a digest of the bytes just before `len`.
async fn tail_digest(hdfs: &Hdfs, path: &str, len: u64) -> io::Result<u64> {
    let start = len.saturating_sub(EDGE_BYTES);
    Ok(xxh3_64(&hdfs.read_range(path, start..len).await?))
}

impl Store for OnHdfs {
    fn exists(&self, path: &Location) -> io::Result<bool> {
        let (hdfs, url) = self.locate(path)?;
        Ok(crate::unless_missing(wait(hdfs.status(&url.path)))?.is_some())
    }

    fn is_empty(&self, folder: &Location) -> io::Result<bool> {
        let (hdfs, url) = self.locate(folder)?;
        match wait(hdfs.list(&url.path, 1))?.first() {
            Some(first) if first.path == url.path => Err(ErrorKind::NotADirectory.into()),
            first => Ok(first.is_none()),
        }
    }

    fn canonical(&self, path: &Location) -> io::Result<Location> {
        Ok(Location::Hdfs(self.locate(path)?.1))
    }

    fn files_in(&self, folder: &Location) -> io::Result<Vec<(String, u64)>> {
        let (hdfs, url) = self.locate(folder)?;
        let mut files = Vec::new();
        let mut folders = vec![url.path.clone()];
        while let Some(next) = folders.pop() {
            for child in crate::unless_missing(wait(hdfs.list(&next, usize::MAX)))?.unwrap_or_default() {
                match child.path.get(url.path.len() + 1..) {
                    Some(name) if !child.isdir => files.push((name.to_owned(), child.length as u64)),
                    Some(_) => folders.push(child.path),
                    None => return Err(ErrorKind::NotADirectory.into()),
                }
            }
        }
        Ok(files)
    }

    fn open(&self, file: &Location, offset: u64) -> io::Result<(Box<dyn Read>, u64)> {
        let (hdfs, url) = self.locate(file)?;
        let file = wait(hdfs.open(&url.path, offset))?;
        let length = file.length;
        Ok((Box::new(Reader { file, chunk: Bytes::new(), has_changed: false }), length))
    }

    fn open_input(
        &self,
        path: &Location,
        listed: &InputFile,
        wanted: Range<u64>,
    ) -> io::Result<Box<dyn InputReader>> {
        let (hdfs, url) = self.locate(path)?;
        let stamp = listed.stamp.unwrap_or_default();
        // The file is opened by its inode, so that a file that has replaced it is never read. A snapshot's file is
        // opened by name, since it cannot change and its inode leads to the live file.
        let path = if url.path.contains("/.snapshot/") {
            url.path
        } else {
            format!("/.reserved/.inodes/{}", stamp.inode)
        };
        let opened = wait(async { Ok((hdfs.open(&path, wanted.start).await?, hdfs.status(&path).await?)) });
        let (file, status) =
            crate::unless_missing(opened)?.ok_or_else(|| changed("been replaced or removed"))?;
        if file.length < listed.len {
            return Err(changed("shrunk"));
        }
        let has_changed =
            (status.length as u64, nanoseconds(status.modification_time)) != (listed.len, stamp.modified_ns);
        // A file that is cut and filled again keeps its inode.
        if has_changed && Some(wait(tail_digest(&hdfs, &path, listed.len))?) != stamp.edges {
            return Err(changed(if stamp.edges.is_some() { "been rewritten" } else { "changed" }));
        }
        Ok(Box::new(Reader { file, chunk: Bytes::new(), has_changed }))
    }

    fn create_with_mode(&self, file: &Location, mode: u32) -> io::Result<Box<dyn NewFile>> {
        let (hdfs, url) = self.locate(file)?;
        let mode = self.permitted(&hdfs, &url, mode)?;
        Ok(Box::new(Writer(wait(hdfs.create(&url.path, mode))?)))
    }

    fn write(&self, file: &Location, content: &[u8]) -> io::Result<()> {
        let (hdfs, url) = self.locate(file)?;
        let mode = self.permitted(&hdfs, &url, 0o666)?;
        wait(hdfs.write(&url.path, mode, content))
    }

    fn make_folders(&self, folder: &Location) -> io::Result<()> {
        let (hdfs, url) = self.locate(folder)?;
        let mode = self.permitted(&hdfs, &url, 0o777)?;
        wait(hdfs.make_folders(&url.path, mode))
    }

    fn make_private_folder(&self, folder: &Location) -> io::Result<()> {
        self.make_folders(&folder.parent())?;
        let (hdfs, url) = self.locate(folder)?;
        wait(hdfs.make_folders(&url.path, 0o700))
    }

    fn remove_file(&self, file: &Location) -> io::Result<()> {
        self.remove_folder(file)
    }

    fn remove_folder(&self, folder: &Location) -> io::Result<()> {
        let (hdfs, url) = self.locate(folder)?;
        wait(hdfs.remove_all(&url.path))
    }

    fn renamer(&self) -> Option<&dyn Renamer> {
        Some(self)
    }
}

impl Renamer for OnHdfs {
    /// Only the sticky bit is checked, since making the staging folder already proves the right to write there.
    fn check_replaceable(&self, folder: &Location, _overwrite: bool) -> io::Result<()> {
        let (hdfs, url) = self.locate(folder)?;
        let Some(existing) = crate::unless_missing(wait(hdfs.status(&url.path)))? else { return Ok(()) };
        let around = wait(hdfs.status(&url.join("..").path))?;
        let user = self.context().map_err(io::Error::other)?.user.clone();
        if u32::from(around.permission) & STICKY != 0 && ![around.owner, existing.owner].contains(&user) {
            return Err(io::Error::new(ErrorKind::PermissionDenied, "only its owner may replace it"));
        }
        Ok(())
    }

    fn copy_access(&self, from: &Location, to: &Location) -> io::Result<()> {
        let (hdfs, from, to) = self.locate_both(from, to)?;
        wait(hdfs.copy_access(&from.path, &to.path))
    }

    fn rename(&self, from: &Location, to: &Location) -> io::Result<()> {
        let (hdfs, from, to) = self.locate_both(from, to)?;
        wait(hdfs.rename(&from.path, &to.path))
    }

    fn sync_folder(&self, _: &Location) -> io::Result<()> {
        Ok(())
    }
}

struct Reader {
    file: HdfsReader,
    chunk: Bytes,
    /// This is decided once, since the blocks to read are fixed when the file is opened.
    has_changed: bool,
}

impl InputReader for Reader {
    fn has_changed(&self) -> bool {
        self.has_changed
    }
}

impl Read for Reader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.chunk.is_empty() {
            let Some(chunk) = wait(self.file.next())? else { break };
            self.chunk = chunk;
        }
        (&mut self.chunk).reader().read(buffer)
    }
}

struct Writer(HdfsWriter);

impl Write for Writer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        wait(self.0.write(Bytes::copy_from_slice(bytes))).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl NewFile for Writer {
    fn finish(self: Box<Self>) -> io::Result<()> {
        wait(self.0.close())
    }
}
