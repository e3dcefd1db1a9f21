//! `$LAUNCHER_OUTPUT`: its numbered folders go to the tasks of a `files` reader, and all else to `write`.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use launcher_model::limits;
use launcher_shuffle::Writer;
use launcher_storage::archive::{self, PackedFile};
use launcher_storage::at;
use tokio_util::sync::CancellationToken;
use walkdir::WalkDir;

use super::Attempt;
use crate::feed::Until;

impl Attempt {
    pub(crate) fn make_output_folder(&self, partitions: Option<u32>) -> io::Result<()> {
        let folder = self.output_folder();
        fs::create_dir_all(&folder)?;
        (0..partitions.unwrap_or(0)).try_for_each(|task| fs::create_dir(folder.join(task.to_string())))
    }

    pub(super) fn left_files(&self) -> io::Result<Vec<PackedFile>> {
        let folder = self.output_folder();
        let mut files = Vec::new();
        let walk = WalkDir::new(&folder).follow_links(true).sort_by_file_name();
        // For the folder at each depth, the permissions that a file in it can have in effect.
        let mut allowed: Vec<u32> = Vec::new();
        for entry in folder.exists().then_some(walk).into_iter().flatten() {
            let entry = entry?;
            let metadata = entry.metadata()?;
            allowed.truncate(entry.depth());
            let (mode, allowed_here) =
                (metadata.permissions().mode(), allowed.last().copied().unwrap_or(0o777));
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

    /// Returns the digest of those that went to the staging folder.
    pub(super) fn store_files(
        &self,
        files: &[PackedFile],
        shuffle: &mut Writer,
        over: &CancellationToken,
    ) -> io::Result<u64> {
        let mut staged: u64 = 0;
        let demand = self.job.demands[self.running.stage];
        let staging = self.staging();
        let is_relayed = self.job.plan.relay_of(self.running.stage).is_some();
        let mut archives: BTreeMap<Option<u32>, Vec<PackedFile>> = BTreeMap::new();
        for file in files {
            match (partition_of(&file.name, demand.partitions), &staging) {
                (Some(_), _) if is_relayed => archives.entry(None).or_default().push(file.clone()),
                (Some((task, name)), _) => archives
                    .entry(Some(task))
                    .or_default()
                    .push(PackedFile { name: name.to_owned(), ..file.clone() }),
                (None, _) if !demand.files => {
                    return Err(misplaced(&file.name, demand.partitions));
                }
                (None, None) => archives.entry(None).or_default().push(file.clone()),
                (None, Some(staging)) => {
                    let input = File::open(&file.source).map_err(at(file.source.display()))?;
                    let (mode, mut content) = (file.mode.unwrap_or(0o666), Stoppable { input, over });
                    staged = staged.wrapping_add(staging.add_file(
                        self.running.attempt,
                        &file.name,
                        mode,
                        &mut content,
                    )?);
                }
            }
        }
        for (partition, entries) in archives {
            archive::write(&entries, Until { output: shuffle.archive(partition), over })?;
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
    let top = parts.next()?.as_os_str().to_str()?;
    let task = top.parse().ok().filter(|task: &u32| Some(*task) < partitions && task.to_string() == top)?;
    Some((task, parts.as_path())).filter(|(_, inside)| !inside.as_os_str().is_empty())
}

fn misplaced(name: &Path, partitions: Option<u32>) -> io::Error {
    let remedy = match partitions {
        Some(tasks) => format!("put it in one of the folders 0 to {} there", tasks - 1),
        None => "give the stage `write`, or a child that takes its `files`".to_owned(),
    };
    io::Error::other(format!("nothing would get $LAUNCHER_OUTPUT/{}; {remedy}", name.display()))
}

struct Stoppable<'a> {
    input: File,
    over: &'a CancellationToken,
}

impl Read for Stoppable<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.over.is_cancelled() { Err(io::ErrorKind::BrokenPipe.into()) } else { self.input.read(buffer) }
    }
}
