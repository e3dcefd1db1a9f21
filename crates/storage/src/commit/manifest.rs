//! Which staged files make up an output, and under which names.

use std::collections::{BTreeMap, HashMap};
use std::io::{self, ErrorKind};

use launcher_model::{AttemptId, Compression};
use serde::{Deserialize, Serialize};

pub const SUCCESS: &str = "_SUCCESS";
/// The names within an attempt's staging: its stdout, under another name if that was empty, and its files.
pub const STDOUT: &str = "stdout";
pub const EMPTY_STDOUT: &str = "empty";
pub const FILES: &str = "files";

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Move {
    /// Within the staging folder.
    pub from: String,
    /// Within the output.
    pub to: String,
    pub len: u64,
}

pub fn staged_name(attempt: AttemptId, kind: &str) -> String {
    format!("attempt-{attempt}.{kind}")
}

/// Empty parts are left out beside tasks' own files, where a reader of Parquet would trip over them.
pub fn moves(
    staged: Vec<(String, u64)>,
    winners: &[AttemptId],
    compression: Option<Compression>,
) -> io::Result<Vec<Move>> {
    let mut by_top: HashMap<String, Vec<Move>> = HashMap::new();
    for (from, len) in staged {
        let (top, to) = from.split_once('/').unwrap_or((&from, ""));
        by_top.entry(top.to_owned()).or_default().push(Move { to: to.to_owned(), from, len });
    }
    let has_files = winners.iter().any(|&attempt| by_top.contains_key(&staged_name(attempt, FILES)));
    let mut chosen = BTreeMap::new();
    for (task, &attempt) in winners.iter().enumerate() {
        let mut take = |kind| by_top.remove(&staged_name(attempt, kind)).unwrap_or_default();
        let part = match (take(STDOUT).pop(), take(EMPTY_STDOUT).pop()) {
            (None, None) => {
                return Err(io::Error::new(
                    ErrorKind::NotFound,
                    format!("the output of task {task} is gone"),
                ));
            }
            (part, empty) => part.or(empty.filter(|_| !has_files)),
        };
        let to = format!("part-{task:05}{}", compression.map_or("", Compression::suffix));
        // Spark and Hadoop leave a marker of their own.
        let files = take(FILES).into_iter().filter(|file| file.to != SUCCESS);
        for file in part.map(|part| Move { to, ..part }).into_iter().chain(files) {
            if let Some((other, file)) = chosen.insert(file.to.clone(), (task, file)) {
                return Err(clash(&file.to, other, task));
            }
        }
    }
    for (name, (task, _)) in &chosen {
        for folder in name.match_indices('/').map(|(end, _)| &name[..end]) {
            if let Some(other) =
                chosen.get(folder).map(|(other, _)| other).or((folder == SUCCESS).then_some(task))
            {
                return Err(clash(folder, *other, *task));
            }
        }
    }
    Ok(chosen.into_values().map(|(_, file)| file).collect())
}

fn clash(name: &str, first: usize, second: usize) -> io::Error {
    let message = match first == second {
        true => format!(
            "task {first} left `{name}` in $LAUNCHER_OUTPUT, a name that the launcher needs; choose another"
        ),
        false => format!("tasks {first} and {second} both wrote `{name}`; put $LAUNCHER_TASK in the name"),
    };
    io::Error::new(ErrorKind::AlreadyExists, message)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Attempts 0 and 1 win tasks 0 and 1.
    fn names(staged: &str) -> Result<String, String> {
        let staged = staged.split(' ').map(|name| (format!("attempt-0-{name}"), 1)).collect();
        let moves = moves(staged, &[AttemptId(0), AttemptId(1)], None).map_err(|error| error.to_string())?;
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
            ("0.stdout 2.stdout", "the output of task 1 is gone"),
        ] {
            assert!(names(staged).unwrap_err().starts_with(cause), "{staged}");
        }
    }
}
