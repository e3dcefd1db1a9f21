//! Going through the receipts that the scheduler holds.

use launcher_model::{Plan, Receipt, StageId};
use launcher_scheduler::Scheduler;

/// The receipts of the stage's finished tasks, in task order.
pub fn receipts<'a>(
    plan: &Plan,
    scheduler: &'a Scheduler,
    stage: StageId,
) -> impl Iterator<Item = &'a Receipt> {
    let outputs = (0..plan.stages[stage].tasks).filter_map(move |task| scheduler.output(stage, task));
    outputs.map(|(receipt, _holder)| receipt)
}
