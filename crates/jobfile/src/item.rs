//! One item of a list. A mapping or a list travels as JSON, in which numbers keep their spelling.

use launcher_config::yaml::Node;
use launcher_model::Problem;
use serde_json::json;

use crate::fields;

#[derive(Clone)]
pub struct Item {
    /// What the task gets.
    pub text: String,
    /// Whether `text` is JSON already, and so needs no quotes within other JSON.
    is_json: bool,
    /// The names of a mapping.
    pub names: Vec<String>,
}

impl Item {
    /// Reads an item in which `${` is text like any other.
    pub fn literal(node: &Node<'_>) -> Result<Self, Problem> {
        Self::read(node, &|text| fields::argument(text).map(str::to_owned))
    }

    pub fn read(
        node: &Node<'_>,
        text_of: &dyn Fn(&Node<'_>) -> Result<String, Problem>,
    ) -> Result<Self, Problem> {
        if let Some(nodes) = node.as_list() {
            let items: Vec<_> = nodes
                .iter()
                .map(|node| Ok(Self::read(node, text_of)?.to_json()))
                .collect::<Result<_, Problem>>()?;
            return Ok(Self { text: format!("[{}]", items.join(",")), is_json: true, names: Vec::new() });
        }
        if let Some(nodes) = node.as_map() {
            let entries: Vec<_> = nodes
                .iter()
                .map(|(&name, node)| Ok((name, Self::read(node, text_of)?)))
                .collect::<Result<_, Problem>>()?;
            return Ok(Self::mapping(entries.iter().map(|(name, value)| (*name, value))));
        }
        let text = text_of(node)?;
        if node.is_number_or_boolean() {
            Ok(Self::unquoted(&text))
        } else {
            Ok(Self { text, is_json: false, names: Vec::new() })
        }
    }

    /// It is a number or a boolean if JSON spells one so, and otherwise text.
    pub fn unquoted(text: &str) -> Self {
        let is_json = matches!(text, "true" | "false") || text.parse::<serde_json::Number>().is_ok();
        Self { text: text.to_owned(), is_json, names: Vec::new() }
    }

    pub fn mapping<'a>(entries: impl Iterator<Item = (&'a str, &'a Self)>) -> Self {
        let mut names = Vec::new();
        let mut fields = Vec::new();
        for (name, value) in entries {
            names.push(name.to_owned());
            fields.push(format!("{}:{}", json!(name), value.to_json()));
        }
        Self { text: format!("{{{}}}", fields.join(",")), is_json: true, names }
    }

    fn to_json(&self) -> String {
        if self.is_json { self.text.clone() } else { json!(self.text).to_string() }
    }
}
