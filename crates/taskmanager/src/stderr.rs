//! A task's stderr, on its way to the job's log and to the report of a failure.

use launcher_model::{limits, text};

use crate::secrets::Secrets;

/// Longer lines are logged in pieces.
const LINE_BYTES: usize = 8 << 10;
/// What a line costs in the log beside its text, so that a flood of empty lines is bounded too.
const LINE_OVERHEAD: usize = 64;

/// Turns a task's stderr into a bounded log, and keeps its end for a failure report.
pub struct Stderr<'a> {
    secrets: &'a Secrets,
    pending: Vec<u8>,
    pub is_bounded: bool,
    logged: usize,
    tail: String,
}

impl<'a> Stderr<'a> {
    pub fn new(secrets: &'a Secrets) -> Self {
        Self { secrets, pending: Vec::new(), is_bounded: true, logged: 0, tail: String::new() }
    }

    /// Returns the lines to log. An empty chunk marks the end.
    pub fn push(&mut self, chunk: &[u8]) -> Vec<String> {
        self.pending.extend_from_slice(chunk);
        let mut masked = self.secrets.mask(std::mem::take(&mut self.pending));
        let whole_lines = memchr::memrchr(b'\n', &masked).map_or(0, |newline| newline + 1);
        let ready = match masked.len().saturating_sub(self.secrets.longest_line()) {
            _ if chunk.is_empty() => masked.len(),
            // What is held back may be the start of a secret.
            safe if safe > whole_lines + LINE_BYTES => safe,
            _ => whole_lines,
        };
        self.pending = masked.split_off(ready);
        let ready = String::from_utf8_lossy(&masked);
        // More is kept than is shown, so that a URL at the start of what is shown is whole.
        self.tail = text::tail(&(std::mem::take(&mut self.tail) + &ready), 2 * limits::KEPT_STDERR_BYTES);

        let mut lines = Vec::new();
        for line in ready.lines() {
            if self.logged > limits::LOG_BYTES_PER_ATTEMPT {
                break;
            }
            if self.is_bounded {
                self.logged += line.len() + LINE_OVERHEAD;
            }
            lines.push(line.to_owned());
            if self.logged > limits::LOG_BYTES_PER_ATTEMPT {
                let limit = text::size(limits::LOG_BYTES_PER_ATTEMPT as u64);
                lines.push(format!("[launcher: this attempt's log stops here, at {limit}]"));
            }
        }
        lines
    }

    /// Returns the tail, followed by a text that is no part of the log.
    pub fn into_tail_with(mut self, unlogged: &str) -> String {
        self.push(unlogged.as_bytes());
        self.push(&[]);
        self.into_tail()
    }

    pub fn into_tail(self) -> String {
        text::tail(&text::without_credentials(&self.tail), limits::KEPT_STDERR_BYTES)
    }
}

#[cfg(test)]
mod tests {
    use launcher_model::{EnvValue, Location, Plan, Stage};
    use launcher_storage::Stores;

    use super::*;

    #[test]
    fn a_secret_is_masked_wherever_a_chunk_ends() {
        let folder = tempfile::tempdir().unwrap();
        std::fs::create_dir(folder.path().join("db")).unwrap();
        std::fs::write(folder.path().join("db/password"), "hunter2\n").unwrap();
        let env = [("A".into(), EnvValue::Secret { name: "db".into(), key: "password".into() })].into();
        let secrets = Secrets::load(
            &Stores::from_environment(),
            &Location::parse(folder.path()),
            &Plan { stages: vec![Stage { env, ..Stage::default() }], ..Plan::default() },
            &Default::default(),
        )
        .unwrap();

        let mut stderr = Stderr::new(&secrets);
        let long = format!("{}hunt", "x".repeat(2 * LINE_BYTES));
        let logged =
            [&long, "er2 and hun", "ter2", ""].map(|chunk| stderr.push(chunk.as_bytes()).concat()).concat();
        assert_eq!(logged.trim_start_matches('x'), "****** and ******");
        assert!(stderr.into_tail().ends_with("x****** and ******"));
    }

    #[test]
    fn a_flood_is_cut_off_but_its_end_is_kept() {
        let secrets = Secrets::default();
        let mut stderr = Stderr::new(&secrets);
        let lines: usize = (0..100).map(|_| stderr.push(&[b'\n'; 10_000]).len()).sum();
        assert_eq!(lines, limits::LOG_BYTES_PER_ATTEMPT / LINE_OVERHEAD + 2);
        assert!(stderr.push(b"the cause\n").is_empty());
        assert!(stderr.into_tail().ends_with("\nthe cause\n"));
    }
}
