//! The part of a fingerprint that is known only once the input is listed.

use launcher_model::{Exchange, FileSource, Header, Plan, Reading, Source, Stage, StageId, Stamp};
use serde_json::{Value, json};

use super::{digest_of, format_1};
use crate::code::items_of;

/// Gives each input file its version, and adds to each stage's definition those of its parents.
pub fn complete(plan: &mut Plan, resumes_format_1: bool) {
    // Each of these covers a stage's input too, and all that comes before the stage.
    let mut whole_digests = vec![String::new(); plan.stages.len()];
    for id in plan.order().unwrap_or_default() {
        if let Source::Files(source) = &mut plan.stages[id].source {
            set_versions(source);
        }
        let definition = definition_in_graph(plan, id, &whole_digests);
        let stage = &plan.stages[id];
        let of_parents: Vec<_> = stage.parents().iter().map(|&parent| &whole_digests[parent]).collect();
        whole_digests[id] =
            digest_of(&json!([definition, counted_tasks(stage), whole_input(stage), of_parents]));

        let format_1 = if resumes_format_1 { format_1::completed(plan, id) } else { None };
        let is_known_by_number = is_known_by_number(stage);
        let is_listing =
            !has_visible_input(stage) && plan.readers(id).any(|(_, exchange)| exchange == Exchange::Items);
        if let Some(fingerprint) = &mut plan.stages[id].fingerprint {
            fingerprint.definition = definition;
            fingerprint.format_1 = format_1.filter(|_| !is_listing);
            fingerprint.is_listing = is_listing;
            fingerprint.reads_task_number |= is_known_by_number;
            fingerprint.reads_task_count |= is_known_by_number;
        }
    }
}

/// Stored checkpoints know a stage that sizes itself by the one task that it has for small input.
pub(super) fn counted_tasks(stage: &Stage) -> u32 {
    if stage.auto.is_some() { 1 } else { stage.tasks }
}

fn set_versions(source: &mut FileSource) {
    for file in &mut source.files {
        if let Some(Stamp { inode, modified_ns, changed_ns, edges }) = file.stamp {
            file.version = Some(format!("{inode} {modified_ns} {changed_ns} {}", edges.unwrap_or(0)));
        }
    }
}

/// What a parent passes on is part of each task's input. But nothing shows what an `after` parent has done, so all of
/// that parent counts.
fn definition_in_graph(plan: &Plan, id: StageId, whole_digests: &[String]) -> String {
    let definition =
        |id: StageId| plan.stages[id].fingerprint.as_ref().map(|fingerprint| &fingerprint.definition);
    let stage = &plan.stages[id];
    let inputs: Vec<_> =
        stage.inputs.iter().map(|input| (definition(input.parent), input.exchange)).collect();
    let mut after: Vec<_> = stage.after.iter().map(|&parent| &whole_digests[parent]).collect();
    after.sort();
    digest_of(&json!([definition(id), plan.demand_on(id), inputs, after, delivery(&stage.source)]))
}

/// How the source's items reach a task. The size of a batch is no part of that, except that one item has a variable.
fn delivery(source: &Source) -> Value {
    match source {
        Source::None | Source::Items(_) => Value::Null,
        Source::ParentLines { batch } => json!(*batch == 1),
        Source::Files(source) => match source.reading {
            Reading::Whole { .. } => json!(["whole", source.root]),
            Reading::Lines { header: Some(Header::Repeat), .. } => {
                let first = source.files.iter().find(|file| file.len > 0);
                json!([source.reading, first.map(|file| (&file.path, file.len, &file.version))])
            }
            // A task may look at all the names, and into the first file, to learn a table's columns.
            Reading::Ranges => {
                let paths: Vec<_> = source.files.iter().map(|file| &file.path).collect();
                json!([source.reading, source.root, paths, source.files.first().map(|file| &file.version)])
            }
            reading => json!(reading),
        },
    }
}

fn whole_input(stage: &Stage) -> Value {
    let Some(source) = stage.source.files() else { return json!(items_of(stage)) };
    let files: Vec<_> = source.files.iter().map(|file| (&file.path, file.len, &file.version)).collect();
    json!(files)
}

fn has_visible_input(stage: &Stage) -> bool {
    !stage.inputs.is_empty()
        || stage.source.files().is_some_and(|source| source.reading != Reading::ProgramRecords)
}

/// Whether a task's share of the work follows from its number, and not from items of its own or of a `forward` parent.
fn is_known_by_number(stage: &Stage) -> bool {
    let has_items =
        stage.source != Source::None || stage.inputs.iter().any(|input| input.exchange == Exchange::Forward);
    !has_items || stage.inputs.iter().any(|input| input.exchange.is_partitioned())
}
