//! What a TaskManager must be told to run an attempt that the scheduler has launched.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

use launcher_model::{Exchange, Plan, StageId};
use launcher_rpc::proto;
use launcher_scheduler::{Launch, Scheduler, TaskManagerId};
use xxhash_rust::xxh3::xxh3_64_with_seed;

pub struct Orders<'a> {
    pub plan: &'a Plan,
    pub scheduler: &'a Scheduler,
    /// The stages that another takes by `rebalance`.
    pub rebalanced: &'a BTreeSet<StageId>,
    pub address_of: &'a dyn Fn(TaskManagerId) -> Option<&'a str>,
}

impl Orders<'_> {
    pub fn find_rebalanced(plan: &Plan) -> BTreeSet<StageId> {
        let inputs = plan.stages.iter().flat_map(|stage| &stage.inputs);
        inputs.filter(|input| input.exchange == Exchange::Rebalance).map(|input| input.parent).collect()
    }

    /// The TaskManager must have the [locations](Self::all_locations) of all but the `forward` parents already.
    pub fn launch(&self, Launch { attempt, waits, memory_step, .. }: Launch) -> proto::Launch {
        let inputs = self.plan.stages[attempt.stage].inputs.iter();
        let forwarded = inputs
            .filter(|input| input.exchange == Exchange::Forward)
            .map(|input| self.locations(input.parent, attempt.task..attempt.task + 1));
        let terms = proto::Terms {
            tasks: self.scheduler.tasks(attempt.stage),
            memory_step,
            tolerated: self.scheduler.tolerated(attempt.stage),
            given_up: self.scheduler.given_up(attempt.stage, attempt.task).map(|error| error.clone().into()),
            follows_skips: self.scheduler.follows_skips(attempt.stage),
        };
        let files = self.plan.stages[attempt.stage].source.files();
        let splits = files.map_or(&[][..], |source| &source.splits[attempt.task as usize]);
        proto::Launch {
            attempt: Some(attempt.into()),
            splits: splits.iter().map(|&split| split.into()).collect(),
            forwarded: forwarded.collect(),
            runner_arguments: Default::default(),
            waits,
            terms: Some(terms),
        }
    }

    pub fn all_locations(&self, stage: StageId) -> proto::Locations {
        self.locations(stage, 0..self.scheduler.tasks(stage))
    }

    fn locations(&self, stage: StageId, tasks: Range<u32>) -> proto::Locations {
        let mut locations = proto::Locations { stage: stage as u32, ..Default::default() };
        let mut indexes = HashMap::new();
        let is_rebalanced = self.rebalanced.contains(&stage);
        for task in tasks {
            let (receipt, holder) =
                self.scheduler.output(stage, task).expect("a task starts only once its input exists");
            let index = *indexes.entry(holder).or_insert_with(|| {
                // A holder that was lost a moment ago has no address, and the fetch from it fails.
                locations.addresses.push(holder.and_then(self.address_of).unwrap_or_default().to_owned());
                locations.addresses.len() as u32 - 1
            });
            locations.digest = xxh3_64_with_seed(&receipt.checksum.to_le_bytes(), locations.digest);
            locations.identity = receipt.identity;
            locations.outputs.push(receipt.attempt.0);
            locations.address_indexes.push(index);
            if is_rebalanced {
                locations.records.push(receipt.usage.records_out);
            }
        }
        locations
    }
}
