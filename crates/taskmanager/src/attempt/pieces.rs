//! Running a part of a batch as if it were a task, and keeping its output until the parts are joined.

use std::ffi::OsString;
use std::fs::{self, Permissions};
use std::io::{self, BufRead, Write};
use std::ops::Range;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use launcher_model::{Outcome, Usage};
use launcher_runtime::blocking::block_in_place;
use launcher_shuffle::{Layout, read_segments};
use launcher_storage::remove_tree;
use tokio::time::Instant;

use super::output::Produced;
use super::{Attempt, Output, STARTING, STORING};

pub struct GoodPiece(Produced);

impl GoodPiece {
    /// `is_binary` says whether the pieces so far have had a NUL. A line end between them would then damage the output.
    pub fn append_to(self, output: &mut Output, is_binary: &mut bool) -> io::Result<()> {
        let Produced { written, counters, .. } = self.0;
        let mut stdout = read_segments(
            written
                .index
                .segments(Layout::BYTES..Layout::BYTES + 1)
                .into_iter()
                .map(|(_, segment)| segment)
                .collect(),
        );
        if !stdout.fill_buf()?.is_empty() && !*is_binary {
            output.end_line()?;
        }
        while let chunk @ [_, ..] = stdout.fill_buf()? {
            *is_binary |= chunk.contains(&0);
            output.write_all(chunk)?;
            let len = chunk.len();
            stdout.consume(len);
        }
        output.counters.resize(output.counters.len().max(counters.len()), 0);
        for (sum, added) in output.counters.iter_mut().zip(counters) {
            *sum = sum.wrapping_add(added);
        }
        Ok(())
    }
}

impl Attempt {
    /// If the piece succeeds, the files that it left are in this attempt's output folder.
    pub(super) async fn run_piece(&self, items: Range<usize>) -> Result<GoodPiece, Outcome> {
        let piece = self.piece_of(items.clone());
        fs::create_dir_all(piece.folder()).map_err(self.failed(STARTING))?;
        let produced = Box::pin(piece.produce_piece()).await;
        let kept = match &produced {
            Ok(_) => block_in_place(|| self.take_files(&piece, items.start)),
            Err(_) => Ok(()),
        };
        block_in_place(|| remove_tree(&piece.folder())).and(kept).map_err(self.failed(STORING))?;

        let of_piece = piece.meter.lock().usage;
        let counted = if produced.is_ok() {
            self.reads.extend(piece.reads.reads());
            // The output is counted as the pieces are joined.
            Usage { records_out: 0, bytes_out: 0, ..of_piece }
        } else {
            Usage { peak_memory: of_piece.peak_memory, cpu_micros: of_piece.cpu_micros, ..Usage::default() }
        };
        let usage = &mut self.meter.lock().usage;
        *usage = *usage + counted;
        produced.map(GoodPiece)
    }

    fn piece_of(&self, items: Range<usize>) -> Self {
        Self {
            running: self.running,
            terms: self.terms.clone(),
            runner_arguments: self.runner_arguments.clone(),
            task_manager: self.task_manager.clone(),
            assignment: self.assignment.clone(),
            locations: self.locations.clone(),
            killed: self.killed.clone(),
            task_splits: self.task_splits.clone(),
            list: self.list.clone(),
            piece: Some(items),
            meter: Default::default(),
            since: Instant::now(),
            first_process: OnceLock::new(),
            has_folders: false,
            reads: Default::default(),
        }
    }

    async fn produce_piece(&self) -> Result<Produced, Outcome> {
        let checkpoint = self.checkpoint();
        if let Some(own) = &checkpoint
            && let Some(produced) = self.restore_if_saved(own).await?
        {
            return Ok(produced);
        }
        self.run_once(checkpoint.as_ref()).await
    }

    fn take_files(&self, piece: &Self, first_item: usize) -> io::Result<()> {
        for file in piece.output_files()? {
            let mut target = self.output_folder().join(&file.name);
            // A command that names its file after its task gives that name to each piece.
            while target.exists() {
                target = numbered(&target, first_item);
            }
            fs::create_dir_all(target.parent().unwrap_or(&target))?;
            fs::copy(&file.source, &target)?;
            fs::set_permissions(&target, Permissions::from_mode(file.mode.unwrap_or(0o600)))?;
        }
        Ok(())
    }
}

/// Puts the number before the name's extensions, as in `part-3_17.csv.gz`.
fn numbered(file: &Path, number: usize) -> PathBuf {
    let name = file.file_name().unwrap_or_default().as_bytes();
    let stem_len = name.iter().skip(1).position(|&byte| byte == b'.').map_or(name.len(), |dot| dot + 1);
    let (stem, extensions) = name.split_at(stem_len);
    file.with_file_name(OsString::from_vec([stem, format!("_{number}").as_bytes(), extensions].concat()))
}
