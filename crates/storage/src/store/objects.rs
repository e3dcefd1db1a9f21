//! S3, Google Cloud Storage and Azure Blob Storage. A folder is the keys that start with its name and a slash.

mod conditional;
mod connect;
mod download;
mod listing;
mod odd_keys;
mod transport;
mod upload;
mod versions;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::io::{self, ErrorKind, Read};
use std::ops::Range;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use launcher_formats::outer_folders;
use launcher_model::{Cloud, InputFile, Location, ObjectUrl};
use object_store::list::PaginatedListStore;
use object_store::multipart::MultipartStore;
use object_store::path::Path as Key;
use object_store::{ObjectStore, ObjectStoreExt};
use parking_lot::Mutex;

pub use self::conditional::Versioned;
pub use self::connect::STORE_VARIABLES;
use self::download::Download;
pub use self::odd_keys::check_usable_key;
use self::upload::Upload;
use self::versions::Versions;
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
pub struct Bucket {
    api: Arc<dyn Api>,
    /// The bucket's top.
    url: ObjectUrl,
    /// Only S3 has these.
    versions: Option<Arc<Versions>>,
}

/// Why no request can be signed, with the remedy. The library's words around it would only hide that.
#[derive(Debug)]
struct NoCredentials(String);

impl std::fmt::Display for NoCredentials {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for NoCredentials {}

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
    let chain =
        std::iter::successors(Some(&error as &(dyn std::error::Error + 'static)), |error| error.source());
    let root = chain.last().unwrap_or(&error);
    if let Some(NoCredentials(cause)) = root.downcast_ref() {
        return io::Error::new(ErrorKind::NotConnected, NoCredentials(cause.clone()));
    }
    let root = root.to_string();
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
        let found = wait(self.api.head(&key)).map_err(explain)?;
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
            self.api.copy(&key_of(from)?, &key_of(to)?).await.map_err(explain)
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

    /// Removes the objects with these `names` from a folder, in which those that are `kept` stay.
    pub fn remove_within(&self, folder: &Location, names: &[String], kept: &HashSet<&str>) -> io::Result<()> {
        self.remove_all(names.iter().map(|name| folder.join(name)))?;
        // An Azure account with a hierarchical namespace has real folders, which no listing shows. Others have none.
        if self.url.cloud == Cloud::Azure {
            for level in emptied_folders(names, kept).into_values().rev() {
                _ = self.remove_all(level.into_iter().map(|name| folder.join(name)));
            }
        }
        Ok(())
    }

    fn remove_all(&self, files: impl Iterator<Item = Location>) -> io::Result<()> {
        let keys = files.map(|file| key_of(&file)).collect::<io::Result<Vec<_>>>()?;
        let removals = self.api.delete_stream(stream::iter(keys).map(Ok).boxed());
        wait(removals.map(|removal| unless_missing(removal.map_err(explain)).map(drop)).try_collect())
    }
}

/// Returns, by their depth, the folders that held the `removed` files and hold none that is `kept`.
fn emptied_folders<'a>(removed: &'a [String], kept: &HashSet<&str>) -> BTreeMap<usize, BTreeSet<&'a str>> {
    let needed: HashSet<_> = kept.iter().flat_map(|name| outer_folders(name).chain([*name])).collect();
    let mut by_depth: BTreeMap<usize, BTreeSet<&str>> = BTreeMap::new();
    for (depth, folder) in removed.iter().flat_map(|name| outer_folders(name).enumerate()) {
        if !needed.contains(folder) {
            by_depth.entry(depth).or_default().insert(folder);
        }
    }
    by_depth
}

impl Store for InBuckets {
    fn exists(&self, file: &Location) -> io::Result<bool> {
        let (bucket, key) = self.locate(file)?;
        Ok(unless_missing(wait(bucket.api.head(&key)).map_err(explain))?.is_some())
    }

    fn is_empty(&self, folder: &Location) -> io::Result<bool> {
        let (bucket, key) = self.locate(folder)?;
        // An empty object may only mark the folder.
        if wait(bucket.object(&key))?.is_some_and(|object| object.size > 0) {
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
        let (bucket, key) = self.locate(folder)?;
        let files = self.files_in(folder)?;
        for (note, _) in files.iter().filter(|(name, len)| upload::may_be_note(name, *len)) {
            if let Some(content) = unless_missing(self.read(&folder.join(note)))? {
                upload::abort_noted(&bucket, &content);
            }
        }
        let names: Vec<_> = files.iter().map(|(name, _)| format!("{}/{name}", folder.name())).collect();
        bucket.remove_within(&folder.parent(), &names, &HashSet::new())?;
        // A job that may not remove versions has still done its work.
        if let Some(versions) = &bucket.versions {
            _ = wait(versions.remove_all_in(&key));
        }
        Ok(())
    }

    fn renamer(&self) -> Option<&dyn Renamer> {
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_goes_only_if_nothing_that_stays_is_in_it_or_has_its_name() {
        let removed = ["a/b/1", "a/c/1", "d/1", "e/f/1", "2"].map(String::from);
        let emptied = emptied_folders(&removed, &HashSet::from(["a/c/2", "d"]));
        assert_eq!(
            emptied,
            BTreeMap::from([(0, BTreeSet::from(["e"])), (1, BTreeSet::from(["a/b", "e/f"]))])
        );
    }
}
