//! Lists files, folders and globs on HDFS.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io;
use std::path::{Path, PathBuf};

use futures::{StreamExt, TryStreamExt, stream};
use launcher_formats::is_hidden_input;
use launcher_hadoop::{FileStatus, Hdfs};
use launcher_model::{HdfsUrl, InputFile, Location, Problem, Stamp, limits};

use super::{OnHdfs, nanoseconds, tail_digest, wait};
use crate::walk::{self, NameFilter, Node, Query, Tree, no_match};
use crate::{at, unless_missing};

const TAILS_AT_ONCE: usize = 16;

impl OnHdfs {
    /// Returns the files that a URL stands for, in name order.
    pub fn list(&self, written: &HdfsUrl) -> Result<Vec<InputFile>, Problem> {
        let shown = &written.to_string();
        let (hdfs, url) = self.locate(&Location::Hdfs(written.clone())).map_err(unlistable(shown))?;
        let query = Query { base: Path::new("/"), pattern: &url.path, shown, is_hidden: &is_hidden_input };
        let Some(found) = walk::find(&HdfsTree { hdfs: &hdfs, shown }, &query)? else {
            return Err(no_match(&url.to_string(), &url).hint("`hdfs dfs -ls` shows what is there"));
        };
        let paths: BTreeSet<_> = found.keys().map(|path| path.to_string_lossy().into_owned()).collect();
        let mut files = self
            .context()
            .and_then(|context| stamp_all(&context, &url, &paths))
            .map_err(|problem| Problem::new(format!("cannot list {shown}: {}", problem.to_reason())))?;
        wait(note_tails(&hdfs, paths.iter().zip(&mut files).collect())).map_err(unlistable(shown))?;
        Ok(files)
    }
}

fn unlistable(shown: &str) -> impl Fn(io::Error) -> Problem {
    move |error| Problem::new(format!("cannot list {shown}: {error}"))
}

/// Adds a digest of the file's end to stamps. Each digest takes a request to a DataNode, so only the newest files,
/// which may still grow, get one.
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
        let mut inodes = wait(lister.list(listed))?;
        found.extend(files.into_iter().filter_map(|path| inodes.remove_entry(path)));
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

struct HdfsTree<'a> {
    hdfs: &'a Hdfs,
    /// The URL that errors name.
    shown: &'a str,
}

impl Tree for HdfsTree<'_> {
    /// A file's length comes later, together with its inode.
    type Details = ();

    fn look_up(&self, path: &Path) -> Result<Option<Node<()>>, Problem> {
        let status = unless_missing(wait(self.hdfs.status(&path.to_string_lossy())));
        Ok(status.map_err(unlistable(self.shown))?.map(node))
    }

    fn list_children(
        &self,
        folders: &[PathBuf],
        _names: &NameFilter<'_>,
        visit: &mut dyn FnMut(Node<()>) -> Result<(), Problem>,
    ) -> Result<(), Problem> {
        for folder in folders {
            for child in self.children(folder)? {
                visit(node(child))?;
            }
        }
        Ok(())
    }

    fn list_subtrees(
        &self,
        roots: &[PathBuf],
        is_wanted: &dyn Fn(&Path) -> bool,
        visit: &mut dyn FnMut(PathBuf, ()) -> Result<(), Problem>,
    ) -> Result<(), Problem> {
        for root in roots {
            let mut unlisted = vec![root.clone()];
            while let Some(folder) = unlisted.pop() {
                // The folders go on the stack in reverse, so that they come off it in name order.
                for child in self.children(&folder)?.into_iter().rev() {
                    let path = PathBuf::from(child.path);
                    if !path.strip_prefix(root).is_ok_and(is_wanted) {
                        continue;
                    }
                    if child.isdir {
                        unlisted.push(path);
                    } else {
                        visit(path, ())?;
                    }
                }
            }
        }
        Ok(())
    }
}

impl HdfsTree<'_> {
    fn children(&self, folder: &Path) -> Result<Vec<FileStatus>, Problem> {
        let folder = folder.to_string_lossy();
        let listing = unless_missing(wait(self.hdfs.list(&folder, usize::MAX)));
        let mut children = listing.map_err(unlistable(self.shown))?.unwrap_or_default();
        // The listing of a file holds the file itself.
        children.retain(|child| child.path != folder);
        Ok(children)
    }
}

fn node(status: FileStatus) -> Node<()> {
    if status.isdir { Node::folder(status.path) } else { Node::file(status.path, ()) }
}
