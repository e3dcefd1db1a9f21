mod listing;

use std::io::{self, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::{Buf, Bytes};
use launcher_hadoop::{Context, HadoopConfig, Hdfs, HdfsReader, HdfsUrl, HdfsWriter};
use launcher_model::Problem;

pub use self::listing::list_on_hdfs;
use super::{NewFile, Renamer, Store, hdfs_url, wait};

const PATIENCE: Duration = Duration::from_secs(60);

static CONTEXT: OnceLock<Result<Arc<Context>, Problem>> = OnceLock::new();

/// Sets the cluster and the user for this process's `hdfs:` paths. Otherwise they come from its environment.
pub fn use_hadoop(context: Arc<Context>) {
    _ = CONTEXT.set(Ok(context));
}

fn context() -> Result<Arc<Context>, Problem> {
    let from_environment = || {
        let config = HadoopConfig::find_directory().map(|directory| HadoopConfig::load(&directory, &[]));
        Context::log_in(config.transpose()?.unwrap_or_default(), None, PATIENCE).map(Arc::new)
    };
    CONTEXT.get_or_init(from_environment).clone()
}

fn locate(path: &Path) -> io::Result<(Hdfs, HdfsUrl)> {
    let url = hdfs_url(path).ok_or(ErrorKind::InvalidInput)?;
    let found = context().and_then(|context| Ok((context.hdfs(&url)?, context.qualify(&url)?)));
    found.map_err(|problem| io::Error::other(problem.to_reason()))
}

/// Applies the cluster's umask. One that is not in octal leaves everything private.
fn permitted(mode: u32) -> u32 {
    let umask = |context: Arc<Context>| {
        u32::from_str_radix(context.config.get("fs.permissions.umask-mode").unwrap_or("022"), 8).ok()
    };
    mode & !context().ok().and_then(umask).unwrap_or(0o077)
}

pub struct OnHdfs;

impl Store for OnHdfs {
    fn exists(&self, path: &Path) -> io::Result<bool> {
        let (hdfs, url) = locate(path)?;
        Ok(crate::unless_missing(wait(hdfs.status(&url.path)))?.is_some())
    }

    fn is_empty(&self, folder: &Path) -> io::Result<bool> {
        let (hdfs, url) = locate(folder)?;
        match wait(hdfs.list(&url.path, 1))?.first() {
            Some(entry) if entry.path == url.path => Err(ErrorKind::NotADirectory.into()),
            first => Ok(first.is_none()),
        }
    }

    fn canonical(&self, path: &Path) -> io::Result<PathBuf> {
        Ok(locate(path)?.1.to_string().into())
    }

    fn files_in(&self, folder: &Path) -> io::Result<Vec<(String, u64)>> {
        let (hdfs, url) = locate(folder)?;
        let (mut files, mut folders) = (Vec::new(), vec![url.path.clone()]);
        while let Some(next) = folders.pop() {
            for entry in crate::unless_missing(wait(hdfs.list(&next, usize::MAX)))?.unwrap_or_default() {
                match entry.path.get(url.path.len() + 1..) {
                    Some(name) if !entry.isdir => files.push((name.to_owned(), entry.length as u64)),
                    Some(_) => folders.push(entry.path),
                    None => return Err(ErrorKind::NotADirectory.into()),
                }
            }
        }
        Ok(files)
    }

    fn open(&self, file: &Path, offset: u64) -> io::Result<(Box<dyn Read>, u64)> {
        let (hdfs, url) = locate(file)?;
        let file = wait(hdfs.open(&url.path, offset))?;
        let length = file.length;
        Ok((Box::new(Reader { file, chunk: Bytes::new() }), length))
    }

    fn create(&self, file: &Path) -> io::Result<Box<dyn NewFile>> {
        let (hdfs, url) = locate(file)?;
        Ok(Box::new(Writer(wait(hdfs.create(&url.path, permitted(0o666)))?)))
    }

    fn write(&self, file: &Path, content: &[u8]) -> io::Result<()> {
        let (hdfs, url) = locate(file)?;
        wait(hdfs.write(&url.path, permitted(0o666), content))
    }

    fn make_folders(&self, folder: &Path) -> io::Result<()> {
        let (hdfs, url) = locate(folder)?;
        wait(hdfs.make_folders(&url.path, permitted(0o777)))
    }

    fn remove_file(&self, file: &Path) -> io::Result<()> {
        self.remove_folder(file)
    }

    fn remove_folder(&self, folder: &Path) -> io::Result<()> {
        let (hdfs, url) = locate(folder)?;
        wait(hdfs.remove_all(&url.path))
    }

    fn renamer(&self) -> Option<&dyn Renamer> {
        Some(self)
    }
}

impl Renamer for OnHdfs {
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        let ((hdfs, from), (_, to)) = (locate(from)?, locate(to)?);
        wait(hdfs.rename(&from.path, &to.path))
    }

    fn sync_folder(&self, _: &Path) -> io::Result<()> {
        Ok(())
    }
}

struct Reader {
    file: HdfsReader,
    chunk: Bytes,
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
