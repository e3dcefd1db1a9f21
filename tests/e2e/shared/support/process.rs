//! A command that a test has started, and what it printed.

use std::fs;
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::NamedTempFile;

use super::eventually;

/// A command that is killed if its test ends first.
pub struct Running {
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

pub struct Ended {
    pub code: Option<i32>,
    pub bytes: Vec<u8>,
    pub stderr: String,
}

impl Running {
    pub fn new(mut command: Command) -> Self {
        let (stdout, stderr) = (NamedTempFile::new().unwrap(), NamedTempFile::new().unwrap());
        command.stdin(Stdio::null()).stdout(stdout.reopen().unwrap()).stderr(stderr.reopen().unwrap());
        Self { child: command.spawn().unwrap(), stdout, stderr }
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// On stdout or stderr.
    pub fn await_output(&self, text: &str) {
        let has_it = |file: &NamedTempFile| fs::read_to_string(file).unwrap().contains(text);
        eventually(text, || (has_it(&self.stdout) || has_it(&self.stderr)).then_some(()));
    }

    /// Returns the rest of the first whole line that holds `mark`, on stderr or else on stdout.
    pub fn await_line(&mut self, mark: &str) -> String {
        eventually(mark, || {
            let has_ended = self.child.try_wait().unwrap().is_some();
            let printed = self.printed();
            let rest =
                printed.split_once(mark).and_then(|(_, rest)| Some(rest.split_once('\n')?.0.to_owned()));
            assert!(rest.is_some() || !has_ended, "the command has ended first:\n{printed}");
            rest
        })
    }

    /// Waits until a server `is_ready`, and fails with what it printed if it ends first.
    #[allow(dead_code, reason = "not every suite uses it")]
    pub fn await_ready(&mut self, what: &str, is_ready: impl Fn() -> bool) {
        eventually(what, || {
            if let Some(status) = self.child.try_wait().unwrap() {
                panic!("{what} has ended with {status}:\n{}", self.printed());
            }
            is_ready().then_some(())
        });
    }

    fn printed(&self) -> String {
        fs::read_to_string(&self.stderr).unwrap() + &fs::read_to_string(&self.stdout).unwrap()
    }

    pub fn wait(mut self) -> Ended {
        let code = eventually("a command to end", || self.child.try_wait().unwrap()).code();
        Ended {
            code,
            bytes: fs::read(&self.stdout).unwrap(),
            stderr: fs::read_to_string(&self.stderr).unwrap(),
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let state = match self.child.try_wait() {
                Ok(Some(status)) => format!("had ended with {status}"),
                _ => "was still running".to_owned(),
            };
            eprintln!("a command {state}:\n{}", fs::read_to_string(&self.stderr).unwrap_or_default());
        }
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

impl Ended {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "stderr:\n{}", self.stderr);
        self
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "no `{text}` in stderr:\n{}", self.stderr);
        self
    }

    #[track_caller]
    pub fn shows(self, text: &str) -> Self {
        assert!(self.stdout().contains(text), "no `{text}` in stdout:\n{}", self.stdout());
        self
    }

    #[track_caller]
    pub fn prints(self, text: &str) -> Self {
        assert_eq!(self.stdout(), text, "stderr:\n{}", self.stderr);
        self
    }

    pub fn stdout(&self) -> String {
        String::from_utf8(self.bytes.clone()).unwrap()
    }

    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.bytes).unwrap()
    }
}
