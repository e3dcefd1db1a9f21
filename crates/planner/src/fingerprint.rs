//! Gives each stage a fingerprint, by which `--resume` knows that it is unchanged.
//!
//! The client hashes the stage's definition and the files that it uses. The JobManager adds the stage's input.

use std::collections::{BTreeSet, HashMap};
use std::io;
use std::path::Path;

use launcher_config::{Config, options};
use launcher_model::{Command, DraftPlan, DraftStage, EnvValue, Source};
use launcher_storage::archive::PackedFile;
use launcher_storage::{at, bundle};
use serde_json::json;
use xxhash_rust::xxh3::xxh3_128;

/// A larger file is not searched for the names of other files.
const SCRIPT_BYTES: u64 = 1 << 20;
const SCRIPT_EXTENSIONS: [&str; 10] = ["awk", "bash", "jq", "js", "pl", "py", "r", "rb", "sh", "sql"];

struct JobFile {
    /// The file's path in a task's working directory.
    name: String,
    digest: String,
    /// This is `None` if the file is binary or large. It is then assumed to refer to every other file.
    text: Option<String>,
}

impl JobFile {
    /// Unlike data, scripts are seldom reached by a name that is computed.
    fn is_script(&self) -> bool {
        let extension = Path::new(&self.name).extension().unwrap_or_default();
        SCRIPT_EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known))
            || self.text.as_ref().is_some_and(|text| text.starts_with("#!"))
    }
}

pub fn add_to(plan: &mut DraftPlan, bundle_files: &[PackedFile], config: &Config) -> io::Result<()> {
    let mut digests = HashMap::new();
    let mut files = Vec::new();
    for packed in bundle_files {
        let Some(len) = packed.len else { continue };
        let digest = bundle::digest(&packed.source).map_err(at(packed.source.display()))?;
        if let Ok(name) = packed.name.strip_prefix(bundle::files_folder(Path::new(""))) {
            let text = if len <= SCRIPT_BYTES { read_unless_binary(&packed.source)? } else { None };
            files.push(JobFile { name: name.to_string_lossy().into(), digest: digest.clone(), text });
        }
        digests.insert(packed.name.clone(), digest);
    }
    let commands: Vec<_> = plan.stages.iter().map(|stage| words_of(stage.command.as_ref())).collect();
    let mut shared = words_of(plan.setup.as_ref());
    for value in plan.params.values() {
        push_line(&mut shared, value);
    }
    let mut job_facts = json!([
        plan.params,
        plan.setup,
        config.pairs(&options::TASK_MANAGER_ENV),
        config.find(&options::TASK_IMAGE).map(|image| image.0),
    ]);
    if !plan.setup_env.is_empty() {
        job_facts = json!([job_facts, plan.setup_env]);
    }
    for stage in &mut plan.stages {
        let used = used_files(&files, &commands, format!("{shared}\n{}", own_text(stage)));
        let used: Vec<_> = used.into_iter().map(|index| [&files[index].name, &files[index].digest]).collect();
        if let Source::Files(source) = &mut stage.source {
            for file in &mut source.files {
                let name = file.shipped.map(|number| bundle::shipped_input(Path::new(""), number));
                file.version = name.and_then(|name| digests.get(&name).cloned());
            }
        }
        let items = items_of(stage);
        let DraftStage { name, command, env, sorted, combine, needs, .. } = &*stage;
        let facts = json!([job_facts, used, name, command, items, env, sorted, combine, needs.image]);
        stage.fingerprint = Some(format!("{:032x}", xxh3_128(facts.to_string().as_bytes())));
    }
    Ok(())
}

fn read_unless_binary(file: &Path) -> io::Result<Option<String>> {
    let bytes = std::fs::read(file)?;
    if bytes.contains(&0) { Ok(None) } else { Ok(Some(String::from_utf8_lossy(&bytes).into())) }
}

fn push_line(text: &mut String, line: &str) {
    text.push('\n');
    text.push_str(line);
}

fn words_of(command: Option<&Command>) -> String {
    match command {
        Some(Command::Script(script)) => script.clone(),
        Some(Command::Argv(words) | Command::Steps(words)) => words.join(" "),
        Some(Command::Engine(_)) | None => String::new(),
    }
}

fn items_of(stage: &DraftStage) -> &[String] {
    if let Source::Items(items) = &stage.source { items } else { &[] }
}

/// Returns all of a stage's own text that could name a file: its command, its variables and its items.
fn own_text(stage: &DraftStage) -> String {
    let mut text = words_of(stage.command.as_ref());
    for value in stage.env.values() {
        if let EnvValue::Text(value) = value {
            push_line(&mut text, value);
        }
    }
    for item in items_of(stage) {
        push_line(&mut text, item);
    }
    text
}

/// Returns the indexes of the files that a stage is assumed to use.
///
/// A script that some command names counts only if the stage's own text, or a file that it uses, refers to it.
/// Every other file always counts.
/// So a fix to `reduce.py` leaves the stage that runs `map.py` unchanged, unless that imports it.
fn used_files(files: &[JobFile], commands: &[String], own_text: String) -> BTreeSet<usize> {
    let named: BTreeSet<_> = commands
        .iter()
        .flat_map(|command| command.split(ends_path))
        .map(|word| word.trim_start_matches("./"))
        .collect();
    let (mut unreached, mut used): (BTreeSet<_>, BTreeSet<_>) =
        (0..files.len()).partition(|&index| files[index].is_script() && named.contains(&*files[index].name));
    let mut texts: Vec<_> =
        used.iter().map(|&index| files[index].text.as_deref()).chain([Some(&*own_text)]).collect();
    while let Some(text) = texts.pop() {
        let is_reached = |index: &usize| text.is_none_or(|text| refers_to(text, &files[*index].name));
        for index in unreached.extract_if(.., is_reached) {
            used.insert(index);
            texts.push(files[index].text.as_deref());
        }
    }
    used
}

fn ends_path(character: char) -> bool {
    character.is_whitespace() || "\"'`|&;<>(),=".contains(character)
}

/// Whether the text has a glob that matches the file, or a part of its path without the extension,
/// as an import does.
fn refers_to(text: &str, name: &str) -> bool {
    let is_in_word = |c: Option<char>| c.is_some_and(|c| c.is_alphanumeric() || c == '_');
    let has_word = |word: &str| {
        text.match_indices(word).any(|(start, _)| {
            !is_in_word(text[..start].chars().next_back())
                && !is_in_word(text[start + word.len()..].chars().next())
        })
    };
    // A `*` on its own is usually a multiplication, not a glob.
    let mut globs = text
        .split(ends_path)
        .filter(|word| word.contains(['*', '?']) && word.contains(char::is_alphanumeric));
    Path::new(name).with_extension("").iter().any(|part| has_word(&part.to_string_lossy()))
        || globs.any(|word| {
            glob::Pattern::new(word.trim_start_matches("./")).is_ok_and(|glob| glob.matches(name))
        })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stage_uses_all_files_but_scripts_that_only_other_stages_name() {
        let files = [
            ("map.py", "x = a * b # reducer"),
            ("reduce.py", "import top"),
            ("top.py", ""),
            ("table.csv", ""),
        ];
        let files = files.map(|(name, text)| JobFile {
            name: name.into(),
            digest: String::new(),
            text: Some(text.into()),
        });
        let commands = ["python3 map.py", "./reduce.py|sort", "python3 'top.py' table.csv", "cat *.py"]
            .map(String::from);
        let used = |stage: usize| {
            used_files(&files, &commands, commands[stage].clone()).into_iter().collect::<Vec<_>>()
        };
        assert_eq!([used(0), used(1), used(2), used(3)], [&[0, 3][..], &[1, 2, 3], &[2, 3], &[0, 1, 2, 3]]);
    }
}
