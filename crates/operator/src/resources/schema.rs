//! The parts of the schemas that no Rust type describes.

use launcher_model::{Combine, Exchange};
use schemars::{Schema, SchemaGenerator, json_schema};
use serde_json::{Value, json};

/// The API server cannot express "text or a list", so the job file's reader checks such values.
fn any(description: &str) -> Value {
    json!({"description": description, "x-kubernetes-preserve-unknown-fields": true})
}

fn typed(kind: &str, description: &str) -> Value {
    json!({"description": description, "type": kind})
}

fn map_of(values: Value, description: &str) -> Value {
    json!({"description": description, "type": "object", "additionalProperties": values})
}

/// A parameter may stand in the number's place.
fn count(least: u32, description: &str) -> Value {
    json!({"description": description, "x-kubernetes-int-or-string": true, "minimum": least, "pattern": r"\$\{"})
}

pub fn job(_: &mut SchemaGenerator) -> Schema {
    let free = json!({"nullable": true, "x-kubernetes-preserve-unknown-fields": true});
    let exchange = json!({"type": "string", "enum": Exchange::ALL.map(Exchange::name)});
    let stage = json!({"type": "object", "properties": {
        "run": any("A script, or a list of words to run directly."),
        "read": any("Files, folders or globs, in the job's folder, on a shared volume or at a URL; or `{path, header, format, split, raw, optional}`."),
        "each": any("A list, whose items each get a task; `{matrix}`; `{from, batch, variables}`, for a stage's lines; or `{glob, batch, optional}`, for whole files."),
        "from": map_of(exchange, "Parent stages, each with an exchange."),
        "after": any("Stages that must finish first."),
        "sorted": typed("boolean", "Whether input arrives in order of key."),
        "combine": {"description": "What to make of each key's numbers.", "type": "string", "enum": Combine::ALL.map(Combine::name)},
        "parallelism": count(1, "The number of tasks."),
        "concurrency": count(1, "The most tasks that run at once."),
        "write": any("A folder on a shared volume or a URL, for the tasks' output; or `{path, compression, only, replace}`."),
        "retries": count(0, "Further attempts of a failed task."),
        "backoff": any("The pause before the first retry, such as `2 s`, which then doubles; or `{first, max}`."),
        "no-retry": any("Exit codes that are not worth a retry."),
        "tolerate": any("How many items the job can go on without: a number, or a share such as `1%`."),
        "timeout": typed("string", "A limit per attempt, such as `5 min`."),
        "env": map_of(free.clone(), "Variables: text, or `{secret: NAME, key: KEY}`."),
        "image": typed("string", "The image that this stage's tasks run in."),
        "resources": {"description": "What each task needs.", "type": "object", "properties": {
            "cpu": any("Cores, such as `2` or `500m`."),
            "memory": typed("string", "A size, such as `8Gi`."),
            "max-memory": typed("string", "A task that runs out of memory runs again with more, up to this size."),
            "gpu": count(0, "A number of GPUs."),
        }},
    }});
    let mut stages = map_of(stage, "Stages by name.");
    stages["minProperties"] = 1.into();
    stages["maxProperties"] = launcher_model::limits::STAGES.into();
    let one_engine = json!({"rule": "has(self.stages) != has(self.flink)", "message": "give exactly one of stages and flink"});
    json_schema!({"description": "A job file.", "type": "object", "x-kubernetes-validations": [one_engine], "properties": {
        "name": typed("string", "The name that `launcher list` shows."),
        "params": map_of(free.clone(), "Parameters and their defaults."),
        "files": any("What to place in every task's working directory, from the job's folder."),
        "config": map_of(free.clone(), "Options for this job."),
        "env": map_of(free, "Variables for `setup` and for every stage."),
        "setup": any("A script or a list of words, run once on each TaskManager."),
        "stages": stages,
        "flink": {"description": "In place of stages, a jar for Apache Flink.", "type": "object", "required": ["jar"], "properties": {
            "jar": typed("string", "One of the job's files, or `local:///PATH` in the image."),
            "class": typed("string", "The class with `main`, unless the jar names it."),
            "args": any("A list of arguments, in which parameters are expanded."),
        }},
    }})
}

/// A whole pod's schema would outgrow what `kubectl apply` can store, so the operator checks the fields.
pub fn pod(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
}

pub fn finish(root: &mut Value, longest_name: usize) {
    root["x-kubernetes-validations"] = json!([{
        "rule": format!("size(self.metadata.name) <= {longest_name} && !self.metadata.name.contains('.')"),
        "message": format!("the name must have at most {longest_name} characters, and no dots"),
    }]);
    tidy(&mut root["properties"]["status"], true);
    tidy(&mut root["properties"]["spec"], false);
}

/// kubectl warns of formats that it does not know, and a status must hold only what the operator wrote.
fn tidy(schema: &mut Value, is_status: bool) {
    let Some(fields) = schema.as_object_mut() else { return };
    fields.retain(|key, value| match key.as_str() {
        "format" => !value.as_str().is_some_and(|format| format.starts_with("uint")),
        "default" => !is_status && !value.is_null(),
        _ => true,
    });
    for inner in fields.values_mut() {
        tidy(inner, is_status);
    }
}

#[cfg(test)]
mod tests {
    use launcher_jobfile::{JOB_KEYS, STAGE_KEYS};

    use super::*;

    #[test]
    fn the_schema_has_every_key_of_a_job_file() {
        let keys = |schema: &Value| {
            schema["properties"].as_object().expect("a map").keys().cloned().collect::<Vec<_>>()
        };
        let job = job(&mut SchemaGenerator::default()).to_value();
        assert_eq!(keys(&job), [&JOB_KEYS[..], &[launcher_flink::NAME]].concat());
        assert_eq!(keys(&job["properties"]["stages"]["additionalProperties"]), STAGE_KEYS);
    }
}
