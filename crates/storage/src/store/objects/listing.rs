//! Lists a bucket. Each wildcard costs a listing of one level, and only what matches is listed in depth.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};
use launcher_formats::is_hidden_input;
use launcher_model::{InputFile, Location, ObjectUrl, Problem};
use object_store::list::{PaginatedListOptions, PaginatedListResult};
use object_store::path::Path as Key;
use object_store::{ListResult, ObjectMeta, ObjectStoreExt};

use super::{Bucket, InBuckets, REQUESTS_AT_ONCE, check_usable_key, explain, odd_keys, parse_key, wait};
use crate::walk::{self, HIDDEN_INPUT_HINT, NameFilter, Node, Query, Tree, no_match};

/// A page whose body breaks off is asked for again after each of these.
const RETRY_PAUSES: [Duration; 4] =
    [Duration::from_millis(100), Duration::from_millis(500), Duration::from_secs(1), Duration::from_secs(2)];
/// A request that took longer to fail has been retried by the library already.
const QUICK_FAILURE: Duration = Duration::from_secs(15);

impl InBuckets {
    /// Returns the objects that a URL stands for, in name order.
    pub fn list(&self, url: &ObjectUrl) -> Result<Vec<InputFile>, Problem> {
        let shown = &url.to_string();
        let (bucket, _) = self.locate(&Location::Object(url.clone())).map_err(unlistable(shown))?;
        let query = Query { base: Path::new(""), pattern: &url.key, shown, is_hidden: &is_hidden_input };
        let Some(found) = walk::find(&BucketTree { bucket, shown }, &query)? else {
            return Err(no_match(shown, shown).hint(HIDDEN_INPUT_HINT));
        };
        let by_key: BTreeMap<&str, &ObjectMeta> =
            found.values().map(|object| (object.location.as_ref(), object)).collect();
        let objects = by_key.values().filter(|object| !is_folder_marker(object, &by_key));
        let mut files = Vec::new();
        for object in objects {
            let path = Location::Object(url.with_key(object.location.as_ref()));
            check_usable_key(&path)
                .map_err(|error| Problem::new(format!("cannot read all of {shown}: {error}")))?;
            files.push(InputFile { version: object.e_tag.clone(), ..InputFile::new(path, object.size) });
        }
        Ok(files)
    }
}

/// Some tools mark a folder with an empty object of its name, without the slash.
fn is_folder_marker(object: &ObjectMeta, by_key: &BTreeMap<&str, &ObjectMeta>) -> bool {
    let inside = format!("{}/", object.location);
    object.size == 0
        && by_key.range(inside.as_str()..).next().is_some_and(|(key, _)| key.starts_with(&inside))
}

fn unlistable(shown: &str) -> impl Fn(io::Error) -> Problem {
    move |error| {
        let problem = Problem::new(format!("cannot list {shown}: {error}"));
        // Missing credentials come with their own remedy.
        if error.kind() == ErrorKind::NotConnected {
            return problem;
        }
        problem.hint("check the bucket's name, and the endpoint and credentials that the JobManager has")
    }
}

struct BucketTree<'a> {
    bucket: Bucket,
    /// The URL that errors name.
    shown: &'a str,
}

impl Tree for BucketTree<'_> {
    type Details = ObjectMeta;

    const IS_FLAT: bool = true;

    fn look_up(&self, path: &Path) -> Result<Option<Node<ObjectMeta>>, Problem> {
        let found = self.look_up_unresolved(path)?;
        Ok(found.filter(|node| node.details.as_ref().is_some_and(|object| object.size > 0)))
    }

    fn look_up_unresolved(&self, path: &Path) -> Result<Option<Node<ObjectMeta>>, Problem> {
        let key = parse_key(&path.to_string_lossy()).map_err(unlistable(self.shown))?;
        let object = wait(self.bucket.object(&key)).map_err(unlistable(self.shown))?;
        Ok(object.map(|object| Node::file(path_of(&object.location), object)))
    }

    fn list_children(
        &self,
        folders: &[PathBuf],
        names: &NameFilter<'_>,
        visit: &mut dyn FnMut(Node<ObjectMeta>) -> Result<(), Problem>,
    ) -> Result<(), Problem> {
        let levels =
            folders.iter().map(|folder| self.bucket.level(&folder.to_string_lossy(), names.prefix()));
        wait(async {
            let mut pages = stream::iter(levels).flatten_unordered(REQUESTS_AT_ONCE);
            while let Some(page) = pages.try_next().await.map_err(unlistable(self.shown))? {
                for folder in &page.common_prefixes {
                    visit(Node::folder(path_of(folder)))?;
                }
                for object in page.objects {
                    visit(Node::file(path_of(&object.location), object))?;
                }
            }
            Ok(())
        })
    }

    fn list_subtrees(
        &self,
        roots: &[PathBuf],
        is_wanted: &dyn Fn(&Path) -> bool,
        visit: &mut dyn FnMut(PathBuf, ObjectMeta) -> Result<(), Problem>,
    ) -> Result<(), Problem> {
        let listings = roots.iter().map(|root| self.bucket.objects_in(&root.to_string_lossy()));
        wait(async {
            let mut objects = stream::iter(listings).flatten_unordered(REQUESTS_AT_ONCE);
            while let Some((within, object)) = objects.try_next().await.map_err(unlistable(self.shown))? {
                if is_wanted(Path::new(&within)) {
                    visit(path_of(&object.location), object)?;
                }
            }
            Ok(())
        })
    }
}

fn path_of(key: &Key) -> PathBuf {
    PathBuf::from(key.to_string())
}

impl Bucket {
    /// Lists the objects at any depth, with their names within the folder.
    pub(super) fn objects_in(&self, folder: &str) -> BoxStream<'static, io::Result<(String, ObjectMeta)>> {
        let prefix = with_slash(folder);
        let pages = self.pages(prefix.clone(), None);
        let named = move |object: ObjectMeta| {
            let name = object.location.as_ref().strip_prefix(&prefix).map(str::to_owned);
            std::future::ready(Ok(name.map(|name| (name, object))))
        };
        let objects = pages.map_ok(|page| stream::iter(page.objects).map(io::Result::Ok)).try_flatten();
        objects.try_filter_map(named).boxed()
    }

    /// Needs no right to list, which a user who may read can lack.
    pub(super) async fn object(&self, key: &Key) -> io::Result<Option<ObjectMeta>> {
        if key.as_ref().is_empty() {
            return Ok(None);
        }
        match self.api.head(key).await.map_err(explain) {
            Ok(object) => Ok(Some(object)),
            Err(error) if [ErrorKind::NotFound, ErrorKind::PermissionDenied].contains(&error.kind()) => {
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }

    /// Lists the objects and folders right in `folder` whose names begin with `prefix`, page by page.
    fn level(&self, folder: &str, prefix: &str) -> BoxStream<'static, io::Result<ListResult>> {
        let folder = with_slash(folder);
        // A directory bucket of S3 Express lists only whole folders.
        let prefix = if self.url.bucket.ends_with("--x-s3") { "" } else { prefix };
        self.pages(format!("{folder}{prefix}"), Some("/"))
    }

    /// Leaves out the objects whose key ends in a slash, by which consoles and Hadoop mark folders.
    fn pages(
        &self,
        prefix: String,
        delimiter: Option<&'static str>,
    ) -> BoxStream<'static, io::Result<ListResult>> {
        let options = PaginatedListOptions { delimiter: delimiter.map(Into::into), ..Default::default() };
        let pages =
            stream::try_unfold(Some((self.clone(), odd_keys::reveal(&prefix), options)), async |state| {
                let Some((bucket, prefix, options)) = state else { return Ok(None) };
                let mut page = bucket.page(&prefix, &options).await?;
                page.result.objects.retain(|object| !odd_keys::ends_in_slash(object.location.as_ref()));
                let next = page.page_token.map(|token| {
                    (bucket, prefix, PaginatedListOptions { page_token: Some(token), ..options })
                });
                Ok(Some((page.result, next)))
            });
        pages.boxed()
    }

    /// The library retries a request that fails, but not one whose answer is cut short.
    async fn page(&self, prefix: &str, options: &PaginatedListOptions) -> io::Result<PaginatedListResult> {
        let mut pauses = RETRY_PAUSES.into_iter();
        loop {
            let started = Instant::now();
            let error = match self.api.list_paginated(Some(prefix), options.clone()).await {
                Ok(page) => return Ok(page),
                Err(error) => explain(error),
            };
            let is_transient = error.kind() == ErrorKind::Other && started.elapsed() < QUICK_FAILURE;
            match pauses.next() {
                Some(pause) if is_transient => tokio::time::sleep(pause).await,
                _ => return Err(error),
            }
        }
    }
}

fn with_slash(folder: &str) -> String {
    if folder.is_empty() { String::new() } else { format!("{folder}/") }
}
