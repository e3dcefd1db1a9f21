//! The output of finished tasks, kept for `run --resume`.
//!
//! A job's folder holds the empty file `format-2`, and a zstd file for each task, or for each piece of a divided batch:
//! its stdout in chunks, each after its length as a little-endian 32-bit number, then a length of 0, then a tar archive
//! of the files that it left. A [`Trailer`] may follow as JSON, after a block of zeros. Notes in JSON say how the job's
//! items were grouped.
//!
//! Format 1 has the file `format-1`, no trailers and no notes, and names a task's file after its whole stage.

use std::io::{self, Read, Write};
use std::path::Path;

use launcher_model::{Checkpoints, Compression, Location, Problem, RangeRead};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::archive::{self, PackedFile};
use crate::compression::{compressed, decompressed};
use crate::{NewFile, Stores, at, unless_missing};

const MARKER: &str = "format-2";
const FORMAT_1_MARKER: &str = "format-1";
/// A tar reader stops at this block, which an archive of no files would lack.
const END_OF_ARCHIVE: [u8; 512] = [0; 512];

/// Readies the folder of a job that has not run any task yet.
pub fn begin(stores: &Stores, checkpoints: &Checkpoints) -> Result<(), Problem> {
    let folder = &checkpoints.folder;
    let store = stores.of(folder);
    match &checkpoints.resumed {
        Some(_) if checkpoints.may_be_first => {}
        Some(earlier) => check_resumable(stores, earlier)?,
        None => remove(stores, folder).map_err(|error| unusable(folder, &error))?,
    }
    // Checkpoints hold copies of every output, so they are as private as the most private one can be.
    let made = store.make_private_folder(folder);
    made.and_then(|()| store.write(&folder.join(MARKER), &[])).map_err(|error| unusable(folder, &error))
}

pub fn check_resumable(stores: &Stores, folder: &Location) -> Result<(), Problem> {
    for marker in [MARKER, FORMAT_1_MARKER] {
        if stores.of(folder).exists(&folder.join(marker)).map_err(|error| unusable(folder, &error))? {
            return Ok(());
        }
    }
    Err(Problem::new(format!("there is nothing to resume in {}", folder)).hint(
        "give the id and `checkpoint.dir` of the job that made the checkpoints; for a command that serves a first try too, write `--id ID --resume ID`",
    ))
}

pub fn has_format_1(stores: &Stores, folder: &Location) -> io::Result<bool> {
    stores.of(folder).exists(&folder.join(FORMAT_1_MARKER))
}

pub fn unusable(folder: &Location, error: &io::Error) -> Problem {
    Problem::new(format!("cannot keep checkpoints in {}: {error}", folder)).hint("check `checkpoint.dir`")
}

pub fn remove(stores: &Stores, folder: &Location) -> io::Result<()> {
    unless_missing(stores.of(folder).remove_folder(folder)).map(drop)
}

pub fn write_note(stores: &Stores, folder: &Location, name: &str, note: &impl Serialize) -> io::Result<()> {
    let file = folder.join(name);
    stores.of(folder).replace(&file, &serde_json::to_vec(note)?).map_err(at(&file))
}

/// A note only saves work, so one that is damaged counts as absent.
pub fn read_note<T: DeserializeOwned>(
    stores: &Stores,
    folder: &Location,
    name: &str,
) -> io::Result<Option<T>> {
    let file = folder.join(name);
    let json = unless_missing(stores.of(folder).read(&file)).map_err(at(&file))?;
    Ok(json.and_then(|json| serde_json::from_slice(&json).ok()))
}

/// What a checkpoint holds beside the task's output.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Trailer {
    /// What the task read of files that can change. Each `file` is a place among the task's own splits.
    pub reads: Vec<RangeRead>,
    pub counters: Vec<i64>,
}

/// Where one task's output is kept.
pub struct Checkpoint {
    stores: Stores,
    file: Location,
    /// Whether it is in this job's folder. Another job's is only read.
    is_own: bool,
}

/// A checkpoint in the making, which counts only once it is finished.
pub struct Recording {
    stores: Stores,
    output: Box<dyn NewFile>,
    draft: Option<Draft>,
    file: Location,
}

/// The temporary file of a recording on a file system. It is removed on drop, unless it has been renamed.
struct Draft {
    stores: Stores,
    file: Location,
}

impl Drop for Draft {
    fn drop(&mut self) {
        _ = self.stores.of(&self.file).remove_file(&self.file);
    }
}

impl Checkpoint {
    /// A checkpoint in the job's own folder.
    pub fn own(stores: &Stores, folder: &Location, name: &str) -> Self {
        Self { stores: stores.clone(), file: folder.join(&format!("{name}.zst")), is_own: true }
    }

    /// A checkpoint in the folder of another job.
    pub fn foreign(stores: &Stores, folder: &Location, name: &str) -> Self {
        Self { is_own: false, ..Self::own(stores, folder, name) }
    }

    pub fn exists(&self) -> io::Result<bool> {
        self.stores.of(&self.file).exists(&self.file).map_err(at(&self.file))
    }

    pub fn record(&self) -> io::Result<Recording> {
        let store = self.stores.of(&self.file);
        let file = self.file.clone();
        // A store that cannot rename shows no unfinished file, so it needs no draft.
        let draft = if store.renamer().is_some() { Some(self.new_draft()) } else { None };
        let output = store.create(draft.as_ref().map_or(&file, |draft| &draft.file)).map_err(at(&file))?;
        Ok(Recording {
            stores: self.stores.clone(),
            output: compressed(output, Some(Compression::Zstd))?,
            draft,
            file,
        })
    }

    fn new_draft(&self) -> Draft {
        let stem = self.file.name().trim_end_matches(".zst");
        let file = self.file.parent().join(&format!("{stem}.{:x}", fastrand::u64(..)));
        Draft { stores: self.stores.clone(), file }
    }

    /// Restores the task's stdout and files.
    /// A checkpoint of this job that cannot be read is removed, so that the next attempt runs the command.
    pub fn restore(&self, stdout: &mut dyn Write, files: &Path) -> io::Result<Trailer> {
        let store = self.stores.of(&self.file);
        let (stored, _) = store.open(&self.file, 0)?;
        let mut input =
            WatchedReader { input: decompressed(stored, launcher_formats::Codec::Zstd)?, has_failed: false };
        let restored = unpack(&mut input, stdout, files);
        if input.has_failed && self.is_own {
            _ = store.remove_file(&self.file);
        }
        restored.map_err(at(&self.file))
    }
}

fn unpack(input: &mut impl Read, stdout: &mut dyn Write, files: &Path) -> io::Result<Trailer> {
    loop {
        let mut len = [0; 4];
        input.read_exact(&mut len)?;
        if io::copy(&mut input.by_ref().take(u32::from_le_bytes(len).into()), stdout)? == 0 {
            break;
        }
    }
    archive::unpack(input.by_ref(), files)?;
    // The input is always read to its end, since zstd's checksum is there.
    let mut rest = String::new();
    input.read_to_string(&mut rest)?;
    match rest.trim_start_matches('\0') {
        "" => Ok(Trailer::default()),
        trailer => Ok(serde_json::from_str(trailer)?),
    }
}

/// Notes whether a read has failed, which tells a damaged checkpoint from a failure to write its content.
struct WatchedReader {
    input: Box<dyn Read>,
    has_failed: bool,
}

impl Read for WatchedReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.input.read(buffer);
        self.has_failed |= read.is_err();
        read
    }
}

impl Recording {
    pub fn push(&mut self, stdout: &[u8]) -> io::Result<()> {
        for chunk in stdout.chunks(u32::MAX as usize) {
            self.output.write_all(&(chunk.len() as u32).to_le_bytes()).map_err(at(&self.file))?;
            self.output.write_all(chunk).map_err(at(&self.file))?;
        }
        Ok(())
    }

    pub fn finish(mut self, files: &[PackedFile], trailer: &Trailer) -> io::Result<()> {
        self.write_rest(files, trailer).map_err(at(&self.file))?;
        self.output.finish().map_err(at(&self.file))?;
        if let Some(draft) = &self.draft
            && let Some(store) = self.stores.of(&self.file).renamer()
        {
            store.rename(&draft.file, &self.file).map_err(at(&self.file))?;
        }
        Ok(())
    }

    /// Writes all that follows the task's stdout.
    fn write_rest(&mut self, files: &[PackedFile], trailer: &Trailer) -> io::Result<()> {
        self.output.write_all(&[0; 4])?;
        archive::write(files, &mut self.output)?;
        if *trailer != Trailer::default() {
            self.output.write_all(&END_OF_ARCHIVE)?;
            self.output.write_all(&serde_json::to_vec(trailer)?)?;
        }
        Ok(())
    }
}
