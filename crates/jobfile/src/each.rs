//! A stage's `each`: a list, a matrix, another stage's lines, or files.

use std::path::Path;

use indexmap::{IndexMap, IndexSet};
use launcher_config::value::Count;
use launcher_config::yaml::{Document, Node};
use launcher_model::{Problem, Source, StageId, limits, text};

use crate::fields::{self, Fields};
use crate::item::Item;
use crate::params::Params;
use crate::stage::StageReader;
use crate::{JobPath, data};

pub const KEYS: [&str; 6] = ["glob", "from", "matrix", "batch", "optional", "variables"];
const FORMS: &str =
    "write `each: [a, b, c]`, or give it a `glob`, a `matrix` or a stage to take items `from`";

/// A stage's own input.
#[derive(Default)]
pub struct OwnInput {
    pub source: Source,
    /// The paths that the planner has to list for it.
    pub reads: Vec<JobPath>,
    pub item_parent: Option<StageId>,
    pub item_variables: Vec<String>,
}

impl OwnInput {
    pub fn of_files((source, reads): (Source, Vec<JobPath>)) -> Self {
        Self { source, reads, ..Self::default() }
    }
}

impl StageReader<'_> {
    pub(crate) fn each(&self, node: &Node<'_>, stage: &Fields<'_>) -> Result<OwnInput, Problem> {
        let fields = if node.as_map().is_some() { Some(Fields::of(node, &KEYS)?) } else { None };
        let has = |key| fields.as_ref().and_then(|fields| fields.get_even_if_empty(key));
        if has("from").is_some() {
            return self.parent_lines(node);
        }
        if self.is_program() {
            return Err(node
                .problem("a program's `each` must have `from`")
                .hint("send the items as the `records` of a parent"));
        }
        if let Some(matrix) = has("matrix") {
            Fields::of(node, &["matrix"])?;
            return into_input(combinations(&axes(matrix, self.params)?), node);
        }
        if fields.is_some() {
            return data::batches(node, stage, self.params).map(OwnInput::of_files);
        }
        into_input(list(node, self.params, FORMS)?.into_iter(), node)
    }

    fn parent_lines(&self, node: &Node<'_>) -> Result<OwnInput, Problem> {
        let fields = Fields::of(node, &["from", "batch", "variables"])?;
        let parent = fields.get("from").filter(|from| from.as_text().is_some()).ok_or_else(|| {
            node.problem("`from` must name one stage here").hint("write `each: {from: STAGE}`")
        })?;
        let batch = self.params.parse::<Count>(&fields, "batch")?.map_or(1, |count| count.0);
        let mut item_variables = Vec::new();
        for name in fields.get("variables").map(fields::one_or_many).unwrap_or_default() {
            if batch > 1 {
                return Err(name
                    .problem("a batch has several items, so it has no `variables`")
                    .hint("read the items from stdin"));
            }
            fields::check_variable(fields::argument(&name)?, &name)?;
            item_variables.push(fields::argument(&name)?.to_owned());
        }
        Ok(OwnInput {
            source: Source::ParentLines { batch },
            item_parent: Some(self.id(fields::argument(parent)?, parent)?),
            item_variables,
            ..OwnInput::default()
        })
    }
}

/// The names of mappings become variables.
fn into_input(all: impl Iterator<Item = Item>, node: &Node<'_>) -> Result<OwnInput, Problem> {
    let mut names = IndexSet::new();
    let mut items = Vec::new();
    for Item { text: item, names: own_names, .. } in all {
        names.extend(own_names);
        if item.len() > limits::ARGUMENT_BYTES {
            let limit = text::size(limits::ARGUMENT_BYTES as u64);
            return Err(node
                .problem(format!("an item is longer than {limit}"))
                .hint("move it to one of `files`"));
        }
        items.push(item);
    }
    for name in &names {
        fields::check_variable(name, node)?;
    }
    Ok(OwnInput {
        source: Source::Items(items),
        item_variables: names.into_iter().collect(),
        ..OwnInput::default()
    })
}

/// Reads a list, or a parameter that holds one.
fn list(node: &Node<'_>, params: &Params, hint: &str) -> Result<Vec<Item>, Problem> {
    if let Some(items) = node.as_list() {
        return items.iter().map(|item| Item::read(item, &|text| params.expand(text))).collect();
    }
    if !node.as_text().is_some_and(|text| text.starts_with("${") && text.ends_with('}')) {
        return Err(node.expected("a list of items").hint(hint));
    }
    let value = params.expand(node)?;
    if !value.trim_start().starts_with(['[', '{']) {
        let items = value.split([',', '\n']).map(str::trim).filter(|item| !item.is_empty());
        return Ok(items.map(Item::unquoted).collect());
    }
    let not_a_list = |problem: Problem| {
        node.problem(format!("its parameter is not a list: {}", problem.message))
            .hint("give it as `a,b,c`, or as a list in YAML or JSON")
    };
    let document = Document::parse(Path::new("parameter"), value).map_err(not_a_list)?;
    let items = document.root().as_list().ok_or_else(|| not_a_list(Problem::new("it is one mapping")))?;
    items.iter().map(|item| Item::literal(item).map_err(not_a_list)).collect()
}

/// Reads a matrix's names, each with its values.
fn axes<'a>(node: &Node<'a>, params: &Params) -> Result<IndexMap<&'a str, Vec<Item>>, Problem> {
    let nodes = node.as_map().filter(|nodes| !nodes.is_empty()).ok_or_else(|| {
        node.expected("a mapping of names to lists").hint("write `matrix: {rate: [0.1, 0.2], depth: [4, 8]}`")
    })?;
    let mut axes = IndexMap::new();
    let mut count: usize = 1;
    let mut mean_bytes = 0;
    for (&name, values) in &nodes {
        let values = list(values, params, &format!("write `{name}: [a, b]`"))?;
        count = count.saturating_mul(values.len());
        mean_bytes +=
            name.len() + values.iter().map(|value| value.text.len()).sum::<usize>() / values.len().max(1);
        axes.insert(name, values);
    }
    if count > limits::TASKS || count.saturating_mul(mean_bytes) > limits::ITEM_LIST_BYTES {
        let limit = text::size(limits::ITEM_LIST_BYTES as u64);
        let message =
            format!("the matrix has more than {} combinations, or more than {limit} of them", limits::TASKS);
        return Err(node.problem(message).hint("shorten its lists"));
    }
    Ok(axes)
}

/// The first name varies slowest, as in nested loops.
fn combinations(axes: &IndexMap<&str, Vec<Item>>) -> impl Iterator<Item = Item> {
    let count = axes.values().fold(1_usize, |count, values| count.saturating_mul(values.len()));
    (0..count).map(move |number| {
        let mut period = count;
        Item::mapping(axes.iter().map(|(&name, values)| {
            period /= values.len();
            (name, &values[number / period % values.len()])
        }))
    })
}
