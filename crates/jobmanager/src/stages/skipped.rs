//! The list of the items that a job has skipped.

use std::io::{self, BufWriter, Write};

use bytes::Bytes;
use launcher_model::{SkippedItem, SkippedList, limits};
use launcher_runtime::blocking::block_in_place;

use super::driver::Driver;
use super::printed;
use crate::Fatal;

fn all<'a>(driver: &'a Driver<'_>) -> impl Iterator<Item = &'a SkippedItem> {
    (0..driver.plan.stages.len()).flat_map(|id| driver.receipts(id)).flat_map(|receipt| &receipt.skipped)
}

/// Returns the list for an output folder, in order of stage and task.
pub fn to_json_lines(driver: &Driver<'_>) -> Result<Bytes, Fatal> {
    let mut lines = Vec::new();
    write_lines(all(driver).map(SkippedItem::without_detail), &mut lines)?;
    Ok(lines.into())
}

fn write_lines(items: impl Iterator<Item = SkippedItem>, output: impl Write) -> io::Result<()> {
    let mut output = BufWriter::new(output);
    for item in items {
        serde_json::to_writer(&mut output, &item)?;
        output.write_all(b"\n")?;
    }
    output.flush()
}

/// Puts the list in the record, and if it is long, where long printed results go.
///
/// A job that has an output folder can do without that copy, since the folder gets the list too.
pub async fn keep(driver: &mut Driver<'_>, has_folders: bool) -> Result<(), Fatal> {
    let job = driver.job;
    let first: Vec<_> = all(driver).take(limits::KEPT_SKIPPED_ITEMS).cloned().collect();
    let mut copy = None;
    if all(driver).count() > first.len() {
        let mut encoder = printed::new_encoder(&job.host.work_folder)?;
        block_in_place(|| write_lines(all(driver).cloned(), &mut encoder))?;
        let printed = job.journal.read(|record| record.printed.clone());
        match printed::store(job, &printed, encoder).await {
            Ok(stored) => copy = Some(stored),
            Err(obstacle) if has_folders => {
                tracing::warn!("the list of skipped items is only in the output: {obstacle}")
            }
            Err(obstacle) => {
                return Err(Fatal(format!(
                    "the list of skipped items would be lost: {obstacle}; set `history.dir`, or give a stage a `write`"
                )));
            }
        }
    }
    job.journal.edit(|record| record.skipped = SkippedList { first, copy });
    Ok(())
}
