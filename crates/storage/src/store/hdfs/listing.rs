//! Files, folders and globs on HDFS.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io;
use std::path::Path;

use futures::{StreamExt, TryStreamExt, stream};
use launcher_hadoop::{FileStatus, Hdfs};
use launcher_model::{HdfsUrl, InputFile, Location, Problem, Stamp, limits};

use super::{OnHdfs, nanoseconds, tail_digest, wait};
use crate::listing::{is_hidden, too_many_files};
use crate::store::pattern::{Part, no_match};
use crate::{at, unless_missing};

const TAILS_AT_ONCE: usize = 16;

impl OnHdfs {
    /// The files that a URL stands for, in name order.
    pub fn list(&self, written: &HdfsUrl) -> Result<Vec<InputFile>, Problem> {
        let pattern = &written.to_string();
        let unlistable = |error| Problem::new(format!("cannot list {pattern}: {error}"));
        let (hdfs, url) = self.locate(&Location::Hdfs(written.clone())).map_err(unlistable)?;
        let mut walk = Walk { hdfs, files: BTreeSet::new(), has_match: false };
        match unless_missing(wait(walk.hdfs.status(&url.path))).map_err(unlistable)? {
            Some(literal) => walk.take(literal),
            None => walk.follow("", &Part::parse_all(&url.path, pattern)?),
        }
        .map_err(unlistable)?;
        if !walk.has_match {
            return Err(no_match(&url.to_string()).hint("`hdfs dfs -ls` shows what is there"));
        }
        if walk.is_full() {
            return Err(too_many_files(pattern));
        }
        let mut files = self
            .context()
            .and_then(|context| stamp_all(&context, &url, &walk.files))
            .map_err(|problem| Problem::new(format!("cannot list {pattern}: {}", problem.to_reason())))?;
        wait(note_tails(&walk.hdfs, walk.files.iter().zip(&mut files).collect())).map_err(unlistable)?;
        Ok(files)
    }
}

/// Each takes a request to a DataNode, so only the files that may well still grow get one.
async fn note_tails(hdfs: &Hdfs, mut files: Vec<(&String, &mut InputFile)>) -> io::Result<()> {
    files.sort_by_key(|(_, file)| Reverse(file.stamp.map(|stamp| stamp.modified_ns)));
    let note = async |(path, file): (&String, &mut InputFile)| {
        let digest = tail_digest(hdfs, path, file.len).await.map_err(at(path))?;
        file.stamp = file.stamp.map(|stamp| Stamp { edges: Some(digest), ..stamp });
        Ok(())
    };
    stream::iter(files)
        .take(limits::GROWING_HDFS_FILES)
        .map(note)
        .buffer_unordered(TAILS_AT_ONCE)
        .try_collect()
        .await
}

/// Looks up each file's inode, with one listing for each folder that holds several of them.
fn stamp_all(
    context: &launcher_hadoop::Context,
    url: &HdfsUrl,
    paths: &BTreeSet<String>,
) -> Result<Vec<InputFile>, Problem> {
    let mut by_folder: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    for path in paths {
        let folder = Path::new(path).parent().and_then(Path::to_str).unwrap_or("/");
        by_folder.entry(folder).or_default().push(path);
    }
    let mut lister = context.inode_lister(url)?;
    let mut found = HashMap::new();
    for (folder, files) in by_folder {
        let listed = if let [only] = files[..] { only } else { folder };
        let mut entries = wait(lister.list(listed))?;
        found.extend(files.into_iter().filter_map(|path| entries.remove_entry(path)));
    }
    let stamped = |path: &String| {
        let file = found.get(path).ok_or_else(|| Problem::new(format!("{path} was removed meanwhile")))?;
        let location = Location::Hdfs(HdfsUrl { path: path.clone(), ..url.clone() });
        Ok(InputFile {
            stamp: Some(Stamp {
                inode: file.inode,
                modified_ns: nanoseconds(file.modified_ms),
                ..Stamp::default()
            }),
            ..InputFile::new(location, file.length)
        })
    };
    paths.iter().map(stamped).collect()
}

struct Walk {
    hdfs: Hdfs,
    files: BTreeSet<String>,
    has_match: bool,
}

impl Walk {
    fn follow(&mut self, folder: &str, parts: &[Part<'_>]) -> io::Result<()> {
        match parts {
            _ if self.is_full() => Ok(()),
            [] | [Part::AnyDepth] => {
                unless_missing(wait(self.hdfs.status(folder)))?.map_or(Ok(()), |found| self.take(found))
            }
            [Part::Name(name), rest @ ..] => self.follow(&format!("{folder}/{name}"), rest),
            [wildcard @ Part::Wildcard(_), rest @ ..] => self
                .children(folder, |name| wildcard.matches(name))?
                .into_iter()
                .try_for_each(|child| match rest {
                    [] => self.take(child),
                    _ if child.isdir => self.follow(&child.path, rest),
                    _ => Ok(()),
                }),
            [Part::AnyDepth, rest @ ..] => {
                self.follow(folder, rest)?;
                let children = self.children(folder, |name| !is_hidden(name))?;
                children
                    .iter()
                    .filter(|child| child.isdir)
                    .try_for_each(|child| self.follow(&child.path, parts))
            }
        }
    }

    /// A file, or all that is in a folder.
    fn take(&mut self, found: FileStatus) -> io::Result<()> {
        self.has_match = true;
        if !found.isdir {
            self.files.insert(found.path);
        } else if !self.is_full() {
            let children = self.children(&found.path, |name| !is_hidden(name))?;
            children.into_iter().try_for_each(|child| self.take(child))?;
        }
        Ok(())
    }

    fn children(&self, folder: &str, is_wanted: impl Fn(&str) -> bool) -> io::Result<Vec<FileStatus>> {
        let listing = wait(self.hdfs.list(if folder.is_empty() { "/" } else { folder }, usize::MAX));
        let mut children = unless_missing(listing)?.unwrap_or_default();
        children.retain(|child| {
            child.path != folder && is_wanted(child.path.rsplit('/').next().unwrap_or_default())
        });
        Ok(children)
    }

    fn is_full(&self) -> bool {
        self.files.len() > limits::INPUT_FILES
    }
}
