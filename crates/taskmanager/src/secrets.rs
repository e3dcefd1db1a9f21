use std::collections::HashMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use launcher_model::{Plan, Stage};

/// The values of the job's secrets, which never leave the TaskManager.
#[derive(Default)]
pub struct Secrets {
    values: HashMap<(String, String), Result<Vec<u8>, String>>,
    /// Each line on its own, because logs are cut into lines. Longest first.
    lines: Vec<Vec<u8>>,
}

impl Secrets {
    pub fn load(folder: &Path, plan: &Plan) -> Self {
        let mut secrets = Self::default();
        for (name, key) in plan.stages.iter().flat_map(Stage::secrets) {
            let file = folder.join(name).join(key);
            let value = launcher_storage::store_of(&file).read(&file).map_err(|error| {
                format!(
                    "needs the key `{key}` of the secret `{name}` ({}: {error}); create it",
                    file.display()
                )
            });
            let lines =
                value.iter().flat_map(|value| value.split(|&byte| byte == b'\n')).map(<[u8]>::trim_ascii);
            secrets.lines.extend(lines.filter(|line| !line.is_empty()).map(Vec::from));
            secrets.values.insert((name.to_owned(), key.to_owned()), value);
        }
        secrets.lines.sort_by_key(|line| std::cmp::Reverse(line.len()));
        secrets
    }

    pub fn value(&self, name: &str, key: &str) -> Result<&OsStr, String> {
        let value = &self.values[&(name.to_owned(), key.to_owned())];
        value.as_deref().map(OsStr::from_bytes).map_err(String::clone)
    }

    pub fn longest_line(&self) -> usize {
        self.lines.first().map_or(0, Vec::len)
    }

    pub fn mask(&self, text: Vec<u8>) -> Vec<u8> {
        self.lines.iter().fold(text, |text, secret| {
            let (mut masked, mut copied) = (Vec::with_capacity(text.len()), 0);
            for start in memchr::memmem::find_iter(&text, secret) {
                masked.extend_from_slice(&text[copied..start]);
                masked.extend_from_slice(b"******");
                copied = start + secret.len();
            }
            masked.extend_from_slice(&text[copied..]);
            masked
        })
    }
}
