//! Writing local folders, for a program with no launcher.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::{fs, io};

use launcher_formats::mounts;
use launcher_formats::{partition_of, partitions_of};
use tempfile::TempDir;

use super::{check_local, input, with_path};
use crate::graph::{Content, JobGraph, Origin};

/// A folder that has been checked, and that the job may create or replace.
pub struct OutputFolder(PathBuf);

impl OutputFolder {
    /// Checks the job's output folders, and returns them by the position of their stage.
    ///
    /// A folder that exists may be replaced only if it is an earlier job's output, and this job does not read it.
    pub fn check_all(job: &JobGraph, may_overwrite: bool) -> io::Result<HashMap<usize, Self>> {
        let mut folders = HashMap::<_, Self>::new();
        for (position, vertex) in job.vertices.iter().enumerate() {
            let Some(write) = &vertex.stage.description.write else { continue };
            let text = &write.folder;
            check_local(text)?;
            let path = std::path::absolute(text)?;
            if folders.values().any(|other| other.0.starts_with(&path) || path.starts_with(&other.0)) {
                return Err(io::Error::other(format!(
                    "{text} overlaps another output; give each a folder of its own"
                )));
            }
            let is_replaceable =
                || may_overwrite && path.join("_SUCCESS").exists() && !holds_any(&path, &input_files(job));
            if path.exists() && write.content != Content::Partitions && !is_replaceable() {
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

    pub fn write_parts(&self, parts: &[Vec<u8>]) -> io::Result<()> {
        let fill = |new: &Path| {
            for (task, part) in parts.iter().enumerate() {
                fs::write(new.join(format!("part-{task:05}")), part)?;
            }
            fs::write(new.join("_SUCCESS"), "")
        };
        self.replace(&self.0, fill)
    }

    /// Publishes the files that the tasks have left, each in its own folder.
    pub fn write_files(&self, job: &JobGraph, left: &[TempDir], content: Content) -> io::Result<()> {
        let mut files = Vec::new();
        for folder in left {
            add_files(folder.path(), "", &mut files)?;
        }
        files.retain(|(name, _)| name != "_SUCCESS");
        if content != Content::Partitions {
            return self.replace(&self.0, |new| {
                copy_files(&files, new).and_then(|()| fs::write(new.join("_SUCCESS"), ""))
            });
        }
        partitions_of(files.iter().map(|(name, _)| name.as_str()))?;
        let mut by_partition: BTreeMap<String, Vec<_>> = BTreeMap::new();
        for (name, source) in files {
            let partition = partition_of(&name)?;
            by_partition
                .entry(partition.to_owned())
                .or_default()
                .push((name[partition.len() + 1..].to_owned(), source));
        }
        let inputs = input_files(job);
        if let Some(read) = by_partition.keys().find(|partition| holds_any(&self.0.join(partition), &inputs))
        {
            return Err(io::Error::other(format!(
                "the job reads the partition `{read}`, so it cannot replace it"
            )));
        }
        fs::create_dir_all(&self.0)?;
        for (partition, files) in by_partition {
            self.replace(&self.0.join(partition), |new| copy_files(&files, new))?;
        }
        fs::write(self.0.join("_SUCCESS"), "")
    }

    /// Fills a hidden folder beside the output and then renames that, so that `place` never exists in part.
    fn replace(&self, place: &Path, fill: impl FnOnce(&Path) -> io::Result<()>) -> io::Result<()> {
        let stage_and_swap = || {
            fs::create_dir_all(place.parent().unwrap_or(place))?;
            let staging = tempfile::Builder::new()
                .prefix(".")
                .permissions(fs::Permissions::from_mode(0o700))
                .tempdir_in(self.0.parent().unwrap_or(&self.0))?;
            let new = staging.path().join("new");
            fs::create_dir(&new)?;
            fill(&new)?;
            if place.exists() {
                let old = place.metadata()?;
                // The old group's permissions must not pass to another group.
                let has_same_group = std::os::unix::fs::chown(&new, None, Some(old.gid())).is_ok();
                let mode = if has_same_group { old.mode() } else { old.mode() & !0o070 };
                fs::set_permissions(&new, fs::Permissions::from_mode(mode))?;
            }
            swap(staging, &new, place)
        };
        stage_and_swap().map_err(with_path(place))
    }
}

/// Adds each file in the folder, with its name after `prefix`.
fn add_files(folder: &Path, prefix: &str, files: &mut Vec<(String, PathBuf)>) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let name = format!("{prefix}{}", entry.file_name().to_string_lossy());
        if entry.path().is_dir() {
            add_files(&entry.path(), &format!("{name}/"), files)?;
        } else {
            files.push((name, entry.path()));
        }
    }
    Ok(())
}

fn copy_files(files: &[(String, PathBuf)], folder: &Path) -> io::Result<()> {
    for (name, source) in files {
        let target = folder.join(name);
        fs::create_dir_all(target.parent().unwrap_or(folder))?;
        if target.exists() {
            return Err(io::Error::other(format!(
                "two tasks wrote `{name}`; put the task's index in the name"
            )));
        }
        fs::copy(source, target)?;
    }
    Ok(())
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
    let table = fs::read(mounts::TABLE).unwrap_or_default();
    Ok(mounts::mount_points(&table).iter().any(|mount_point| mount_point.starts_with(&folder)))
}

/// The files that the job reads, with links resolved.
fn input_files(job: &JobGraph) -> BTreeSet<PathBuf> {
    let files = job.vertices.iter().flat_map(|vertex| match &vertex.stage.description.origin {
        Origin::Files(files) => input::list(&files.path).unwrap_or_default(),
        _ => BTreeSet::new(),
    });
    files.filter_map(|file| file.canonicalize().ok()).collect()
}

fn holds_any(folder: &Path, files: &BTreeSet<PathBuf>) -> bool {
    let Ok(folder) = folder.canonicalize() else { return false };
    files.range(folder.clone()..).next().is_some_and(|file| file.starts_with(&folder))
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
