//! Guessing from their text which of a job's files and variables a stage uses. In doubt, it uses them.

use std::collections::BTreeSet;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

/// A larger file is not searched for the names of other files.
const SCRIPT_BYTES: u64 = 1 << 20;
const SCRIPT_EXTENSIONS: [&str; 10] = ["awk", "bash", "jq", "js", "pl", "py", "r", "rb", "sh", "sql"];
const PACKED_CODE_EXTENSIONS: [&str; 8] = ["class", "jar", "pex", "pyc", "pyz", "so", "whl", "zip"];

pub struct JobFile {
    /// The file's path in a task's working directory.
    pub name: String,
    pub digest: String,
    /// This is `None` if the file is binary or large. It is then assumed to refer to every other file.
    pub text: Option<String>,
    is_executable: bool,
}

impl JobFile {
    pub fn read(source: &Path, name: &Path, digest: String) -> io::Result<Self> {
        let metadata = source.metadata()?;
        let bytes = if metadata.len() <= SCRIPT_BYTES { Some(std::fs::read(source)?) } else { None };
        let text =
            bytes.filter(|bytes| !bytes.contains(&0)).map(|bytes| String::from_utf8_lossy(&bytes).into());
        let is_executable = metadata.permissions().mode() & 0o100 != 0;
        Ok(Self { name: name.to_string_lossy().into(), digest, text, is_executable })
    }

    /// Unlike data, scripts are seldom reached by a name that is computed.
    pub fn is_script(&self) -> bool {
        self.has_extension(&SCRIPT_EXTENSIONS)
            || self.text.as_ref().is_some_and(|text| text.starts_with("#!"))
    }

    /// Whether it is code that cannot be searched, and so may read any variable.
    pub fn is_opaque_code(&self) -> bool {
        self.text.is_none()
            && (self.is_executable || self.is_script() || self.has_extension(&PACKED_CODE_EXTENSIONS))
    }

    fn has_extension(&self, known: &[&str]) -> bool {
        let extension = Path::new(&self.name).extension().unwrap_or_default();
        known.iter().any(|known| extension.eq_ignore_ascii_case(known))
    }
}

/// Returns the indexes of the files that a stage is assumed to use.
///
/// A script that some command names counts only if the stage's own text, or a file that it uses, refers to it.
/// Every other file always counts.
/// So a fix to `reduce.py` leaves the stage that runs `map.py` unchanged, unless that imports it.
pub fn used_files(files: &[JobFile], commands: &[String], own_text: String) -> BTreeSet<usize> {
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
    // A `*` on its own is usually a multiplication, not a glob.
    let mut globs = text
        .split(ends_path)
        .filter(|word| word.contains(['*', '?']) && word.contains(char::is_alphanumeric));
    Path::new(name).with_extension("").iter().any(|part| has_word(text, &part.to_string_lossy()))
        || globs.any(|word| {
            glob::Pattern::new(word.trim_start_matches("./")).is_ok_and(|glob| glob.matches(name))
        })
}

/// Yields what precedes each place where the text has the word.
fn before_word<'a>(text: &'a str, word: &'a str) -> impl Iterator<Item = &'a str> {
    let is_in_word = |c: char| c.is_alphanumeric() || c == '_';
    let around = text.match_indices(word).map(|(start, _)| (&text[..start], &text[start + word.len()..]));
    around
        .filter(move |(before, after)| !before.ends_with(is_in_word) && !after.starts_with(is_in_word))
        .map(|(before, _)| before)
}

pub fn has_word(text: &str, word: &str) -> bool {
    before_word(text, word).next().is_some()
}

/// Whether the text has the name at the end of a path, or as a string that may be joined to one.
pub fn has_file_name(text: &str, name: &str) -> bool {
    before_word(text, name).any(|before| before.ends_with(['/', '"', '\'']))
}

/// A script can read a variable by its bare name, as in `$((2 * name))`. An option such as `--name` reads none.
pub fn has_word_beside_flags(text: &str, word: &str) -> bool {
    before_word(text, word).any(|before| !before.ends_with("--"))
}

/// Whether the text spells the name as code does to read a variable: `$name`, `${name}`, `"name"`, `env.name` and the like.
pub fn may_read_variable(text: &str, name: &str) -> bool {
    before_word(text, name).any(|before| {
        before.ends_with(['$', '{', '"', '\'', '`', '#', '!'])
            || ["env.", "ENV.", "env ", "env:", "$((", "$(( ", "$("]
                .iter()
                .any(|start| before.ends_with(start))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_variable_is_read_by_its_name_in_any_language_but_not_by_a_word_like_it() {
        for text in [
            "cat $out",
            "${out:-x}",
            "os.environ['out']",
            "ENVIRON[\"out\"]",
            "process.env.out",
            "printenv out",
        ] {
            assert!(may_read_variable(text, "out"), "{text}");
        }
        for text in ["out = 1 # write it out", "$output", "sys.stdout", "System.out"] {
            assert!(!may_read_variable(text, "out"), "{text}");
        }
    }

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
            is_executable: false,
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
