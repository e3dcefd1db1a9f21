//! The variables that tell a command about its task.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use launcher_model::{EnvValue, FailureKind, Outcome, Reading, Source, TaskError, limits, text};
use launcher_storage::TaskInput;
use serde_json::value::RawValue;
use tokio::process::Command;

use crate::Attempt;

pub fn add_for_task(attempt: &Attempt, process: &mut Command) -> Result<(), Outcome> {
    let stage = attempt.stage();
    let running = attempt.running;
    process.env("LAUNCHER_OUTPUT", attempt.output_folder());
    if let Some(tasks) = attempt.assignment.demands[running.stage].partitions {
        process.env("LAUNCHER_PARTITIONS", tasks.to_string());
    }
    if attempt.inputs_folder().exists() {
        process.env("LAUNCHER_INPUTS", attempt.inputs_folder());
    }
    add_input_file(attempt, process);
    add_hadoop_ids(attempt, process);
    add_env(attempt, &stage.env, process)?;
    process.env("LAUNCHER_STAGE", &stage.name);
    process.env("LAUNCHER_TASK", running.task.to_string());
    process.env("LAUNCHER_TASKS", attempt.terms.tasks.to_string());
    process.env("LAUNCHER_ATTEMPT", running.number.to_string());
    add_item(attempt, process)
        .map_err(|cause| Outcome::Failed(TaskError::of_kind(FailureKind::Permanent, cause)))
}

/// The error follows the task's name in a sentence.
fn add_item(attempt: &Attempt, process: &mut Command) -> Result<(), String> {
    let stage = attempt.stage();
    let is_batched = matches!(stage.source, Source::ParentLines { batch: 2.. });
    let Some((_, item)) = attempt.listed_items().next().filter(|_| !is_batched) else { return Ok(()) };
    set_checked(process, "LAUNCHER_ITEM", item)?;
    if stage.item_variables.is_empty() {
        return Ok(());
    }
    let fields: HashMap<String, &RawValue> = serde_json::from_slice(item).unwrap_or_default();
    for name in &stage.item_variables {
        match fields.get(name) {
            Some(value) => {
                // All but text keeps its spelling in JSON.
                let text = serde_json::from_str(value.get()).unwrap_or_else(|_| value.get().to_owned());
                set_checked(process, name, text.as_bytes())?;
            }
            // In a list, an item may leave a name to the parameter or the `env` that has it too.
            None if matches!(stage.source, Source::Items(_)) => {}
            None => {
                return Err(format!(
                    "has an item that is no JSON object with `{name}`, which `variables` names"
                ));
            }
        }
    }
    Ok(())
}

fn set_checked(process: &mut Command, name: &str, value: &[u8]) -> Result<(), String> {
    if value.len() > limits::ARGUMENT_BYTES || value.contains(&0) {
        let limit = text::size(limits::ARGUMENT_BYTES as u64);
        return Err(format!(
            "has an item that ${name} cannot hold, since it has a NUL or over {limit}; with a `batch` of 2 or more, items come on stdin alone"
        ));
    }
    process.env(name, OsStr::from_bytes(value));
    Ok(())
}

pub fn add_env<'a>(
    attempt: &Attempt,
    env: impl IntoIterator<Item = (&'a String, &'a EnvValue)>,
    process: &mut Command,
) -> Result<(), Outcome> {
    for (variable, value) in env {
        match value {
            EnvValue::Text(text) => process.env(variable, text),
            EnvValue::Secret { name, key } => {
                let value = attempt.secrets().value(name, key);
                process.env(variable, value.map_err(|cause| Outcome::Fatal(TaskError::new(cause)))?)
            }
        };
    }
    Ok(())
}

fn add_input_file(attempt: &Attempt, process: &mut Command) {
    let Some(source) = attempt.stage().source.files() else { return };
    let Some(split) = attempt.only_split() else { return };
    let origin = source.files[split.file].path.to_string();
    if let Reading::Whole { .. } = source.reading {
        process.env(
            "LAUNCHER_INPUT_FILE",
            attempt.inputs_folder().join(TaskInput::name_of_copy(source, split.file)),
        );
    } else {
        process.env("LAUNCHER_INPUT_FILE", &origin);
    }
    // Hadoop Streaming's scripts know these by their names from Hadoop 2 or from Hadoop 1.
    for prefix in ["mapreduce_map_input", "map_input"] {
        process.env(format!("{prefix}_file"), &origin);
        process.env(format!("{prefix}_start"), split.start.to_string());
        process.env(format!("{prefix}_length"), (split.end - split.start).to_string());
    }
}

/// The ids have Hadoop's shape, since scripts take them apart. The stage stands where Hadoop has its job's number.
fn add_hadoop_ids(attempt: &Attempt, process: &mut Command) {
    let running = attempt.running;
    let is_map = attempt.stage().inputs.is_empty();
    let kind = if is_map { 'm' } else { 'r' };
    let job = format!("{}_{:04}", attempt.assignment.spec.id, running.stage);
    let task = format!("{job}_{kind}_{:06}", running.task);
    for (names, value) in [
        (["mapreduce_job_id", "mapred_job_id"], format!("job_{job}")),
        (["mapreduce_task_id", "mapred_tip_id"], format!("task_{task}")),
        (["mapreduce_task_attempt_id", "mapred_task_id"], format!("attempt_{task}_{}", running.number)),
        (["mapreduce_task_partition", "mapred_task_partition"], running.task.to_string()),
        (["mapreduce_task_ismap", "mapred_task_is_map"], is_map.to_string()),
    ] {
        process.envs(names.map(|name| (name, &value)));
    }
    process.envs(
        ["mapreduce_task_output_dir", "mapred_work_output_dir"].map(|name| (name, attempt.output_folder())),
    );
}
