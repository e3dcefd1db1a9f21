//! The keys that name data: `read`, `each` over a glob, and `write`.

use launcher_config::value::Count;
use launcher_config::yaml::Node;
use launcher_model::{Compression, FileSource, Header, Problem, Reading, Source};

use crate::fields::{self, Fields};
use crate::params::Params;
use crate::{JobPath, OutputPath};

pub fn read(node: &Node<'_>, params: &Params) -> Result<(Source, Vec<JobPath>), Problem> {
    if node.as_map().is_none() {
        return files(node, Reading::default(), params);
    }
    let fields = Fields::of(node, &["path", "header", "split"])?;
    let header = fields.choose("header", &[("skip", Header::Skip), ("repeat", Header::Repeat)])?;
    let reading = Reading::Lines { header, split: fields.parse("split")?.unwrap_or(true) };
    files(required(&fields, "path", node)?, reading, params)
}

pub fn batches(
    node: &Node<'_>,
    stage: &Fields<'_>,
    params: &Params,
) -> Result<(Source, Vec<JobPath>), Problem> {
    let fields = Fields::of(node, &["glob", "batch"])?;
    if let Some(batch) = fields.get("batch")
        && stage.get("parallelism").is_some()
    {
        return Err(batch
            .problem("`batch` and `parallelism` both set the number of tasks")
            .hint("keep one of them"));
    }
    if stage.get_even_if_empty("run").is_none() {
        return Err(node
            .problem("nothing would use these files")
            .hint("add `run`, or take their lines with `read`"));
    }
    let batch = fields.parse::<Count>("batch")?.map_or(1, |count| count.0);
    files(required(&fields, "glob", node)?, Reading::Whole { batch }, params)
}

pub fn write(node: &Node<'_>, params: &Params) -> Result<OutputPath, Problem> {
    if node.as_map().is_none() {
        return Ok(OutputPath { path: params.path(node)?, compression: None });
    }
    let fields = Fields::of(node, &["path", "compression"])?;
    let compression =
        fields.choose("compression", &Compression::ALL.map(|choice| (choice.name(), choice)))?;
    Ok(OutputPath { path: params.path(required(&fields, "path", node)?)?, compression })
}

fn files(paths: &Node<'_>, reading: Reading, params: &Params) -> Result<(Source, Vec<JobPath>), Problem> {
    let all = fields::one_or_many(paths);
    if all.is_empty() {
        return Err(paths.expected("one or more paths").hint("name a file, a folder or a glob"));
    }
    let paths = all.iter().map(|path| params.path(path)).collect::<Result<_, _>>()?;
    Ok((Source::Files(FileSource { reading, ..FileSource::default() }), paths))
}

fn required<'a, 'b>(fields: &'b Fields<'a>, key: &str, node: &Node<'_>) -> Result<&'b Node<'a>, Problem> {
    fields
        .get(key)
        .ok_or_else(|| node.problem(format!("`{key}` is missing")).hint(format!("add `{key}: PATH`")))
}
