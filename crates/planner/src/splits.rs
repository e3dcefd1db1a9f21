//! Which task reads what.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{self, BufRead, BufReader, Seek};
use std::path::Path;

use launcher_model::{DraftPlan, FileSource, InputFile, Problem, Reading, Source, Split, StageId, limits};

/// Cuts the input of each stage into splits, once all of it is listed. An error comes with the stage that it is about.
pub fn cut_listed_input(plan: &mut DraftPlan, split_bytes: u64) -> Result<(), (StageId, Problem)> {
    // A file may change between two listings, and all stages must agree on one version of it.
    let mut first_listed = HashMap::new();
    for (id, stage) in plan.stages.iter_mut().enumerate() {
        let Source::Files(source) = &mut stage.source else { continue };
        for file in source.files.iter_mut().filter(|file| file.shipped.is_none()) {
            *file = first_listed.entry(file.path.clone()).or_insert_with(|| file.clone()).clone();
        }
        if matches!(source.reading, Reading::Whole { .. }) {
            let mut seen = HashSet::new();
            source.files.retain(|file| seen.insert(file.path.clone()));
        }
        check_files(source).map_err(|problem| (id, problem))?;
        if source.unlisted.is_empty() && source.splits.is_empty() {
            source.splits = match (stage.parallelism, source.reading) {
                (Some(tasks), _) => share_evenly(source, tasks),
                (None, Reading::Whole { batch }) => batches(&source.files, batch),
                (None, Reading::Lines { .. }) => cut(source, split_bytes).map_err(|problem| (id, problem))?,
            };
        }
    }
    Ok(())
}

/// Gives tasks equally many of one file's lines, since each may stand for much work, however short it is.
pub fn share_lines(file: &Path, tasks: u32) -> io::Result<Vec<Vec<Split>>> {
    let mut input = BufReader::new(File::open(file)?);
    let mut lines = 0;
    while input.skip_until(b'\n')? > 0 {
        lines += 1;
    }
    input.rewind()?;
    let (tasks, mut end) = (u64::from(tasks), 0);
    let share = |task| {
        let start = end;
        for _ in part(lines, task, tasks)..part(lines, task + 1, tasks) {
            end += input.skip_until(b'\n')? as u64;
        }
        Ok((start < end).then_some(Split { file: 0, start, end }).into_iter().collect())
    };
    (0..tasks).map(share).collect()
}

fn check_files(source: &FileSource) -> Result<(), Problem> {
    if source.files.len() > limits::INPUT_FILES {
        let problem = Problem::new(format!("the stage reads over {} files", limits::INPUT_FILES));
        return Err(problem.hint("read fewer, or join small files"));
    }
    let are_named_on_stdin = matches!(source.reading, Reading::Whole { .. });
    match source.files.iter().find(|file| are_named_on_stdin && file.path.to_string().contains('\n')) {
        Some(file) => Err(Problem::new(format!("{:?} has a line break in its name", file.path.to_string()))
            .hint("rename it")),
        None => Ok(()),
    }
}

fn can_split(source: &FileSource, file: &InputFile) -> bool {
    matches!(source.reading, Reading::Lines { split: true, .. }) && file.compression().is_none()
}

fn batches(files: &[InputFile], batch: u32) -> Vec<Vec<Split>> {
    let whole: Vec<_> =
        files.iter().enumerate().map(|(file, it)| Split { file, start: 0, end: it.len }).collect();
    whole.chunks(batch as usize).map(Vec::from).collect()
}

/// One task per split, and the splits of a file equally long.
fn cut(source: &FileSource, split_bytes: u64) -> Result<Vec<Vec<Split>>, Problem> {
    let pieces =
        |file: &InputFile| if can_split(source, file) { file.len.div_ceil(split_bytes).max(1) } else { 1 };
    if source.files.iter().map(pieces).sum::<u64>() > limits::TASKS as u64 {
        let problem = Problem::new(format!("the input makes more than {} tasks", limits::TASKS));
        return Err(problem.hint("set `parallelism`, or raise `read.split-size`"));
    }
    let splits_of = |(index, file): (usize, &InputFile)| {
        let (len, count) = (file.len, pieces(file));
        (0..count).map(move |n| {
            vec![Split { file: index, start: part(len, n, count), end: part(len, n + 1, count) }]
        })
    };
    Ok(source.files.iter().enumerate().flat_map(splits_of).collect())
}

/// Gives each task a contiguous range of the files' bytes: an equal share of what the tasks before it left.
fn share_evenly(source: &FileSource, tasks: u32) -> Vec<Vec<Split>> {
    let files = &source.files;
    let mut left: u64 = files.iter().map(|file| file.len).sum();
    let (mut file, mut start) = (0, 0);
    let share = |later_tasks: u32| {
        let mut wanted = left / u64::from(later_tasks + 1);
        let mut splits = Vec::new();
        while let Some(next) = files.get(file) {
            let is_spare = files.len() - file > later_tasks as usize;
            let end = match can_split(source, next) {
                true if wanted > 0 || start == next.len => next.len.min(start + wanted),
                false if splits.is_empty() || later_tasks == 0 || (is_spare && next.len / 2 < wanted) => {
                    next.len
                }
                _ => break,
            };
            splits.extend((end > start || !can_split(source, next)).then_some(Split { file, start, end }));
            (wanted, left) = (wanted.saturating_sub(end - start), left - (end - start));
            (file, start) = if end == next.len { (file + 1, 0) } else { (file, end) };
        }
        splits
    };
    (0..tasks).rev().map(share).collect()
}

fn part(whole: u64, numerator: u64, denominator: u64) -> u64 {
    (u128::from(whole) * u128::from(numerator) / u128::from(denominator)) as u64
}

#[cfg(test)]
mod tests;
