//! Going through the receipts that the scheduler holds.

use launcher_model::{Receipt, StageId};
use launcher_scheduler::Scheduler;

/// The receipts of the stage's finished tasks, in task order.
pub fn receipts(scheduler: &Scheduler, stage: StageId) -> impl Iterator<Item = &Receipt> {
    let outputs = (0..scheduler.tasks(stage)).filter_map(move |task| scheduler.output(stage, task));
    outputs.map(|(receipt, _holder)| receipt)
}
