//! The values of the job's secrets, which never leave the TaskManager, and masking them in text.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::io::{self, ErrorKind};
use std::os::unix::ffi::{OsStrExt, OsStringExt};

use aho_corasick::{AhoCorasick, MatchKind};
use launcher_config::MASK;
use launcher_model::{Location, OptionSecrets, Plan, Stage};
use launcher_storage::{Stores, at};
use walkdir::WalkDir;

/// A line of a longer secret with fewer letters and digits, such as a brace of JSON, gives nothing away.
const TELLING_CHARACTERS: usize = 4;
/// Unless it is this long, as a password of symbols is.
const TELLING_BYTES: usize = 6;
/// A shorter value under a name such as `USE_TOKEN` is a switch or a number.
const SHORTEST_LIKELY_SECRET: usize = 6;

#[derive(Default)]
pub struct Secrets {
    /// An error that lasts completes "task 0 of stage a …", and fails only a stage that needs the secret.
    values: HashMap<(String, String), Result<Vec<u8>, String>>,
    /// Matches line by line, because logs are cut into lines.
    matcher: Option<AhoCorasick>,
}

impl Secrets {
    /// Blocks. An error is one that may pass.
    pub fn load(
        stores: &Stores,
        folder: &Location,
        plan: &Plan,
        from_options: &OptionSecrets,
    ) -> io::Result<Self> {
        let mut values = HashMap::new();
        let mut lines = Vec::new();
        for (name, key) in plan.stages.iter().flat_map(Stage::secrets) {
            let value = read(stores, folder, name, key)?;
            match value.as_deref().map(<[u8]>::trim_ascii) {
                Ok(secret) if secret.contains(&b'\n') => lines.extend(telling_lines(secret)),
                Ok(secret) if !secret.is_empty() => lines.push(secret.to_vec()),
                _ => {}
            }
            values.insert((name.to_owned(), key.to_owned()), value);
        }
        for secret in given_by_options(from_options) {
            lines.extend(telling_lines(&secret));
        }
        let mut builder = AhoCorasick::builder();
        let matcher =
            (!lines.is_empty()).then(|| builder.match_kind(MatchKind::LeftmostLongest).build(lines));
        Ok(Self { values, matcher: matcher.transpose().map_err(io::Error::other)? })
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

/// What this process cannot read, its tasks cannot print.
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

fn telling_lines(secret: &[u8]) -> Vec<Vec<u8>> {
    let is_telling = |line: &&[u8]| {
        let characters = String::from_utf8_lossy(line).chars().filter(|c| c.is_alphanumeric()).count();
        characters >= TELLING_CHARACTERS || line.len() >= TELLING_BYTES
    };
    secret.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii).filter(is_telling).map(Vec::from).collect()
}
