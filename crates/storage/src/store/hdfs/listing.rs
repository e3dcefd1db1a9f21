//! Files, folders and globs on HDFS, by the same rules as on a disk.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::io;
use std::path::Path;

use launcher_hadoop::{FileStatus, Hdfs, HdfsUrl};
use launcher_model::{Problem, limits};

use super::{locate, wait};
use crate::listing::{has_wildcard, invalid_glob, too_many_files};
use crate::{Listed, unless_missing};

/// The files that a URL stands for, in name order.
pub fn list_on_hdfs(pattern: &str, skip: impl Fn(&OsStr) -> bool) -> Result<Vec<Listed>, Problem> {
    let unlistable = |error| Problem::new(format!("cannot list {pattern}: {error}"));
    let (hdfs, url) = locate(Path::new(pattern)).map_err(unlistable)?;
    let parts = url.path.split('/').skip(1).map(Part::parse).collect::<Result<Vec<_>, _>>();
    let mut walk =
        Walk { hdfs, skip: &|name| skip(OsStr::new(name)), files: BTreeMap::new(), has_match: false };
    match unless_missing(wait(walk.hdfs.status(&url.path))).map_err(unlistable)? {
        Some(literal) => walk.take(literal),
        None => walk.follow("", &parts.map_err(|error| invalid_glob(pattern, &error))?),
    }
    .map_err(unlistable)?;
    if !walk.has_match {
        let message = if has_wildcard(pattern) {
            format!("nothing matches {url}")
        } else {
            format!("{url} does not exist")
        };
        return Err(Problem::new(message).hint("`hdfs dfs -ls` shows what is there"));
    }
    if walk.is_full() {
        return Err(too_many_files(pattern));
    }
    let listed =
        |(path, len)| Listed { path: HdfsUrl { path, ..url.clone() }.to_string().into(), len: Some(len) };
    Ok(walk.files.into_iter().map(listed).collect())
}

enum Part<'a> {
    Name(&'a str),
    Wildcard(glob::Pattern),
    AnyDepth,
}

impl<'a> Part<'a> {
    fn parse(text: &'a str) -> Result<Self, glob::PatternError> {
        Ok(match text {
            "**" => Self::AnyDepth,
            _ if has_wildcard(text) => Self::Wildcard(glob::Pattern::new(text)?),
            _ => Self::Name(text),
        })
    }
}

struct Walk<'a> {
    hdfs: Hdfs,
    skip: &'a dyn Fn(&str) -> bool,
    files: BTreeMap<String, u64>,
    has_match: bool,
}

impl Walk<'_> {
    fn follow(&mut self, folder: &str, parts: &[Part<'_>]) -> io::Result<()> {
        let skip = self.skip;
        match parts {
            _ if self.is_full() => Ok(()),
            [] | [Part::AnyDepth] => {
                unless_missing(wait(self.hdfs.status(folder)))?.map_or(Ok(()), |found| self.take(found))
            }
            [Part::Name(name), rest @ ..] => self.follow(&format!("{folder}/{name}"), rest),
            [Part::Wildcard(pattern), rest @ ..] => {
                // A hidden name that the pattern spells out is wanted.
                let is_wanted = |name: &str| pattern.matches(name) && (!skip(name) || skip(pattern.as_str()));
                self.children(folder, is_wanted)?.into_iter().try_for_each(|child| match rest {
                    [] => self.take(child),
                    _ if child.isdir => self.follow(&child.path, rest),
                    _ => Ok(()),
                })
            }
            [Part::AnyDepth, rest @ ..] => {
                self.follow(folder, rest)?;
                let children = self.children(folder, |name| !skip(name))?;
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
            self.files.insert(found.path, found.length as u64);
        } else if !self.is_full() {
            let children = self.children(&found.path, |name| !(self.skip)(name))?;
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
