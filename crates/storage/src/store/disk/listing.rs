//! Lists files, folders and globs on a disk.

use std::ffi::OsStr;
use std::fs::{self, FileType};
use std::io::{self, ErrorKind};
use std::path::{Component, Path, PathBuf};

use launcher_formats::is_hidden_input;
use launcher_model::{InputFile, Problem};
use walkdir::WalkDir;

use super::reading::describe;
use crate::at;
use crate::walk::{self, NameFilter, Node, NodeKind, Query, Tree, no_input_files, no_match};

const WHERE_PATHS_START: &str =
    "a relative path starts from the working directory, or from the job file's folder if it is written there";

/// A file or a folder that [`list`] has found.
pub struct Listed {
    pub path: PathBuf,
    /// A folder has no length.
    pub len: Option<u64>,
}

/// Makes a path absolute, and resolves its `.` and `..`. Links are resolved as far as the path exists.
pub fn normalize(path: &Path) -> PathBuf {
    let mut normal = PathBuf::new();
    for component in std::path::absolute(path).as_deref().unwrap_or(path).components() {
        match component {
            Component::ParentDir => _ = normal.pop(),
            other => normal.push(other),
        }
        normal = normal.canonicalize().unwrap_or(normal);
    }
    normal
}

/// Returns all that a file, folder or glob stands for, in name order. Only `pattern` can hold wildcards, not `base`.
pub fn list(base: &Path, pattern: &str, skip: impl Fn(&OsStr) -> bool) -> Result<Vec<Listed>, Problem> {
    let query = Query { base, pattern, shown: pattern, is_hidden: &skip };
    let Some(found) = walk::find(&DiskTree, &query)? else {
        return Err(no_match(pattern, base.join(pattern).display()).hint(WHERE_PATHS_START));
    };
    Ok(found.into_iter().map(|(path, len)| Listed { path, len }).collect())
}

struct DiskTree;

impl Tree for DiskTree {
    /// A file's length, or `None` for a folder. Folders are results too, since a bundle keeps the empty ones.
    type Details = Option<u64>;

    fn look_up(&self, path: &Path) -> Result<Option<Node<Self::Details>>, Problem> {
        found_at(path, path.metadata())
    }

    fn look_up_unresolved(&self, path: &Path) -> Result<Option<Node<Self::Details>>, Problem> {
        found_at(path, path.symlink_metadata())
    }

    fn list_children(
        &self,
        folders: &[PathBuf],
        names: &NameFilter<'_>,
        visit: &mut dyn FnMut(Node<Self::Details>) -> Result<(), Problem>,
    ) -> Result<(), Problem> {
        let unreadable = |error: io::Error| Problem::new(error.to_string()).hint("check its permissions");
        for folder in folders {
            // An empty path stands for the working directory, but cannot be opened.
            let openable = Path::new(".").join(folder);
            if self.look_up(&openable)?.is_none_or(|found| found.kind != NodeKind::Folder) {
                continue;
            }
            for child in fs::read_dir(&openable).map_err(at(folder.display())).map_err(unreadable)? {
                let child = child.map_err(unreadable)?;
                let path = folder.join(child.file_name());
                // On some file systems, a child's type costs a system call.
                if names.accepts(&path) {
                    visit(node(path, child.file_type().map_err(unreadable)?))?;
                }
            }
        }
        Ok(())
    }

    /// Visits each root as well, which may be a file.
    fn list_subtrees(
        &self,
        roots: &[PathBuf],
        is_wanted: &dyn Fn(&Path) -> bool,
        visit: &mut dyn FnMut(PathBuf, Self::Details) -> Result<(), Problem>,
    ) -> Result<(), Problem> {
        let unreadable =
            |error: walkdir::Error| Problem::new(error.to_string()).hint("check its permissions and links");
        for root in roots {
            let all = WalkDir::new(root).follow_links(true).into_iter();
            for found in all.filter_entry(|found| found.path().strip_prefix(root).is_ok_and(is_wanted)) {
                // A link is followed before its name is looked at, and a hidden one may lead nowhere.
                let is_unwanted =
                    |path: &Path| path.strip_prefix(root).is_ok_and(|within| !is_wanted(within));
                if found.as_ref().is_err_and(|error| error.path().is_some_and(is_unwanted)) {
                    continue;
                }
                let found = found.map_err(unreadable)?;
                let metadata = found.metadata().map_err(unreadable)?;
                if !metadata.is_file() && !metadata.is_dir() {
                    let problem = Problem::new(format!("{} is not a regular file", found.path().display()));
                    return Err(problem.hint("save its content to a file first"));
                }
                visit(found.into_path(), metadata.is_file().then_some(metadata.len()))?;
            }
        }
        Ok(())
    }
}

/// A path that may not be looked at is an error, since optional input would otherwise be left out in silence.
fn found_at(path: &Path, metadata: io::Result<fs::Metadata>) -> Result<Option<Node<Option<u64>>>, Problem> {
    match metadata {
        Ok(found) => Ok(Some(node(path.to_owned(), found.file_type()))),
        Err(error)
            if matches!(
                error.kind(),
                ErrorKind::NotFound | ErrorKind::NotADirectory | ErrorKind::InvalidFilename
            ) =>
        {
            Ok(None)
        }
        Err(error) => {
            Err(Problem::new(format!("{}: {error}", path.display())).hint("check its permissions and links"))
        }
    }
}

/// The node has no details, since a length costs a system call that only matches are worth.
fn node(path: PathBuf, file_type: FileType) -> Node<Option<u64>> {
    let kind = if file_type.is_dir() {
        NodeKind::Folder
    } else if file_type.is_symlink() {
        NodeKind::Link
    } else {
        NodeKind::File
    };
    Node { path, kind, details: None }
}

/// Returns the files on this machine that a `read` pattern stands for.
pub fn list_on_disk(base: &Path, pattern: &str) -> Result<Vec<InputFile>, Problem> {
    let mut files = Vec::new();
    for listed in list(base, pattern, is_hidden_input)? {
        if listed.len.is_some() {
            files.push(input_file(&listed.path)?);
        }
    }
    if files.is_empty() {
        return Err(no_input_files(base.join(pattern).display()));
    }
    Ok(files)
}

fn input_file(path: &Path) -> Result<InputFile, Problem> {
    let refuse = |cause: &str, hint: &str| Problem::new(format!("{} {cause}", path.display())).hint(hint);
    let unreadable = |error| refuse(&format!("cannot be read: {error}"), "check its permissions");
    let absolute = std::path::absolute(path).map_err(unreadable)?;
    if absolute.to_str().is_none() {
        return Err(refuse("has a name that is not UTF-8", "rename it"));
    }
    describe(&absolute).map_err(unreadable)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn folders_and_globs_skip_hidden_names_unless_they_are_spelled_out() {
        let directory = tempfile::tempdir().unwrap();
        let base = directory.path().join("odd [1]");
        for file in
            ["in/b.txt", "in/a.txt", "in/_SUCCESS", "in/.tmp/c.txt", "in/sub/d.txt", "_raw/e.txt", "f[1].txt"]
        {
            std::fs::create_dir_all(base.join(file).parent().unwrap()).unwrap();
            std::fs::write(base.join(file), "x").unwrap();
        }
        let names = |pattern| {
            let files = list_on_disk(&base, pattern).unwrap();
            files.iter().map(|file| file.path.name()).collect::<Vec<_>>().join(" ")
        };
        assert_eq!(names("in"), "a.txt b.txt d.txt");
        assert_eq!(names("in/*"), "a.txt b.txt d.txt");
        assert_eq!(names("./in/**/*"), "a.txt b.txt d.txt");
        assert_eq!(names("in/**"), "a.txt b.txt d.txt");
        assert_eq!(names("*/*.txt"), "a.txt b.txt");
        assert_eq!(names("_raw/*.txt"), "e.txt");
        assert_eq!(names("in/_S*"), "_SUCCESS");
        assert_eq!(names("f[1].txt"), "f[1].txt");
        std::fs::write(
            base.join("in").join(<OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(b"\xe9.txt")),
            "",
        )
        .unwrap();
        assert!(
            list_on_disk(&base, "in/*.txt").unwrap_err().message.ends_with("has a name that is not UTF-8")
        );
        assert!(list_on_disk(&base, "in/*.csv").unwrap_err().message.starts_with("nothing matches"));
    }
}
