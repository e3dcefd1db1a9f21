//! The `env` of a job and of its stages.

use indexmap::IndexMap;
use launcher_config::yaml::Node;
use launcher_model::{EnvValue, Problem};

use crate::fields::{self, Fields};
use crate::params::Params;

pub const SECRET_KEYS: [&str; 2] = ["secret", "key"];

pub fn read(owner: &Fields<'_>, params: &Params) -> Result<IndexMap<String, EnvValue>, Problem> {
    let mut variables = IndexMap::new();
    let Some(node) = owner.get("env") else { return Ok(variables) };
    for (name, value) in
        node.as_map().ok_or_else(|| node.expected("a mapping").hint("write `NAME: value`"))?
    {
        fields::check_variable(name, &value)?;
        let value = match value.as_map() {
            Some(_) => secret(&value, params)?,
            None => EnvValue::Text(params.expand_declared(&value)?),
        };
        variables.insert(name.to_owned(), value);
    }
    Ok(variables)
}

fn secret(node: &Node<'_>, params: &Params) -> Result<EnvValue, Problem> {
    let fields = Fields::of(node, &SECRET_KEYS)?;
    let part = |key: &str| -> Result<String, Problem> {
        let missing = || node.problem(format!("`{key}` is missing")).hint("write `{secret: NAME, key: KEY}`");
        let value = fields.get(key).ok_or_else(missing)?;
        let name = params.expand(value)?;
        fields::check_name(&format!("a {key}"), &name, value)?;
        Ok(name)
    };
    Ok(EnvValue::Secret { name: part("secret")?, key: part("key")? })
}

/// Roughly how much the variables add to a plan.
pub fn bytes(variables: &IndexMap<String, EnvValue>) -> usize {
    let value_bytes = |value: &EnvValue| match value {
        EnvValue::Text(text) => text.len(),
        EnvValue::Secret { name, key } => name.len() + key.len(),
    };
    variables.iter().map(|(name, value)| name.len() + value_bytes(value) + size_of::<EnvValue>()).sum()
}
