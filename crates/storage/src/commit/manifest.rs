//! Which staged files make up an output, and under which names.

use std::collections::{BTreeMap, HashMap};
use std::io::{self, ErrorKind};

use launcher_model::{AttemptId, Compression};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

pub const SUCCESS: &str = "_SUCCESS";
/// The names within an attempt's staging: its stdout, under another name if that was empty, and its files.
pub const STDOUT: &str = "stdout";
pub const EMPTY_STDOUT: &str = "empty";
pub const FILES: &str = "files";

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Move {
    /// The file's path within the staging folder.
    pub from: String,
    /// The file's path within the output.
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

/// The name and length of each file in the output.
pub fn targets(moves: &[Move]) -> impl Iterator<Item = (&str, u64)> {
    moves.iter().map(|file| (file.to.as_str(), file.len))
}

pub fn staged_name(attempt: AttemptId, kind: &str) -> String {
    format!("attempt-{attempt}.{kind}")
}

/// Picks the winners' files from all that is staged, and gives each its name in the output.
///
/// If any task left files of its own, empty parts are left out, since a reader of Parquet would fail on them.
pub fn moves(
    staged: Vec<(String, u64)>,
    winners: &[Winner],
    compression: Option<Compression>,
) -> io::Result<Vec<Move>> {
    let mut by_top: HashMap<String, Vec<Move>> = HashMap::new();
    for (from, len) in staged {
        let (top, to) = from.split_once('/').unwrap_or((&from, ""));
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
        if has_files {
            empty.clear();
        }
        let part = stdout.pop().or(empty.pop());
        let to = format!("part-{task:05}{}", compression.map_or("", Compression::suffix));
        // Spark and Hadoop leave a marker of their own.
        let files = files.into_iter().filter(|file| file.to != SUCCESS);
        for file in part.map(|part| Move { to, ..part }).into_iter().chain(files) {
            if let Some((other, file)) = chosen.insert(file.to.clone(), (task, file)) {
                return Err(clash(&file.to, other, task));
            }
        }
    }
    for (name, (task, _)) in &chosen {
        for folder in name.match_indices('/').map(|(end, _)| &name[..end]) {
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
            let error = moves(found, &winners(written), None).unwrap_err().to_string();
            assert!(error.starts_with("what task 1 wrote"), "{error}");
        }
    }

    fn names(written: &str) -> Result<String, String> {
        let moves = moves(staged(written), &winners(written), None).map_err(|error| error.to_string())?;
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
