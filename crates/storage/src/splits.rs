use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::Path;

use launcher_model::{InputFile, Plan, Problem, Source, Split, StageId, limits};

use crate::{list_input, store_of};

/// Cuts every stage's input into splits and counts the tasks.
///
/// Patterns on HDFS and the cluster's volumes are listed only if `on_cluster`; otherwise their stages stay uncounted.
pub fn resolve(
    plan: &mut Plan,
    split_bytes: u64,
    default_tasks: u32,
    on_cluster: bool,
) -> Result<(), (StageId, Problem)> {
    for (id, stage) in plan.stages.iter_mut().enumerate() {
        let Source::Files(source) = &mut stage.source else { continue };
        if on_cluster {
            for pattern in std::mem::take(&mut source.unlisted) {
                source.files.extend(list_input(Path::new("/"), &pattern).map_err(|problem| (id, problem))?);
            }
        }
        if source.unlisted.is_empty() {
            source.splits = match stage.parallelism {
                Some(tasks) => share_evenly(&source.files, tasks),
                None => cut(&source.files, split_bytes).map_err(|problem| (id, problem))?,
            };
        }
    }
    plan.count_tasks(default_tasks)
}

/// One task per split, and the splits of a file equally long.
fn cut(files: &[InputFile], split_bytes: u64) -> Result<Vec<Vec<Split>>, Problem> {
    let pieces = |file: &InputFile| file.len.div_ceil(split_bytes).max(1);
    if files.iter().map(pieces).sum::<u64>() > limits::TASKS as u64 {
        let problem = Problem::new(format!("the input makes more than {} tasks", limits::TASKS));
        return Err(problem.hint("set `parallelism`, or raise `read.split-size`"));
    }
    let splits_of = |(index, file): (usize, &InputFile)| {
        let (len, count) = (file.len, pieces(file));
        (0..count).map(move |n| {
            vec![Split { file: index, start: part(len, n, count), end: part(len, n + 1, count) }]
        })
    };
    Ok(files.iter().enumerate().flat_map(splits_of).collect())
}

/// Gives each task an equal, contiguous range of all the files' bytes.
fn share_evenly(files: &[InputFile], tasks: u32) -> Vec<Vec<Split>> {
    let total = files.iter().map(|file| file.len).sum();
    let (mut file, mut start) = (0, 0);
    let share = |task: u64| {
        let mut wanted = part(total, task + 1, tasks.into()) - part(total, task, tasks.into());
        let mut splits = Vec::new();
        while wanted > 0 {
            let end = files[file].len.min(start + wanted);
            splits.extend((end > start).then_some(Split { file, start, end }));
            wanted -= end - start;
            (file, start) = if end == files[file].len { (file + 1, 0) } else { (file, end) };
        }
        splits
    };
    (0..tasks.into()).map(share).collect()
}

fn part(whole: u64, numerator: u64, denominator: u64) -> u64 {
    (u128::from(whole) * u128::from(numerator) / u128::from(denominator)) as u64
}

/// Copies the lines that begin within the split, each with its line end.
///
/// `len` is the file's length when it was listed: what was appended since is not read.
pub fn copy_split(path: &Path, len: u64, split: Split, output: &mut dyn Write) -> io::Result<()> {
    // Starting a byte early tells whether a line begins right at the split's start.
    let mut position = split.start.saturating_sub(1);
    let (file, present_len) = store_of(path).open(path, position)?;
    if present_len < len {
        return Err(io::Error::other("the file has shrunk since the job listed it"));
    }
    let mut input = BufReader::with_capacity(1 << 16, file.take(len - position));
    if split.start > 0 {
        position += (&mut input).take(split.end - position).skip_until(b'\n')? as u64;
    }
    if position >= split.end {
        return Ok(());
    }
    loop {
        let buffer = input.fill_buf()?;
        if buffer.is_empty() {
            return output.write_all(b"\n");
        }
        let inside = (split.end - 1).saturating_sub(position).min(buffer.len() as u64) as usize;
        if let Some(newline) = memchr::memchr(b'\n', &buffer[inside..]) {
            return output.write_all(&buffer[..=inside + newline]);
        }
        output.write_all(buffer)?;
        let read = buffer.len();
        input.consume(read);
        position += read as u64;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_line_is_read_once_however_files_are_cut() {
        let directory = tempfile::tempdir().unwrap();
        let mut random = fastrand::Rng::with_seed(11);
        for _ in 0..200 {
            let (mut files, mut expected) = (Vec::new(), Vec::new());
            for name in 0..random.usize(1..4) {
                let content: Vec<u8> =
                    (0..random.usize(..30)).map(|_| b"ab\r\n"[random.usize(..4)]).collect();
                let path = directory.path().join(name.to_string());
                std::fs::write(&path, [&content[..], b"appended later"].concat()).unwrap();
                expected.extend(&content);
                expected.extend(content.last().filter(|&&last| last != b'\n').map(|_| b'\n'));
                files.push(InputFile {
                    path: path.display().to_string(),
                    len: content.len() as u64,
                    shipped: None,
                });
            }
            let tasks = random.u32(1..40);
            assert_eq!(share_evenly(&files, tasks).len(), tasks as usize);
            for splits in [share_evenly(&files, tasks), cut(&files, random.u64(1..12)).unwrap()] {
                let mut read = Vec::new();
                for split in splits.concat() {
                    let file = &files[split.file];
                    copy_split(Path::new(&file.path), file.len, split, &mut read).unwrap();
                }
                assert_eq!(read, expected);
            }
        }
    }
}
