//! The JSON Schema of a job file. Editors complete and check with it, and the operator's CRD is made from it.
//!
//! It knows the shape of each value. Only the reader knows whether the values fit together.

use launcher_config::options;
use launcher_model::{Combine, Compression, Exchange, limits};
use serde_json::{Map, Value, json};

use crate::fields::EXTENSION_PREFIX;

pub fn schema() -> Value {
    let mut stages = map_of(stage());
    stages["minProperties"] = 1.into();
    stages["maxProperties"] = limits::STAGES.into();
    let mut job = mapping([
        ("name", "The job's name, with which its id begins.", text()),
        ("params", "Parameters and their defaults.", map_of(json!({}))),
        ("files", "Files, folders and globs to place in every task's working directory.", one_or_many()),
        ("config", "Options for this job.", config()),
        ("env", "Variables for `setup` and for every stage.", env()),
        ("setup", "A script or a list of words, run once on each TaskManager.", one_or_many()),
        ("stages", "Stages by name.", stages),
        ("flink", "In place of stages, a jar for Apache Flink.", flink()),
    ]);
    job["description"] = "A job file.".into();
    job["$schema"] = "http://json-schema.org/draft-07/schema#".into();
    job
}

fn stage() -> Value {
    let exchanges = map_of(one_of(&Exchange::ALL.map(Exchange::name)));
    let pause = either([scalar(), backoff()]);
    mapping([
        (
            "run",
            "A script, or a list of words to run directly. Without it, records pass through.",
            one_or_many(),
        ),
        (
            "read",
            "Files, folders, globs or URLs, whose records come on stdin.",
            either([one_or_many(), read()]),
        ),
        (
            "each",
            "The items that get a task each: a list, a parameter, or a `matrix`, `from` or `glob`.",
            each(),
        ),
        ("from", "Parent stages, each with the exchange that brings its records.", exchanges),
        ("after", "Stages that must finish first. No data moves.", one_or_many()),
        ("sorted", "Whether input arrives in order of key.", flag()),
        ("combine", "What to make of each key's numbers.", one_of(&Combine::ALL.map(Combine::name))),
        ("parallelism", "The number of tasks, or `auto`.", count_or(1, r"\$\{|^auto$")),
        ("concurrency", "The most tasks that run at once.", count(1)),
        ("write", "A folder or URL for the tasks' output.", either([scalar(), write()])),
        ("retries", "Further attempts of a failed task. Default: 3.", count(0)),
        ("backoff", "The pause before the first retry, such as `2 s`, which then doubles.", pause),
        ("no-retry", "Exit codes that are not worth a retry.", one_or_many()),
        (
            "tolerate",
            "How many items the job can go on without: a number, or a share such as `1%`.",
            scalar(),
        ),
        ("timeout", "A limit for each attempt, such as `5 min`.", text()),
        ("env", "Variables: text, or `{secret: NAME, key: KEY}`.", env()),
        ("image", "The image that this stage's tasks run in, on Kubernetes.", text()),
        ("resources", "What each task needs.", resources()),
    ])
}

fn read() -> Value {
    mapping([
        ("path", "Files, folders, globs or URLs.", one_or_many()),
        ("header", "Drops each file's first record, or gives it to each task.", one_of(&["skip", "repeat"])),
        ("split", "Whether a file may be divided among tasks. Default: true.", flag()),
        ("format", "Where a record ends.", one_of(&["lines", "csv", "bytes"])),
        ("raw", "Whether each file passes byte for byte.", flag()),
        ("optional", "Whether a path may match nothing.", flag()),
    ])
}

fn each() -> Value {
    either([json!({"type": ["array", "string"]}), items()])
}

fn items() -> Value {
    mapping([
        ("glob", "Whole files, which are copied to `$LAUNCHER_INPUTS`.", one_or_many()),
        ("from", "The stage whose lines are the items.", text()),
        ("matrix", "Names with lists of values. Each combination is an item.", map_of(json!({}))),
        ("batch", "The most files or lines in one task. Default: 1.", count(1)),
        ("optional", "Whether the glob may match nothing.", flag()),
        ("variables", "The fields of each line's JSON object that become variables.", one_or_many()),
    ])
}

fn write() -> Value {
    mapping([
        ("path", "A folder or URL.", scalar()),
        ("compression", "How the parts are compressed.", one_of(&Compression::ALL.map(Compression::name))),
        ("only", "Takes only the files that tasks leave, and not their stdout.", one_of(&["files"])),
        ("replace", "Replaces only the `key=value` folders that get files.", one_of(&["partitions"])),
    ])
}

fn backoff() -> Value {
    mapping([("first", "The first pause.", scalar()), ("max", "The longest pause.", scalar())])
}

fn resources() -> Value {
    mapping([
        ("cpu", "Cores, such as `2` or `500m`.", scalar()),
        ("memory", "A size, such as `8Gi`.", text()),
        ("max-memory", "A task that runs out of memory runs again with more, up to this size.", text()),
        ("gpu", "A number of GPUs.", count(0)),
    ])
}

fn env() -> Value {
    map_of(either([scalar(), secret()]))
}

fn secret() -> Value {
    mapping([("secret", "The secret's name.", scalar()), ("key", "The key within it.", scalar())])
}

/// Keys can also be nested, or be Flink's, so others are allowed.
fn config() -> Value {
    let mut properties = Map::new();
    for option in options::ALL {
        let default = option.default.map(|text| format!(" Default: `{text}`.")).unwrap_or_default();
        properties.insert(option.key.to_owned(), json!({"description": format!("{}{default}", option.help)}));
    }
    json!({"type": "object", "properties": properties, "additionalProperties": {}})
}

fn flink() -> Value {
    let mut flink = mapping([
        ("jar", "One of the job's files, or `local:///PATH` in the image.", text()),
        ("class", "The class with `main`, unless the jar names it.", text()),
        ("args", "A list of arguments, in which parameters are expanded.", one_or_many()),
    ]);
    flink["required"] = json!(["jar"]);
    flink
}

/// Each entry is a key, its description and the schema of its value.
fn mapping<const N: usize>(entries: [(&str, &str, Value); N]) -> Value {
    let mut properties = Map::new();
    for (key, description, mut value) in entries {
        value["description"] = description.into();
        properties.insert(key.to_owned(), value);
    }
    let extensions = json!({format!("^{EXTENSION_PREFIX}"): {}});
    json!({"type": "object", "properties": properties, "patternProperties": extensions, "additionalProperties": false})
}

fn map_of(values: Value) -> Value {
    json!({"type": "object", "additionalProperties": values})
}

fn either<const N: usize>(forms: [Value; N]) -> Value {
    json!({"anyOf": forms.as_slice()})
}

fn one_of(names: &[&str]) -> Value {
    json!({"type": "string", "enum": names})
}

fn text() -> Value {
    json!({"type": "string"})
}

fn flag() -> Value {
    json!({"type": "boolean"})
}

/// The reader takes any of these as the text that was written.
fn scalar() -> Value {
    json!({"type": ["string", "number", "boolean"]})
}

fn one_or_many() -> Value {
    json!({"type": ["string", "number", "boolean", "array"], "items": scalar()})
}

/// A parameter may stand in the number's place.
fn count(least: u32) -> Value {
    count_or(least, r"\$\{")
}

fn count_or(least: u32, pattern: &str) -> Value {
    json!({"type": ["integer", "string"], "minimum": least, "pattern": pattern})
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{JOB_KEYS, data, each, env, failures, needs, stage};

    #[test]
    fn each_mapping_has_the_keys_that_its_reader_takes() {
        let job_keys = [&JOB_KEYS[..], &["flink"]].concat();
        let cases: [(Value, &[&str]); 8] = [
            (schema(), &job_keys),
            (stage(), &stage::KEYS),
            (read(), &data::READ_KEYS),
            (write(), &data::WRITE_KEYS),
            (items(), &each::KEYS),
            (backoff(), &failures::BACKOFF_KEYS),
            (resources(), &needs::KEYS),
            (secret(), &env::SECRET_KEYS),
        ];
        for (schema, keys) in cases {
            assert_eq!(schema["properties"].as_object().unwrap().keys().collect::<Vec<_>>(), keys);
        }
    }
}
