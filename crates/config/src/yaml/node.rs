//! The values of a document as other modules see them, with errors that point into the file.

use indexmap::IndexMap;
use launcher_model::{Problem, text};

use super::spot::{Spot, Step};
use super::value::Value;

/// A value of a document, which knows where it stands in the file.
#[derive(Clone, Debug)]
pub struct Node<'a> {
    pub(super) value: &'a Value,
    pub spot: Spot,
}

impl<'a> Node<'a> {
    pub fn is_null(&self) -> bool {
        matches!(self.value, Value::Null)
    }

    pub fn as_text(&self) -> Option<&'a str> {
        let (Value::Text(text) | Value::Unquoted(text)) = self.value else { return None };
        Some(text)
    }

    pub fn is_number_or_boolean(&self) -> bool {
        matches!(self.value, Value::Unquoted(_))
    }

    pub fn as_list(&self) -> Option<Vec<Node<'a>>> {
        let Value::List(items) = self.value else { return None };
        Some(items.iter().enumerate().map(|(index, item)| self.child(Step::Index(index), item)).collect())
    }

    pub fn as_map(&self) -> Option<IndexMap<&'a str, Node<'a>>> {
        let Value::Map(entries) = self.value else { return None };
        let mut children = IndexMap::with_capacity(entries.len());
        for (key, value) in entries {
            children.insert(key.as_str(), self.child(Step::Key(key.as_str().into()), value));
        }
        Some(children)
    }

    pub fn problem(&self, message: impl Into<String>) -> Problem {
        Problem::new(message).at(self.spot.place())
    }

    /// Reports that the value should have been `what`, such as "a list".
    pub fn expected(&self, what: &str) -> Problem {
        let found = match self.value {
            Value::Null => "nothing".to_owned(),
            Value::Text(found) | Value::Unquoted(found) => format!("`{}`", text::head(found, 60)),
            Value::List(items) if items.is_empty() => "an empty list".to_owned(),
            Value::List(_) => "a list".to_owned(),
            Value::Map(_) => "a mapping".to_owned(),
        };
        let subject = match self.spot.last_step() {
            Some(Step::Key(key)) => format!("`{key}`"),
            Some(Step::Index(_)) => "this item".to_owned(),
            None => "the file".to_owned(),
        };
        self.problem(format!("{subject} must be {what}, but is {found}"))
    }

    fn child(&self, step: Step, value: &'a Value) -> Node<'a> {
        Node { value, spot: self.spot.child(step) }
    }
}
