//! Cuts a stage's input files into splits, and assigns those to its tasks.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{self, BufRead, BufReader, Seek};
use std::ops::RangeInclusive;
use std::path::Path;

use launcher_formats::Codec;
use launcher_model::{
    DraftPlan, FileSource, InputFile, Location, Problem, Reading, Source, Split, StageId, limits,
};
use launcher_storage::normalize;

/// With so many tasks for each slot, the slots finish at about the same time.
const TASKS_PER_SLOT: u64 = 4;
/// Opening a file takes about as long as reading so many bytes, on a disk or with several under way in a bucket.
const OPENING_BYTES: u64 = 256 << 10;
/// A guess at how many times its size a compressed file holds.
const COMPRESSION_RATIO: u64 = 4;

/// How a stage that sizes itself cuts its files.
pub struct AutoCut {
    /// The bytes that a task may get.
    pub sizes: RangeInclusive<u64>,
    pub slots: u32,
    pub joins_files: bool,
}

/// Cuts the input of each stage into splits, once all of it is listed. An error comes with the stage that it is about.
pub fn cut_listed_input(plan: &mut DraftPlan, split_bytes: u64) -> Result<(), (StageId, Problem)> {
    // A file may change between two listings, and all stages must agree on one version of it.
    let mut first_listed = HashMap::new();
    for (id, stage) in plan.stages.iter_mut().enumerate() {
        let Source::Files(source) = &mut stage.source else { continue };
        for file in source.files.iter_mut().filter(|file| file.shipped.is_none()) {
            *file = first_listed.entry(file.path.clone()).or_insert_with(|| file.clone()).clone();
        }
        let mut seen = HashSet::new();
        source.files.retain(|file| seen.insert(identity(&file.path)));
        check_files(source).map_err(|problem| (id, problem))?;
        if source.unlisted.is_empty() && source.splits.is_empty() {
            source.splits = match (stage.parallelism, source.reading) {
                (Some(tasks), _) => share_evenly(source, tasks),
                // Optional input that is absent gets one task too, so that the stage's readers and its output have one.
                (None, _) if source.files.is_empty() => vec![Vec::new()],
                (None, Reading::Whole { batch }) => batches(&source.files, batch),
                (None, _) => cut(source, split_bytes).map_err(|problem| (id, problem))?,
            };
        }
    }
    Ok(())
}

/// Two patterns may spell one file differently, by way of `..`.
fn identity(file: &Location) -> Location {
    match file.parent() {
        Location::Disk(folder) if folder.iter().any(|name| name == "..") => {
            Location::Disk(normalize(&folder).join(file.name()))
        }
        _ => file.clone(),
    }
}

/// Gives tasks equally many of one file's lines, since each may stand for much work, however short it is.
pub fn share_lines(file: &Path, tasks: u32) -> io::Result<Vec<Vec<Split>>> {
    let mut input = BufReader::new(File::open(file)?);
    let mut lines = 0;
    while input.skip_until(b'\n')? > 0 {
        lines += 1;
    }
    input.rewind()?;
    let tasks = u64::from(tasks);
    let mut shares = Vec::new();
    let mut end = 0;
    for task in 0..tasks {
        let start = end;
        for _ in part(lines, task, tasks)..part(lines, task + 1, tasks) {
            end += input.skip_until(b'\n')? as u64;
        }
        shares.push(if start < end { vec![Split { file: 0, start, end }] } else { Vec::new() });
    }
    Ok(shares)
}

fn check_files(source: &FileSource) -> Result<(), Problem> {
    if source.files.len() > limits::INPUT_FILES {
        let problem = Problem::new(format!("the stage reads over {} files", limits::INPUT_FILES));
        return Err(problem.hint("read fewer, or join small files"));
    }
    // A task that takes whole files gets their names on stdin, one on each line.
    if matches!(source.reading, Reading::Whole { .. })
        && let Some(file) = source.files.iter().find(|file| file.path.to_string().contains('\n'))
    {
        let problem = Problem::new(format!("{:?} has a line break in its name", file.path.to_string()));
        return Err(problem.hint("rename it"));
    }
    Ok(())
}

fn can_split(source: &FileSource, file: &InputFile) -> bool {
    match source.reading {
        Reading::Lines { split, .. } => split && Codec::of_name(file.path.name()).is_none(),
        Reading::Ranges => true,
        Reading::Raw | Reading::ProgramRecords | Reading::Whole { .. } => false,
    }
}

fn batches(files: &[InputFile], batch: u32) -> Vec<Vec<Split>> {
    let whole: Vec<_> = files
        .iter()
        .enumerate()
        .map(|(index, file)| Split { file: index, start: 0, end: file.len })
        .collect();
    whole.chunks(batch as usize).map(Vec::from).collect()
}

/// Cuts each file into equal splits of at most `split_bytes`, and gives each split a task of its own.
fn cut(source: &FileSource, split_bytes: u64) -> Result<Vec<Vec<Split>>, Problem> {
    if source.files.iter().map(|file| count_splits(source, file, split_bytes)).sum::<u64>()
        > limits::TASKS as u64
    {
        let problem = Problem::new(format!("the input makes more than {} tasks", limits::TASKS));
        return Err(problem.hint("set `parallelism`, or raise `read.split-size`"));
    }
    Ok(equal_splits(source, split_bytes).map(|split| vec![split]).collect())
}

fn count_splits(source: &FileSource, file: &InputFile, split_bytes: u64) -> u64 {
    if can_split(source, file) { file.len.div_ceil(split_bytes).max(1) } else { 1 }
}

fn equal_splits(source: &FileSource, split_bytes: u64) -> impl Iterator<Item = Split> {
    source.files.iter().enumerate().flat_map(move |(index, file)| {
        let count = count_splits(source, file, split_bytes);
        (0..count).map(move |piece| Split {
            file: index,
            start: part(file.len, piece, count),
            end: part(file.len, piece + 1, count),
        })
    })
}

/// Cuts the files into a few tasks for each slot, within the sizes that a task may have.
pub fn cut_to_suit(source: &FileSource, auto: &AutoCut) -> Vec<Vec<Split>> {
    let cost = |file: &InputFile, len: u64| {
        let is_compressed = Codec::of_name(file.path.name()).is_some();
        OPENING_BYTES + if is_compressed { COMPRESSION_RATIO * len } else { len }
    };
    let total: u64 = source.files.iter().map(|file| cost(file, file.len)).sum();
    let slots = u64::from(auto.slots);
    let tasks = total.div_ceil(*auto.sizes.end()).next_multiple_of(slots).max(TASKS_PER_SLOT * slots);
    let task_bytes = total.div_ceil(tasks).max(*auto.sizes.start());

    let mut shares: Vec<Vec<Split>> = Vec::new();
    let mut filled = 0;
    for split in equal_splits(source, task_bytes) {
        let cost = cost(&source.files[split.file], split.end - split.start);
        match shares.last_mut() {
            // A task never gets two splits of one file.
            Some(share) if auto.joins_files && split.start == 0 && filled + cost <= task_bytes => {
                share.push(split);
                filled += cost;
            }
            _ => {
                shares.push(vec![split]);
                filled = cost;
            }
        }
    }
    shares
}

/// Gives each task a contiguous range of the files' bytes: an equal share of what the tasks before it left.
fn share_evenly(source: &FileSource, tasks: u32) -> Vec<Vec<Split>> {
    let files = &source.files;
    let mut left: u64 = files.iter().map(|file| file.len).sum();
    // The next split begins in this file, at this offset.
    let mut file = 0;
    let mut start = 0;
    let mut shares = Vec::new();
    for later_tasks in (0..tasks).rev() {
        let mut wanted = left / u64::from(later_tasks + 1);
        let mut splits = Vec::new();
        while let Some(next) = files.get(file) {
            let is_splittable = can_split(source, next);
            let takes_more = if is_splittable {
                wanted > 0 || start == next.len
            } else {
                // A task takes a further whole file if over half of it fits, and each later task
                // still gets one.
                let is_spare = files.len() - file > later_tasks as usize;
                splits.is_empty() || later_tasks == 0 || (is_spare && next.len / 2 < wanted)
            };
            if !takes_more {
                break;
            }
            let end = if is_splittable { next.len.min(start + wanted) } else { next.len };
            if end > start || !is_splittable {
                splits.push(Split { file, start, end });
            }
            wanted = wanted.saturating_sub(end - start);
            left -= end - start;
            if end == next.len {
                file += 1;
                start = 0;
            } else {
                start = end;
            }
        }
        shares.push(splits);
    }
    shares
}

/// Returns that fraction of `whole`, rounded down. The product cannot overflow.
fn part(whole: u64, numerator: u64, denominator: u64) -> u64 {
    (u128::from(whole) * u128::from(numerator) / u128::from(denominator)) as u64
}

#[cfg(test)]
mod tests;
