//! Which staged files make up an output, and under which names.

use std::collections::{BTreeMap, HashMap};
use std::io::{self, ErrorKind};

use launcher_formats::{partition_of, partitions_of};
use launcher_model::{AttemptId, Compression, WriteOptions};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

pub const SUCCESS: &str = "_SUCCESS";
/// Readers of a folder leave out the names that begin with `_`.
pub const SKIPPED: &str = "_SKIPPED.jsonl";
/// The names within an attempt's staging: its stdout, under another name if that was empty, and its files.
pub const STDOUT: &str = "stdout";
pub const EMPTY_STDOUT: &str = "empty";
pub const FILES: &str = "files";
/// A staged file's name ends in this, so that a reader of `**/*.parquet` does not find it.
pub const UNCOMMITTED: char = '~';

/// What a commit does to one output.
#[derive(Debug, Serialize, Deserialize)]
pub struct Manifest {
    pub folders: Vec<Replacement>,
    /// Whether the folders are partitions. Otherwise there is one, which is the output itself.
    pub has_partitions: bool,
}

/// A folder that is replaced whole.
#[derive(Debug, Serialize, Deserialize)]
pub struct Replacement {
    /// The folder's path within the output, which is empty for the output itself.
    pub path: String,
    pub moves: Vec<Move>,
}

impl Manifest {
    pub fn new(moves: Vec<Move>, options: WriteOptions) -> io::Result<Self> {
        if !options.replaces_partitions() {
            return Ok(Self {
                folders: vec![Replacement { path: String::new(), moves }],
                has_partitions: false,
            });
        }
        partitions_of(moves.iter().map(|file| file.to.as_str()))?;
        let mut by_partition: BTreeMap<String, Vec<Move>> = BTreeMap::new();
        for file in moves {
            let partition = partition_of(&file.to)?.to_owned();
            let to = file.to[partition.len() + 1..].to_owned();
            by_partition.entry(partition).or_default().push(Move { to, ..file });
        }
        let folders = by_partition.into_iter().map(|(path, moves)| Replacement { path, moves }).collect();
        Ok(Self { folders, has_partitions: true })
    }
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Move {
    /// The file's path within the staging folder.
    pub from: String,
    /// The file's path within the folder that is replaced.
    pub to: String,
    pub len: u64,
}

/// The attempt whose output counts for a task.
#[derive(Clone, Copy, Debug)]
pub struct Winner {
    pub attempt: AttemptId,
    /// The wrapping sum of the digests of all that it staged.
    pub staged: u64,
}

pub fn file_digest(staged_name: &str, len: u64) -> u64 {
    xxh3_64_with_seed(staged_name.as_bytes(), len)
}

/// Returns the first of the `wanted` names that `present` lacks, or has with another length.
pub fn first_missing<'a>(
    present: Vec<(String, u64)>,
    wanted: impl IntoIterator<Item = (&'a str, u64)>,
) -> Option<&'a str> {
    let present: HashMap<_, _> = present.into_iter().collect();
    wanted.into_iter().find(|&(name, len)| present.get(name) != Some(&len)).map(|(name, _)| name)
}

/// The name and length of each file, once it is in place.
pub fn targets(moves: &[Move]) -> impl Iterator<Item = (&str, u64)> {
    moves.iter().map(|file| (file.to.as_str(), file.len))
}

pub fn staged_name(attempt: AttemptId, kind: &str) -> String {
    format!("attempt-{attempt}.{kind}")
}

/// Picks the winners' files from all that is staged, and gives each its name in the output.
///
/// If any task left files of its own, empty parts are left out, since a reader of Parquet would fail on them.
pub fn moves(staged: Vec<(String, u64)>, winners: &[Winner], options: WriteOptions) -> io::Result<Vec<Move>> {
    let mut by_top: HashMap<String, Vec<Move>> = HashMap::new();
    for (from, len) in staged {
        let (top, to) = from.split_once('/').unwrap_or((&from, ""));
        let to = to.strip_suffix(UNCOMMITTED).unwrap_or(to);
        by_top.entry(top.to_owned()).or_default().push(Move { to: to.to_owned(), from, len });
    }
    let has_files = winners.iter().any(|winner| by_top.contains_key(&staged_name(winner.attempt, FILES)));
    let mut chosen = BTreeMap::new();
    for (task, winner) in winners.iter().enumerate() {
        let [mut stdout, mut empty, files] = [STDOUT, EMPTY_STDOUT, FILES]
            .map(|kind| by_top.remove(&staged_name(winner.attempt, kind)).unwrap_or_default());
        let digests = stdout.iter().chain(&empty).chain(&files).map(|file| file_digest(&file.from, file.len));
        if digests.fold(0, u64::wrapping_add) != winner.staged {
            return Err(io::Error::new(
                ErrorKind::NotFound,
                format!(
                    "what task {task} wrote to the hidden folder beside it is gone or changed; leave that folder alone while the job runs"
                ),
            ));
        }
        if has_files || !options.takes_stdout() {
            empty.clear();
        }
        let part = stdout.pop().or(empty.pop());
        let to = format!("part-{task:05}{}", options.compression.map_or("", Compression::suffix));
        let files = files.into_iter().filter(|file| !is_marker(&file.to));
        for file in part.map(|part| Move { to, ..part }).into_iter().chain(files) {
            if let Some((other, file)) = chosen.insert(file.to.clone(), (task, file)) {
                return Err(clash(&file.to, other, task));
            }
        }
    }
    for (name, (task, _)) in &chosen {
        for folder in launcher_formats::outer_folders(name) {
            if let Some((other, _)) = chosen.get(folder) {
                return Err(clash(folder, *other, *task));
            }
            if folder == SUCCESS {
                return Err(clash(folder, *task, *task));
            }
        }
    }
    Ok(chosen.into_values().map(|(_, file)| file).collect())
}

/// Spark and Hadoop leave a marker of their own, with its checksum.
pub fn is_marker(name: &str) -> bool {
    name == SUCCESS || name == "._SUCCESS.crc"
}

fn clash(name: &str, first: usize, second: usize) -> io::Error {
    let message = if first == second {
        format!(
            "task {first} left `{name}` in $LAUNCHER_OUTPUT, a name that the launcher needs; choose another"
        )
    } else {
        format!("tasks {first} and {second} both wrote `{name}`; put $LAUNCHER_TASK in the name")
    };
    io::Error::new(ErrorKind::AlreadyExists, message)
}

#[cfg(test)]
mod tests {
    use launcher_model::WriteOptions;

    use super::*;

    fn staged(names: &str) -> Vec<(String, u64)> {
        names.split(' ').map(|name| (format!("attempt-0-{name}"), 1)).collect()
    }

    /// Attempts 0 and 1 win tasks 0 and 1.
    fn winners(names: &str) -> [Winner; 2] {
        [0, 1].map(|number| {
            let own = staged(names)
                .into_iter()
                .filter(|(name, _)| name.starts_with(&format!("attempt-0-{number}")));
            let staged = own.map(|(name, len)| file_digest(&name, len)).fold(0, u64::wrapping_add);
            Winner { attempt: AttemptId(number), staged }
        })
    }

    #[test]
    fn a_file_that_is_gone_or_cut_or_foreign_is_noticed() {
        let written = "0.stdout 1.stdout 1.files/a 1.files/b";
        let mut cut = staged(written);
        cut[1].1 = 0;
        for found in [
            staged("0.stdout 1.stdout 1.files/a"),
            staged("0.stdout"),
            staged(&format!("{written} 1.files/c")),
            cut,
        ] {
            let error = moves(found, &winners(written), WriteOptions::default()).unwrap_err().to_string();
            assert!(error.starts_with("what task 1 wrote"), "{error}");
        }
    }

    fn names(written: &str) -> Result<String, String> {
        let moves = moves(staged(written), &winners(written), WriteOptions::default())
            .map_err(|error| error.to_string())?;
        Ok(moves.iter().map(|file| file.to.as_str()).collect::<Vec<_>>().join(" "))
    }

    #[test]
    fn only_winners_count_and_no_name_is_given_twice() {
        assert_eq!(names("0.stdout 1.empty 2.stdout 2.files/a").unwrap(), "part-00000 part-00001");
        assert_eq!(
            names("0.stdout 1.empty 1.files/d/a 1.files/_SUCCESS 0.files/d/b").unwrap(),
            "d/a d/b part-00000"
        );
        assert_eq!(names("0.empty 1.empty 0.files/part-00000").unwrap(), "part-00000");
        for (staged, cause) in [
            ("0.empty 1.empty 0.files/a 1.files/a", "tasks 0 and 1 both wrote `a`"),
            ("0.empty 1.empty 0.files/a/b 1.files/a", "tasks 1 and 0 both wrote `a`"),
            ("0.stdout 1.empty 0.files/part-00000", "task 0 left `part-00000`"),
        ] {
            assert!(names(staged).unwrap_err().starts_with(cause), "{staged}");
        }
    }
}
