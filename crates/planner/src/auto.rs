//! `parallelism: auto`: which stages size themselves, and into how many buckets their parents divide their output.

use launcher_model::{
    AutoSize, Command, DraftPlan, DraftStage, Exchange, Header, Plan, Reading, Settings, Source, Stage,
    StageId,
};

use crate::splits::{self, AutoCut};

/// With checkpoints, stages are sized for so many slots whatever the job has. A resumed job then has the same tasks.
const CHECKPOINTED_SLOTS: u32 = 16;
/// A bucket of this size is sorted in one batch. More and smaller ones would slow the tasks that fill them.
const SORTED_BUCKET_BYTES: u64 = 12 << 20;
/// These leave room for a job that makes much more than it reads.
const MIN_BUCKETS: u64 = 64;
const MIN_SORTED_BUCKETS: u64 = 256;
const MAX_BUCKETS: u64 = 4_096;
/// Each bucket of each parent task takes an entry in an index. This bounds their memory to about 100 MB.
const MAX_INDEX_ENTRIES: u64 = 4 << 20;

/// Decides which stages size themselves. One that reads files gets its splits here, if the files are listed.
pub fn apply(plan: &mut DraftPlan, settings: &Settings, has_checkpoints: bool) {
    for id in 0..plan.stages.len() {
        let auto = if plan.stages[id].auto.is_some() {
            as_asked(&plan.stages[id], settings, has_checkpoints)
        } else {
            by_default(plan, id, settings, has_checkpoints)
        };
        let stage = &mut plan.stages[id];
        stage.auto = None;
        let Some(auto) = auto else { continue };
        let slots = slots_of(stage, settings, has_checkpoints);
        // A program's task can ask which file it reads.
        let joins_files = !is_program(stage);
        match &mut stage.source {
            Source::Files(source) if source.unlisted.is_empty() && !source.files.is_empty() => {
                let sizes = settings.split_bytes..=settings.max_split_bytes;
                source.splits = splits::cut_to_suit(source, &AutoCut { sizes, slots, joins_files });
            }
            Source::None => stage.auto = Some(AutoSize { slots, ..auto }),
            _ => {}
        }
    }
}

pub fn slots_of<Tasks>(stage: &Stage<Tasks>, settings: &Settings, has_checkpoints: bool) -> u32 {
    let slots = if has_checkpoints { CHECKPOINTED_SLOTS } else { settings.slots_of(stage.pool) };
    slots.min(stage.concurrency.unwrap_or(u32::MAX))
}

fn is_program(stage: &DraftStage) -> bool {
    matches!(stage.command, Some(Command::Steps(_)))
}

/// A program asks for `auto` on its user's behalf, so there it is only a default.
fn as_asked(stage: &DraftStage, settings: &Settings, has_checkpoints: bool) -> Option<AutoSize> {
    if is_program(stage) && !allows_default(stage, settings, has_checkpoints) { None } else { stage.auto }
}

fn by_default(plan: &DraftPlan, id: StageId, settings: &Settings, has_checkpoints: bool) -> Option<AutoSize> {
    let stage = &plan.stages[id];
    let passes_records_on =
        stage.command.is_none() && stage.parallelism.is_none() && stage.tolerate.is_none();
    let has_divisible_input = match &stage.source {
        Source::None => stage.inputs.iter().all(|input| input.exchange.divides_records()),
        // A repeated header comes once for each task, and a sort is of each task's own records.
        Source::Files(source) => {
            let is_lines =
                matches!(source.reading, Reading::Lines { header, .. } if header != Some(Header::Repeat));
            is_lines && stage.inputs.is_empty() && !stage.sorted
        }
        Source::Items(_) | Source::ParentLines { .. } => false,
    };
    let is_default = passes_records_on
        && !is_paired(plan, id)
        && has_divisible_input
        && allows_default(stage, settings, has_checkpoints);
    if is_default { Some(AutoSize::default()) } else { None }
}

/// Whether a child has as many tasks as this stage, or sees how many that has.
pub fn is_paired<Tasks>(plan: &Plan<Tasks>, id: StageId) -> bool {
    plan.readers(id).any(|(_, exchange)| matches!(exchange, Exchange::Forward | Exchange::Files))
}

fn allows_default(stage: &DraftStage, settings: &Settings, has_checkpoints: bool) -> bool {
    match stage.source {
        // One new file would move all splits, and so outdate all checkpoints. A `timeout` was chosen for the usual splits.
        Source::Files(_) => !has_checkpoints && stage.timeout.is_none(),
        _ => settings.default_parallelism.is_none(),
    }
}

/// The stages that have a single task only because nobody has said that their command can take a part of the input.
pub fn undivided_stages(plan: &DraftPlan, settings: &Settings) -> Vec<StageId> {
    let is_undivided = |stage: &DraftStage| {
        let is_unset = stage.parallelism.is_none() && stage.auto.is_none() && stage.source == Source::None;
        let has_exchange =
            |wanted: fn(Exchange) -> bool| stage.inputs.iter().any(|input| wanted(input.exchange));
        is_unset
            && stage.command.is_some()
            && has_exchange(Exchange::is_partitioned)
            && !has_exchange(|exchange| exchange == Exchange::Forward)
            && slots_of(stage, settings, false) > 1
    };
    if settings.default_parallelism.is_some() {
        return Vec::new();
    }
    (0..plan.stages.len()).filter(|&id| is_undivided(&plan.stages[id])).collect()
}

/// For a stage that is sized while the job runs, this is a high guess.
fn likely_tasks(stage: &Stage) -> u64 {
    match stage.tasks {
        0 if stage.auto.is_some() => MAX_BUCKETS,
        0 => 65_536,
        tasks => tasks.into(),
    }
}

/// Gives buckets to each stage that sizes itself, and to each that can sort its ranges one bucket at a time.
pub fn assign_buckets(plan: &mut Plan) {
    // What the job reads is the only hint at how much its stages will write.
    let input_bytes: u64 = plan.input_files().map(|file| file.len).sum();
    for id in 0..plan.stages.len() {
        let stage = &plan.stages[id];
        let divided = || stage.inputs.iter().filter(|input| input.exchange.is_partitioned());
        let sorts_ranges =
            stage.sorted && divided().count() > 0 && divided().all(|input| input.exchange == Exchange::Range);
        let mut buckets = match stage.auto {
            Some(auto) => auto.base_tasks(),
            None if sorts_ranges && stage.tasks > 1 => stage.tasks,
            None => continue,
        };
        let wanted = if sorts_ranges {
            MIN_SORTED_BUCKETS.max(input_bytes / SORTED_BUCKET_BYTES)
        } else {
            MIN_BUCKETS.max(input_bytes / AutoSize::LARGE_BYTES)
        };
        let parent_tasks: u64 = divided().map(|input| likely_tasks(&plan.stages[input.parent])).sum();
        let most = MAX_BUCKETS.min(MAX_INDEX_ENTRIES / parent_tasks.max(1));
        while u64::from(buckets) < wanted && 2 * u64::from(buckets) <= most {
            buckets *= 2;
        }
        plan.stages[id].buckets = Some(buckets);
    }
}
