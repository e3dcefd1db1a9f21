//! A plan as it travels to TaskManagers: a line of JSON without the splits, and then the splits, compressed.
//!
//! A TaskManager reads only that line, since each launch brings its task's splits. Otherwise a fleet's start would take
//! time for each pair of task and TaskManager. It keeps the rest for a later JobManager.

use std::io;

use bytes::Bytes;
use launcher_model::{Plan, Source, Split};

/// Each task's splits, for each stage that has files.
type AllSplits = Vec<Vec<Vec<Split>>>;

fn splits_in(plan: &mut Plan) -> impl Iterator<Item = &mut Vec<Vec<Split>>> {
    plan.stages.iter_mut().filter_map(|stage| match &mut stage.source {
        Source::Files(source) => Some(&mut source.splits),
        _ => None,
    })
}

fn restore(plan: &mut Plan, splits: AllSplits) {
    for (place, of_stage) in splits_in(plan).zip(splits) {
        *place = of_stage;
    }
}

/// The plan is the same afterwards.
pub fn pack(plan: &mut Plan) -> io::Result<Bytes> {
    let splits: AllSplits = splits_in(plan).map(std::mem::take).collect();
    let mut packed = serde_json::to_vec(plan)?;
    packed.push(b'\n');
    packed.extend(zstd::bulk::compress(&serde_json::to_vec(&splits)?, 1)?);
    restore(plan, splits);
    Ok(packed.into())
}

pub fn unpack(packed: &[u8]) -> io::Result<Plan> {
    let mut parts = packed.splitn(2, |&byte| byte == b'\n');
    let mut plan = serde_json::from_slice(parts.next().unwrap_or_default())?;
    restore(&mut plan, serde_json::from_slice(&zstd::decode_all(parts.next().unwrap_or_default())?)?);
    Ok(plan)
}
