use std::ffi::OsStr;
use std::path::{Component, Path, PathBuf};

use glob::{MatchOptions, Pattern};
use launcher_model::{InputFile, Problem, limits};
use walkdir::WalkDir;

use crate::hdfs_url;
use crate::store::list_on_hdfs;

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
    let mut listed = Vec::new();
    for root in matches(base, pattern, &skip)? {
        let walk = WalkDir::new(root).follow_links(true).sort_by_file_name().into_iter();
        for entry in walk.filter_entry(|entry| entry.depth() == 0 || !skip(entry.file_name())) {
            let (metadata, path) = entry
                .and_then(|entry| Ok((entry.metadata()?, entry.into_path())))
                .map_err(|error| Problem::new(error.to_string()).hint("check its permissions and links"))?;
            if !metadata.is_file() && !metadata.is_dir() {
                let problem = Problem::new(format!("{} is not a regular file", path.display()));
                return Err(problem.hint("save its content to a file first"));
            }
            listed.push(Listed { path, len: metadata.is_file().then_some(metadata.len()) });
            if listed.len() > limits::INPUT_FILES {
                return Err(too_many_files(pattern));
            }
        }
    }
    // `**` matches a folder and what is in it.
    listed.sort_by(|a, b| a.path.cmp(&b.path));
    listed.dedup_by(|a, b| a.path == b.path);
    Ok(listed)
}

fn matches(base: &Path, pattern: &str, skip: impl Fn(&OsStr) -> bool) -> Result<Vec<PathBuf>, Problem> {
    let literal = base.join(pattern);
    if literal.exists() {
        return Ok(vec![literal]);
    }
    if !has_wildcard(pattern) {
        return Err(Problem::new(format!("{} does not exist", literal.display())).hint(WHERE_PATHS_START));
    }
    let mut escaped = Path::new(&Pattern::escape(&base.to_string_lossy())).join(pattern);
    // On its own, `**` matches only folders.
    if escaped.ends_with("**") {
        escaped.push("*");
    }
    let found = glob::glob_with(&escaped.to_string_lossy(), MatchOptions::new())
        .map_err(|error| invalid_glob(pattern, &error))?;
    // Wildcards pass over hidden names, but a hidden name that the pattern spells out is wanted.
    let spelled: Vec<_> = literal.iter().filter(|part| skip(part)).map(OsStr::to_string_lossy).collect();
    let is_spelled = |name: &OsStr| {
        let name = name.to_string_lossy();
        spelled.iter().any(|part| *part == name || Pattern::new(part).is_ok_and(|part| part.matches(&name)))
    };
    let is_wanted = |path: &PathBuf| path.iter().all(|name| !skip(name) || is_spelled(name));
    let found: Result<Vec<_>, _> =
        found.filter(|path| path.as_ref().map_or(true, is_wanted)).take(limits::INPUT_FILES + 1).collect();
    match found.map_err(|error| Problem::new(error.to_string()).hint("check its permissions"))? {
        none if none.is_empty() => {
            Err(Problem::new(format!("nothing matches {}", literal.display())).hint(WHERE_PATHS_START))
        }
        found => Ok(found),
    }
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
    "a relative path starts from the job file's folder, or from the working directory if it is an argument";

/// The files that a `read` pattern stands for.
pub fn list_input(base: &Path, pattern: &str) -> Result<Vec<InputFile>, Problem> {
    let is_hidden = |name: &OsStr| matches!(name.as_encoded_bytes().first(), Some(b'_' | b'.'));
    let (listed, shown) = match hdfs_url(Path::new(pattern)) {
        Some(_) => (list_on_hdfs(pattern, is_hidden)?, pattern.into()),
        None => (list(base, pattern, is_hidden)?, base.join(pattern)),
    };
    let files = listed.into_iter().filter_map(|listed| Some((listed.path, listed.len?)));
    let files = files.map(|(path, len)| input_file(&path, len)).collect::<Result<Vec<_>, _>>()?;
    if files.is_empty() {
        let problem = Problem::new(format!("{} holds no input files", shown.display()));
        return Err(problem.hint("names that start with `_` or `.` are skipped"));
    }
    Ok(files)
}

fn input_file(path: &Path, len: u64) -> Result<InputFile, Problem> {
    let refuse = |cause: &str, hint: &str| Problem::new(format!("{} {cause}", path.display())).hint(hint);
    if path
        .extension()
        .is_some_and(|extension| ["gz", "zst"].iter().any(|known| extension.eq_ignore_ascii_case(known)))
    {
        return Err(refuse("is compressed", "`read` takes plain files: decompress it first"));
    }
    let readable = match hdfs_url(path) {
        Some(_) => Ok(path.to_owned()),
        None => std::fs::File::open(path).and_then(|_| std::path::absolute(path)),
    };
    let absolute =
        readable.map_err(|error| refuse(&format!("cannot be read: {error}"), "check its permissions"))?;
    let path = absolute.to_str().ok_or_else(|| refuse("has a name that is not UTF-8", "rename it"))?;
    Ok(InputFile { path: path.to_owned(), len, shipped: None })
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
            let files = list_input(&base, pattern).unwrap();
            files.iter().map(|file| file.path.rsplit('/').next().unwrap()).collect::<Vec<_>>().join(" ")
        };
        assert_eq!(names("in"), "a.txt b.txt d.txt");
        assert_eq!(names("in/*"), "a.txt b.txt d.txt");
        assert_eq!(names("./in/**/*"), "a.txt b.txt d.txt");
        assert_eq!(names("in/**"), "a.txt b.txt d.txt");
        assert_eq!(names("*/*.txt"), "a.txt b.txt");
        assert_eq!(names("_raw/*.txt"), "e.txt");
        assert_eq!(names("in/_S*"), "_SUCCESS");
        assert_eq!(names("f[1].txt"), "f[1].txt");
        assert!(list_input(&base, "in/*.csv").unwrap_err().message.starts_with("nothing matches"));
    }
}
