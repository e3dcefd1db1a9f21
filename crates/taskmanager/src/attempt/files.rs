//! `$LAUNCHER_OUTPUT`: its numbered folders go to the tasks of a `files` reader, and all else to `write`.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use launcher_model::limits;
use launcher_shuffle::Writer;
use launcher_storage::archive::{self, PackedFile};
use launcher_storage::{at, check_file_name};
use tokio_util::sync::CancellationToken;
use walkdir::WalkDir;

use super::Attempt;
use crate::feed::CancellableWriter;
use crate::partition_folders;

impl Attempt {
    pub(crate) fn make_output_folder(&self, partitions: Option<u32>) -> io::Result<()> {
        let folder = self.output_folder();
        match partitions {
            Some(tasks) => self.task_manager.partition_folders.make(&folder, tasks),
            None => fs::create_dir_all(&folder),
        }
    }

    /// Lists the files that the task has left in `$LAUNCHER_OUTPUT`.
    pub(super) fn output_files(&self) -> io::Result<Vec<PackedFile>> {
        let folder = self.output_folder();
        let mut files = Vec::new();
        if !folder.exists() {
            return Ok(files);
        }
        // For the folder at each depth, this holds the permission bits that can take effect on a file in it.
        let mut allowed = vec![permissions_within(folder.metadata()?.permissions().mode())];
        let walk = |name| WalkDir::new(folder.join(name)).follow_links(true).sort_by_file_name();
        for entry in self.task_manager.partition_folders.used_names(&folder)?.into_iter().flat_map(walk) {
            let entry = entry?;
            let metadata = entry.metadata()?;
            allowed.truncate(entry.depth() + 1);
            let mode = metadata.permissions().mode();
            let allowed_here = allowed.last().copied().unwrap_or(0o777);
            if entry.file_type().is_dir() {
                allowed.push(allowed_here & permissions_within(mode));
                continue;
            }
            let name = entry.path().strip_prefix(&folder).map_err(io::Error::other)?.to_owned();
            if !entry.file_type().is_file() {
                return Err(io::Error::other(format!(
                    "$LAUNCHER_OUTPUT/{} is not a regular file; remove it",
                    name.display()
                )));
            }
            if files.len() == limits::INPUT_FILES {
                return Err(io::Error::other(format!(
                    "it left over {} files; join them, or use more tasks",
                    files.len()
                )));
            }
            let mode = Some((mode & allowed_here) | 0o600);
            files.push(PackedFile {
                name,
                len: Some(metadata.len()),
                source: entry.into_path(),
                mode,
                listed: None,
            });
        }
        Ok(files)
    }

    /// Sends each file to the shuffle or to the staging folder. Returns the digest of the staged ones.
    pub(super) fn store_files(
        &self,
        files: &[PackedFile],
        shuffle: &mut Writer,
        cancel: &CancellationToken,
    ) -> io::Result<u64> {
        let mut staged: u64 = 0;
        let demand = self.assignment.demands[self.running.stage];
        let staging = self.staging();
        let options = self.plan().sink_of(self.running.stage).write_options();
        let is_relayed = self.assignment.plan.relay_of(self.running.stage).is_some();
        let mut archives: BTreeMap<Option<u32>, Vec<PackedFile>> = BTreeMap::new();
        for file in files {
            let reader = partition_of(&file.name, demand.partitions);
            if reader.is_none() {
                check_file_name(&file.name, options)?;
            }
            match (reader, &staging) {
                (Some(_), _) if is_relayed => archives.entry(None).or_default().push(file.clone()),
                (Some((task, name)), _) => {
                    let renamed = PackedFile { name: name.to_owned(), ..file.clone() };
                    archives.entry(Some(task)).or_default().push(renamed);
                }
                (None, _) if !demand.files => {
                    return Err(misplaced(&file.name, demand.partitions));
                }
                (None, None) => archives.entry(None).or_default().push(file.clone()),
                (None, Some(staging)) => {
                    let input = File::open(&file.source).map_err(at(file.source.display()))?;
                    let mode = file.mode.unwrap_or(0o666);
                    let mut content = CancellableReader { input, cancel };
                    let digest =
                        staging.add_file(self.running.attempt, &file.name, mode, options, &mut content)?;
                    staged = staged.wrapping_add(digest);
                }
            }
        }
        for (partition, entries) in archives {
            archive::write(&entries, CancellableWriter { output: shuffle.archive(partition), cancel })?;
        }
        Ok(staged)
    }
}

/// A group or others who cannot enter a folder can do nothing with its files.
fn permissions_within(folder_mode: u32) -> u32 {
    let group = if folder_mode & 0o010 == 0 { 0 } else { 0o070 };
    let others = if folder_mode & 0o001 == 0 { 0 } else { 0o007 };
    0o700 | group | others
}

/// The task whose folder a file is in, and its name there.
fn partition_of(name: &Path, partitions: Option<u32>) -> Option<(u32, &Path)> {
    let mut parts = name.components();
    let task = partition_folders::number_of(parts.next()?.as_os_str().to_str()?, partitions?)?;
    let inside = parts.as_path();
    if inside.as_os_str().is_empty() { None } else { Some((task, inside)) }
}

fn misplaced(name: &Path, partitions: Option<u32>) -> io::Error {
    let remedy = match partitions {
        Some(tasks) => format!("put it in one of the folders 0 to {} there", tasks - 1),
        None => "give the stage `write`, or a child that takes its `files`".to_owned(),
    };
    io::Error::other(format!("nothing would get $LAUNCHER_OUTPUT/{}; {remedy}", name.display()))
}

/// A reader that fails once the attempt is cancelled, so that copying a large file does not hold that up.
struct CancellableReader<'a> {
    input: File,
    cancel: &'a CancellationToken,
}

impl Read for CancellableReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.cancel.is_cancelled() {
            Err(io::ErrorKind::BrokenPipe.into())
        } else {
            self.input.read(buffer)
        }
    }
}
