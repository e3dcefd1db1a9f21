//! Readers for the kinds of value that several keys share.

use indexmap::IndexMap;
use launcher_config::value::OptionType;
use launcher_config::yaml::Node;
use launcher_model::{Problem, limits, text};

/// A key that starts with this is the user's own, as a place for YAML's anchors.
pub(crate) const EXTENSION_PREFIX: &str = "x-";

/// A mapping that holds known keys only.
pub struct Fields<'a>(IndexMap<&'a str, Node<'a>>);

impl<'a> Fields<'a> {
    pub fn of(node: &Node<'a>, known: &[&str]) -> Result<Self, Problem> {
        let fields = node.as_map().ok_or_else(|| {
            node.expected("a mapping").hint(format!("its keys can be `{}`", known.join("`, `")))
        })?;
        match fields.iter().find(|(key, _)| !known.contains(key) && !key.starts_with(EXTENSION_PREFIX)) {
            Some((key, value)) => {
                let problem = value.problem(format!("unknown key `{}`", text::head(key, 60)));
                Err(problem.suggest(key, known.iter().copied()))
            }
            None => Ok(Self(fields)),
        }
    }

    /// A key with nothing after it counts as absent.
    pub fn get(&self, key: &str) -> Option<&Node<'a>> {
        self.get_even_if_empty(key).filter(|node| !node.is_null())
    }

    pub fn get_even_if_empty(&self, key: &str) -> Option<&Node<'a>> {
        self.0.get(key)
    }

    pub fn parse<T: OptionType>(&self, key: &str) -> Result<Option<T>, Problem> {
        let Some(node) = self.get(key) else { return Ok(None) };
        match node.as_text().and_then(T::parse) {
            Some(value) => Ok(Some(value)),
            None => Err(node.expected(T::EXPECTED).hint("correct the value, or remove the key")),
        }
    }

    pub fn choose<T: Copy>(&self, key: &str, choices: &[(&str, T)]) -> Result<Option<T>, Problem> {
        let names: Vec<_> = choices.iter().map(|(name, _)| format!("`{name}`")).collect();
        self.get(key).map(|node| choose(node, &names.join(" or "), choices)).transpose()
    }
}

/// Returns the choice that the node names, in any letter case.
pub fn choose<T: Copy>(node: &Node<'_>, expected: &str, choices: &[(&str, T)]) -> Result<T, Problem> {
    let wanted = node.as_text().unwrap_or_default();
    match choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(wanted)) {
        Some(&(_, value)) => Ok(value),
        None => Err(node.expected(expected).suggest(wanted, choices.iter().map(|&(name, _)| name))),
    }
}

pub fn one_or_many<'a>(node: &Node<'a>) -> Vec<Node<'a>> {
    node.as_list().unwrap_or_else(|| vec![node.clone()])
}

/// Reads text that can be handed to a process, as an argument or a variable.
pub fn argument<'a>(node: &Node<'a>) -> Result<&'a str, Problem> {
    let value = node.as_text().ok_or_else(|| node.expected("text").hint("put it in quotes"))?;
    if value.contains('\0') {
        return Err(node.problem("the text holds a NUL character").hint("remove it"));
    }
    if value.len() > limits::ARGUMENT_BYTES {
        let limit = text::size(limits::ARGUMENT_BYTES as u64);
        return Err(node
            .problem(format!("the text is longer than {limit}"))
            .hint("move it to one of `files`"));
    }
    Ok(value)
}

pub fn path<'a>(node: &Node<'a>) -> Result<&'a str, Problem> {
    match node.as_text() {
        Some("") | None => Err(node.expected("a path").hint("name a file or a folder")),
        Some(_) => argument(node),
    }
}

pub fn job_name(node: &Node<'_>) -> Result<String, Problem> {
    let name = node.as_text().unwrap_or_default();
    if (1..=limits::NAME_CHARS).contains(&name.chars().count()) && !name.contains(char::is_control) {
        return Ok(name.to_owned());
    }
    Err(node
        .expected(&format!("a line of up to {} characters", limits::NAME_CHARS))
        .hint("give a short name, or leave the key out"))
}

/// Checks a name that becomes a file's or a variable's.
pub fn check_name(what: &str, name: &str, node: &Node<'_>) -> Result<(), Problem> {
    let allowed = |c: char| c.is_alphanumeric() || "_-.".contains(c);
    if (1..=limits::NAME_CHARS).contains(&name.len())
        && name.chars().all(allowed)
        && !name.starts_with(['.', '-'])
    {
        return Ok(());
    }
    let hint = format!(
        "use up to {} letters, digits, `_`, and after the first also `-` and `.`",
        limits::NAME_CHARS
    );
    Err(node.problem(format!("`{}` cannot be the name of {what}", text::head(name, 80))).hint(hint))
}

pub fn check_variable(name: &str, node: &Node<'_>) -> Result<(), Problem> {
    const SET_BY_LAUNCHER: [&str; 12] = [
        "TASK_MANAGER",
        "JOB_ID",
        "STAGE",
        "TASK",
        "TASKS",
        "ATTEMPT",
        "ITEM",
        "INPUTS",
        "INPUT_FILE",
        "OUTPUT",
        "PARTITIONS",
        "SETUP",
    ];
    if name.strip_prefix("LAUNCHER_").is_some_and(|rest| SET_BY_LAUNCHER.contains(&rest)) {
        return Err(node.problem(format!("the launcher sets `{name}` itself")).hint("choose another name"));
    }
    check_name("a variable", name, node)
}
