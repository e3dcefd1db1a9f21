//! Finds the line and column of a node.
//!
//! serde_yaml gives a position only with an error. So the file is parsed again, by a visitor that fails on
//! purpose when it reaches the node.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use launcher_model::Place;
use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};

use super::Source;
use super::value::KeyReader;

/// One step on the path from a document's root to a node.
#[derive(Clone, Debug)]
pub(super) enum Step {
    Key(Arc<str>),
    Index(usize),
}

/// The path to a node. Finding its line costs a parse of the file, so that is put off until an error needs it.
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

    pub(super) fn root_of(source: Arc<Source>) -> Self {
        Self { source, path: Vec::new() }
    }

    pub(super) fn child(&self, step: Step) -> Self {
        let mut child = self.clone();
        child.path.push(step);
        child
    }

    pub(super) fn last_step(&self) -> Option<&Step> {
        self.path.last()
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
        let parser = serde_yaml::Deserializer::from_str(&self.source.text);
        let location = match Locator(&self.path).deserialize(parser) {
            Err(stop) => stop.location(),
            Ok(()) => None,
        };
        let (line, column) = location.map_or((1, 1), |at| (at.line(), at.column()));
        Place { file: self.source.file.clone(), line, column }
    }
}

/// Follows a path and fails at its end. If the path runs through a merge key, it fails at the nearest node.
///
/// It fails on a scalar too, because that is what a visitor's methods do by default.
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
            for _ in 0..*index {
                access.next_element::<IgnoredAny>()?;
            }
            access.next_element_seed(Locator(rest))?;
        }
        Err(de::Error::custom("stop"))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut access: A) -> Result<(), A::Error> {
        if let [Step::Key(wanted), rest @ ..] = self.0 {
            // The place of a mapping's value is that of its key, so the last step fails on the key.
            let ends_path = |key: &str| rest.is_empty() && key == &**wanted;
            while let Some(key) = access.next_key_seed(KeyReader { refuses: ends_path })? {
                if key == **wanted {
                    return access.next_value_seed(Locator(rest));
                }
                access.next_value::<IgnoredAny>()?;
            }
        }
        Err(de::Error::custom("stop"))
    }
}
