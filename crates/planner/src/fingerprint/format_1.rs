//! The fingerprints by which checkpoints of format 1 are named. The JSON that they digest must keep its shape.

use launcher_config::{Config, options};
use launcher_model::{DraftPlan, DraftStage, Exchange, Plan, StageId};
use serde_json::json;

use super::completion::counted_tasks;
use super::{digest_of, names_and_digests};
use crate::code::items_of;
use crate::code::mentions::JobFile;

/// The client's part. Returns `None` for a stage whose tasks now get other records than they did in that format:
/// files were cut, decoded and named by other rules, and so was `rebalance` dealt.
pub fn of_definition(
    plan: &DraftPlan,
    stage: &DraftStage,
    files: &[&JobFile],
    config: &Config,
) -> Option<String> {
    let is_rebalanced = stage.inputs.iter().any(|input| input.exchange == Exchange::Rebalance);
    if stage.source.files().is_some() || is_rebalanced || !plan.setup_env.is_empty() {
        return None;
    }
    let image = config.find(&options::TASK_IMAGE).map(|image| image.0);
    let job = json!([plan.params, plan.setup, config.pairs(&options::TASK_MANAGER_ENV), image]);
    let DraftStage { name, command, env, sorted, combine, needs, .. } = stage;
    Some(digest_of(&json!([
        job,
        names_and_digests(files),
        name,
        command,
        items_of(stage),
        env,
        sorted,
        combine,
        needs.image
    ])))
}

/// The JobManager's part. The stage's parents must have been completed.
pub fn completed(plan: &Plan, id: StageId) -> Option<String> {
    let of = |id: StageId| plan.stages[id].fingerprint.as_ref()?.format_1.as_ref();
    let stage = &plan.stages[id];
    // These names hold the number of tasks, which such a stage does not have yet.
    if stage.auto.is_some() && stage.command.is_some() {
        return None;
    }
    let mut after: Vec<_> = stage.after.iter().map(|&parent| of(parent)).collect::<Option<_>>()?;
    after.sort();
    let inputs: Vec<_> =
        stage.inputs.iter().map(|input| Some((of(input.parent)?, input.exchange))).collect::<Option<_>>()?;
    Some(digest_of(&json!([of(id)?, counted_tasks(stage), plan.demand_on(id), after, inputs, null])))
}
