//! Running a script so that any failure in it fails the task, while `sort | head` does not.

use std::path::PathBuf;

/// The status of a command that wrote to a pipe whose reader had seen enough.
pub const BROKEN_PIPE: i32 = 141;

const BASH_START: &str = include_str!("start.bash");
/// A forgiven pipeline still leaves its status behind.
const BASH_END: &str = r#"{ __launcher_status=$?; set +x; } 2>/dev/null
[[ $__launcher_status == 141 && -e $__launcher_mark ]] || exit "$__launcher_status""#;
const SH_START: &str = "set -e; (set -o pipefail) 2>/dev/null && set -o pipefail; ";

pub enum Shell {
    Bash(PathBuf),
    Sh,
}

impl Shell {
    pub fn find() -> Self {
        let path = std::env::var_os("PATH").unwrap_or_default();
        let bash = std::env::split_paths(&path).map(|folder| folder.join("bash")).find(|file| file.is_file());
        bash.map_or(Self::Sh, Self::Bash)
    }

    pub fn program(&self) -> PathBuf {
        match self {
            Self::Bash(path) => path.clone(),
            Self::Sh => "/bin/sh".into(),
        }
    }

    pub fn wrap(&self, script: &str) -> String {
        match self {
            Self::Bash(_) => {
                let start: Vec<_> = BASH_START.lines().filter(|line| !line.starts_with('#')).collect();
                format!("{} {script}\n\n{BASH_END}\n", start.join(" "))
            }
            Self::Sh => format!("{SH_START}{script}\n"),
        }
    }

    /// `sh` stops at a broken pipe. That is a success only if the script had nothing left to do.
    pub fn forgives(&self, script: &str, code: i32) -> bool {
        matches!(self, Self::Sh) && code == BROKEN_PIPE && is_one_pipeline(script)
    }
}

fn is_one_pipeline(script: &str) -> bool {
    let (mut quote, mut previous) = (None, ' ');
    let mut characters = script.trim().chars();
    while let Some(character) = characters.next() {
        match (quote, character) {
            (None | Some('"'), '\\') => _ = characters.next(),
            (None, '\'' | '"') => quote = Some(character),
            (Some(open), _) if open == character => quote = None,
            (None, '&') if previous == '>' => {}
            (None, '\n') if previous == '|' => {}
            (None, ';' | '&' | '\n') => return false,
            _ => {}
        }
        previous = character;
    }
    true
}

#[cfg(test)]
mod tests {
    use super::*;

    fn run(script: &str) -> (String, i32) {
        let shell = Shell::Bash("bash".into());
        let attempt = tempfile::tempdir().unwrap();
        let work = tempfile::tempdir_in(&attempt).unwrap();
        let mut command = std::process::Command::new(shell.program());
        let output = command.args(["-c", &shell.wrap(script)]).current_dir(&work).output().unwrap();
        (String::from_utf8(output.stdout).unwrap(), output.status.code().unwrap())
    }

    #[test]
    fn a_reader_that_has_seen_enough_is_no_failure() {
        assert_eq!(run("yes | head -1"), ("y\n".into(), 0));
        assert_eq!(run("yes | head -1\necho more"), ("y\nmore\n".into(), 0));
        assert_eq!(run("x=$(yes | head -1); echo $x # comment"), ("y\n".into(), 0));
        assert_eq!(run("set -u; false | true || true; if false; then :; fi"), (String::new(), 0));
    }

    #[test]
    fn a_script_s_own_settings_hold() {
        assert_eq!(run("set -euo pipefail; yes | head -0; echo on"), ("on\n".into(), 0));
        assert_eq!(run("set +e; false; echo $? $LINENO"), ("1 1\n".into(), 0));
    }

    #[test]
    fn a_failure_anywhere_stops_the_script() {
        for (script, code) in [
            ("(exit 3); echo on", 3),
            ("(exit 4) | cat; echo on", 4),
            ("(exit 5) | yes | head -0; echo on", 5),
            ("f() { false; echo on; }; f", 1),
            ("x=$(false; echo on); echo $x", 1),
            ("echo 1 | while read x; do false; echo on; done", 1),
            ("(exit 6) && echo on", 6),
            ("yes | head -0 && echo on", 141),
            ("[[ a = b ]]; echo on", 1),
            ("yes | head -0; false; echo on", 1),
            ("yes | head -0; (false; echo on)", 1),
            ("trap : ERR; false; echo on", 1),
            ("sh -c 'kill -PIPE $$'; echo on", 141),
        ] {
            assert_eq!(run(script), (String::new(), code), "{script}");
        }
    }

    #[test]
    fn sh_forgives_a_broken_pipe_only_at_the_end_of_the_script() {
        assert!(Shell::Sh.forgives("awk '{a; b}' 2>&1 |\n head\n", BROKEN_PIPE));
        assert!(!Shell::Sh.forgives("sort | head; echo more", BROKEN_PIPE));
        assert!(!Shell::Sh.forgives("sort | head && echo more", BROKEN_PIPE));
    }
}
