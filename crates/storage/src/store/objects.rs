//! S3, Google Cloud Storage and Azure Blob Storage. A folder is the keys that start with its name and a slash.

mod conditional;
mod connect;
mod download;
mod listing;
mod upload;
mod url;

use std::io::{self, ErrorKind, Read};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use launcher_model::InputFile;
use object_store::list::PaginatedListStore;
use object_store::multipart::MultipartStore;
use object_store::path::Path as Key;
use object_store::{ObjectStore, ObjectStoreExt};

pub use self::conditional::Versioned;
pub use self::connect::STORE_VARIABLES;
use self::download::Download;
pub use self::listing::list_objects;
use self::upload::Upload;
pub use self::url::ObjectUrl;
use super::{InputReader, NewFile, Renamer, Store, wait};
use crate::unless_missing;

/// Requests that one listing, commit or removal has under way.
const REQUESTS_AT_ONCE: usize = 16;
/// S3 copies nothing larger in one request.
const LARGEST_COPY: u64 = 5 << 30;

/// A copy is made in steps of so many objects, or so many bytes of a large one.
const OBJECTS_PER_STEP: usize = 4 * REQUESTS_AT_ONCE;
const BYTES_PER_STEP: u64 = 64 << 20;

trait Api: ObjectStore + MultipartStore + PaginatedListStore {}

impl<T: ObjectStore + MultipartStore + PaginatedListStore> Api for T {}

#[derive(Clone)]
pub struct Bucket(Arc<dyn Api>);

fn locate(path: &Path) -> io::Result<(Bucket, Key)> {
    let url = ObjectUrl::of(path).ok_or(ErrorKind::InvalidInput)?;
    Ok((connect::bucket(&url)?, parse_key(&url.key)?))
}

fn parse_key(text: &str) -> io::Result<Key> {
    Key::parse(text).map_err(io::Error::other)
}

/// Adds the root cause, such as a refused connection, which the library's message leaves out.
fn explain(error: object_store::Error) -> io::Error {
    let kind = match error {
        object_store::Error::NotFound { .. } => ErrorKind::NotFound,
        object_store::Error::PermissionDenied { .. } => ErrorKind::PermissionDenied,
        object_store::Error::Precondition { .. } => {
            return io::Error::other("the object has been replaced since the job listed it");
        }
        _ => ErrorKind::Other,
    };
    let chain = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
    let (message, root) = (error.to_string(), chain.last().map(ToString::to_string).unwrap_or_default());
    io::Error::new(kind, if message.contains(&root) { message } else { format!("{message}: {root}") })
}

impl Bucket {
    pub fn of(path: &Path) -> io::Result<Self> {
        Ok(locate(path)?.0)
    }

    /// Copies objects of this bucket, given with their lengths. An error from `before_step` ends it.
    pub fn copy_all(
        &self,
        copies: impl Iterator<Item = (PathBuf, PathBuf, u64)>,
        mut before_step: impl FnMut() -> io::Result<()>,
    ) -> io::Result<()> {
        let (large, small): (Vec<_>, Vec<_>) = copies.partition(|&(.., len)| len > LARGEST_COPY);
        let copy = async |(from, to, _): &(PathBuf, PathBuf, u64)| {
            self.0.copy(&locate(from)?.1, &locate(to)?.1).await.map_err(explain)
        };
        for step in small.chunks(OBJECTS_PER_STEP) {
            before_step()?;
            wait(stream::iter(step).map(copy).buffer_unordered(REQUESTS_AT_ONCE).try_collect::<()>())?;
        }
        for (from, to, _) in large {
            let mut upload = Box::new(Upload::new(self.clone(), locate(&to)?.1, locate(&from)?.1));
            let (mut download, _) = InBucket.open(&from, 0)?;
            while io::copy(&mut (&mut download).take(BYTES_PER_STEP), &mut upload)? > 0 {
                before_step()?;
            }
            upload.finish()?;
        }
        Ok(())
    }

    pub fn remove_all(&self, files: impl Iterator<Item = PathBuf>) -> io::Result<()> {
        let keys = files.map(|file| Ok(locate(&file)?.1)).collect::<io::Result<Vec<_>>>()?;
        let removals = self.0.delete_stream(stream::iter(keys).map(Ok).boxed());
        wait(removals.map(|removal| unless_missing(removal.map_err(explain)).map(drop)).try_collect())
    }
}

pub struct InBucket;

impl Store for InBucket {
    fn exists(&self, file: &Path) -> io::Result<bool> {
        let (bucket, key) = locate(file)?;
        Ok(unless_missing(wait(bucket.0.head(&key)).map_err(explain))?.is_some())
    }

    fn is_empty(&self, folder: &Path) -> io::Result<bool> {
        let (bucket, key) = locate(folder)?;
        if wait(bucket.literal(&key))?.is_some() {
            return Err(ErrorKind::NotADirectory.into());
        }
        let mut objects = bucket.objects_in(&key);
        while let Some((name, _)) = wait(objects.try_next())? {
            if !name.starts_with(conditional::PROBE) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn canonical(&self, path: &Path) -> io::Result<PathBuf> {
        Ok(ObjectUrl::of(path).ok_or(ErrorKind::InvalidInput)?.to_string().into())
    }

    fn files_in(&self, folder: &Path) -> io::Result<Vec<(String, u64)>> {
        let (bucket, key) = locate(folder)?;
        wait(bucket.objects_in(&key).map_ok(|(name, object)| (name, object.size)).try_collect())
    }

    fn open(&self, file: &Path, offset: u64) -> io::Result<(Box<dyn Read>, u64)> {
        let (bucket, key) = locate(file)?;
        let found = wait(bucket.0.head(&key)).map_err(explain)?;
        Ok((Box::new(Download::start(bucket, key, found.e_tag, offset..found.size, found.size)), found.size))
    }

    fn open_input(
        &self,
        path: &Path,
        listed: &InputFile,
        wanted: Range<u64>,
    ) -> io::Result<Box<dyn InputReader>> {
        let (bucket, key) = locate(path)?;
        Ok(Box::new(Download::start(bucket, key, listed.version.clone(), wanted, listed.len)))
    }

    fn create_with_mode(&self, file: &Path, _: u32) -> io::Result<Box<dyn NewFile>> {
        let (bucket, key) = locate(file)?;
        Ok(Box::new(Upload::new(bucket, key.clone(), key)))
    }

    fn make_folders(&self, _: &Path) -> io::Result<()> {
        Ok(())
    }

    fn make_private_folder(&self, _: &Path) -> io::Result<()> {
        Ok(())
    }

    fn remove_file(&self, file: &Path) -> io::Result<()> {
        Bucket::of(file)?.remove_all(std::iter::once(file.to_owned()))
    }

    fn remove_folder(&self, folder: &Path) -> io::Result<()> {
        let bucket = Bucket::of(folder)?;
        let files = self.files_in(folder)?;
        for (note, _) in files.iter().filter(|(name, len)| upload::may_be_note(name, *len)) {
            unless_missing(self.read(&folder.join(note)))?.inspect(|note| upload::abort_noted(&bucket, note));
        }
        bucket.remove_all(files.iter().map(|(name, _)| folder.join(name)))
    }

    fn renamer(&self) -> Option<&dyn Renamer> {
        None
    }
}
