//! Resolves a job's parameters from its arguments, and expands `${name}` in its values.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use launcher_config::value::OptionType;
use launcher_config::yaml::{Document, Node};
use launcher_model::{Problem, ProblemKind, limits, text};

use crate::JobPath;
use crate::fields::{self, Fields};
use crate::item::Item;

/// A job's parameters. Its arguments override the defaults in its file.
pub struct Params {
    params: IndexMap<String, Param>,
    job_folder: PathBuf,
    /// Whether `${` is text like any other.
    is_literal: bool,
    /// The bytes that expansion has added. They have a limit, so that parameters cannot blow a small file up.
    expanded_bytes: Cell<usize>,
    /// The names that have been expanded, each with whether it always stood at the start of its value.
    expanded_names: RefCell<BTreeMap<String, bool>>,
}

struct Param {
    value: String,
    from_command_line: bool,
}

impl Params {
    pub fn resolve(node: Option<&Node<'_>>, arguments: &[String], job_file: &Path) -> Result<Self, Problem> {
        let declared = declarations(node)?;
        let mut given = parse_arguments(arguments, &declared.keys().copied().collect::<Vec<_>>())?;
        let mut params = IndexMap::new();
        for (&name, default) in &declared {
            fields::check_variable(name, default)?;
            let param = match given.swap_remove(name) {
                Some(value) => Param { value: value.to_owned(), from_command_line: true },
                None => {
                    let value = default_of(default)?.ok_or_else(|| {
                        let problem = default.problem(format!("the parameter `{name}` is required"));
                        problem
                            .kind(ProblemKind::MissingParameter)
                            .hint(format!("add `--{name} VALUE` after the job file"))
                    })?;
                    Param { value, from_command_line: false }
                }
            };
            params.insert(name.to_owned(), param);
        }
        Ok(Self {
            params,
            job_folder: job_file.parent().unwrap_or(Path::new("")).to_owned(),
            is_literal: false,
            expanded_names: RefCell::default(),
            expanded_bytes: Cell::new(0),
        })
    }

    /// Returns a job file's parameters, each with its default unless it is required.
    pub fn declared(job_file: &Document) -> Result<IndexMap<String, Option<String>>, Problem> {
        let keys = job_file.root().as_map().unwrap_or_default();
        let declared = declarations(keys.get("params").filter(|node| !node.is_null()))?;
        declared.iter().map(|(&name, default)| Ok((name.to_owned(), default_of(default)?))).collect()
    }

    /// A program has no parameters, since it reads its own arguments.
    pub fn none() -> Self {
        Self {
            params: IndexMap::new(),
            job_folder: PathBuf::new(),
            is_literal: true,
            expanded_names: RefCell::default(),
            expanded_bytes: Cell::new(0),
        }
    }

    pub fn values(&self) -> IndexMap<String, String> {
        self.params.iter().map(|(name, param)| (name.clone(), param.value.clone())).collect()
    }

    /// The names that [`expand`](Self::expand) has replaced, and only ever at the start of a value.
    pub fn into_leading(self) -> BTreeSet<String> {
        self.expanded_names
            .into_inner()
            .into_iter()
            .filter(|&(_, is_leading)| is_leading)
            .map(|(name, _)| name)
            .collect()
    }

    pub fn job_folder(&self) -> &Path {
        &self.job_folder
    }

    /// Replaces each `${name}`, once: a value is never searched for more. `$${` stands for `${`.
    pub fn expand(&self, node: &Node<'_>) -> Result<String, Problem> {
        let mut rest = fields::argument(node)?;
        let mut expanded = String::new();
        while !self.is_literal
            && let Some((before, after)) = rest.split_once("${")
        {
            expanded += before;
            if before.ends_with('$') {
                expanded += "{";
                rest = after;
                continue;
            }
            let (name, after) = after.split_once('}').ok_or_else(|| {
                node.problem("`${` has no closing `}`").hint("close it, or write `$${` for the text itself")
            })?;
            let param = self.params.get(name).ok_or_else(|| {
                let problem =
                    node.problem(format!("unknown parameter `{name}`")).hint("declare it under `params`");
                problem.suggest(name, self.params.keys().map(String::as_str))
            })?;
            *self.expanded_names.borrow_mut().entry(name.to_owned()).or_insert(true) &= expanded.is_empty();
            expanded += &param.value;
            rest = after;
            self.count_expansion(node, param.value.len(), expanded.len())?;
        }
        expanded += rest;
        self.count_expansion(node, 0, expanded.len())?;
        Ok(expanded)
    }

    /// Expands only the declared names. A variable's value may be meant for a shell, so `${HOME}` stays as it is.
    pub fn expand_declared(&self, node: &Node<'_>) -> Result<String, Problem> {
        let mut rest = fields::argument(node)?;
        let mut expanded = String::new();
        while let Some((before, after)) = rest.split_once("${") {
            expanded += before;
            let name_len = after.bytes().take(limits::NAME_CHARS + 1).position(|byte| byte == b'}');
            match name_len.and_then(|len| Some((self.params.get(&after[..len])?, &after[len + 1..]))) {
                Some((param, after)) if !before.ends_with('$') => {
                    expanded += &param.value;
                    rest = after;
                    self.count_expansion(node, param.value.len(), expanded.len())?;
                }
                declared => {
                    expanded += if declared.is_some() { "{" } else { "${" };
                    rest = after;
                }
            }
        }
        expanded += rest;
        self.count_expansion(node, 0, expanded.len())?;
        Ok(expanded)
    }

    /// Reads a value in which parameters may stand.
    pub fn parse<T: OptionType>(&self, fields: &Fields<'_>, key: &str) -> Result<Option<T>, Problem> {
        let Some(node) =
            fields.get(key).filter(|node| node.as_text().is_some_and(|text| text.contains("${")))
        else {
            return fields.parse(key);
        };
        let value = self.expand(node)?;
        match T::parse(&value) {
            Some(parsed) => Ok(Some(parsed)),
            None => Err(node
                .problem(format!(
                    "`{key}` must be {}, but its parameter makes it `{}`",
                    T::EXPECTED,
                    text::head(&value, 60)
                ))
                .hint("give the parameter another value")),
        }
    }

    fn count_expansion(&self, node: &Node<'_>, added_bytes: usize, text_bytes: usize) -> Result<(), Problem> {
        self.expanded_bytes.set(self.expanded_bytes.get() + added_bytes);
        let (what, limit) = if text_bytes > limits::ARGUMENT_BYTES {
            ("this text", limits::ARGUMENT_BYTES)
        } else if self.expanded_bytes.get() > limits::EXPANDED_BYTES {
            ("the job", limits::EXPANDED_BYTES)
        } else {
            return Ok(());
        };
        let problem = node.problem(format!("parameters expand {what} past {}", text::size(limit as u64)));
        Err(problem.hint("let the command read the parameter, which is a variable of the same name"))
    }

    /// Expands a path.
    /// It is relative to the job's folder, or to the working directory if an argument starts it.
    pub fn path(&self, node: &Node<'_>) -> Result<JobPath, Problem> {
        let template = fields::path(node)?;
        let text = self.expand(node)?;
        if text.is_empty() {
            return Err(node.problem("the path is empty").hint("give its parameter a value"));
        }
        // An unset `$DATE` must not turn `results/${date}` into all of `results`.
        let gaps = |path: &str| path.split('/').filter(|part| part.is_empty()).count();
        let is_used_and_empty = |(name, param): (&String, &Param)| {
            param.value.is_empty() && template.contains(&format!("${{{name}}}"))
        };
        if gaps(&text) > gaps(template) && self.params.iter().any(is_used_and_empty) {
            return Err(node
                .problem(format!("an empty parameter leaves the path `{text}`"))
                .hint("give it a value"));
        }
        let base = if self.starts_with_argument(template) { PathBuf::new() } else { self.job_folder.clone() };
        Ok(JobPath { text, base, spot: node.spot.clone() })
    }

    /// Whether the text starts with a parameter that was given on the command line.
    fn starts_with_argument(&self, template: &str) -> bool {
        let Some(rest) = template.strip_prefix("${") else { return false };
        let Some((name, _)) = rest.split_once('}') else { return false };
        self.params.get(name).is_some_and(|param| param.from_command_line)
    }
}

fn declarations<'a>(node: Option<&Node<'a>>) -> Result<IndexMap<&'a str, Node<'a>>, Problem> {
    match node {
        Some(node) => node.as_map().ok_or_else(|| node.expected("a mapping").hint("write `name: default`")),
        None => Ok(IndexMap::new()),
    }
}

fn default_of(node: &Node<'_>) -> Result<Option<String>, Problem> {
    if node.is_null() {
        Ok(None)
    } else if node.as_list().is_some() {
        list_default(node).map(Some)
    } else {
        Ok(Some(fields::argument(node)?.to_owned()))
    }
}

/// Every parameter is a variable too, so a list is kept as JSON.
fn list_default(node: &Node<'_>) -> Result<String, Problem> {
    let json = Item::literal(node)?.text;
    if json.len() > limits::ARGUMENT_BYTES {
        let limit = text::size(limits::ARGUMENT_BYTES as u64);
        return Err(node
            .problem(format!("the list is longer than {limit}"))
            .hint("put it in a file, and take `each` from a stage that reads that"));
    }
    Ok(json)
}

/// Reads `--name value` and `--name=value`.
fn parse_arguments<'a>(
    arguments: &'a [String],
    declared: &[&'a str],
) -> Result<IndexMap<&'a str, &'a str>, Problem> {
    let mut given = IndexMap::new();
    let mut arguments = arguments.iter().map(String::as_str);
    while let Some(argument) = arguments.next() {
        let Some(option) = argument.strip_prefix("--") else {
            let hint = if argument.starts_with('-') {
                "the launcher's own options go before the job file"
            } else {
                "write parameters as `--name value`, and quote a glob so that the shell leaves it whole"
            };
            return Err(Problem::new(format!("unexpected job argument `{argument}`")).hint(hint));
        };
        let (spelling, inline) = match option.split_once('=') {
            Some((name, value)) => (name, Some(value)),
            None => (option, None),
        };
        let name = declared_name(spelling, declared)?;
        let value = inline.or_else(|| arguments.next()).ok_or_else(|| {
            Problem::new(format!("`--{spelling}` has no value")).hint(format!("write `--{spelling} VALUE`"))
        })?;
        given.insert(name, value);
    }
    Ok(given)
}

/// Finds the parameter that `--spelling` means. A `-` may stand for a `_`.
fn declared_name<'a>(spelling: &str, declared: &[&'a str]) -> Result<&'a str, Problem> {
    let find = |wanted: &str| declared.iter().copied().find(|&name| name == wanted);
    if let Some(name) = find(spelling).or_else(|| find(&spelling.replace('-', "_"))) {
        return Ok(name);
    }
    let hint = match launcher_model::nearest(spelling, declared.iter().copied()) {
        Some(meant) => format!("did you mean `--{meant}`?"),
        None => "declare it under `params`; the launcher's own options go before the job file".to_owned(),
    };
    let problem = Problem::new(format!("the job has no parameter `{spelling}`"));
    Err(problem.kind(ProblemKind::UnknownParameter).hint(hint))
}
