//! The values of the job's secrets, which never leave the TaskManager, and masking them in text.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::io::{self, ErrorKind};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::sync::Arc;

use aho_corasick::{AhoCorasick, MatchKind};
use launcher_config::MASK;
use launcher_model::{Location, OptionSecrets, Plan};
use launcher_runtime::blocking::on_thread;
use launcher_storage::{Stores, at};
use walkdir::WalkDir;

use crate::assignment::Assignment;
use crate::task_manager::TaskManager;

/// A line of a longer secret with fewer letters and digits, such as a brace of JSON, gives nothing away.
const REVEALING_CHARACTERS: usize = 4;
/// A line of this length is masked all the same, since a password may consist of symbols.
const REVEALING_BYTES: usize = 6;
/// A shorter value under a name such as `USE_TOKEN` is a switch or a number.
const SHORTEST_LIKELY_SECRET: usize = 6;

#[derive(Default)]
pub struct Secrets {
    /// A permanent error is kept, so that it fails only a stage that needs the secret.
    /// Its text completes "task 0 of stage a …".
    values: HashMap<(String, String), Result<Vec<u8>, String>>,
    /// Secrets are matched line by line, because logs are cut into lines.
    matcher: Option<AhoCorasick>,
}

impl Secrets {
    /// Returns only errors that are worth a retry.
    pub(crate) async fn load_for(
        task_manager: Arc<TaskManager>,
        assignment: Arc<Assignment>,
    ) -> io::Result<Self> {
        on_thread(move || {
            let host = &task_manager.host;
            Self::load(
                &host.stores,
                &host.secrets_folder,
                &assignment.plan,
                &assignment.spec.settings.option_secrets,
            )
        })
        .await
    }

    /// It blocks.
    pub fn load(
        stores: &Stores,
        folder: &Location,
        plan: &Plan,
        from_options: &OptionSecrets,
    ) -> io::Result<Self> {
        let mut values = HashMap::new();
        let mut lines = Vec::new();
        for (name, key) in plan.secrets() {
            let value = read(stores, folder, name, key)?;
            match value.as_deref().map(<[u8]>::trim_ascii) {
                Ok(secret) if secret.contains(&b'\n') => lines.extend(revealing_lines(secret)),
                Ok(secret) if !secret.is_empty() => lines.push(secret.to_vec()),
                _ => {}
            }
            values.insert((name.to_owned(), key.to_owned()), value);
        }
        for secret in given_by_options(from_options) {
            lines.extend(revealing_lines(&secret));
        }
        if lines.is_empty() {
            return Ok(Self { values, matcher: None });
        }
        let matcher = AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(lines);
        Ok(Self { values, matcher: Some(matcher.map_err(io::Error::other)?) })
    }

    pub fn value(&self, name: &str, key: &str) -> Result<&OsStr, String> {
        let value = &self.values[&(name.to_owned(), key.to_owned())];
        value.as_deref().map(OsStr::from_bytes).map_err(String::clone)
    }

    pub fn longest_line(&self) -> usize {
        self.matcher.as_ref().map_or(0, AhoCorasick::max_pattern_len)
    }

    pub fn are_in(&self, text: &[u8]) -> bool {
        self.matcher.as_ref().is_some_and(|matcher| matcher.is_match(text))
    }

    pub fn mask(&self, text: Vec<u8>) -> Vec<u8> {
        let Some(matcher) = &self.matcher else { return text };
        let mut masked = Vec::with_capacity(text.len());
        matcher.replace_all_with_bytes(&text, &mut masked, |_, _, masked| {
            masked.extend_from_slice(MASK.as_bytes());
            true
        });
        masked
    }
}

/// The outer error is worth a retry, and the inner one is permanent.
fn read(stores: &Stores, folder: &Location, name: &str, key: &str) -> io::Result<Result<Vec<u8>, String>> {
    let file = folder.join(name).join(key);
    let error = match stores.of(&file).read(&file) {
        Ok(value) => return Ok(Ok(value)),
        Err(error) => at(&file)(error),
    };
    let remedy = match error.kind() {
        ErrorKind::NotFound | ErrorKind::NotADirectory | ErrorKind::IsADirectory => "create it",
        ErrorKind::PermissionDenied => "let the job's user read it",
        _ => return Err(error),
    };
    Ok(Err(format!("needs the key `{key}` of the secret `{name}` ({error}); {remedy}")))
}

/// Collects the secrets that options give to tasks. Unreadable ones are skipped, since tasks cannot print those either.
fn given_by_options(sources: &OptionSecrets) -> Vec<Vec<u8>> {
    let variable = |name: &String| std::env::var_os(name).map(OsStringExt::into_vec);
    let mut secrets: Vec<_> = sources.variables.iter().filter_map(variable).collect();
    let likely = sources.likely_variables.iter().filter_map(variable);
    secrets.extend(likely.filter(|value| value.len() >= SHORTEST_LIKELY_SECRET));
    for path in &sources.paths {
        let files = WalkDir::new(path).into_iter().flatten().filter(|entry| entry.file_type().is_file());
        secrets.extend(files.filter_map(|file| std::fs::read(file.path()).ok()));
    }
    secrets
}

fn revealing_lines(secret: &[u8]) -> Vec<Vec<u8>> {
    let is_revealing = |line: &&[u8]| {
        let characters = String::from_utf8_lossy(line).chars().filter(|c| c.is_alphanumeric()).count();
        characters >= REVEALING_CHARACTERS || line.len() >= REVEALING_BYTES
    };
    secret.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii).filter(is_revealing).map(Vec::from).collect()
}
