//! The one place where YAML is read.
//!
//! Scalars keep their spelling (`1.10` and `007` are text), and any node can say where it stands in
//! its file. serde_yaml offers neither directly, so a document is read twice: once for its shape and
//! once for its text. A position is found on demand, by a third read that stops at the node.

use std::cell::Cell;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fmt, mem};

use indexmap::IndexMap;
use launcher_model::{Place, Problem, limits, text};
use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};

#[derive(Debug)]
enum Value {
    Null,
    Text(String),
    List(Vec<Value>),
    Map(IndexMap<String, Value>),
}

#[derive(Debug)]
struct Source {
    file: PathBuf,
    text: String,
    /// Nobody has seen its text, so a place in it is a path of keys.
    is_field: bool,
}

#[derive(Debug)]
pub struct Document {
    source: Arc<Source>,
    root: Value,
}

/// Reads a text file of bounded size, less any byte order mark.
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

    /// The `field` of a Kubernetes resource, such as `spec.job`.
    pub fn of_field(field: &str, value: &impl serde::Serialize) -> Result<Self, Problem> {
        let text = serde_yaml::to_string(value).map_err(|error| Problem::new(format!("{field}: {error}")))?;
        Self::new(Path::new(field), text, true)
    }

    fn new(file: &Path, text: String, is_field: bool) -> Result<Self, Problem> {
        refuse_deep_nesting(file, &text)?;
        let read = |shape| {
            let budget = Cell::new(4 * limits::YAML_FILE_BYTES);
            let reader = ValueReader { shape, budget: &budget };
            reader
                .deserialize(serde_yaml::Deserializer::from_str(&text))
                .map_err(|error| syntax_problem(file, &text, &error))
        };
        let shape = read(None)?;
        let mut root = read(Some(&shape))?;
        root.apply_merges();
        Ok(Self { source: Arc::new(Source { file: file.to_owned(), text, is_field }), root })
    }

    /// The document with YAML's own types, for formats that are not ours.
    pub fn typed<T: de::DeserializeOwned>(&self) -> Result<T, Problem> {
        serde_yaml::from_str(&self.source.text)
            .map_err(|error| syntax_problem(&self.source.file, &self.source.text, &error))
    }

    pub fn root(&self) -> Node<'_> {
        Node { value: &self.root, spot: Spot { source: self.source.clone(), path: Vec::new() } }
    }
}

/// The parser's time grows with the square of the depth, so it must not see an absurd one.
fn refuse_deep_nesting(file: &Path, text: &str) -> Result<(), Problem> {
    const MAX_DEPTH: usize = 2_000;
    let mut depth = 0;
    for (index, line) in text.lines().enumerate() {
        for byte in line.bytes() {
            depth = (depth + usize::from(b"[{".contains(&byte)))
                .saturating_sub(usize::from(b"]}".contains(&byte)));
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

fn syntax_problem(file: &Path, source: &str, error: &serde_yaml::Error) -> Problem {
    let (line, column) = error.location().map_or((1, 1), |at| (at.line(), at.column()));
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

impl Value {
    /// Expands `<<: *anchor`; a mapping's own keys win.
    fn apply_merges(&mut self) {
        match self {
            Self::List(items) => items.iter_mut().for_each(Self::apply_merges),
            Self::Map(entries) => {
                entries.values_mut().for_each(Self::apply_merges);
                let merged = match entries.get_mut("<<") {
                    Some(Self::List(maps)) if maps.iter().all(|map| matches!(map, Self::Map(_))) => {
                        mem::take(maps)
                    }
                    Some(map @ Self::Map(_)) => vec![mem::replace(map, Self::Null)],
                    _ => return,
                };
                entries.shift_remove("<<");
                for map in merged {
                    let Self::Map(inherited) = map else { continue };
                    for (key, value) in inherited {
                        entries.entry(key).or_insert(value);
                    }
                }
            }
            Self::Null | Self::Text(_) => {}
        }
    }
}

/// A value of a document, with the way back to its place.
#[derive(Clone, Debug)]
pub struct Node<'a> {
    value: &'a Value,
    pub spot: Spot,
}

impl<'a> Node<'a> {
    pub fn is_null(&self) -> bool {
        matches!(self.value, Value::Null)
    }

    pub fn as_text(&self) -> Option<&'a str> {
        let Value::Text(text) = self.value else { return None };
        Some(text)
    }

    pub fn as_list(&self) -> Option<Vec<Node<'a>>> {
        let Value::List(items) = self.value else { return None };
        Some(items.iter().enumerate().map(|(index, item)| self.child(Step::Index(index), item)).collect())
    }

    pub fn as_map(&self) -> Option<IndexMap<&'a str, Node<'a>>> {
        let Value::Map(entries) = self.value else { return None };
        let child =
            |(key, value): (&'a String, _)| (key.as_str(), self.child(Step::Key(key.as_str().into()), value));
        Some(entries.iter().map(child).collect())
    }

    pub fn problem(&self, message: impl Into<String>) -> Problem {
        Problem::new(message).at(self.spot.place())
    }

    /// The problem of a value that is not what its key takes.
    pub fn expected(&self, what: &str) -> Problem {
        let found = match self.value {
            Value::Null => "nothing".to_owned(),
            Value::Text(found) => format!("`{}`", text::head(found, 60)),
            Value::List(items) if items.is_empty() => "an empty list".to_owned(),
            Value::List(_) => "a list".to_owned(),
            Value::Map(_) => "a mapping".to_owned(),
        };
        let subject = match self.spot.path.last() {
            Some(Step::Key(key)) => format!("`{key}`"),
            Some(Step::Index(_)) => "this item".to_owned(),
            None => "the file".to_owned(),
        };
        self.problem(format!("{subject} must be {what}, but is {found}"))
    }

    fn child(&self, step: Step, value: &'a Value) -> Node<'a> {
        let mut spot = self.spot.clone();
        spot.path.push(step);
        Node { value, spot }
    }
}

#[derive(Clone, Debug)]
enum Step {
    Key(Arc<str>),
    Index(usize),
}

/// Where a node is. Turning it into a line costs a read of the file, so that waits for an error.
#[derive(Clone, Debug)]
pub struct Spot {
    source: Arc<Source>,
    path: Vec<Step>,
}

impl Spot {
    /// A place outside any document, such as a flag.
    pub fn named(name: &str) -> Self {
        let source = Source { file: name.into(), text: String::new(), is_field: true };
        Self { source: Arc::new(source), path: Vec::new() }
    }

    pub fn file(&self) -> &Path {
        &self.source.file
    }

    pub fn place(&self) -> Place {
        if self.source.is_field {
            let step = |step: &Step| match step {
                Step::Key(key) => format!(".{key}"),
                Step::Index(index) => format!("[{index}]"),
            };
            let keys: String = self.path.iter().map(step).collect();
            return Place::of_field(format!("{}{keys}", self.source.file.display()));
        }
        let stopped = Locator(&self.path).deserialize(serde_yaml::Deserializer::from_str(&self.source.text));
        let (line, column) =
            stopped.err().and_then(|stop| stop.location()).map_or((1, 1), |at| (at.line(), at.column()));
        Place { file: self.source.file.clone(), line, column }
    }
}

/// Builds a [`Value`]. Without a `shape`, the text of numbers and booleans is left out.
#[derive(Clone, Copy)]
struct ValueReader<'a> {
    shape: Option<&'a Value>,
    /// Bytes left to build, so that aliases cannot blow a small file up.
    budget: &'a Cell<usize>,
}

impl ValueReader<'_> {
    fn spend<E: de::Error>(&self, bytes: usize) -> Result<(), E> {
        let left =
            self.budget.get().checked_sub(bytes).ok_or_else(|| E::custom("its aliases expand too far"))?;
        self.budget.set(left);
        Ok(())
    }

    fn child(&self, index: usize) -> Self {
        let shape = match self.shape {
            Some(Value::List(items)) => items.get(index),
            Some(Value::Map(entries)) => entries.get_index(index).map(|(_, value)| value),
            _ => None,
        };
        Self { shape, budget: self.budget }
    }
}

impl<'de> DeserializeSeed<'de> for ValueReader<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        self.spend(4)?;
        match self.shape {
            Some(Value::Text(_)) => deserializer.deserialize_str(self),
            _ => deserializer.deserialize_any(self),
        }
    }
}

macro_rules! visit_as_text {
    ($($method:ident($type:ty)),*) => {$(
        fn $method<E: de::Error>(self, _: $type) -> Result<Value, E> {
            Ok(Value::Text(String::new()))
        }
    )*};
}

impl<'de> Visitor<'de> for ValueReader<'_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value without a `!` tag")
    }

    visit_as_text!(
        visit_bool(bool),
        visit_i64(i64),
        visit_u64(u64),
        visit_i128(i128),
        visit_u128(u128),
        visit_f64(f64)
    );

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Value, E> {
        self.spend(text.len())?;
        Ok(Value::Text(text.to_owned()))
    }

    fn visit_unit<E: de::Error>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_none<E: de::Error>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut access: A) -> Result<Value, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = access.next_element_seed(self.child(items.len()))? {
            items.push(item);
        }
        Ok(Value::List(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut access: A) -> Result<Value, A::Error> {
        let mut entries = IndexMap::new();
        while let Some(key) = access.next_key_seed(KeyOtherThan(|key: &str| entries.contains_key(key)))? {
            self.spend(key.len())?;
            let value = access.next_value_seed(self.child(entries.len()))?;
            entries.insert(key, value);
        }
        Ok(Value::Map(entries))
    }
}

/// Reads a key, and fails at its position if the predicate holds.
struct KeyOtherThan<F>(F);

impl<'de, F: Fn(&str) -> bool> DeserializeSeed<'de> for KeyOtherThan<F> {
    type Value = String;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<String, D::Error> {
        deserializer.deserialize_str(self)
    }
}

impl<F: Fn(&str) -> bool> Visitor<'_> for KeyOtherThan<F> {
    type Value = String;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("text as a key")
    }

    fn visit_str<E: de::Error>(self, key: &str) -> Result<String, E> {
        if self.0(key) { Err(E::custom(format!("`{key}` appears twice"))) } else { Ok(key.to_owned()) }
    }
}

/// Always fails: at the end of its path, or at the nearest node if the path runs through a merge.
struct Locator<'a>(&'a [Step]);

impl<'de> DeserializeSeed<'de> for Locator<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Locator<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("to stop")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut access: A) -> Result<(), A::Error> {
        if let [Step::Index(index), rest @ ..] = self.0 {
            (0..*index).try_for_each(|_| access.next_element::<IgnoredAny>().map(drop))?;
            access.next_element_seed(Locator(rest))?;
        }
        Err(de::Error::custom("stop"))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut access: A) -> Result<(), A::Error> {
        if let [Step::Key(wanted), rest @ ..] = self.0 {
            let is_end = |key: &str| rest.is_empty() && key == &**wanted;
            while let Some(key) = access.next_key_seed(KeyOtherThan(is_end))? {
                if key == **wanted {
                    return access.next_value_seed(Locator(rest));
                }
                access.next_value::<IgnoredAny>()?;
            }
        }
        Err(de::Error::custom("stop"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Document, Problem> {
        Document::parse(Path::new("a.yaml"), text.to_owned())
    }

    #[test]
    fn scalars_keep_their_spelling() {
        let document = parse("[1.10, 007, 0x1F, True, no, 1e3, 123456789012345678901234, 'null']").unwrap();
        let items: Vec<_> =
            document.root().as_list().unwrap().iter().map(|item| item.as_text().unwrap()).collect();
        assert_eq!(items, ["1.10", "007", "0x1F", "True", "no", "1e3", "123456789012345678901234", "null"]);
    }

    #[test]
    fn a_node_knows_its_line_and_column() {
        let document = parse("a: 1\nb:\n  c: [x, y]\n").unwrap();
        let c = document.root().as_map().unwrap()["b"].as_map().unwrap()["c"].clone();
        assert_eq!(c.spot.place().to_string(), "a.yaml:3:3");
        assert_eq!(c.as_list().unwrap()[1].spot.place().to_string(), "a.yaml:3:10");
    }

    #[test]
    fn a_repeated_key_is_refused_where_it_repeats() {
        let problem = parse("a: 1\nb: 2\na: 3\n").unwrap_err().to_string();
        assert!(problem.starts_with("a.yaml:3:1: invalid YAML: `a` appears twice"), "{problem}");
    }

    #[test]
    fn merged_keys_yield_to_a_mapping_s_own() {
        let document = parse("a: &base {x: 1, y: 2}\nb:\n  <<: *base\n  y: 3\n").unwrap();
        let b = document.root().as_map().unwrap()["b"].as_map().unwrap();
        assert_eq!((b["x"].as_text(), b["y"].as_text(), b.len()), (Some("1"), Some("3"), 2));
    }

    #[test]
    fn aliases_cannot_blow_a_file_up() {
        let text = format!("a: &a {}\nb: [{}]", "x".repeat(100_000), "*a,".repeat(1_000));
        assert!(parse(&text).unwrap_err().message.contains("aliases expand too far"));
    }
}
