//! Input and output on this machine, for a program with no launcher.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use flate2::read::MultiGzDecoder;

use crate::graph::{Job, Origin};

/// Each file's lines, with their ends.
pub fn read_text(pattern: &str, has_header: bool) -> io::Result<Vec<Vec<u8>>> {
    let read = |file: &PathBuf| {
        let (opened, mut text) = (File::open(file)?, Vec::new());
        let listed_len = opened.metadata()?.len();
        let mut input = (&opened).take(listed_len);
        match file.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
            Some("gz") => MultiGzDecoder::new(input).read_to_end(&mut text)?,
            Some("zst") => return Err(needs_launcher("zstd")),
            _ => input.read_to_end(&mut text)?,
        };
        if opened.metadata()?.len() < listed_len {
            return Err(io::Error::other("the file shrank while it was read"));
        }
        text.extend(text.last().filter(|&&last| last != b'\n').map(|_| b'\n'));
        let header = memchr::memchr(b'\n', &text).filter(|_| has_header);
        Ok(text.split_off(header.map_or(0, |end| end + 1)))
    };
    list(pattern)?.iter().map(|file| read(file).map_err(at(file))).collect()
}

/// As the launcher does, it skips `_*` and `.*` in folders and globs.
fn list(pattern: &str) -> io::Result<Vec<PathBuf>> {
    check_local(pattern)?;
    let mut waiting = vec![PathBuf::from(pattern)];
    if !waiting[0].exists() {
        let matches = glob::glob(pattern).map_err(io::Error::other)?;
        waiting = matches.collect::<Result<_, _>>().map_err(io::Error::other)?;
        waiting.retain(|path| !is_hidden(path));
    }
    let mut files = Vec::new();
    while let Some(path) = waiting.pop() {
        if path.is_dir() {
            let entries =
                fs::read_dir(&path).and_then(Iterator::collect::<io::Result<Vec<_>>>).map_err(at(&path))?;
            waiting.extend(entries.iter().map(fs::DirEntry::path).filter(|path| !is_hidden(path)));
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

/// An output that may be written.
pub struct Folder(PathBuf);

impl Folder {
    /// By the position of their stage. Only an earlier job's output is ever replaced, and never one that is read.
    pub fn check_all(job: &Job, may_overwrite: bool) -> io::Result<HashMap<usize, Self>> {
        let mut folders = HashMap::<_, Self>::new();
        for (position, placed) in job.stages.iter().enumerate() {
            let Some(text) = &placed.stage.description.write else { continue };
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
        let write = || {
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
                let has_its_group = std::os::unix::fs::chown(&new, None, Some(old.gid())).is_ok();
                let mode = if has_its_group { old.mode() } else { old.mode() & !0o070 };
                fs::set_permissions(&new, fs::Permissions::from_mode(mode))?;
                fs::rename(&self.0, staging.path().join("old"))?;
            }
            fs::rename(new, &self.0)
        };
        write().map_err(at(&self.0))
    }
}

fn holds_mount(folder: &Path) -> io::Result<bool> {
    let folder = folder.canonicalize()?;
    let table = fs::read_to_string("/proc/self/mountinfo").unwrap_or_default();
    let mut mount_points = table.lines().filter_map(|line| line.split(' ').nth(4));
    Ok(mount_points.any(|escaped| Path::new(&escaped.replace(r"\040", " ")).starts_with(&folder)))
}

fn is_read(job: &Job, folder: &Path) -> bool {
    let files = job.stages.iter().flat_map(|placed| match &placed.stage.description.origin {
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

fn at(path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}
