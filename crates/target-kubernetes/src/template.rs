//! Reads users' pod templates, and refuses fields that a pod does not have.

use std::path::PathBuf;

use k8s_openapi::api::core::v1::Pod;
use launcher_config::Config;
use launcher_config::options::{self, Optional};
use launcher_config::yaml::{Document, Node};
use launcher_model::Problem;
use serde_json::Value;

use crate::names::CONTAINER;

/// What Flink's templates call the container.
const FLINK_CONTAINER: &str = "flink-main-container";

/// Loads the template that `own` names, or else the default template. Without either, the pod is empty.
pub fn load(config: &Config, own: &Optional<PathBuf>) -> Result<Pod, Problem> {
    let Some(file) = config.path(own).or_else(|| config.path(&options::POD_TEMPLATE)) else {
        return Ok(Pod::default());
    };
    parse(&Document::read(&file)?)
}

pub fn parse(document: &Document) -> Result<Pod, Problem> {
    let mut value: Value = document.typed()?;
    quote_quantities(&mut value, false);
    let mut pod: Pod = serde_json::from_value(value).map_err(|error| {
        document
            .root()
            .problem(format!("this is not a Pod: {error}"))
            .hint("`kubectl explain pod.spec` describes the fields")
    })?;
    refuse_unknown_fields(&document.root(), &serde_json::to_value(&pod).unwrap_or_default())?;
    let containers = pod.spec.iter_mut().flat_map(|spec| &mut spec.containers);
    for container in containers {
        if container.name == FLINK_CONTAINER {
            container.name = CONTAINER.to_owned();
        } else if container.name != CONTAINER && container.image.is_none() {
            let problem = document.root().problem(format!("the container `{}` has no image", container.name));
            return Err(problem.hint(format!("name it `{CONTAINER}` if it stands for ours")));
        }
    }
    Ok(pod)
}

/// `cpu: 1` is valid in a manifest, but the API's types hold quantities as text.
fn quote_quantities(value: &mut Value, is_quantity: bool) {
    match value {
        Value::Number(number) if is_quantity => *value = number.to_string().into(),
        Value::Array(items) => {
            for item in items {
                quote_quantities(item, false);
            }
        }
        Value::Object(fields) => {
            for (key, field) in fields {
                quote_quantities(field, is_quantity || key == "requests" || key == "limits");
            }
        }
        _ => {}
    }
}

/// The API's types drop a field that they do not know, which would hide a typo.
fn refuse_unknown_fields(written: &Node<'_>, understood: &Value) -> Result<(), Problem> {
    for (key, field) in written.as_map().unwrap_or_default().iter().filter(|(_, field)| !field.is_null()) {
        let Some(understood) = understood.get(key) else {
            let problem = field.problem(format!("a pod has no field `{key}` here"));
            return Err(problem.hint("`kubectl explain pod.spec` describes the fields"));
        };
        refuse_unknown_fields(field, understood)?;
    }
    for (index, item) in written.as_list().unwrap_or_default().iter().enumerate() {
        refuse_unknown_fields(item, &understood[index])?;
    }
    Ok(())
}
