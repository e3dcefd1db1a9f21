//! The one place where YAML is read.
//!
//! Scalars keep their spelling (`1.10` and `007` are text), and any node can say where it stands in
//! its file. serde_yaml offers neither directly, so `value` and `spot` each work around one of the two.
//!
//! serde-saphyr offers both, but its parser is stricter. It refuses `run: [cat, -]`, for example.

mod node;
mod spot;
#[cfg(test)]
mod tests;
mod value;

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use launcher_model::{Place, Problem, limits, text};
use serde::de::DeserializeOwned;

pub use self::node::Node;
pub use self::spot::Spot;
use self::value::Value;

#[derive(Debug)]
struct Source {
    file: PathBuf,
    text: String,
    /// Whether the text was generated from a field of a resource. The user has never seen such text, so errors
    /// name a path of keys in place of a line.
    is_field: bool,
}

#[derive(Debug)]
pub struct Document {
    source: Arc<Source>,
    root: Value,
}

/// Reads a text file of bounded size, and drops any byte order mark.
pub fn read_text(file: &Path) -> Result<String, Problem> {
    let mut bytes = Vec::new();
    File::open(file)
        .and_then(|opened| opened.take(limits::YAML_FILE_BYTES as u64 + 1).read_to_end(&mut bytes))
        .map_err(|error| {
            Problem::new(format!("cannot read {}: {error}", file.display())).hint("check the path")
        })?;
    if bytes.len() > limits::YAML_FILE_BYTES {
        let limit = text::size(limits::YAML_FILE_BYTES as u64);
        return Err(Problem::new(format!("{} is larger than the limit of {limit}", file.display()))
            .hint("move long lists and scripts into files of their own"));
    }
    let text = String::from_utf8(bytes).map_err(|error| {
        let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
        let line = valid.split(|&byte| byte == b'\n').count();
        let place = Place { file: file.to_owned(), line, column: 1 };
        Problem::new("the text is not UTF-8").at(place).hint("save the file with the UTF-8 encoding")
    })?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

impl Document {
    pub fn read(file: &Path) -> Result<Self, Problem> {
        Self::parse(file, read_text(file)?)
    }

    pub fn parse(file: &Path, text: String) -> Result<Self, Problem> {
        Self::new(file, text, false)
    }

    /// Reads the `field` of a Kubernetes resource, such as `spec.job`.
    pub fn of_field(field: &str, value: &impl serde::Serialize) -> Result<Self, Problem> {
        let text = serde_yaml::to_string(value).map_err(|error| Problem::new(format!("{field}: {error}")))?;
        Self::new(Path::new(field), text, true)
    }

    fn new(file: &Path, mut text: String, is_field: bool) -> Result<Self, Problem> {
        text.truncate(len_without_final_separator(&text));
        refuse_deep_nesting(file, &text)?;
        refuse_control_characters(file, &text)?;
        let root = Value::parse(&text).map_err(|error| syntax_problem(file, &text, &error))?;
        Ok(Self { source: Arc::new(Source { file: file.to_owned(), text, is_field }), root })
    }

    /// Deserializes the document with YAML's own types, for formats that are not ours.
    pub fn typed<T: DeserializeOwned>(&self) -> Result<T, Problem> {
        serde_yaml::from_str(&self.source.text)
            .map_err(|error| syntax_problem(&self.source.file, &self.source.text, &error))
    }

    pub fn root(&self) -> Node<'_> {
        Node { value: &self.root, spot: Spot::root_of(self.source.clone()) }
    }
}

/// Templates often leave a `---` at the end, which to the parser begins a second, empty document.
fn len_without_final_separator(text: &str) -> usize {
    let mut kept = text.len();
    let mut start = text.len();
    for line in text.split_inclusive('\n').rev() {
        start -= line.len();
        let content = line.split('#').next().unwrap_or_default().trim_end();
        if content == "---" {
            kept = start;
        } else if !content.is_empty() {
            break;
        }
    }
    kept
}

/// The parser's time grows with the square of the depth, so it must not see an absurd one.
///
/// Brackets in quotes, comments and block scalars count too, since only a YAML scanner could tell them apart.
fn refuse_deep_nesting(file: &Path, text: &str) -> Result<(), Problem> {
    const MAX_DEPTH: usize = 2_000;
    let mut depth: usize = 0;
    for (index, line) in text.lines().enumerate() {
        for byte in line.bytes() {
            match byte {
                b'[' | b'{' => depth += 1,
                b']' | b'}' => depth = depth.saturating_sub(1),
                _ => {}
            }
            if depth > MAX_DEPTH {
                let place = Place { file: file.to_owned(), line: index + 1, column: 1 };
                return Err(Problem::new(format!("brackets nest over {MAX_DEPTH} deep"))
                    .at(place)
                    .hint("close them"));
            }
        }
    }
    Ok(())
}

/// The parser refuses these characters too, but it gives a byte offset in place of a line and a column.
fn refuse_control_characters(file: &Path, text: &str) -> Result<(), Problem> {
    for (index, line) in text.lines().enumerate() {
        if let Some((before, character)) = line.chars().enumerate().find(|&(_, c)| !is_printable(c)) {
            let place = Place { file: file.to_owned(), line: index + 1, column: before + 1 };
            let code = u32::from(character);
            return Err(Problem::new("invalid YAML: control characters are not allowed")
                .at(place)
                .hint(format!("remove U+{code:04X}, or write it as `\\u{code:04X}` within double quotes")));
        }
    }
    Ok(())
}

/// Whether YAML allows the character in a file. This is `c-printable` in its specification.
fn is_printable(character: char) -> bool {
    matches!(character, '\t' | '\n' | '\r' | ' '..='~' | '\u{85}' | '\u{a0}'..='\u{fffd}' | '\u{10000}'..)
}

/// The line of the first `---` that follows some content.
fn second_document(text: &str) -> Option<usize> {
    let is_separator = |line: &str| line.split_whitespace().next() == Some("---") && line.starts_with('-');
    let is_content = |line: &str| {
        !line.trim().is_empty() && !line.trim_start().starts_with(['#', '%']) && !is_separator(line)
    };
    let mut after_content = text.lines().enumerate().skip_while(|(_, line)| !is_content(line));
    after_content.find(|(_, line)| is_separator(line)).map(|(index, _)| index + 1)
}

fn syntax_problem(file: &Path, source: &str, error: &serde_yaml::Error) -> Problem {
    if error.location().is_none()
        && let Some(line) = second_document(source)
    {
        return Problem::new("a second YAML document begins here, but the file may hold only one")
            .at(Place { file: file.to_owned(), line, column: 1 })
            .hint("remove this `---`, or move what follows to a file of its own");
    }
    let (line, column) = error.location().map_or((1, 1), |at| (at.line(), at.column()));
    // The problem's place shows the position, so the message need not repeat it.
    let message = error.to_string().replacen(&format!(" at line {line} column {column}"), "", 1);
    let hint = match source.lines().take(line).position(|line| line.contains('\u{a0}')) {
        Some(index) => format!("replace the no-break space on line {} with a plain one", index + 1),
        None => {
            "indent with spaces, and quote text that holds `: ` or ` #` or starts with a symbol".to_owned()
        }
    };
    Problem::new(format!("invalid YAML: {}", text::head(&message, limits::EVENT_TEXT_BYTES)))
        .at(Place { file: file.to_owned(), line, column })
        .hint(hint)
}
