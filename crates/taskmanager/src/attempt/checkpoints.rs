//! Naming an attempt's checkpoint, and taking its output from there in place of running it.

use std::io;

use launcher_model::{Checkpoints, Exchange, Fingerprint, Location, Outcome, RangeRead};
use launcher_rpc::proto::report;
use launcher_runtime::blocking::block_in_place;
use launcher_shuffle::Bounds;
use launcher_storage::checkpoint::{self, Checkpoint, Trailer};
use xxhash_rust::xxh3::{Xxh3, xxh3_128};

use super::output::Produced;
use super::{Attempt, Output};
use crate::feed::CancellableWriter;

const LOOKING: &str = "could not look for its checkpoint";

impl Attempt {
    /// Returns `None` if no checkpoint may stand for the attempt.
    fn checkpointing(&self) -> Option<(&Checkpoints, &Fingerprint)> {
        if self.stage().command.is_none() || self.terms.follows_skips {
            return None;
        }
        self.assignment.spec.settings.checkpoints.as_ref().zip(self.stage().fingerprint.as_ref())
    }

    /// Tells the attempt's items from all others of the stage, whatever their content and their task's number.
    pub(super) fn identity(&self) -> u64 {
        if self.assignment.spec.settings.checkpoints.is_none() {
            return 0;
        }
        let mut hasher = Xxh3::new();
        if let Some(source) = self.stage().source.files() {
            for split in self.splits() {
                hasher.update(format!("{}\0{}\0", source.files[split.file].path, split.start).as_bytes());
            }
        }
        if let Some(list) = self.list.get() {
            for (index, item) in self.listed_items() {
                hasher.update(format!("{} {} ", list.repeat_number(index), item.len()).as_bytes());
                hasher.update(item);
            }
        }
        if self.item_count() > 0 {
            return hasher.digest();
        }
        match self.stage().inputs.iter().position(|input| input.exchange == Exchange::Forward) {
            Some(input) => self.locations[input].identity,
            None => self.running.task.into(),
        }
    }

    /// A digest of the attempt's own command and input.
    fn checkpoint_name(&self, fingerprint: &Fingerprint) -> String {
        let stage = self.stage();
        let mut versions = Vec::new();
        if let Some(source) = stage.source.files() {
            for split in self.splits() {
                let file = &source.files[split.file];
                versions.push((split.end, file.len, &file.version));
            }
        }
        let inputs =
            stage.inputs.iter().zip(&self.locations).filter(|(input, _)| input.exchange != Exchange::Items);
        let of_parents: Vec<_> = inputs.map(|(_, locations)| locations.digest).collect();
        let number = if fingerprint.reads_task_number { Some(self.running.task) } else { None };
        let count = if fingerprint.reads_task_count { Some(self.terms.tasks) } else { None };
        // This JSON decides the names of stored checkpoints, so its shape must not change.
        let mut facts =
            serde_json::json!([fingerprint.definition, self.identity(), versions, of_parents, number, count]);
        // Tasks that share buckets get other keys than as many with a `parallelism` of their own.
        if stage.auto.is_some() && self.terms.tasks > 1 {
            facts = serde_json::json!([facts, stage.buckets]);
        }
        if fingerprint.is_listing {
            facts = serde_json::json!([facts, self.assignment.order.run]);
        }
        format!("{:032x}", xxh3_128(facts.to_string().as_bytes()))
    }

    fn format_1_name(&self, fingerprint: &Fingerprint) -> Option<String> {
        let mut facts = fingerprint.format_1.clone()?.into_bytes();
        facts.extend(self.locations.iter().flat_map(|locations| locations.digest.to_le_bytes()));
        Some(format!("{:032x}-{}", xxh3_128(&facts), self.running.task))
    }

    pub(super) fn checkpoint(&self) -> Option<Checkpoint> {
        let (checkpoints, fingerprint) = self.checkpointing()?;
        Some(Checkpoint::own(&self.host().stores, &checkpoints.folder, &self.checkpoint_name(fingerprint)))
    }

    /// Takes the job's own checkpoint, or else that of the job which it resumes.
    pub(super) async fn restore_if_saved(&self, own: &Checkpoint) -> Result<Option<Produced>, Outcome> {
        let exists =
            |checkpoint: &Checkpoint| block_in_place(|| checkpoint.exists()).map_err(self.failed(LOOKING));
        if exists(own)? {
            return self.restore(own, None).await.map(Some);
        }
        for earlier in self.earlier_checkpoints() {
            if exists(&earlier)? {
                return self.restore(&earlier, Some(own)).await.map(Some);
            }
        }
        Ok(None)
    }

    fn earlier_checkpoints(&self) -> Vec<Checkpoint> {
        let Some((checkpoints, fingerprint)) = self.checkpointing() else { return Vec::new() };
        // These are never removed, so one that is damaged must not be tried a second time.
        let Some(resumed) = checkpoints.resumed.as_ref().filter(|_| self.running.number == 0) else {
            return Vec::new();
        };
        let mut names = Vec::from_iter(self.format_1_name(fingerprint));
        if *resumed != checkpoints.folder {
            names.insert(0, self.checkpoint_name(fingerprint));
        }
        names.iter().map(|name| Checkpoint::foreign(&self.host().stores, resumed, name)).collect()
    }

    /// Restores `checkpoint`, and also stores it as `copy`, so that this job can be resumed in its turn.
    async fn restore(&self, checkpoint: &Checkpoint, copy: Option<&Checkpoint>) -> Result<Produced, Outcome> {
        let restore = || {
            let recording = copy.map(Checkpoint::record).transpose()?;
            let mut stdout = CancellableWriter {
                output: Output::new(self, Bounds::default(), recording),
                cancel: &self.killed,
            };
            let Trailer { reads, counters } = checkpoint.restore(&mut stdout, &self.output_folder())?;
            let in_stage =
                |read: RangeRead| Some(RangeRead { file: self.splits().get(read.file)?.file, ..read });
            self.reads.extend(reads.into_iter().filter_map(in_stage).collect());
            stdout.output.counters = counters;
            stdout.output.finish(self, &self.killed)
        };
        let written = block_in_place(restore).map_err(self.failed("could not restore its checkpoint"))?;
        if self.piece.is_none() {
            self.task_manager.report(report::Kind::Restored(self.running.into())).await;
        }
        Ok(written)
    }

    /// A file may have another place in its stage in a later run, but it keeps that among the task's splits.
    pub(super) fn trailer(&self, reads: Vec<RangeRead>, counters: Vec<i64>) -> Trailer {
        let in_task = |read: RangeRead| {
            Some(RangeRead {
                file: self.splits().binary_search_by_key(&read.file, |split| split.file).ok()?,
                ..read
            })
        };
        Trailer { reads: reads.into_iter().filter_map(in_task).collect(), counters }
    }

    /// The note on how the batch was divided goes by its items' names alone, so that it outlasts a fix to one of them.
    fn division_note(&self, fingerprint: &Fingerprint) -> String {
        format!("{}-{:016x}.json", fingerprint.definition, self.identity())
    }

    /// Where each piece ended, if an earlier attempt or run has divided this batch.
    pub(super) fn earlier_division(&self) -> Result<Option<Vec<usize>>, Outcome> {
        let Some((checkpoints, fingerprint)) = self.checkpointing() else { return Ok(None) };
        let is_first_try = checkpoints.resumed.is_none() && self.running.number == 0;
        if is_first_try || !self.is_divisible() {
            return Ok(None);
        }
        let name = self.division_note(fingerprint);
        let read = |folder: &Location| {
            block_in_place(|| checkpoint::read_note::<Vec<usize>>(&self.host().stores, folder, &name))
        };
        let mut ends = read(&checkpoints.folder).map_err(self.failed(LOOKING))?;
        if let Some(resumed) = &checkpoints.resumed
            && ends.is_none()
            && *resumed != checkpoints.folder
        {
            ends = read(resumed).map_err(self.failed(LOOKING))?;
        }
        Ok(ends.filter(|ends| {
            ends.is_sorted_by(|a, b| a < b)
                && ends.first() > Some(&0)
                && ends.last() == Some(&self.item_count())
        }))
    }

    pub(super) fn note_division(&self, ends: &[usize]) -> io::Result<()> {
        let Some((checkpoints, fingerprint)) = self.checkpointing() else { return Ok(()) };
        block_in_place(|| {
            checkpoint::write_note(
                &self.host().stores,
                &checkpoints.folder,
                &self.division_note(fingerprint),
                &ends,
            )
        })
    }
}
