//! Trees of files as tar streams. No times or owners are stored, so the same content gives the same bytes.

use std::io::{self, BufReader, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

use launcher_model::{InputFile, Location};

use crate::store::describe_on_disk;
use crate::versions::check_still_there;
use crate::{OnDisk, ReadLog, at};

/// A file or a folder to put in an archive.
#[derive(Clone, Default)]
pub struct PackedFile {
    pub source: PathBuf,
    pub name: PathBuf,
    /// A folder has no length.
    pub len: Option<u64>,
    /// Without one, a file is read-only for everyone, and executable if its source is.
    pub mode: Option<u32>,
    /// The version that must be stored, if splits depend on it. Otherwise the file is taken as it is found.
    pub listed: Option<InputFile>,
}

/// Writes the files as a tar archive. If there are none, it writes no bytes at all.
pub fn write(files: &[PackedFile], output: impl Write) -> io::Result<()> {
    if files.is_empty() {
        return Ok(());
    }
    let mut archive = tar::Builder::new(output);
    append_all(&mut archive, files)?;
    archive.finish()
}

pub(crate) fn append_all(archive: &mut tar::Builder<impl Write>, files: &[PackedFile]) -> io::Result<()> {
    files.iter().try_for_each(|file| append(archive, file).map_err(at(file.source.display())))
}

fn append(archive: &mut tar::Builder<impl Write>, file: &PackedFile) -> io::Result<()> {
    if file.len.is_none() {
        return archive.append_data(
            &mut header(tar::EntryType::Directory, 0, 0o755),
            &file.name,
            io::empty(),
        );
    }
    let listed = match &file.listed {
        Some(listed) => listed.clone(),
        None => describe_on_disk(&file.source)?,
    };
    let mode = match file.mode {
        Some(mode) => mode,
        None if file.source.metadata()?.permissions().mode() & 0o100 == 0 => 0o444,
        None => 0o555,
    };
    let log = ReadLog::default();
    let source = Location::Disk(file.source.clone());
    let content = BufReader::with_capacity(
        listed.len.min(1 << 16) as usize,
        log.open(&OnDisk, &source, &listed, 0, 0..listed.len)?,
    );
    archive.append_data(&mut header(tar::EntryType::Regular, listed.len, mode), &file.name, content)?;
    for read in log.reads().iter().filter(|read| read.saw_change) {
        check_still_there(&OnDisk, &source, &listed, read)?;
    }
    Ok(())
}

pub(crate) fn header(kind: tar::EntryType, len: u64, mode: u32) -> tar::Header {
    let mut header = tar::Header::new_gnu();
    header.set_entry_type(kind);
    header.set_size(len);
    header.set_mode(mode);
    header
}

/// Unpacks an archive into the folder, which is made even if the input is empty.
pub fn unpack(input: impl Read, folder: &Path) -> io::Result<()> {
    let mut archive = tar::Archive::new(input);
    archive.set_preserve_mtime(false);
    archive.unpack(folder).map_err(with_cause(folder))
}

/// Unpacks one task's files into a folder that may hold those of other tasks. Returns their size.
pub fn unpack_beside(input: impl Read, folder: &Path) -> io::Result<u64> {
    std::fs::create_dir_all(folder).map_err(at(folder.display()))?;
    let mut bytes = 0;
    for entry in tar::Archive::new(input).entries()? {
        let mut entry = entry?;
        let name = entry.path()?.into_owned();
        if folder.join(&name).exists() {
            return Err(io::Error::other(format!(
                "two tasks left `{}`; put $LAUNCHER_TASK in the name",
                name.display()
            )));
        }
        entry.set_preserve_mtime(false);
        entry.unpack_in(folder).map_err(with_cause(folder))?;
        bytes += entry.size();
    }
    Ok(bytes)
}

/// The library's own message leaves out the cause, such as a full disk.
fn with_cause(folder: &Path) -> impl Fn(io::Error) -> io::Error {
    move |error| {
        let chain = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
        let cause = chain.last().map(ToString::to_string).unwrap_or_default();
        at(folder.display())(io::Error::new(error.kind(), cause))
    }
}

/// `each` gets a file's name, mode and content. The name is relative and has no `..`, whoever made the archive.
pub fn for_each_file(
    input: impl Read,
    mut each: impl FnMut(&Path, u32, &mut dyn Read) -> io::Result<()>,
) -> io::Result<()> {
    for entry in tar::Archive::new(input).entries()? {
        let mut entry = entry?;
        let name = entry.path()?.into_owned();
        if !name.components().all(|part| matches!(part, Component::Normal(_))) {
            return Err(io::Error::other(format!("{} leads out of its folder", name.display())));
        }
        if entry.header().entry_type().is_file() {
            each(&name, entry.header().mode()?, &mut entry)?;
        }
    }
    Ok(())
}
