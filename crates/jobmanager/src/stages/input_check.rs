//! Making sure that all tasks read the same version of each file.
//!
//! That is checked as each stage ends, so a log that is rotated later in the job does no harm.

use std::collections::{HashMap, HashSet};

use indexmap::IndexMap;
use launcher_model::{InputFile, Location, Plan, RangeRead, Wait};
use launcher_runtime::blocking::on_thread;
use launcher_scheduler::Scheduler;
use launcher_storage::check_one_version;

use super::receipts::receipts;
use crate::{Fatal, JobManager};

#[derive(Default)]
pub struct InputCheck {
    /// Whether a stage that reads files has finished since the last check.
    pub is_due: bool,
    /// For each file that changed, the reads that were found to be of one version.
    passed: HashMap<Location, Vec<RangeRead>>,
}

impl InputCheck {
    pub async fn run(&mut self, job: &JobManager, plan: &Plan, scheduler: &Scheduler) -> Result<(), Fatal> {
        self.is_due = false;
        for (file, reads) in reads_of_changed_files(plan, scheduler) {
            let ranges: Vec<_> = reads.iter().map(|(_, read)| *read).collect();
            if self.passed.get(&file) == Some(&ranges) {
                continue;
            }
            job.journal.set_waiting(Some(Wait::own_work("checking that changed input was only appended to")));
            let stores = job.host.stores.clone();
            on_thread(move || check_one_version(&stores, &reads)).await?;
            job.journal.set_waiting(None);
            self.passed.insert(file, ranges);
        }
        Ok(())
    }
}

fn reads_of_changed_files(
    plan: &Plan,
    scheduler: &Scheduler,
) -> IndexMap<Location, Vec<(InputFile, RangeRead)>> {
    let all_reads = || {
        plan.stages.iter().enumerate().flat_map(|(id, stage)| {
            let reads = receipts(scheduler, id).flat_map(|receipt| &receipt.reads);
            reads.filter_map(|read| Some((stage.source.files()?.files.get(read.file)?, read)))
        })
    };
    let changed: HashSet<_> =
        all_reads().filter(|(_, read)| read.saw_change).map(|(file, _)| &file.path).collect();
    let mut by_file: IndexMap<_, Vec<_>> = IndexMap::new();
    for (file, read) in all_reads().filter(|(file, _)| changed.contains(&file.path)) {
        by_file.entry(file.path.clone()).or_default().push((file.clone(), *read));
    }
    by_file
}
