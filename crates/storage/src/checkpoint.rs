//! The output of finished tasks, kept for `run --resume`.
//!
//! A job's folder holds the empty file `format-1`, and a zstd file for each task: its stdout in chunks, each after
//! its length as a little-endian 32-bit number, then a length of 0, then a tar archive of the files that it left.
//! If the task read files that can change, a JSON array of what it read follows after a block of zeros.

use std::io::{self, Read, Write};
use std::path::Path;

use launcher_model::{
    Checkpoints, Compression, Exchange, Location, Plan, Problem, RangeRead, Source, StageId, Stamp,
};
use xxhash_rust::xxh3::xxh3_128;

use crate::archive::{self, PackedFile};
use crate::compression::{compressed, decompressed};
use crate::{NewFile, Stores, at, unless_missing};

const MARKER: &str = "format-1";
/// A tar reader stops at this block, which an archive of no files would lack.
const END_OF_ARCHIVE: [u8; 512] = [0; 512];

/// Readies the folder of a job that has not run any task yet.
pub fn begin(stores: &Stores, checkpoints: &Checkpoints) -> Result<(), Problem> {
    let folder = &checkpoints.folder;
    let store = stores.of(folder);
    match &checkpoints.resumed {
        Some(earlier) => check_resumable(stores, earlier)?,
        None => remove(stores, folder).map_err(|error| unusable(folder, &error))?,
    }
    // Checkpoints hold copies of every output, so they are as private as the most private one can be.
    let made = store.make_private_folder(folder);
    made.and_then(|()| store.write(&folder.join(MARKER), &[])).map_err(|error| unusable(folder, &error))
}

pub fn check_resumable(stores: &Stores, folder: &Location) -> Result<(), Problem> {
    if stores.of(folder).exists(&folder.join(MARKER)).map_err(|error| unusable(folder, &error))? {
        return Ok(());
    }
    Err(Problem::new(format!("there is nothing to resume in {}", folder)).hint(
        "give the id and `checkpoint.dir` of the job that made the checkpoints; one that finished keeps them only with `checkpoint.keep`",
    ))
}

fn unusable(folder: &Location, error: &io::Error) -> Problem {
    Problem::new(format!("cannot keep checkpoints in {}: {error}", folder)).hint("check `checkpoint.dir`")
}

pub fn remove(stores: &Stores, folder: &Location) -> io::Result<()> {
    unless_missing(stores.of(folder).remove_folder(folder)).map(drop)
}

/// Adds to each stage's fingerprint what is known only once the input is listed, and its parents' fingerprints.
pub fn complete_fingerprints(plan: &mut Plan) -> io::Result<()> {
    for id in plan.order().unwrap_or_default() {
        if let Source::Files(source) = &mut plan.stages[id].source {
            for file in &mut source.files {
                if let Some(Stamp { inode, modified_ns, changed_ns, edges }) = file.stamp {
                    file.version = Some(format!("{inode} {modified_ns} {changed_ns} {}", edges.unwrap_or(0)));
                }
            }
        }
        let stage = &plan.stages[id];
        let parent = |&parent: &StageId| &plan.stages[parent].fingerprint;
        let mut after: Vec<_> = stage.after.iter().map(parent).collect();
        after.sort();
        let inputs: Vec<_> =
            stage.inputs.iter().map(|input| (parent(&input.parent), input.exchange)).collect();
        let read = stage.source.files().map(|source| {
            let files: Vec<_> =
                source.files.iter().map(|file| (&file.path, file.len, &file.version)).collect();
            (files, &source.splits, source.reading)
        });
        // The JSON of these tuples decides the names of stored checkpoints, so their shape must not change.
        let facts = (&stage.fingerprint, stage.tasks, plan.demand_on(id), after, inputs, read);
        let mut facts = serde_json::to_vec(&facts)?;
        // Tasks whose records were dealt out by another rule would overlap with those that run now.
        if stage.inputs.iter().any(|input| input.exchange == Exchange::Rebalance) {
            facts.extend_from_slice(b"dealt in turn across all parents");
        }
        // The same holds for tasks whose files were cut, decoded or named by other rules.
        if let Some(source) = stage.source.files() {
            facts.extend(serde_json::to_vec(&("records by their format", &source.root))?);
        }
        plan.stages[id].fingerprint = Some(format!("{:032x}", xxh3_128(&facts)));
    }
    Ok(())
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
    /// `inputs` are digests of the parents' outputs, which can differ between runs of the same stage.
    pub fn new(
        stores: &Stores,
        folder: &Location,
        fingerprint: &str,
        task: u32,
        inputs: impl Iterator<Item = u64>,
    ) -> Self {
        let inputs: Vec<_> = inputs.flat_map(u64::to_le_bytes).collect();
        let key = xxh3_128(&[fingerprint.as_bytes(), &inputs].concat());
        Self { stores: stores.clone(), file: folder.join(&format!("{key:032x}-{task}.zst")), is_own: true }
    }

    /// The same task's checkpoint in the folder of another job.
    pub fn in_folder(&self, folder: &Location) -> Self {
        Self { stores: self.stores.clone(), file: folder.join(self.file.name()), is_own: false }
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

    /// Restores the task's stdout and files, and returns what the task read.
    /// A checkpoint of this job that cannot be read is removed, so that the next attempt runs the command.
    pub fn restore(&self, stdout: &mut dyn Write, files: &Path) -> io::Result<Vec<RangeRead>> {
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

fn unpack(input: &mut impl Read, stdout: &mut dyn Write, files: &Path) -> io::Result<Vec<RangeRead>> {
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
        "" => Ok(Vec::new()),
        reads => Ok(serde_json::from_str(reads)?),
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

    pub fn finish(mut self, files: &[PackedFile], reads: &[RangeRead]) -> io::Result<()> {
        self.write_trailer(files, reads).map_err(at(&self.file))?;
        self.output.finish().map_err(at(&self.file))?;
        if let Some(draft) = &self.draft
            && let Some(store) = self.stores.of(&self.file).renamer()
        {
            store.rename(&draft.file, &self.file).map_err(at(&self.file))?;
        }
        Ok(())
    }

    /// Writes all that follows the task's stdout.
    fn write_trailer(&mut self, files: &[PackedFile], reads: &[RangeRead]) -> io::Result<()> {
        self.output.write_all(&[0; 4])?;
        archive::write(files, &mut self.output)?;
        if !reads.is_empty() {
            self.output.write_all(&END_OF_ARCHIVE)?;
            self.output.write_all(&serde_json::to_vec(reads)?)?;
        }
        Ok(())
    }
}
