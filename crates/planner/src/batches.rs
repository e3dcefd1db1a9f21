//! Keeping a resumed job's batches of files as they were, so that a new file does not move all later ones to other tasks.

use std::collections::{BTreeMap, HashMap};
use std::io;

use launcher_model::{DraftPlan, FileSource, InputFile, Location, Plan, Reading, Source, Split, Stage};
use launcher_storage::{Stores, checkpoint};
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// This note among the checkpoints has the batches of each stage, by the stage's name.
const NOTE: &str = "batches.json";

/// The digest of the first file's name, the number of files, and the digest of all their names.
type Batch = (u64, usize, u64);

pub fn store(plan: &Plan, stores: &Stores, folder: &Location) -> io::Result<()> {
    let mut note = BTreeMap::new();
    for stage in &plan.stages {
        if let (Some(source), Some(_)) = (stage.source.files(), batch_size(stage)) {
            let batches = source
                .splits
                .iter()
                .filter_map(|splits| describe(&source.files[splits.first()?.file..][..splits.len()]));
            note.insert(&stage.name, batches.collect::<Vec<_>>());
        }
    }
    if note.is_empty() {
        return Ok(());
    }
    checkpoint::write_note(stores, folder, NOTE, &note)
}

/// Cuts the listed input into batches again, around those of the job whose checkpoints are in `folder`.
pub fn reuse(plan: &mut DraftPlan, stores: &Stores, folder: &Location) -> io::Result<()> {
    if plan.stages.iter().all(|stage| batch_size(stage).is_none()) {
        return Ok(());
    }
    let note: BTreeMap<String, Vec<Batch>> = checkpoint::read_note(stores, folder, NOTE)?.unwrap_or_default();
    for stage in &mut plan.stages {
        if let (Some(size), Some(earlier)) = (batch_size(stage), note.get(&stage.name))
            && let Source::Files(source) = &mut stage.source
            && !source.files.is_empty()
        {
            source.splits = cut_around(source, size, earlier);
        }
    }
    Ok(())
}

fn batch_size<Tasks>(stage: &Stage<Tasks>) -> Option<usize> {
    match stage.source.files()?.reading {
        Reading::Whole { batch: size @ 2.. } if stage.parallelism.is_none() => Some(size as usize),
        _ => None,
    }
}

fn digest_of_names(files: &[InputFile]) -> u64 {
    files.iter().fold(0, |digest, file| xxh3_64_with_seed(file.path.to_string().as_bytes(), digest))
}

fn describe(files: &[InputFile]) -> Option<Batch> {
    Some((digest_of_names(files.get(..1)?), files.len(), digest_of_names(files)))
}

/// The files keep their order, so that the result has the order that a first run would give it.
fn cut_around(source: &FileSource, size: usize, earlier: &[Batch]) -> Vec<Vec<Split>> {
    let by_first: HashMap<_, _> = earlier.iter().map(|&batch| (batch.0, batch)).collect();
    let files = &source.files;
    let earlier_len_at = |start: usize| {
        let &batch @ (_, len, _) = by_first.get(&digest_of_names(&files[start..=start]))?;
        if len <= size && describe(files.get(start..start + len)?) == Some(batch) { Some(len) } else { None }
    };
    let mut batches = Vec::new();
    let mut start = 0;
    while start < files.len() {
        let longest = size.min(files.len() - start);
        let len = earlier_len_at(start)
            .or_else(|| (1..longest).find(|&len| earlier_len_at(start + len).is_some()))
            .unwrap_or(longest);
        batches
            .push((start..start + len).map(|file| Split { file, start: 0, end: files[file].len }).collect());
        start += len;
    }
    batches
}

#[cfg(test)]
mod tests {
    use super::*;

    fn files(names: &str) -> Vec<InputFile> {
        names.chars().map(|name| InputFile::new(Location::parse(name.to_string()), 1)).collect()
    }

    fn cut(earlier: &str, names: &str, size: usize) -> String {
        let earlier: Vec<_> = earlier.split(' ').filter_map(|batch| describe(&files(batch))).collect();
        let source = FileSource { files: files(names), ..FileSource::default() };
        let name = |split: &Split| source.files[split.file].path.to_string();
        let batches: Vec<String> = cut_around(&source, size, &earlier)
            .iter()
            .map(|batch| batch.iter().map(name).collect())
            .collect();
        batches.join(" ")
    }

    #[test]
    fn only_the_batches_that_gain_or_lose_a_file_change() {
        assert_eq!(cut("abc def gh", "abcdefgh", 3), "abc def gh");
        assert_eq!(cut("abc def gh", "XabcdYefghZ", 3), "X abc dYe f gh Z");
        assert_eq!(cut("abc def gh", "acdefgh", 3), "ac def gh");
        assert_eq!(cut("abc def gh", "abcdefgh", 2), "ab cd ef gh");
    }
}
