//! Adds the hidden stages that a plan needs. [`launcher_model::RangeStep`] and its module explain them.

use launcher_formats::Codec;
use launcher_model::{
    AutoSize, Exchange, FileSource, Input, InputFile, Plan, RangeStep, Reading, Sink, Stage, StageId,
};

use crate::auto;

/// `slots` is how many tasks of a hidden stage can run at once.
pub fn add_hidden_stages(plan: &mut Plan, slots: u32) {
    for id in ids_where(plan, needs_totals) {
        add_totals(plan, id, slots);
    }
    for stage in &mut plan.stages {
        keep_one_order(stage);
    }
    auto::assign_buckets(plan);
    for id in ids_where(plan, needs_bounds) {
        add_range_steps(plan, id);
    }
    for id in ids_where(plan, keeps_pool_waiting) {
        add_relay(plan, id, Exchange::Forward);
    }
}

fn ids_where(plan: &Plan, holds: impl Fn(&Plan, StageId) -> bool) -> Vec<StageId> {
    (0..plan.stages.len()).filter(|&id| holds(plan, id)).collect()
}

/// Whether a hidden stage must finish the stage's `combine`.
///
/// A reader can do that itself, but only if its exchange brings it all of a key's partial results.
fn needs_totals(plan: &Plan, id: StageId) -> bool {
    let scatters_keys =
        |(_, exchange)| matches!(exchange, Exchange::Forward | Exchange::Rebalance | Exchange::Items);
    plan.stages[id].combine.is_some()
        && (plan.stages[id].sink != Sink::None || plan.readers(id).any(scatters_keys))
}

/// Adds the relay that finishes a `combine`. With a task for each of the stage's, it would make a fetch for each pair
/// of them. So it sizes itself, unless a child counts on that number, or it has a single task anyway.
fn add_totals(plan: &mut Plan, id: StageId, slots: u32) {
    let is_paired = auto::is_paired(plan, id);
    add_relay(plan, id, Exchange::Hash);
    let relay = &mut plan.stages[id];
    if is_paired || relay.tasks <= 1 {
        // The stage's size may not be known yet, but its tasks must know how many to divide their output among.
        relay.tasks = relay.tasks.max(1);
    } else {
        relay.tasks = 0;
        relay.auto = Some(AutoSize { min_tasks: 1, slots });
    }
}

/// A single task that only sorts puts all records in one order. Several do so only if each takes a range.
fn keep_one_order(stage: &mut Stage) {
    if stage.auto.is_some() && stage.sorted && stage.command.is_none() {
        for input in stage.inputs.iter_mut().filter(|input| input.exchange.divides_records()) {
            input.exchange = Exchange::Range;
        }
    }
}

fn needs_bounds(plan: &Plan, id: StageId) -> bool {
    let stage = &plan.stages[id];
    (stage.tasks > 1 || stage.auto.is_some())
        && stage.inputs.iter().any(|input| input.exchange == Exchange::Range)
}

/// Whether the stage's output would keep TaskManagers outside pool 0 alive after the stage has ended.
///
/// Such output is copied to pool 0, which lasts for the whole job, so that they can be released.
fn keeps_pool_waiting(plan: &Plan, id: StageId) -> bool {
    let stage = &plan.stages[id];
    let ends_job =
        plan.is_last(id) && (0..plan.stages.len()).all(|other| other == id || !plan.is_last(other));
    let follows_at_once = |reader: &Stage| reader.pool == stage.pool && reader.parents() == [id];
    stage.pool != 0
        && ((stage.sink.is_held() && !ends_job)
            || plan.readers(id).any(|(reader, _)| !follows_at_once(&plan.stages[reader])))
}

/// Puts a relay between a stage and its readers.
/// With `forward` it copies, and with `hash` it finishes a `combine`.
///
/// The relay takes the stage's id, so that the readers need no change. The stage moves to the end of the plan.
fn add_relay(plan: &mut Plan, id: StageId, exchange: Exchange) {
    let parent = plan.stages.len();
    let stage = &mut plan.stages[id];
    let takes_sink = stage.sink.is_held() || exchange == Exchange::Hash;
    let relay = Stage {
        inputs: vec![Input { parent, exchange }],
        sink: if takes_sink { std::mem::take(&mut stage.sink) } else { Sink::None },
        is_relay: true,
        ..helper_of(stage)
    };
    let moved = std::mem::replace(stage, relay);
    plan.stages.push(moved);
}

fn add_range_steps(plan: &mut Plan, id: StageId) {
    let bounds = plan.stages.len();
    let reader = &plan.stages[id];
    let ranges = reader.auto.map_or(reader.tasks, AutoSize::base_tasks);
    let range_step = Some(RangeStep::Bounds { ranges, buckets: reader.buckets.unwrap_or(ranges) });
    plan.stages.push(Stage { tasks: 1, range_step, ..helper_of(reader) });
    for index in 0..plan.stages[id].inputs.len() {
        let Input { parent, exchange: Exchange::Range } = plan.stages[id].inputs[index] else { continue };
        let mut deal = Stage {
            inputs: vec![Input { parent: bounds, exchange: Exchange::Broadcast }],
            range_step: Some(RangeStep::Deal),
            ..helper_of(&plan.stages[parent])
        };
        if can_read_again(plan, parent) {
            deal.source = plan.stages[parent].source.clone();
            deal.timeout = plan.stages[parent].timeout;
        } else {
            deal.inputs.insert(0, Input { parent, exchange: Exchange::Forward });
        }
        plan.stages[bounds].inputs.push(Input { parent, exchange: Exchange::Broadcast });
        plan.stages[id].inputs[index].parent = plan.stages.len();
        plan.stages.push(deal);
    }
}

/// If a stage's records are just the lines of plain files on a disk, reading those twice beats keeping a copy.
/// That works only if no other stage depends on the first reading.
fn can_read_again(plan: &Plan, id: StageId) -> bool {
    let stage = &plan.stages[id];
    let is_plain = |file: &InputFile| !file.path.is_url() && Codec::of_name(file.path.name()).is_none();
    let is_cheap = |source: &FileSource| {
        matches!(source.reading, Reading::Lines { .. } | Reading::ProgramRecords)
            && source.files.iter().all(is_plain)
    };
    let only_reads =
        stage.command.is_none() && stage.inputs.is_empty() && stage.combine.is_none() && !stage.sorted;
    only_reads
        && stage.source.files().is_some_and(is_cheap)
        && stage.sink == Sink::None
        && stage.tolerate.is_none()
        && plan.readers(id).count() == 1
        && plan.stages.iter().all(|other| !other.after.contains(&id))
}

/// A hidden stage has the name of the stage that it works for, so that its failures name a stage
/// that the user knows.
fn helper_of(stage: &Stage) -> Stage {
    Stage {
        name: stage.name.clone(),
        tasks: stage.tasks,
        retries: stage.retries,
        backoff: stage.backoff,
        ..Stage::default()
    }
}

#[cfg(test)]
mod tests {
    use launcher_model::{Combine, Exchange, Input, Needs, Plan, Sink, Stage, StageId};

    use super::*;

    /// Each stage reads the one before it, and the last one prints.
    fn chain(exchange: Exchange, gpus: &[Option<u32>], combine: Option<Combine>) -> Plan {
        let stage = |(id, &gpu): (usize, &Option<u32>)| Stage {
            inputs: id.checked_sub(1).map(|parent| Input { parent, exchange }).into_iter().collect(),
            needs: Needs { gpu, ..Needs::default() },
            sink: if id + 1 == gpus.len() { Sink::Print } else { Sink::None },
            tasks: 2,
            combine,
            ..Stage::default()
        };
        let mut plan = Plan { stages: gpus.iter().enumerate().map(stage).collect(), ..Plan::default() };
        crate::pools::assign(&mut plan);
        add_hidden_stages(&mut plan, 4);
        plan
    }

    fn pools(plan: &Plan) -> Vec<usize> {
        plan.stages.iter().map(|stage| stage.pool).collect()
    }

    #[test]
    fn stages_that_all_need_the_same_share_the_first_pool() {
        assert_eq!(pools(&chain(Exchange::Hash, &[Some(1), Some(1)], None)), [0, 0]);
    }

    #[test]
    fn output_is_relayed_only_where_it_would_keep_a_pool_waiting() {
        let plan = chain(Exchange::Hash, &[Some(1), Some(1), None, Some(2)], None);
        assert_eq!(pools(&plan), [1, 0, 0, 2, 1]);
        assert_eq!((0..4).map(|id| plan.working_stage(id)).collect::<Vec<_>>(), [0, 4, 2, 3]);
        assert_eq!(
            (0..5).map(|id| plan.shown_id(id)).collect::<Vec<_>>(),
            [Some(0), None, Some(2), Some(3), Some(1)]
        );
    }

    #[test]
    fn a_combine_is_finished_once_however_many_stages_pass_it_on() {
        let plan = chain(Exchange::Range, &[Some(1), Some(2)], Some(Combine::Sum));
        let finishes = |&id: &StageId| {
            plan.stages[id].inputs.iter().any(|&input| plan.combine_to_finish(id, input).is_some())
        };
        let finishers: Vec<_> = (0..plan.stages.len()).filter(finishes).collect();
        assert_eq!(finishers, [1, plan.working_stage(1)]);
        assert_eq!((0..plan.stages.len()).filter_map(|id| plan.shown_id(id)).count(), 2);
    }
}
