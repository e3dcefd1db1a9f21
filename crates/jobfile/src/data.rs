//! The keys that name data: `read`, `each` over a glob, and `write`.

use launcher_config::value::Count;
use launcher_config::yaml::Node;
use launcher_model::{
    Compression, FileSource, Format, Header, OutputContent, Problem, Reading, Source, WriteOptions,
};

use crate::fields::{self, Fields};
use crate::params::Params;
use crate::{JobPath, OutputPath};

pub const WRITE_KEYS: [&str; 4] = ["path", "compression", "only", "replace"];
pub const READ_KEYS: [&str; 6] = ["path", "header", "split", "format", "raw", "optional"];

pub fn read(node: &Node<'_>, params: &Params, is_program: bool) -> Result<(Source, Vec<JobPath>), Problem> {
    if node.as_map().is_none() {
        return files(node, FileSource::default(), params);
    }
    let program_keys: &[&str] = if is_program { &["escape", "ranges"] } else { &[] };
    let fields = Fields::of(node, &[&READ_KEYS, program_keys].concat())?;
    let is_optional = params.parse(&fields, "optional")?.unwrap_or(false);
    let source = FileSource { reading: reading(&fields)?, is_optional, ..FileSource::default() };
    files(required(&fields, "path", node)?, source, params)
}

fn reading(fields: &Fields<'_>) -> Result<Reading, Problem> {
    if fields.parse("ranges")? == Some(true) {
        return Ok(Reading::Ranges);
    }
    let split = fields.parse("split")?;
    if fields.parse("raw")? == Some(true) {
        let splitting = fields.get("split").filter(|_| split == Some(true));
        return match fields.get("header").or(fields.get("format")).or(splitting) {
            Some(other) => Err(other
                .problem("`raw` passes each file whole, so it has no `header`, `format` or `split`")
                .hint("remove one of them; `format: bytes` keeps the bytes of lines")),
            None => Ok(Reading::Raw),
        };
    }
    Ok(Reading::Lines {
        header: fields.choose("header", &[("skip", Header::Skip), ("repeat", Header::Repeat)])?,
        split: split.unwrap_or(true),
        format: fields
            .choose("format", &[("lines", Format::Lines), ("csv", Format::Csv), ("bytes", Format::Bytes)])?,
        escape: fields.parse("escape")?.unwrap_or(false),
    })
}

pub fn batches(
    node: &Node<'_>,
    stage: &Fields<'_>,
    params: &Params,
) -> Result<(Source, Vec<JobPath>), Problem> {
    let fields = Fields::of(node, &["glob", "batch", "optional"])?;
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
    let batch = params.parse::<Count>(&fields, "batch")?.map_or(1, |count| count.0);
    let is_optional = params.parse(&fields, "optional")?.unwrap_or(false);
    let source = FileSource { reading: Reading::Whole { batch }, is_optional, ..FileSource::default() };
    files(required(&fields, "glob", node)?, source, params)
}

pub fn write(node: &Node<'_>, stage: &Fields<'_>, params: &Params) -> Result<OutputPath, Problem> {
    if node.as_map().is_none() {
        return Ok(OutputPath { path: params.path(node)?, options: WriteOptions::default() });
    }
    let fields = Fields::of(node, &WRITE_KEYS)?;
    let compression =
        fields.choose("compression", &Compression::ALL.map(|choice| (choice.name(), choice)))?;
    let only = fields.choose("only", &[("files", OutputContent::Files)])?;
    let replace = fields.choose("replace", &[("partitions", OutputContent::Partitions)])?;
    let options = WriteOptions { compression, content: replace.or(only).unwrap_or_default() };
    if !options.takes_stdout() {
        if let Some(for_stdout) = fields.get("compression").or(stage.get("combine")) {
            return Err(for_stdout
                .problem("`compression` and `combine` apply to stdout, but this output takes only the tasks' files")
                .hint("remove it, and let the command write the files as they should be"));
        }
        if stage.get("run").or(stage.get("steps")).is_none() {
            return Err(node
                .problem("this output takes only files, but the stage runs nothing")
                .hint("add a `run` that writes into $LAUNCHER_OUTPUT"));
        }
    }
    Ok(OutputPath { path: params.path(required(&fields, "path", node)?)?, options })
}

fn files(paths: &Node<'_>, source: FileSource, params: &Params) -> Result<(Source, Vec<JobPath>), Problem> {
    let all = fields::one_or_many(paths);
    if all.is_empty() {
        return Err(paths.expected("one or more paths").hint("name a file, a folder or a glob"));
    }
    let paths = all.iter().map(|path| params.path(path)).collect::<Result<_, _>>()?;
    Ok((Source::Files(source), paths))
}

fn required<'a, 'b>(fields: &'b Fields<'a>, key: &str, node: &Node<'_>) -> Result<&'b Node<'a>, Problem> {
    fields
        .get(key)
        .ok_or_else(|| node.problem(format!("`{key}` is missing")).hint(format!("add `{key}: PATH`")))
}
