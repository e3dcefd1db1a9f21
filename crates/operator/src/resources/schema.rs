//! The parts of the schemas that no Rust type describes.

use schemars::{Schema, SchemaGenerator, json_schema};
use serde_json::{Map, Value, json};

const PRESERVE: &str = "x-kubernetes-preserve-unknown-fields";

pub fn job(_: &mut SchemaGenerator) -> Schema {
    let mut job = structural(&launcher_jobfile::schema());
    let one_engine = json!({"rule": "has(self.stages) != has(self.flink)", "message": "give exactly one of stages and flink"});
    job.insert("x-kubernetes-validations".to_owned(), json!([one_engine]));
    job.into()
}

/// Reduces a JSON Schema to what the API server takes. That cannot express "text or a list", so it lets any such
/// value through, and the job file's reader checks it.
fn structural(schema: &Value) -> Map<String, Value> {
    let mut reduced = Map::new();
    for key in ["description", "enum", "minimum", "pattern", "minProperties", "maxProperties", "required"] {
        if let Some(value) = schema.get(key) {
            reduced.insert(key.to_owned(), value.clone());
        }
    }
    match &schema["type"] {
        Value::String(kind) => reduced.insert("type".to_owned(), kind.as_str().into()),
        kinds if *kinds == json!(["integer", "string"]) => {
            reduced.insert("x-kubernetes-int-or-string".to_owned(), true.into())
        }
        _ => reduced.insert(PRESERVE.to_owned(), true.into()),
    };
    if schema["additionalProperties"].is_object() {
        let mut values = structural(&schema["additionalProperties"]);
        if values.contains_key(PRESERVE) {
            values.insert("nullable".to_owned(), true.into());
        }
        reduced.insert("additionalProperties".to_owned(), values.into());
    } else if let Some(properties) = schema["properties"].as_object() {
        let properties = properties.iter().map(|(key, value)| (key.clone(), Value::from(structural(value))));
        reduced.insert("properties".to_owned(), properties.collect());
    }
    reduced
}

/// A whole pod's schema would outgrow what `kubectl apply` can store, so the operator checks the fields.
pub fn pod(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "object", PRESERVE: true})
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
    use super::*;

    #[test]
    fn a_value_of_several_forms_is_left_to_the_reader_and_a_count_is_not() {
        let job = job(&mut SchemaGenerator::default()).to_value();
        let stage = &job["properties"]["stages"]["additionalProperties"]["properties"];
        assert_eq!(stage["read"][PRESERVE], true);
        assert_eq!(stage["parallelism"]["x-kubernetes-int-or-string"], true);
        assert!(stage["parallelism"]["pattern"].as_str().unwrap().contains("auto"));
        assert_eq!(
            job["properties"]["config"]["additionalProperties"],
            json!({PRESERVE: true, "nullable": true})
        );
    }
}
