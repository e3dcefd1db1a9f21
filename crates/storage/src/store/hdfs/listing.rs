//! Files, folders and globs on HDFS.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use launcher_hadoop::{FileStatus, Hdfs, HdfsUrl};
use launcher_model::{InputFile, Problem, limits};

use super::{locate, wait};
use crate::listing::{is_hidden, too_many_files};
use crate::store::pattern::{Part, no_match};
use crate::unless_missing;

/// The files that a URL stands for, in name order.
pub fn list_on_hdfs(pattern: &str) -> Result<Vec<InputFile>, Problem> {
    let unlistable = |error| Problem::new(format!("cannot list {pattern}: {error}"));
    let (hdfs, url) = locate(Path::new(pattern)).map_err(unlistable)?;
    let mut walk = Walk { hdfs, files: BTreeMap::new(), has_match: false };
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
    let file = |(path, (len, modified)): (String, (u64, u64))| InputFile {
        path: HdfsUrl { path, ..url.clone() }.to_string(),
        len,
        shipped: None,
        version: Some(modified.to_string()),
    };
    Ok(walk.files.into_iter().map(file).collect())
}

struct Walk {
    hdfs: Hdfs,
    /// With their lengths and times.
    files: BTreeMap<String, (u64, u64)>,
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
            self.files.insert(found.path, (found.length as u64, found.modification_time));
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
