use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::{Component, Path, PathBuf};
use std::{fmt, io};

use launcher_model::{InputFile, Problem, ProblemKind, limits};
use walkdir::WalkDir;

use crate::at;
use crate::store::{Part, describe_on_disk};

pub struct Listed {
    pub path: PathBuf,
    /// `None` for a folder.
    pub len: Option<u64>,
}

/// An absolute path with its `.` and `..` resolved, and its links as far as it exists.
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

/// All that a file, folder or glob stands for, in name order. Only `pattern` can hold wildcards, not `base`.
pub fn list(base: &Path, pattern: &str, skip: impl Fn(&OsStr) -> bool) -> Result<Vec<Listed>, Problem> {
    let mut lens = BTreeMap::new();
    for root in matches(base, pattern, &skip)? {
        let walk = WalkDir::new(root).follow_links(true).into_iter();
        for entry in walk.filter_entry(|entry| entry.depth() == 0 || !skip(entry.file_name())) {
            let (metadata, path) = entry
                .and_then(|entry| Ok((entry.metadata()?, entry.into_path())))
                .map_err(|error| Problem::new(error.to_string()).hint("check its permissions and links"))?;
            if !metadata.is_file() && !metadata.is_dir() {
                let problem = Problem::new(format!("{} is not a regular file", path.display()));
                return Err(problem.hint("save its content to a file first"));
            }
            lens.insert(path, metadata.is_file().then_some(metadata.len()));
            if lens.len() > limits::INPUT_FILES {
                return Err(too_many_files(pattern));
            }
        }
    }
    Ok(lens.into_iter().map(|(path, len)| Listed { path, len }).collect())
}

fn matches(base: &Path, pattern: &str, skip: &dyn Fn(&OsStr) -> bool) -> Result<Vec<PathBuf>, Problem> {
    let literal = base.join(pattern);
    if literal.exists() {
        return Ok(vec![literal]);
    }
    let mut walk = GlobWalk { skip, found: Vec::new() };
    let start = if pattern.starts_with('/') { Path::new("/") } else { base };
    let walked = walk.follow(start.to_owned(), &Part::parse_all(pattern, pattern)?);
    walked.map_err(|error| Problem::new(error.to_string()).hint("check its permissions"))?;
    // A slash at the end asks for folders.
    walk.found.retain(|path| !pattern.ends_with('/') || path.is_dir());
    if walk.found.is_empty() {
        let what = if has_wildcard(pattern) {
            format!("nothing matches {}", literal.display())
        } else {
            format!("{} does not exist", literal.display())
        };
        return Err(Problem::new(what).kind(ProblemKind::NoSuchFile).hint(WHERE_PATHS_START));
    }
    Ok(walk.found)
}

/// The `glob` crate's own walk passes in silence over names that are not UTF-8.
struct GlobWalk<'a> {
    skip: &'a dyn Fn(&OsStr) -> bool,
    found: Vec<PathBuf>,
}

impl GlobWalk<'_> {
    fn follow(&mut self, path: PathBuf, parts: &[Part<'_>]) -> io::Result<()> {
        let (part, rest) = match parts {
            _ if self.found.len() > limits::INPUT_FILES => return Ok(()),
            [] => {
                self.found.extend(path.symlink_metadata().is_ok().then_some(path));
                return Ok(());
            }
            [Part::Name("."), rest @ ..] => return self.follow(path, rest),
            [Part::Name(name), rest @ ..] => return self.follow(path.join(name), rest),
            [part, rest @ ..] => (part, rest),
        };
        let goes_deeper = matches!(part, Part::AnyDepth) && !rest.is_empty();
        if goes_deeper {
            self.follow(path.clone(), rest)?;
        }
        let folder = Path::new(".").join(&path);
        if !folder.is_dir() {
            return Ok(());
        }
        for entry in std::fs::read_dir(&folder).map_err(at(path.display()))? {
            let entry = entry?;
            let name = entry.file_name();
            let is_match = part.matches_unless(&name.to_string_lossy(), |name| (self.skip)(name.as_ref()));
            if is_match && !(goes_deeper && entry.file_type()?.is_file()) {
                self.follow(path.join(name), if goes_deeper { parts } else { rest })?;
            }
        }
        Ok(())
    }
}

pub(crate) fn is_hidden(name: impl AsRef<OsStr>) -> bool {
    matches!(name.as_ref().as_encoded_bytes().first(), Some(b'_' | b'.'))
}

pub(crate) fn has_wildcard(text: &str) -> bool {
    text.contains(['*', '?', '['])
}

pub(crate) fn invalid_glob(pattern: &str, error: &glob::PatternError) -> Problem {
    Problem::new(format!("`{pattern}` is not a valid glob: {}", error.msg))
        .hint("write `[*]` for a literal `*`")
}

pub(crate) fn too_many_files(pattern: &str) -> Problem {
    Problem::new(format!("`{pattern}` stands for over {} files", limits::INPUT_FILES))
        .hint("narrow it, or join small files")
}

const WHERE_PATHS_START: &str =
    "a relative path starts from the working directory, or from the job file's folder if it is written there";

/// The files on this machine that a `read` pattern stands for.
pub fn list_on_disk(base: &Path, pattern: &str) -> Result<Vec<InputFile>, Problem> {
    let mut files = Vec::new();
    for listed in list(base, pattern, |name| is_hidden(name))? {
        if listed.len.is_some() {
            files.push(input_file(&listed.path)?);
        }
    }
    if files.is_empty() {
        return Err(no_input_files(base.join(pattern).display()));
    }
    Ok(files)
}

pub(crate) fn no_input_files(pattern: impl fmt::Display) -> Problem {
    Problem::new(format!("{pattern} holds no input files"))
        .hint("names that start with `_` or `.` are skipped")
}

fn input_file(path: &Path) -> Result<InputFile, Problem> {
    let refuse = |cause: &str, hint: &str| Problem::new(format!("{} {cause}", path.display())).hint(hint);
    let unreadable = |error| refuse(&format!("cannot be read: {error}"), "check its permissions");
    let absolute = std::path::absolute(path).map_err(unreadable)?;
    if absolute.to_str().is_none() {
        return Err(refuse("has a name that is not UTF-8", "rename it"));
    }
    describe_on_disk(&absolute).map_err(unreadable)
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
