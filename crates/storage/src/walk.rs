//! Finds the files that a path or a glob stands for, in any store.
//!
//! The order of the search, the skipping of hidden names and the limit on files are all here. A store only lists, as a
//! [`Tree`].

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fmt;
use std::path::{Path, PathBuf};

use launcher_formats::glob::{Segment, covers, expand_braces, has_wildcard, split_at_wildcard};
use launcher_model::{Problem, ProblemKind, limits};

/// A store's files and folders, as the walker sees them. A folder that does not exist lists as empty.
pub trait Tree {
    /// What the store says about each file that is found.
    type Details;

    /// Whether folders are only the prefixes of keys, as in a bucket. Such a tree cannot look a folder up, but it
    /// can list a whole subtree in one request, and many folders at once. Any other gets one folder at a time.
    const IS_FLAT: bool = false;

    /// Finds what is at exactly this path. Links are followed.
    fn look_up(&self, path: &Path) -> Result<Option<Node<Self::Details>>, Problem>;

    /// Does the same as [`look_up`](Self::look_up), but also returns what may stand for something else: a link,
    /// even one that leads nowhere, or an empty object, which may mark a folder.
    fn look_up_unresolved(&self, path: &Path) -> Result<Option<Node<Self::Details>>, Problem> {
        self.look_up(path)
    }

    /// Visits the files and folders that are right in `folders`.
    /// The walker ignores those that `names` rejects, so a tree may leave them out where that saves work.
    fn list_children(
        &self,
        folders: &[PathBuf],
        names: &NameFilter<'_>,
        visit: &mut dyn FnMut(Node<Self::Details>) -> Result<(), Problem>,
    ) -> Result<(), Problem>;

    /// Visits the files at any depth in `roots`, if `is_wanted` accepts their path within the root.
    /// A tree that is not flat asks about folders too, and does not enter one that is unwanted.
    fn list_subtrees(
        &self,
        roots: &[PathBuf],
        is_wanted: &dyn Fn(&Path) -> bool,
        visit: &mut dyn FnMut(PathBuf, Self::Details) -> Result<(), Problem>,
    ) -> Result<(), Problem>;
}

/// A file, a folder or a link in a [`Tree`].
pub struct Node<Details> {
    pub path: PathBuf,
    pub kind: NodeKind,
    /// A file has these if they came with the listing. Any node without them goes to [`Tree::list_subtrees`].
    pub details: Option<Details>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum NodeKind {
    File,
    Folder,
    Link,
}

impl<Details> Node<Details> {
    pub fn file(path: impl Into<PathBuf>, details: Details) -> Self {
        Self { path: path.into(), kind: NodeKind::File, details: Some(details) }
    }

    pub fn folder(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), kind: NodeKind::Folder, details: None }
    }
}

/// Tells which children of a folder one segment of the pattern matches.
pub struct NameFilter<'a> {
    segment: &'a Segment,
    is_hidden: &'a dyn Fn(&OsStr) -> bool,
}

impl NameFilter<'_> {
    /// Returns the text that every accepted name starts with.
    pub fn prefix(&self) -> &str {
        self.segment.prefix()
    }

    pub fn accepts(&self, path: &Path) -> bool {
        path.file_name().is_some_and(|name| self.segment.matches(name, self.is_hidden))
    }
}

/// What to look for.
pub struct Query<'a> {
    /// The folder in which a relative pattern starts. No character in it is a wildcard.
    pub base: &'a Path,
    pub pattern: &'a str,
    /// The pattern as errors show it, such as a whole URL.
    pub shown: &'a str,
    /// Tells which names are skipped, unless the pattern spells them out.
    pub is_hidden: &'a dyn Fn(&OsStr) -> bool,
}

/// Returns the files that the pattern matches, and those in the folders that it matches.
/// The result is `None` if the pattern matches nothing, not even an empty folder.
pub fn find<T: Tree>(tree: &T, query: &Query<'_>) -> Result<Option<BTreeMap<PathBuf, T::Details>>, Problem> {
    let mut walker = Walker { tree, query, found: BTreeMap::new(), has_match: false };
    // A path that exists is taken as it is, so a name such as `f[1].txt` needs no escaping.
    let literal = query.base.join(query.pattern);
    if let Some(node) = tree.look_up(&literal)? {
        walker.add_node(node)?;
    } else {
        // A flat tree's folder costs a listing, so it is tried only for the wildcards that real names hold.
        // A policy may deny that listing and allow the glob's.
        if T::IS_FLAT && query.pattern.contains(['[', '{']) {
            match walker.add_subtrees(&[literal.components().collect()], &[]) {
                Err(problem) if !walker.found.is_empty() => return Err(problem),
                _ => {}
            }
        }
        if walker.found.is_empty() {
            walker.add_glob()?;
        }
    }

    // A flat tree has no folders of its own, so only files count as matches there.
    let has_match = if T::IS_FLAT { !walker.found.is_empty() } else { walker.has_match };
    Ok(has_match.then_some(walker.found))
}

struct Walker<'a, T: Tree> {
    tree: &'a T,
    query: &'a Query<'a>,
    found: BTreeMap<PathBuf, T::Details>,
    has_match: bool,
}

impl<T: Tree> Walker<'_, T> {
    fn add_glob(&mut self) -> Result<(), Problem> {
        let Query { base, pattern, shown, .. } = *self.query;
        let invalid = |cause| {
            Problem::new(format!("`{shown}` is not a valid glob: {cause}"))
                .hint("write `\\[` or `\\{` for the character itself")
        };
        let patterns = expand_braces(pattern).map_err(invalid)?;
        // Patterns that differ only in their folders are walked together, so that a flat tree can list those at once.
        let mut folders_by_rest: BTreeMap<&str, Vec<PathBuf>> = BTreeMap::new();
        for pattern in &patterns {
            let (folder, rest) = split_at_wildcard(pattern);
            folders_by_rest.entry(rest).or_default().push(base.join(folder).components().collect());
        }
        for (rest, folders) in folders_by_rest {
            if rest.is_empty() && T::IS_FLAT {
                self.add_flat_paths(&folders)?;
            } else {
                self.walk(&folders, &Segment::parse_all(rest).map_err(invalid)?)?;
            }
        }
        Ok(())
    }

    /// Each path is an object or a folder. A folder is listed with its slash, which is all that a policy may allow.
    fn add_flat_paths(&mut self, paths: &[PathBuf]) -> Result<(), Problem> {
        let mut folders = Vec::new();
        for path in paths {
            match self.tree.look_up(path)? {
                Some(object) => self.add_node(object)?,
                None => folders.push(path.clone()),
            }
        }
        self.add_subtrees(&folders, &[])?;
        folders.retain(|folder| {
            !self.found.range(folder.clone()..).next().is_some_and(|(file, _)| file.starts_with(folder))
        });
        self.add_existing(&folders)
    }

    /// Matches `segments` from each of the `paths`, which the segments before them have led to.
    fn walk(&mut self, paths: &[PathBuf], segments: &[Segment]) -> Result<(), Problem> {
        // Going depth first lets the limit on files end a walk early.
        if !T::IS_FLAT && paths.len() != 1 {
            return paths.chunks(1).try_for_each(|path| self.walk(path, segments));
        }
        match segments {
            [] | [Segment::AnyDepth, ..] if T::IS_FLAT => self.add_subtrees(paths, segments),
            // Only a listing tells whether a flat tree has a folder of that name.
            [name @ Segment::Name(_)] if T::IS_FLAT => self.add_children(paths, name),

            [] => self.add_existing(paths),
            [dot, rest @ ..] if dot.is_dot() => self.walk(paths, rest),
            [Segment::Name(name), rest @ ..] => {
                let joined: Vec<_> = paths.iter().map(|path| path.join(name)).collect();
                self.walk(&joined, rest)
            }
            [any_depth @ Segment::AnyDepth] => self.add_children(paths, any_depth),
            [any_depth @ Segment::AnyDepth, rest @ ..] => {
                self.walk(paths, rest)?;
                self.walk(&self.subfolders(paths, any_depth)?, segments)
            }
            [wildcard, rest @ ..] if rest.iter().all(Segment::is_dot) => self.add_children(paths, wildcard),
            [wildcard, rest @ ..] => self.walk(&self.subfolders(paths, wildcard)?, rest),
        }
    }

    /// Returns the children that `segment` matches, other than files. A link may lead to a folder.
    fn subfolders(&self, folders: &[PathBuf], segment: &Segment) -> Result<Vec<PathBuf>, Problem> {
        let mut subfolders = Vec::new();
        let names = NameFilter { segment, is_hidden: self.query.is_hidden };
        self.tree.list_children(folders, &names, &mut |child| {
            if child.kind != NodeKind::File && names.accepts(&child.path) {
                subfolders.push(child.path);
            }
            Ok(())
        })?;
        Ok(subfolders)
    }

    /// Adds the children that the pattern's last segment matches.
    fn add_children(&mut self, folders: &[PathBuf], last: &Segment) -> Result<(), Problem> {
        let mut roots = Vec::new();
        let names = NameFilter { segment: last, is_hidden: self.query.is_hidden };
        self.tree.list_children(folders, &names, &mut |child| {
            if names.accepts(&child.path) {
                self.add_match(child, &mut roots)?;
            }
            Ok(())
        })?;
        self.add_subtrees(&roots, &[])
    }

    fn add_existing(&mut self, paths: &[PathBuf]) -> Result<(), Problem> {
        for path in paths {
            if let Some(node) = self.tree.look_up_unresolved(path)? {
                self.add_node(node)?;
            }
        }
        Ok(())
    }

    fn add_node(&mut self, node: Node<T::Details>) -> Result<(), Problem> {
        let mut roots = Vec::new();
        self.add_match(node, &mut roots)?;
        self.add_subtrees(&roots, &[])
    }

    /// Takes a node that the whole pattern matches. If it has yet to be listed, its path is left in `roots`.
    fn add_match(&mut self, node: Node<T::Details>, roots: &mut Vec<PathBuf>) -> Result<(), Problem> {
        // A slash at the end asks for folders.
        if self.query.pattern.ends_with('/') && !self.is_folder(&node)? {
            return Ok(());
        }
        self.has_match = true;
        match node.details {
            Some(details) => self.insert(node.path, details)?,
            None => roots.push(node.path),
        }
        Ok(())
    }

    fn is_folder(&self, node: &Node<T::Details>) -> Result<bool, Problem> {
        if node.kind != NodeKind::Link {
            return Ok(node.kind == NodeKind::Folder);
        }
        Ok(self.tree.look_up(&node.path)?.is_some_and(|target| target.kind == NodeKind::Folder))
    }

    /// Adds what `segments` cover within the `roots`. With no segments, that is all that is not hidden.
    fn add_subtrees(&mut self, roots: &[PathBuf], segments: &[Segment]) -> Result<(), Problem> {
        let is_hidden = self.query.is_hidden;
        let is_wanted = |within: &Path| covers(segments, &within.iter().collect::<Vec<_>>(), is_hidden);
        self.tree.list_subtrees(roots, &is_wanted, &mut |path, details| self.insert(path, details))
    }

    fn insert(&mut self, path: PathBuf, details: T::Details) -> Result<(), Problem> {
        self.found.insert(path, details);
        if self.found.len() > limits::INPUT_FILES {
            let message = format!("`{}` stands for over {} files", self.query.shown, limits::INPUT_FILES);
            return Err(Problem::new(message).hint("narrow it, or join small files"));
        }
        Ok(())
    }
}

pub const HIDDEN_INPUT_HINT: &str = "names that start with `_` or `.` are skipped";

/// The wording depends on `pattern`, and the message names `shown`.
pub fn no_match(pattern: &str, shown: impl fmt::Display) -> Problem {
    let message = if has_wildcard(pattern) {
        format!("nothing matches {shown}")
    } else {
        format!("{shown} does not exist")
    };
    Problem::new(message).kind(ProblemKind::NoSuchFile)
}

pub fn no_input_files(shown: impl fmt::Display) -> Problem {
    Problem::new(format!("{shown} holds no input files"))
        .kind(ProblemKind::NoSuchFile)
        .hint(HIDDEN_INPUT_HINT)
}
