//! Reading and writing local files, for a program with no launcher.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use flate2::read::MultiGzDecoder;
use tempfile::TempDir;

use crate::graph::{JobGraph, Origin};

/// Each file's lines, with their ends.
pub fn read_text(pattern: &str, has_header: bool) -> io::Result<Vec<Vec<u8>>> {
    list(pattern)?.iter().map(|file| read_file(file, has_header).map_err(with_path(file))).collect()
}

fn read_file(path: &Path, has_header: bool) -> io::Result<Vec<u8>> {
    let file = File::open(path)?;
    let initial_len = file.metadata()?.len();
    let mut input = (&file).take(initial_len);
    let mut text = Vec::new();
    match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
        Some("gz") => MultiGzDecoder::new(input).read_to_end(&mut text)?,
        Some("zst") => return Err(needs_launcher("zstd")),
        _ => input.read_to_end(&mut text)?,
    };
    if file.metadata()?.len() < initial_len {
        return Err(io::Error::other("the file shrank while it was read"));
    }
    if text.last().is_some_and(|&last| last != b'\n') {
        text.push(b'\n');
    }
    if has_header && let Some(header_end) = memchr::memchr(b'\n', &text) {
        text.drain(..=header_end);
    }
    text.shrink_to_fit();
    Ok(text)
}

/// The files that a path or glob stands for. Like the launcher, this skips `_*` and `.*` in folders and globs.
fn list(pattern: &str) -> io::Result<Vec<PathBuf>> {
    check_local(pattern)?;
    let mut unvisited = vec![PathBuf::from(pattern)];
    if !unvisited[0].exists() {
        let matches = glob::glob(pattern).map_err(io::Error::other)?;
        unvisited = matches.collect::<Result<_, _>>().map_err(io::Error::other)?;
        unvisited.retain(|path| !is_hidden(path));
    }
    let mut files = Vec::new();
    while let Some(path) = unvisited.pop() {
        if path.is_dir() {
            for entry in fs::read_dir(&path).map_err(with_path(&path))? {
                let child = entry.map_err(with_path(&path))?.path();
                if !is_hidden(&child) {
                    unvisited.push(child);
                }
            }
        } else {
            files.push(path);
        }
    }
    files.sort();
    files.dedup();
    if files.is_empty() { Err(io::Error::other(format!("no file matches {pattern}"))) } else { Ok(files) }
}

fn is_hidden(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(['_', '.']))
}

/// A folder that has been checked, and that the job may create or replace.
pub struct OutputFolder(PathBuf);

impl OutputFolder {
    /// Checks the job's output folders, and returns them by the position of their stage.
    ///
    /// A folder that exists may be replaced only if it is an earlier job's output, and this job does not read it.
    pub fn check_all(job: &JobGraph, may_overwrite: bool) -> io::Result<HashMap<usize, Self>> {
        let mut folders = HashMap::<_, Self>::new();
        for (position, vertex) in job.vertices.iter().enumerate() {
            let Some(text) = &vertex.stage.description.write else { continue };
            check_local(text)?;
            let path = std::path::absolute(text)?;
            if folders.values().any(|other| other.0.starts_with(&path) || path.starts_with(&other.0)) {
                return Err(io::Error::other(format!(
                    "{text} overlaps another output; give each a folder of its own"
                )));
            }
            if path.exists() && !(may_overwrite && path.join("_SUCCESS").exists() && !is_read(job, &path)) {
                return Err(io::Error::other(format!(
                    "{text} exists; remove it, or set `output.overwrite` to replace output that the job does not read"
                )));
            }
            if path.exists() && holds_mount(&path)? {
                return Err(io::Error::other(format!(
                    "{text} is or holds a mount point; write to another folder"
                )));
            }
            folders.insert(position, Self(path));
        }
        Ok(folders)
    }

    pub fn write(&self, parts: &[Vec<u8>]) -> io::Result<()> {
        self.stage_and_swap(parts).map_err(with_path(&self.0))
    }

    /// Writes to a hidden folder and then renames that, so that the output never exists in part.
    fn stage_and_swap(&self, parts: &[Vec<u8>]) -> io::Result<()> {
        let parent = self.0.parent().unwrap_or(&self.0);
        fs::create_dir_all(parent)?;
        let staging = tempfile::Builder::new()
            .prefix(".")
            .permissions(fs::Permissions::from_mode(0o700))
            .tempdir_in(parent)?;
        let new = staging.path().join("new");
        fs::create_dir(&new)?;
        for (task, part) in parts.iter().enumerate() {
            fs::write(new.join(format!("part-{task:05}")), part)?;
        }
        fs::write(new.join("_SUCCESS"), "")?;
        if self.0.exists() {
            let old = self.0.metadata()?;
            // The old group's permissions must not pass to another group.
            let has_same_group = std::os::unix::fs::chown(&new, None, Some(old.gid())).is_ok();
            let mode = if has_same_group { old.mode() } else { old.mode() & !0o070 };
            fs::set_permissions(&new, fs::Permissions::from_mode(mode))?;
        }
        swap(staging, &new, &self.0)
    }
}

/// Renames `new` to `output`. An earlier output moves into `staging`, and is deleted only once it is replaced.
fn swap(staging: TempDir, new: &Path, output: &Path) -> io::Result<()> {
    if !output.exists() {
        return fs::rename(new, output);
    }
    let old = staging.path().join("old");
    fs::rename(output, &old)?;
    fs::rename(new, output).map_err(|error| roll_back(staging, &old, output, error))
}

/// Puts the earlier output back after `error`. If that fails too, `staging` is kept, and the error says where it is.
fn roll_back(mut staging: TempDir, old: &Path, output: &Path, error: io::Error) -> io::Error {
    if fs::rename(old, output).is_ok() {
        return error;
    }
    staging.disable_cleanup(true);
    io::Error::new(error.kind(), format!("{error}; the earlier output is kept in {}", old.display()))
}

fn holds_mount(folder: &Path) -> io::Result<bool> {
    let folder = folder.canonicalize()?;
    let table = fs::read_to_string("/proc/self/mountinfo").unwrap_or_default();
    let mut mount_points = table.lines().filter_map(|line| line.split(' ').nth(4));
    Ok(mount_points.any(|escaped| Path::new(&escaped.replace(r"\040", " ")).starts_with(&folder)))
}

/// Whether the job reads any file in the folder.
fn is_read(job: &JobGraph, folder: &Path) -> bool {
    let files = job.vertices.iter().flat_map(|vertex| match &vertex.stage.description.origin {
        Origin::Text { path, .. } => list(path).unwrap_or_default(),
        _ => Vec::new(),
    });
    let mut files = files.filter_map(|file| file.canonicalize().ok());
    folder.canonicalize().is_ok_and(|folder| files.any(|file| file.starts_with(&folder)))
}

fn check_local(path: &str) -> io::Result<()> {
    if path.contains("://") { Err(needs_launcher("a URL")) } else { Ok(()) }
}

fn needs_launcher(what: &str) -> io::Error {
    io::Error::other(format!("{what} needs the launcher; start the program with `launcher run`"))
}

fn with_path(path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failed_swap_puts_the_old_output_back() {
        let parent = tempfile::tempdir().unwrap();
        let output = parent.path().join("out");
        fs::create_dir(&output).unwrap();
        fs::write(output.join("part-00000"), "old").unwrap();
        let staging = tempfile::tempdir_in(&parent).unwrap();
        let missing = staging.path().join("new");

        assert_eq!(swap(staging, &missing, &output).unwrap_err().kind(), io::ErrorKind::NotFound);
        assert_eq!(fs::read_to_string(output.join("part-00000")).unwrap(), "old");
        assert_eq!(fs::read_dir(&parent).unwrap().count(), 1);
    }

    #[test]
    fn an_old_output_that_cannot_go_back_is_kept_and_named() {
        let parent = tempfile::tempdir().unwrap();
        let output = parent.path().join("out");
        fs::create_dir_all(output.join("written-by-another-job")).unwrap();
        let staging = tempfile::tempdir_in(&parent).unwrap();
        let old = staging.path().join("old");
        fs::create_dir(&old).unwrap();

        let error = roll_back(staging, &old, &output, io::Error::other("it failed"));
        assert_eq!(error.to_string(), format!("it failed; the earlier output is kept in {}", old.display()));
        assert!(old.exists());
    }
}
