//! Globs in a bucket. Each wildcard costs a listing of one level; only what matches is listed in depth.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::time::{Duration, Instant};

use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};
use launcher_model::{InputFile, Location, ObjectUrl, Problem, limits};
use object_store::list::{PaginatedListOptions, PaginatedListResult};
use object_store::path::Path as Key;
use object_store::{ListResult, ObjectMeta, ObjectStoreExt};

use super::{Bucket, REQUESTS_AT_ONCE, explain, wait};
use crate::listing::too_many_files;
use crate::store::InBuckets;
use crate::store::pattern::{Part, covers, no_match};

/// A page whose body breaks off is asked for again after each of these.
const RETRY_PAUSES: [Duration; 4] =
    [Duration::from_millis(100), Duration::from_millis(500), Duration::from_secs(1), Duration::from_secs(2)];
/// A request that took longer to fail has been retried by the library already.
const QUICK_FAILURE: Duration = Duration::from_secs(15);

impl InBuckets {
    /// The objects that a URL stands for, in name order.
    pub fn list(&self, url: &ObjectUrl) -> Result<Vec<InputFile>, Problem> {
        let pattern = url.to_string();
        let unlistable = |error| {
            Problem::new(format!("cannot list {pattern}: {error}"))
                .hint("check the bucket's name, and the endpoint and credentials that the JobManager has")
        };
        let (bucket, key) = self.locate(&Location::Object(url.clone())).map_err(unlistable)?;
        let mut found = BTreeMap::new();
        match wait(bucket.literal(&key)).map_err(unlistable)? {
            Some(object) => _ = found.insert(object.location.to_string(), object),
            None => {
                wait(bucket.find(&Part::parse_all(&url.key, &pattern)?, &mut found)).map_err(unlistable)?
            }
        }
        if found.is_empty() {
            return Err(no_match(&pattern).hint("names that start with `_` or `.` are skipped"));
        }
        if found.len() > limits::INPUT_FILES {
            return Err(too_many_files(&pattern));
        }
        // Consoles and Hadoop mark a folder with an empty object of its name.
        let marks_folder = |object: &&ObjectMeta| {
            let inside = format!("{}/", object.location);
            object.size == 0
                && found.range(inside.clone()..).next().is_some_and(|(key, _)| key.starts_with(&inside))
        };
        let file = |object: &ObjectMeta| InputFile {
            version: object.e_tag.clone(),
            ..InputFile::new(Location::Object(url.with_key(object.location.as_ref())), object.size)
        };
        Ok(found.values().filter(|object| !marks_folder(object)).map(file).collect())
    }
}

impl Bucket {
    /// At any depth, with their names within the folder.
    pub(super) fn objects_in(&self, folder: &Key) -> BoxStream<'static, io::Result<(String, ObjectMeta)>> {
        let prefix = with_slash(folder);
        let pages = self.pages(prefix.clone(), None);
        let named = move |object: ObjectMeta| {
            let name = object.location.as_ref().strip_prefix(&prefix).map(str::to_owned);
            std::future::ready(Ok(name.map(|name| (name, object))))
        };
        let objects = pages.map_ok(|page| stream::iter(page.objects).map(io::Result::Ok)).try_flatten();
        objects.try_filter_map(named).boxed()
    }

    /// A user who may not list can still read an object by its name. An empty one may stand for a folder.
    pub(super) async fn literal(&self, key: &Key) -> io::Result<Option<ObjectMeta>> {
        if key.as_ref().is_empty() {
            return Ok(None);
        }
        match self.0.head(key).await.map_err(explain) {
            Ok(object) => Ok(Some(object).filter(|object| object.size > 0)),
            Err(error) if [ErrorKind::NotFound, ErrorKind::PermissionDenied].contains(&error.kind()) => {
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }

    /// Stops soon after it has found too many.
    async fn find(&self, mut parts: &[Part<'_>], found: &mut BTreeMap<String, ObjectMeta>) -> io::Result<()> {
        let mut is_full_with = |object: ObjectMeta| {
            found.insert(object.location.to_string(), object);
            found.len() > limits::INPUT_FILES
        };
        let mut folders = vec![Key::default()];
        while let [part, rest @ ..] = parts
            && !matches!(part, Part::AnyDepth)
        {
            parts = rest;
            if let (Part::Name(name), [_, ..]) = (part, rest) {
                let inside = |folder| super::parse_key(&format!("{}{name}", with_slash(folder)));
                folders = folders.iter().map(inside).collect::<Result<_, _>>()?;
                continue;
            }
            let is_match = |key: &Key| key.filename().is_some_and(|name| part.matches(name));
            let levels = std::mem::take(&mut folders)
                .into_iter()
                .map(|folder| self.level(with_slash(&folder), part.prefix()));
            let mut pages = stream::iter(levels).flatten_unordered(REQUESTS_AT_ONCE);
            while let Some(page) = pages.try_next().await? {
                folders.extend(page.common_prefixes.into_iter().filter(is_match));
                let mut matches = page.objects.into_iter().filter(|object| is_match(&object.location));
                if rest.is_empty() && matches.any(&mut is_full_with) {
                    return Ok(());
                }
            }
        }
        let listings = folders.iter().map(|folder| self.objects_in(folder));
        let mut objects = stream::iter(listings).flatten_unordered(REQUESTS_AT_ONCE);
        while let Some((name, object)) = objects.try_next().await? {
            if covers(parts, &name.split('/').collect::<Vec<_>>()) && is_full_with(object) {
                break;
            }
        }
        Ok(())
    }

    /// The objects and folders right in `folder` whose names begin with `start`, page by page.
    fn level(&self, folder: String, start: &str) -> BoxStream<'static, io::Result<ListResult>> {
        let pages = self.pages(format!("{folder}{start}"), Some("/"));
        let without_marker = move |mut page: ListResult| {
            page.objects.retain(|object| object.location.as_ref().starts_with(&folder));
            page
        };
        pages.map_ok(without_marker).boxed()
    }

    fn pages(
        &self,
        prefix: String,
        delimiter: Option<&'static str>,
    ) -> BoxStream<'static, io::Result<ListResult>> {
        let options = PaginatedListOptions { delimiter: delimiter.map(Into::into), ..Default::default() };
        let pages = stream::try_unfold(Some((self.clone(), prefix, options)), async |state| {
            let Some((bucket, prefix, options)) = state else { return Ok(None) };
            let page = bucket.page(&prefix, &options).await?;
            let next = page
                .page_token
                .map(|token| (bucket, prefix, PaginatedListOptions { page_token: Some(token), ..options }));
            Ok(Some((page.result, next)))
        });
        pages.boxed()
    }

    /// The library retries a request that fails, but not one whose answer is cut short.
    async fn page(&self, prefix: &str, options: &PaginatedListOptions) -> io::Result<PaginatedListResult> {
        let mut pauses = RETRY_PAUSES.into_iter();
        loop {
            let started = Instant::now();
            let error = match self.0.list_paginated(Some(prefix), options.clone()).await {
                Ok(page) => return Ok(page),
                Err(error) => explain(error),
            };
            let may_pass = error.kind() == ErrorKind::Other && started.elapsed() < QUICK_FAILURE;
            match pauses.next() {
                Some(pause) if may_pass => tokio::time::sleep(pause).await,
                _ => return Err(error),
            }
        }
    }
}

fn with_slash(folder: &Key) -> String {
    if folder.as_ref().is_empty() { String::new() } else { format!("{folder}/") }
}
