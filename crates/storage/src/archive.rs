//! Trees of files as tar streams. No times or owners are stored, so the same content gives the same bytes.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

use crate::at;

#[derive(Clone)]
pub struct Entry {
    pub source: PathBuf,
    pub name: PathBuf,
    /// `None` for a folder.
    pub len: Option<u64>,
}

/// No entries give no bytes.
pub fn write(entries: &[Entry], output: impl Write) -> io::Result<()> {
    if entries.is_empty() {
        return Ok(());
    }
    let mut archive = tar::Builder::new(output);
    append_all(&mut archive, entries, 0o644)?;
    archive.finish()
}

/// A file gets `mode`, and stays executable if it is.
pub(crate) fn append_all(
    archive: &mut tar::Builder<impl Write>,
    entries: &[Entry],
    mode: u32,
) -> io::Result<()> {
    entries.iter().try_for_each(|entry| append(archive, entry, mode).map_err(at(entry.source.display())))
}

fn append(archive: &mut tar::Builder<impl Write>, entry: &Entry, mode: u32) -> io::Result<()> {
    let Some(len) = entry.len else {
        return archive.append_data(
            &mut header(tar::EntryType::Directory, 0, 0o755),
            &entry.name,
            io::empty(),
        );
    };
    let file = File::open(&entry.source)?;
    let mode = if file.metadata()?.permissions().mode() & 0o100 == 0 { mode } else { mode | 0o111 };
    let mut content = file.take(len);
    archive.append_data(&mut header(tar::EntryType::Regular, len, mode), &entry.name, &mut content)?;
    if content.limit() == 0 { Ok(()) } else { Err(io::Error::other("the file shrank while it was read")) }
}

pub(crate) fn header(kind: tar::EntryType, len: u64, mode: u32) -> tar::Header {
    let mut header = tar::Header::new_gnu();
    header.set_entry_type(kind);
    header.set_size(len);
    header.set_mode(mode);
    header
}

/// Makes the folder, even for no bytes.
pub fn unpack(input: impl Read, folder: &Path) -> io::Result<()> {
    let mut archive = tar::Archive::new(input);
    archive.set_preserve_mtime(false);
    // The library's own message leaves out the cause, such as a full disk.
    archive.unpack(folder).map_err(|error| {
        let chain = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
        let cause = chain.last().map(ToString::to_string).unwrap_or_default();
        at(folder.display())(io::Error::new(error.kind(), cause))
    })
}

/// Each name is relative and has no `..`, whoever made the archive.
pub fn for_each_file(
    input: impl Read,
    mut each: impl FnMut(&Path, &mut dyn Read) -> io::Result<()>,
) -> io::Result<()> {
    for entry in tar::Archive::new(input).entries()? {
        let mut entry = entry?;
        let name = entry.path()?.into_owned();
        if !name.components().all(|part| matches!(part, Component::Normal(_))) {
            return Err(io::Error::other(format!("{} leads out of its folder", name.display())));
        }
        if entry.header().entry_type().is_file() {
            each(&name, &mut entry)?;
        }
    }
    Ok(())
}
