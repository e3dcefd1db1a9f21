//! S3, Google Cloud Storage and Azure Blob Storage. A folder is the keys that start with its name and a slash.

mod conditional;
mod connect;
mod download;
mod listing;
mod upload;

use std::collections::HashMap;
use std::io::{self, ErrorKind, Read};
use std::ops::Range;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use launcher_model::{Cloud, InputFile, Location};
use object_store::list::PaginatedListStore;
use object_store::multipart::MultipartStore;
use object_store::path::Path as Key;
use object_store::{ObjectStore, ObjectStoreExt};
use parking_lot::Mutex;

pub use self::conditional::Versioned;
pub use self::connect::STORE_VARIABLES;
use self::download::Download;
use self::upload::Upload;
use super::{InputReader, NewFile, Renamer, Store, wait};
use crate::unless_missing;

/// One listing, commit or removal has at most this many requests under way.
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

/// Holds a client for each bucket that has been used.
#[derive(Default)]
pub struct InBuckets {
    clients: Mutex<HashMap<(Cloud, String), Bucket>>,
}

impl InBuckets {
    pub fn locate(&self, location: &Location) -> io::Result<(Bucket, Key)> {
        let Location::Object(url) = location else { return Err(ErrorKind::InvalidInput.into()) };
        let bucket = match self.clients.lock().entry((url.cloud, url.bucket.clone())) {
            std::collections::hash_map::Entry::Occupied(known) => known.get().clone(),
            std::collections::hash_map::Entry::Vacant(unknown) => {
                unknown.insert(connect::bucket(url)?).clone()
            }
        };
        Ok((bucket, key_of(location)?))
    }
}

fn key_of(location: &Location) -> io::Result<Key> {
    parse_key(&location.path().to_string_lossy())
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
    let root = chain.last().map(ToString::to_string).unwrap_or_default();
    let message = error.to_string();
    io::Error::new(kind, if message.contains(&root) { message } else { format!("{message}: {root}") })
}

/// An object to copy within its bucket.
pub struct ObjectCopy {
    pub from: Location,
    pub to: Location,
    pub len: u64,
}

impl Bucket {
    fn download(&self, key: Key, offset: u64) -> io::Result<(Box<dyn Read>, u64)> {
        let found = wait(self.0.head(&key)).map_err(explain)?;
        Ok((
            Box::new(Download::start(self.clone(), key, found.e_tag, offset..found.size, found.size)),
            found.size,
        ))
    }

    /// Copies objects within this bucket. An error from `before_step` stops the copying.
    pub fn copy_all(
        &self,
        copies: impl Iterator<Item = ObjectCopy>,
        mut before_step: impl FnMut() -> io::Result<()>,
    ) -> io::Result<()> {
        let (large, small): (Vec<_>, Vec<_>) = copies.partition(|copy| copy.len > LARGEST_COPY);
        let copy = async |ObjectCopy { from, to, .. }: &ObjectCopy| {
            self.0.copy(&key_of(from)?, &key_of(to)?).await.map_err(explain)
        };
        for step in small.chunks(OBJECTS_PER_STEP) {
            before_step()?;
            wait(stream::iter(step).map(copy).buffer_unordered(REQUESTS_AT_ONCE).try_collect::<()>())?;
        }
        for ObjectCopy { from, to, .. } in large {
            let mut upload = Box::new(Upload::new(self.clone(), key_of(&to)?, key_of(&from)?));
            let (mut download, _) = self.download(key_of(&from)?, 0)?;
            while io::copy(&mut (&mut download).take(BYTES_PER_STEP), &mut upload)? > 0 {
                before_step()?;
            }
            upload.finish()?;
        }
        Ok(())
    }

    pub fn remove_all(&self, files: impl Iterator<Item = Location>) -> io::Result<()> {
        let keys = files.map(|file| key_of(&file)).collect::<io::Result<Vec<_>>>()?;
        let removals = self.0.delete_stream(stream::iter(keys).map(Ok).boxed());
        wait(removals.map(|removal| unless_missing(removal.map_err(explain)).map(drop)).try_collect())
    }
}

impl Store for InBuckets {
    fn exists(&self, file: &Location) -> io::Result<bool> {
        let (bucket, key) = self.locate(file)?;
        Ok(unless_missing(wait(bucket.0.head(&key)).map_err(explain))?.is_some())
    }

    fn is_empty(&self, folder: &Location) -> io::Result<bool> {
        let (bucket, key) = self.locate(folder)?;
        if wait(bucket.non_empty_object(&key))?.is_some() {
            return Err(ErrorKind::NotADirectory.into());
        }
        let mut objects = bucket.objects_in(key.as_ref());
        while let Some((name, _)) = wait(objects.try_next())? {
            if !name.starts_with(conditional::PROBE) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn canonical(&self, path: &Location) -> io::Result<Location> {
        Ok(path.clone())
    }

    fn files_in(&self, folder: &Location) -> io::Result<Vec<(String, u64)>> {
        let (bucket, key) = self.locate(folder)?;
        wait(bucket.objects_in(key.as_ref()).map_ok(|(name, object)| (name, object.size)).try_collect())
    }

    fn open(&self, file: &Location, offset: u64) -> io::Result<(Box<dyn Read>, u64)> {
        let (bucket, key) = self.locate(file)?;
        bucket.download(key, offset)
    }

    fn open_input(
        &self,
        path: &Location,
        listed: &InputFile,
        wanted: Range<u64>,
    ) -> io::Result<Box<dyn InputReader>> {
        let (bucket, key) = self.locate(path)?;
        Ok(Box::new(Download::start(bucket, key, listed.version.clone(), wanted, listed.len)))
    }

    fn create_with_mode(&self, file: &Location, _: u32) -> io::Result<Box<dyn NewFile>> {
        let (bucket, key) = self.locate(file)?;
        Ok(Box::new(Upload::new(bucket, key.clone(), key)))
    }

    fn make_folders(&self, _: &Location) -> io::Result<()> {
        Ok(())
    }

    fn make_private_folder(&self, _: &Location) -> io::Result<()> {
        Ok(())
    }

    fn remove_file(&self, file: &Location) -> io::Result<()> {
        self.locate(file)?.0.remove_all(std::iter::once(file.to_owned()))
    }

    fn remove_folder(&self, folder: &Location) -> io::Result<()> {
        let (bucket, _) = self.locate(folder)?;
        let files = self.files_in(folder)?;
        for (note, _) in files.iter().filter(|(name, len)| upload::may_be_note(name, *len)) {
            if let Some(content) = unless_missing(self.read(&folder.join(note)))? {
                upload::abort_noted(&bucket, &content);
            }
        }
        bucket.remove_all(files.iter().map(|(name, _)| folder.join(name)))
    }

    fn renamer(&self) -> Option<&dyn Renamer> {
        None
    }
}
