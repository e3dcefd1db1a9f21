//! The archive in which a job's plan, its `files`, its program and its shipped input travel.

use std::fs::File;
use std::io::{self, BufReader, Read, Write};
use std::path::{Path, PathBuf};

use launcher_model::DraftPlan;
use xxhash_rust::xxh3::Xxh3;

use crate::archive::{self, PackedFile, append_all, header};

/// A bundle has this name wherever it is kept.
pub const FILE_NAME: &str = "bundle.tar.zst";
const PLAN: &str = "plan.json";

/// Returns where the job's `files` are in an unpacked bundle.
pub fn files_folder(unpacked: &Path) -> PathBuf {
    unpacked.join("files")
}

pub fn shipped_input(unpacked: &Path, number: u32) -> PathBuf {
    unpacked.join("input").join(number.to_string())
}

/// Returns where a program or a jar is. An absolute name is returned as it is.
pub fn executable(unpacked: &Path, file_name: &str) -> PathBuf {
    unpacked.join("program").join(file_name)
}

/// Returns where the values are that a program computed on the client.
pub fn values_folder(unpacked: &Path) -> PathBuf {
    unpacked.join("values")
}

pub fn value(unpacked: &Path, id: u32) -> PathBuf {
    values_folder(unpacked).join(id.to_string())
}

/// The same plan and content give the same bytes.
pub fn write(plan: &DraftPlan, files: &[PackedFile], output: impl Write) -> io::Result<()> {
    let mut encoder = zstd::Encoder::new(output, 1)?;
    encoder.include_checksum(true)?;
    let mut archive = tar::Builder::new(encoder);
    let plan = serde_json::to_vec(plan)?;
    archive.append_data(&mut header(tar::EntryType::Regular, plan.len() as u64, 0o444), PLAN, &plan[..])?;
    // The files have no mode and so are read-only, because the tasks of a TaskManager share one copy.
    append_all(&mut archive, files)?;
    archive.into_inner()?.finish()?.flush()
}

pub fn digest(file: &Path) -> io::Result<String> {
    let mut file = File::open(file)?;
    let mut hasher = Xxh3::new();
    let mut buffer = vec![0; 1 << 16];
    loop {
        match file.read(&mut buffer)? {
            0 => return Ok(format!("{:032x}", hasher.digest128())),
            read => hasher.update(&buffer[..read]),
        }
    }
}

pub fn read_plan(bundle: &Path) -> io::Result<DraftPlan> {
    let mut archive = tar::Archive::new(open(bundle)?);
    let first = archive.entries()?.next().ok_or_else(|| io::Error::other("the bundle is empty"))??;
    Ok(serde_json::from_reader(BufReader::new(first))?)
}

pub fn unpack(bundle: &Path, folder: &Path) -> io::Result<()> {
    archive::unpack(open(bundle)?, folder)
}

fn open(bundle: &Path) -> io::Result<impl Read> {
    zstd::Decoder::new(File::open(bundle)?)
}
