//! Parses YAML into a tree in which every scalar is text, spelt as in the file.
//!
//! serde_yaml turns `1.10` into a number unless it is asked for a string, and we can ask for a string only
//! where we know that a scalar comes next. So a first pass learns the tree's shape, and a second reads the text.

use std::cell::Cell;
use std::{fmt, mem};

use indexmap::IndexMap;
use launcher_model::limits;
use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};

/// Aliases can blow a small file up, so the size of the tree has a limit of its own.
const MAX_TREE_BYTES: usize = 4 * limits::YAML_FILE_BYTES;
/// Each node counts this much towards the limit, besides its text.
const BYTES_PER_NODE: usize = 4;

#[derive(Debug)]
pub(super) enum Value {
    Null,
    Text(String),
    /// A scalar that YAML would take for a number or a boolean, spelt as in the file.
    Unquoted(String),
    List(Vec<Value>),
    Map(IndexMap<String, Value>),
}

impl Value {
    pub(super) fn parse(text: &str) -> Result<Self, serde_yaml::Error> {
        let shape = Self::read(text, None)?;
        let mut root = Self::read(text, Some(&shape))?;
        root.apply_merges();
        Ok(root)
    }

    fn read(text: &str, shape: Option<&Self>) -> Result<Self, serde_yaml::Error> {
        let budget = Cell::new(MAX_TREE_BYTES);
        ValueReader { shape, budget: &budget }.deserialize(serde_yaml::Deserializer::from_str(text))
    }

    /// Expands each `<<: *anchor` in the tree.
    fn apply_merges(&mut self) {
        match self {
            Self::List(items) => items.iter_mut().for_each(Self::apply_merges),
            Self::Map(entries) => {
                entries.values_mut().for_each(Self::apply_merges);
                expand_merge_key(entries);
            }
            Self::Null | Self::Text(_) | Self::Unquoted(_) => {}
        }
    }
}

/// A mapping's own keys win over merged ones. A `<<` that holds anything but mappings stays an ordinary key.
fn expand_merge_key(entries: &mut IndexMap<String, Value>) {
    let merged = match entries.get_mut("<<") {
        Some(Value::List(maps)) if maps.iter().all(|map| matches!(map, Value::Map(_))) => mem::take(maps),
        Some(map @ Value::Map(_)) => vec![mem::replace(map, Value::Null)],
        _ => return,
    };
    entries.shift_remove("<<");
    for map in merged {
        let Value::Map(inherited) = map else { continue };
        for (key, value) in inherited {
            entries.entry(key).or_insert(value);
        }
    }
}

/// Builds a [`Value`].
#[derive(Clone, Copy)]
struct ValueReader<'a> {
    /// What the first pass found here. The first pass itself has none, and leaves numbers and booleans empty.
    shape: Option<&'a Value>,
    /// How many more bytes the tree may take.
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
        self.spend(BYTES_PER_NODE)?;
        match self.shape {
            Some(Value::Text(_) | Value::Unquoted(_)) => deserializer.deserialize_str(self),
            _ => deserializer.deserialize_any(self),
        }
    }
}

/// Only the first pass meets these types, and it needs to note only that a scalar is there.
macro_rules! visit_as_empty_text {
    ($($method:ident($type:ty)),*) => {$(
        fn $method<E: de::Error>(self, _: $type) -> Result<Value, E> {
            Ok(Value::Unquoted(String::new()))
        }
    )*};
}

impl<'de> Visitor<'de> for ValueReader<'_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value without a `!` tag")
    }

    visit_as_empty_text!(
        visit_bool(bool),
        visit_i64(i64),
        visit_u64(u64),
        visit_i128(i128),
        visit_u128(u128),
        visit_f64(f64)
    );

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Value, E> {
        self.spend(text.len())?;
        match self.shape {
            Some(Value::Unquoted(_)) => Ok(Value::Unquoted(text.to_owned())),
            _ => Ok(Value::Text(text.to_owned())),
        }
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
        while let Some(key) =
            access.next_key_seed(KeyReader { refuses: |key: &str| entries.contains_key(key) })?
        {
            self.spend(key.len())?;
            let value = access.next_value_seed(self.child(entries.len()))?;
            entries.insert(key, value);
        }
        Ok(Value::Map(entries))
    }
}

/// Reads a mapping's key. It can refuse the key while the parser is still on it, so that the error has the
/// key's position.
pub(super) struct KeyReader<F> {
    pub refuses: F,
}

impl<'de, F: Fn(&str) -> bool> DeserializeSeed<'de> for KeyReader<F> {
    type Value = String;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<String, D::Error> {
        deserializer.deserialize_str(self)
    }
}

impl<F: Fn(&str) -> bool> Visitor<'_> for KeyReader<F> {
    type Value = String;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("text as a key")
    }

    fn visit_str<E: de::Error>(self, key: &str) -> Result<String, E> {
        if (self.refuses)(key) {
            return Err(E::custom(format!("`{key}` appears twice")));
        }
        Ok(key.to_owned())
    }
}
