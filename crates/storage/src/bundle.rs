//! The archive in which a job's plan, its `files` and its shipped input travel.

use std::fs::File;
use std::io::{self, BufReader, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use launcher_model::Plan;
use xxhash_rust::xxh3::Xxh3;

const PLAN: &str = "plan.json";

/// Where the job's `files` are in an unpacked bundle.
pub fn files_folder(unpacked: &Path) -> PathBuf {
    unpacked.join("files")
}

pub fn shipped_input(unpacked: &Path, number: u32) -> PathBuf {
    unpacked.join("input").join(number.to_string())
}

pub struct Entry {
    pub source: PathBuf,
    pub name: PathBuf,
    /// `None` for a folder.
    pub len: Option<u64>,
}

/// The same plan and content give the same bytes: no times or owners are stored.
pub fn write(plan: &Plan, entries: &[Entry], output: impl Write) -> io::Result<()> {
    let mut encoder = zstd::Encoder::new(output, 1)?;
    encoder.include_checksum(true)?;
    let mut archive = tar::Builder::new(encoder);
    let plan = serde_json::to_vec(plan)?;
    archive.append_data(&mut header(tar::EntryType::Regular, plan.len() as u64, 0o444), PLAN, &plan[..])?;
    for entry in entries {
        append(&mut archive, entry)
            .map_err(|error| io::Error::new(error.kind(), format!("{}: {error}", entry.source.display())))?;
    }
    archive.into_inner()?.finish()?.flush()
}

fn append(archive: &mut tar::Builder<impl Write>, entry: &Entry) -> io::Result<()> {
    let Some(len) = entry.len else {
        return archive.append_data(
            &mut header(tar::EntryType::Directory, 0, 0o755),
            &entry.name,
            io::empty(),
        );
    };
    let file = File::open(&entry.source)?;
    // Read-only, because the tasks of a TaskManager share one copy.
    let mode = if file.metadata()?.permissions().mode() & 0o100 == 0 { 0o444 } else { 0o555 };
    let mut content = file.take(len);
    archive.append_data(&mut header(tar::EntryType::Regular, len, mode), &entry.name, &mut content)?;
    if content.limit() == 0 { Ok(()) } else { Err(io::Error::other("the file shrank while it was read")) }
}

fn header(kind: tar::EntryType, len: u64, mode: u32) -> tar::Header {
    let mut header = tar::Header::new_gnu();
    header.set_entry_type(kind);
    header.set_size(len);
    header.set_mode(mode);
    header
}

pub fn digest(bundle: &Path) -> io::Result<String> {
    let (mut file, mut hasher, mut buffer) = (File::open(bundle)?, Xxh3::new(), vec![0; 1 << 16]);
    loop {
        match file.read(&mut buffer)? {
            0 => return Ok(format!("{:032x}", hasher.digest128())),
            read => hasher.update(&buffer[..read]),
        }
    }
}

pub fn read_plan(bundle: &Path) -> io::Result<Plan> {
    let mut archive = open(bundle)?;
    let first = archive.entries()?.next().ok_or_else(|| io::Error::other("the bundle is empty"))??;
    Ok(serde_json::from_reader(BufReader::new(first))?)
}

pub fn unpack(bundle: &Path, folder: &Path) -> io::Result<()> {
    let mut archive = open(bundle)?;
    archive.set_preserve_mtime(false);
    archive.unpack(folder)
}

fn open(bundle: &Path) -> io::Result<tar::Archive<impl Read>> {
    Ok(tar::Archive::new(zstd::Decoder::new(File::open(bundle)?)?))
}
