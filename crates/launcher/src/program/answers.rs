//! The messages with which the launcher answers a program's `main`.

use base64::prelude::{BASE64_STANDARD, Engine};
use launcher_config::yaml::Document;
use launcher_config::{Config, options};
use launcher_model::{JobStatus, Problem, Record, SkippedItem};
use launcher_planner::{Images, pools};
use launcher_protocol::{Configured, Message, Skipped};
use serde_json::{Value, json};

use super::Invocation;
use crate::registry::choose_target;
use crate::{configuration, report};

/// Says what a job with these options of its own would run on.
pub fn configured(invocation: Invocation<'_>, own_options: &Value) -> Message {
    match describe_cluster(invocation, own_options) {
        Ok(configured) => Message::Configured(configured),
        Err(problem) => Message::error(problem.to_reason()),
    }
}

fn describe_cluster(invocation: Invocation<'_>, own_options: &Value) -> Result<Configured, Problem> {
    let mut own = Config::default();
    if !own_options.is_null() {
        own.merge_yaml(&Document::of_field("config", own_options)?.root())?;
    }
    let config = configuration::for_program(invocation.options, invocation.call, &own)?;
    let profile = choose_target(&config)?.profile(&config)?;
    let is_parallelism_set = config.is_set(&options::PARALLELISM);
    Ok(Configured {
        target: profile.name.to_owned(),
        local: profile.file_system.is_shared_with_client,
        needs_image: profile.images == Images::LaunchersOwn,
        slots: pools::slots(&config, &profile),
        parallelism: if is_parallelism_set { Some(config.get(&options::PARALLELISM).0) } else { None },
        checkpoints: config.is_set(&options::CHECKPOINT_DIR),
        named: invocation.is_named,
    })
}

pub fn finished(status: &JobStatus, skipped: Vec<SkippedItem>) -> Vec<Message> {
    let mut messages = Vec::new();
    for SkippedItem { stage, task, index, item, cause, stderr, detail, .. } in skipped {
        let detail = BASE64_STANDARD.encode(detail);
        messages.push(Message::Skipped(Skipped { stage, task, index, item, cause, stderr, detail }));
    }
    messages.push(Message::Finished {
        job: status.id.to_string(),
        counters: status.counters.values().copied().collect(),
    });
    messages
}

/// The answer for a job that has failed or was cancelled.
pub fn failed(record: &Record) -> Message {
    Message::Error {
        message: report::outcome(&record.status),
        failure: record.fatal_failure().map(|failure| json!(failure)),
        detail: BASE64_STANDARD.encode(&record.fatal_detail),
    }
}
