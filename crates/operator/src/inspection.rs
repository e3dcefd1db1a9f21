//! Checks a resource as the API server and the operator would, with no cluster.

use std::path::Path;

use jiff::Timestamp;
use kube::{Resource, ResourceExt};
use launcher_config::yaml::{Document, Node};
use launcher_config::{Config, options};
use launcher_model::{DraftPlan, JobId, Problem};
use launcher_planner::Engines;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::grants::Grants;
use crate::refusal::{Faults, Refusal};
use crate::resources::{LauncherJob, ScheduledLauncherJob, definitions};
use crate::submission::{self, JOB_FOLDER, Rules};
use crate::timetable::Timetable;
use crate::{files, schedule};

/// Returns the job's plan, or all of the resource's faults. `config` stands for the operator's own.
///
/// The outer error is one that kept the resource from being checked.
pub fn inspect(
    document: &Document,
    grants: Option<&Path>,
    config: &Config,
    engines: Engines,
) -> Result<Result<DraftPlan, Vec<Problem>>, Problem> {
    let grants = Grants::read(grants)?;
    let value: Value = document.typed()?;
    let is_ours = |definition: &Value| {
        definition["spec"]["names"]["kind"] == value["kind"]
            && value["apiVersion"] == *LauncherJob::api_version(&())
    };
    let definition = definitions().into_iter().find(is_ours).ok_or_else(|| {
        let hint =
            format!("give a LauncherJob or a ScheduledLauncherJob of {}", LauncherJob::api_version(&()));
        document.root().problem("this is none of the operator's resources").hint(hint)
    })?;
    let mut faults = Faults::default();
    if let Some(spec) = document.root().as_map().unwrap_or_default().get("spec") {
        let schema = &definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"];
        find_unknown_fields(spec, schema, &mut faults);
    }
    let namespace = config.find(&options::KUBE_NAMESPACE);
    let namespace = value["metadata"]["namespace"].as_str().or(namespace.as_deref()).unwrap_or_default();
    let rules = Rules { defaults: config, allowance: grants.of(namespace), engines };

    let is_schedule = value["kind"] == *ScheduledLauncherJob::kind(&());
    let resource = if is_schedule { next_run(document) } else { parse(document) };
    let mut of_job = Faults::default();
    let plan = match faults.note(resource) {
        Some(resource) => check(resource, &rules, &mut of_job)?,
        None => None,
    };
    for fault in of_job.0 {
        faults.add(if is_schedule { schedule::in_template(fault) } else { fault });
    }
    Ok(plan.filter(|_| faults.0.is_empty()).ok_or(faults.0))
}

/// The job file's own reader has better words for what is within `job`.
fn find_unknown_fields(node: &Node<'_>, schema: &Value, faults: &mut Faults) {
    for item in node.as_list().unwrap_or_default() {
        find_unknown_fields(&item, &schema["items"], faults);
    }
    let Some(known) = schema["properties"].as_object() else { return };
    for (key, field) in node.as_map().unwrap_or_default() {
        match known.get(key) {
            Some(_) if key == "job" => {}
            Some(schema) => find_unknown_fields(&field, schema, faults),
            None => faults.add(
                field
                    .problem(format!("unknown field `{key}`"))
                    .suggest(key, known.keys().map(String::as_str)),
            ),
        }
    }
}

/// The values go through JSON, as they do on their way to the API server, so a number is no text.
fn parse<K: DeserializeOwned>(document: &Document) -> Result<K, Problem> {
    serde_json::from_value(document.typed()?).map_err(|error| {
        document
            .root()
            .problem(error.to_string())
            .hint("`kubectl explain launcherjob.spec` describes the fields")
    })
}

fn next_run(document: &Document) -> Result<LauncherJob, Problem> {
    let schedule: ScheduledLauncherJob = parse(document)?;
    let timetable = Timetable::new(&schedule.spec)?;
    schedule::job_at(&schedule, timetable.next_after(Timestamp::now())?, &timetable)
}

fn check(
    mut resource: LauncherJob,
    rules: &Rules<'_>,
    faults: &mut Faults,
) -> Result<Option<DraftPlan>, Problem> {
    let stopped = |(Refusal::Invalid(problem) | Refusal::Unavailable(problem))| problem;
    let scratch = tempfile::tempdir().map_err(|error| stopped(files::cannot_store(&error)))?;
    if resource.metadata.name.is_none() && resource.metadata.generate_name.is_some() {
        resource.metadata.name = Some(format!("{}xxxxx", resource.name_any()));
    }
    let id = resource.name_any().parse::<JobId>();
    faults.note(id.map_err(|hint| Problem::new("`metadata.name` cannot be a job's id").hint(hint)));
    for (index, file) in resource.spec.files.iter().enumerate() {
        let sources = [file.content.is_some(), file.config_map.is_some(), file.url.is_some()];
        if sources.into_iter().filter(|&is_given| is_given).count() != 1 {
            faults
                .add(Problem::new("give exactly one of content, configMap and url").at(files::place(index)));
        }
    }
    let Some((job, config)) = rules.configure(&resource, scratch.path(), faults).map_err(stopped)? else {
        return Ok(None);
    };
    // Only the cluster has the other files, and a path that is not granted must not be touched.
    if !faults.0.is_empty() || resource.spec.files.iter().any(|file| file.content.is_none()) {
        return Ok(Some(job.plan));
    }
    let folder = scratch.path().join(JOB_FOLDER);
    for file in &resource.spec.files {
        faults.note(files::write_content(&folder, file).map_err(stopped));
    }
    let planned = submission::plan(job, &config, rules.engines).map(|planned| planned.preview);
    Ok(faults.note(planned.map_err(|problem| submission::reword_for_author(problem, &folder))))
}
