//! Reading the results that TaskManagers hold: what the job prints, and folders that go to the client.

use std::collections::BTreeMap;

use launcher_model::{AttemptId, Plan, StageId};
use launcher_rpc::{TaskManagerClient, proto};
use launcher_scheduler::{Scheduler, TaskManagerId};
use launcher_shuffle::Layout;
use tonic::Streaming;

use crate::fleet::Fleet;

/// The outputs of one stage, and how to reach the TaskManagers that hold them.
#[derive(Clone)]
pub struct HeldStage {
    pub stage: StageId,
    pub block: u32,
    /// These are in task order.
    pub outputs: Vec<(AttemptId, TaskManagerId)>,
    pub holders: BTreeMap<TaskManagerId, TaskManagerClient>,
    /// How much the tasks wrote in all.
    pub bytes: u64,
}

#[derive(Clone, Copy, Debug)]
pub struct Unreadable {
    pub stage: StageId,
    pub output: AttemptId,
}

/// Merges one stream from each holder into task order. Every task yields at least one chunk.
pub struct ResultReader<'a> {
    held: &'a HeldStage,
    looks_for_secrets: bool,
    pub has_seen_secret: bool,
    task: usize,
    /// The outputs of each holder that has no stream yet.
    unrequested: BTreeMap<TaskManagerId, Vec<u64>>,
    streams: BTreeMap<TaskManagerId, Streaming<proto::Chunk>>,
}

impl HeldStage {
    /// The outputs that the stage has so far.
    pub fn locate(stage: StageId, plan: &Plan, scheduler: &Scheduler, fleet: &Fleet<'_>) -> Self {
        let holders = fleet.connections().filter_map(|(id, connection)| Some((id, connection.client()?)));
        let block = Layout::result_block(&plan.stages[stage].sink);
        let mut held = Self { stage, block, outputs: Vec::new(), holders: holders.collect(), bytes: 0 };
        for task in 0..scheduler.tasks(stage) {
            if let Some((receipt, Some(holder))) = scheduler.output(stage, task) {
                held.outputs.push((receipt.attempt, holder));
                held.bytes += receipt.usage.bytes_out;
            }
        }
        held
    }

    pub fn read(&self, looks_for_secrets: bool) -> ResultReader<'_> {
        let mut unrequested: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for &(output, holder) in &self.outputs {
            unrequested.entry(holder).or_default().push(output.0);
        }
        ResultReader {
            held: self,
            unrequested,
            looks_for_secrets,
            has_seen_secret: false,
            task: 0,
            streams: BTreeMap::new(),
        }
    }
}

impl ResultReader<'_> {
    pub async fn next(&mut self) -> Result<Option<proto::ResultChunk>, Unreadable> {
        let Some(&(output, holder)) = self.held.outputs.get(self.task) else { return Ok(None) };
        let stage = self.held.stage;
        let chunk = self.chunk_from(holder).await.ok_or(Unreadable { stage, output })?;
        self.has_seen_secret |= chunk.holds_secret;
        let task = self.task as u32;
        if chunk.ends_output {
            self.task += 1;
        }
        Ok(Some(proto::ResultChunk {
            stage: stage as u32,
            task,
            data: chunk.data,
            files: self.held.block == Layout::FILES,
            skipped: false,
        }))
    }

    async fn chunk_from(&mut self, holder: TaskManagerId) -> Option<proto::Chunk> {
        if !self.streams.contains_key(&holder) {
            let request = proto::FetchRequest {
                outputs: self.unrequested.remove(&holder)?,
                block: self.held.block,
                looks_for_secrets: self.looks_for_secrets,
            };
            let stream = self.held.holders.get(&holder)?.clone().fetch(request).await.ok()?;
            self.streams.insert(holder, stream.into_inner());
        }
        self.streams.get_mut(&holder)?.message().await.ok()?
    }
}
