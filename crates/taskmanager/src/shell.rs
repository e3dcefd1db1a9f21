//! Runs a script so that a failed part of a pipeline fails the task in any shell, while `sort | head` does not.
//!
//! The script is rewritten: each part of a pipeline that feeds another gets a subshell around it, which judges how
//! the part ended. `prelude.sh` has the functions that do so.

mod commands;
mod compounds;
mod scanner;
mod words;

use std::cmp::Reverse;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{fs, io};

use rustix::event::{PollFd, PollFlags, Timespec};

use self::scanner::{Pipeline, Structure};

/// The status of a command that wrote to a pipe with no reader.
pub const BROKEN_PIPE: i32 = 141;
const PRELUDE: &str = include_str!("shell/prelude.sh");

pub enum Shell {
    Bash(PathBuf),
    /// A plain `sh`. BusyBox's has `pipefail`, and older versions of dash do not.
    Sh {
        program: PathBuf,
        has_pipefail: bool,
    },
}

/// Text to put around a piece of the script.
struct Wrapping {
    range: Range<usize>,
    before: String,
    after: &'static str,
}

impl Shell {
    pub fn find() -> Self {
        if let Some(bash) = on_path("bash") {
            return Self::Bash(bash);
        }
        let program = on_path("sh").unwrap_or_else(|| "/bin/sh".into());
        let trial = Command::new(&program)
            .args(["-c", "set -o pipefail"])
            .stdin(Stdio::null())
            .stderr(Stdio::null())
            .status();
        Self::Sh { program, has_pipefail: trial.is_ok_and(|status| status.success()) }
    }

    pub fn program(&self) -> PathBuf {
        let (Self::Bash(program) | Self::Sh { program, .. }) = self;
        program.clone()
    }

    fn has_pipefail(&self) -> bool {
        !matches!(self, Self::Sh { has_pipefail: false, .. })
    }

    /// Returns the script to run in place of `script`. `launcher` is the path of this program's binary.
    pub fn wrap(&self, script: &str, launcher: &Path) -> String {
        let options = match self {
            Self::Bash(_) => "set -o pipefail; shopt -s inherit_errexit 2>/dev/null || :;",
            Self::Sh { has_pipefail: true, .. } => "set -o pipefail;",
            Self::Sh { has_pipefail: false, .. } => "",
        };
        let wrappings = match scanner::scan(script, matches!(self, Self::Bash(_))) {
            Some(structure) if self.has_pipefail() || !structure.hides_pipeline => {
                self.wrappings(script, structure)
            }
            // A script that the scanner cannot follow runs unchanged. The shell itself then fails the task for any
            // failed part, or reports the syntax error.
            _ if self.has_pipefail() || !script.contains('|') => Vec::new(),
            _ => return refusal(&self.program()),
        };
        if wrappings.is_empty() {
            return format!("set -e; {options} {script}\n");
        }
        let launcher = quoted(&launcher.to_string_lossy());
        let prelude: Vec<_> = PRELUDE.lines().map(str::trim).filter(|line| !line.starts_with('#')).collect();
        format!(
            "__launcher={launcher} __launcher_has_pipefail={}; {} {options} {}\n",
            self.has_pipefail(),
            prelude.join(" "),
            apply(script, &wrappings)
        )
    }

    /// If two wrappings begin or end at the same place, the inner one comes first in the result.
    fn wrappings(&self, script: &str, structure: Structure) -> Vec<Wrapping> {
        let mut wrappings = Vec::new();
        let line_ends: Vec<_> = script.match_indices('\n').map(|(at, _)| at).collect();
        let line_of = |at: usize| line_ends.partition_point(|&end| end < at) + 1;
        for Pipeline { parts, is_dropped, .. } in structure.pipelines {
            let (last, feeders) = parts.split_last().expect("a pipeline has parts");
            for part in feeders {
                // `jobs` and `PIPESTATUS` show the state of the shell that runs them, which a subshell lacks.
                let text = &script[part.range.clone()];
                let needs_own_shell = text.starts_with("jobs") || text.contains("PIPESTATUS");
                if needs_own_shell && self.has_pipefail() {
                    continue;
                }
                let strictness = if part.writes_files { "strict" } else { "lenient" };
                let line = if is_dropped { line_of(part.range.start) } else { 0 };
                let before = format!("{{ {} ( ", call(&format!("part {strictness} {line}")));
                wrappings.push(Wrapping { range: part.range.clone(), before, after: " ); }" });
            }
            if !self.has_pipefail() {
                wrappings.push(Wrapping {
                    range: parts[0].range.start..last.range.end,
                    before: format!("{{ {} ", call("begin")),
                    after: "; { __launcher_end $?; } 2>/dev/null; }",
                });
            }
        }
        for range in structure.unheard {
            let before = format!(" {{ {} ( ", call(&format!("unheard {}", line_of(range.start))));
            wrappings.push(Wrapping { range, before, after: " ); } " });
        }
        // BusyBox turns `set -e` off within a substitution, and leaves no sign of whether it was on.
        let turns_errexit_off = script.contains("set +e") || script.contains("+o errexit");
        if matches!(self, Self::Sh { has_pipefail: true, .. }) && !turns_errexit_off {
            for start in structure.inner_lists {
                let before = format!(" {} ", call("errexit"));
                wrappings.push(Wrapping { range: start..start, before, after: "" });
            }
        }
        wrappings
    }
}

/// Calls one of the prelude's functions, in a way that neither `set -e` nor `set -x` notices.
fn call(function: &str) -> String {
    format!("{{ __launcher_{function} && :; }} 2>/dev/null;")
}

pub fn on_path(name: &str) -> Option<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    std::env::split_paths(&path).map(|folder| folder.join(name)).find(|file| file.is_file())
}

fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

/// A script that says why the real one is not run.
fn refusal(shell: &Path) -> String {
    let message = format!(
        "launcher: {} has no `pipefail`, and this script's pipelines cannot be made out; check its syntax, write $(...) for backquotes, or install bash",
        shell.display()
    );
    format!("echo {} >&2; exit 2\n", quoted(&message))
}

/// Orders the insertions at one place in the script. Each variant holds its wrapping's index.
///
/// Ends come before starts, an inner end before an outer one, and an outer start before an inner one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Side {
    End(usize),
    Start(Reverse<usize>),
}

struct Insertion<'a> {
    at: usize,
    side: Side,
    text: &'a str,
}

fn apply(script: &str, wrappings: &[Wrapping]) -> String {
    let mut insertions = Vec::new();
    for (index, Wrapping { range, before, after }) in wrappings.iter().enumerate() {
        insertions.push(Insertion { at: range.start, side: Side::Start(Reverse(index)), text: before });
        insertions.push(Insertion { at: range.end, side: Side::End(index), text: after });
    }
    insertions.sort_by_key(|insertion| (insertion.at, insertion.side));
    let mut rewritten = String::new();
    let mut copied = 0;
    for Insertion { at, text, .. } in insertions {
        rewritten += &script[copied..at];
        rewritten += text;
        copied = at;
    }
    rewritten + &script[copied..]
}

/// A failure whose status the shell ignores, such as that of a background command or of `<(…)`.
pub struct UnheardFailure {
    pub code: i32,
    pub line: u32,
}

/// Reads the note that the prelude leaves for such a failure, after a script has run in `work_folder`.
pub fn unheard_failure(work_folder: &Path) -> Option<UnheardFailure> {
    let note = fs::read_to_string(work_folder.with_file_name("failed-unheard")).ok()?;
    let (code, line) = note.trim().split_once(' ').unwrap_or_default();
    Some(UnheardFailure { code: code.parse().unwrap_or(1), line: line.parse().unwrap_or(1) })
}

/// Whether this process's stdout is a pipe that nobody reads any more. A shell cannot ask that without writing to it.
pub fn reader_has_left() -> io::Result<bool> {
    let stdout = io::stdout();
    let mut asked = [PollFd::new(&stdout, PollFlags::empty())];
    rustix::event::poll(&mut asked, Some(&Timespec::default()))?;
    Ok(asked[0].revents().contains(PollFlags::ERR))
}
