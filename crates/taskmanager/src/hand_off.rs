//! Both sides of a hand-off: a TaskManager that has been told to stop stays until another has copied its output.

use std::io::{self, Read};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use launcher_model::{AttemptId, Receipt};
use launcher_rpc::proto::{self, output_piece, report};
use launcher_rpc::transfer::CHUNK_BYTES;
use launcher_shuffle::{Data, Index, IndexEntry, SegmentReader};
use tempfile::{NamedTempFile, TempPath};
use tokio::io::AsyncWriteExt;
use tokio::sync::mpsc;
use tokio::time::Instant;
use tonic::{Status, Streaming};

use crate::brief;
use crate::secrets::Secrets;
use crate::task_manager::{Session, TaskManager, send};

/// Outputs are reported as they arrive, so that they count even if the time does not suffice for all.
const REPORT_INTERVAL: Duration = Duration::from_millis(100);
const QUEUED_PIECES: usize = 16;

/// Stops the tasks, and returns once the TaskManager holds nothing that the job needs, or its time is up.
pub async fn leave(task_manager: &TaskManager) {
    let holds_nothing = {
        let mut state = task_manager.state();
        state.is_leaving = true;
        state.outputs.is_empty() && state.entrusted.is_empty()
    };
    let timeout = task_manager.host.hand_off_timeout;
    if holds_nothing || timeout.is_zero() || task_manager.dismissed.is_cancelled() {
        return;
    }
    tracing::info!("told to stop; waiting for another TaskManager to take over the output");
    let hand_off = async {
        // The JobManager must know first, or it would give the stopped tasks to this TaskManager again.
        task_manager.report(report::Kind::Leaving(proto::Empty {})).await;
        task_manager.working.cancel();
        task_manager.dismissed.cancelled().await;
    };
    if tokio::time::timeout(timeout, hand_off).await.is_err() {
        tracing::warn!("the output was not taken over in time");
    }
}

pub fn send_outputs(
    task_manager: Arc<TaskManager>,
    outputs: Vec<u64>,
) -> mpsc::Receiver<Result<proto::OutputPiece, Status>> {
    let (pieces, receiver) = mpsc::channel(QUEUED_PIECES);
    tokio::spawn(async move {
        for output in outputs {
            if let Err(error) = send_output(&task_manager, AttemptId(output), &pieces).await {
                _ = pieces.send(Err(error)).await;
                return;
            }
        }
    });
    receiver
}

async fn send_output(
    task_manager: &TaskManager,
    output: AttemptId,
    pieces: &mpsc::Sender<Result<proto::OutputPiece, Status>>,
) -> Result<(), Status> {
    // A rollback may have discarded it since the order.
    let Some((receipt, index)) = task_manager.state().outputs.get(&output).cloned() else { return Ok(()) };
    let send = |kind| pieces.send(Ok(proto::OutputPiece { kind: Some(kind) }));
    let has_left = |_| Status::cancelled("the receiver has left");
    let entries = index.entries();
    let head = proto::OutputHead {
        receipt: Some(receipt.into()),
        blocks: entries.iter().map(|entry| entry.block).collect(),
        offsets: entries.iter().map(|entry| entry.offset).collect(),
        lengths: entries.iter().map(|entry| entry.len).collect(),
    };
    send(output_piece::Kind::Head(head)).await.map_err(has_left)?;
    let whole = index.whole();
    let is_brief = whole.len <= brief::BYTES as u64;
    let mut reader = SegmentReader::new(vec![whole]);
    loop {
        let mut data = Vec::new();
        let read = || (&mut reader).take(CHUNK_BYTES as u64).read_to_end(&mut data);
        if brief::blocking_unless(is_brief, read)? == 0 {
            return Ok(());
        }
        send(output_piece::Kind::Data(data.into())).await.map_err(has_left)?;
    }
}

/// Copies the outputs that the order names. It ends with its session, whose JobManager alone expects them.
pub async fn adopt(task_manager: Arc<TaskManager>, session: Session, order: proto::Adopt) {
    let mut adoption = Adoption {
        task_manager: &task_manager,
        session: &session,
        source: order.source,
        unreported: Vec::new(),
    };
    let Some(result) = session.ended.run_until_cancelled(adoption.copy_all(order)).await else { return };
    if let Err(error) = &result {
        tracing::warn!("cannot take over the output of a TaskManager that is leaving: {error:#}");
    }
    adoption.report(true, result.is_err()).await;
}

struct Adoption<'a> {
    task_manager: &'a Arc<TaskManager>,
    session: &'a Session,
    source: u32,
    unreported: Vec<proto::Attempt>,
}

/// The data of an output that has arrived.
enum Received {
    Memory(Vec<u8>),
    File(TempPath),
}

impl Adoption<'_> {
    async fn copy_all(&mut self, order: proto::Adopt) -> anyhow::Result<()> {
        self.load_secrets().await?;
        let mut source = self.task_manager.peer(&order.address)?;
        let mut pieces = source.get_outputs(proto::Outputs { attempts: order.outputs }).await?.into_inner();
        let mut reported_at = Instant::now();
        let mut has_copied_any = false;
        while let Some(piece) = pieces.message().await? {
            let Some(output_piece::Kind::Head(head)) = piece.kind else { bail!("an output has no head") };
            ensure!(!self.task_manager.working.is_cancelled(), "this one is leaving too");
            let received = self.receive(&mut pieces, head.lengths.iter().sum()).await?;
            self.store(head, received)?;
            has_copied_any = true;
            if reported_at.elapsed() >= REPORT_INTERVAL {
                self.report(false, false).await;
                reported_at = Instant::now();
            }
        }
        // Otherwise the JobManager would ask for them again and again.
        ensure!(has_copied_any, "it has none of the outputs");
        Ok(())
    }

    /// A printed result is searched for secrets where it is held, and this TaskManager may have run no task.
    async fn load_secrets(&self) -> anyhow::Result<()> {
        let assignment = self.task_manager.state().assignment.clone().context("it has no plan yet")?;
        let load = || Secrets::load_for(self.task_manager.clone(), assignment);
        self.task_manager.secrets.get_or_try_init(load).await?;
        Ok(())
    }

    async fn receive(
        &self,
        pieces: &mut Streaming<proto::OutputPiece>,
        len: u64,
    ) -> anyhow::Result<Received> {
        if len <= brief::BYTES as u64 {
            let mut data = Vec::new();
            receive_data(pieces, len, &mut data).await?;
            return Ok(Received::Memory(data));
        }
        let (file, path) = NamedTempFile::new_in(&self.task_manager.host.work_folder)?.into_parts();
        receive_data(pieces, len, &mut tokio::fs::File::from_std(file)).await?;
        Ok(Received::File(path))
    }

    fn store(&mut self, head: proto::OutputHead, received: Received) -> anyhow::Result<()> {
        let receipt = head.receipt.context("an output has no receipt")?;
        let attempt = receipt.attempt.context("a receipt has no attempt")?;
        let mut entries = Vec::new();
        for ((block, offset), len) in head.blocks.into_iter().zip(head.offsets).zip(head.lengths) {
            entries.push(IndexEntry { block, offset, len });
        }
        let id = AttemptId(attempt.id);
        let mut state = self.task_manager.state();
        // This is checked under the lock, because a newer session's inventory must stay true.
        ensure!(!self.session.ended.is_cancelled(), "the session is over");
        let data = match received {
            Received::Memory(data) => Data::Memory(data.into()),
            Received::File(path) => {
                let file = self.task_manager.output_file(id);
                path.persist(&file).map_err(io::Error::from)?;
                Data::File(file.into())
            }
        };
        state.outputs.insert(id, (Receipt::from(receipt), Arc::new(Index::new(data, entries))));
        self.unreported.push(attempt);
        Ok(())
    }

    async fn report(&mut self, is_last: bool, has_failed: bool) {
        let outputs = std::mem::take(&mut self.unreported);
        let adopted = proto::Adopted { source: self.source, outputs, is_last, has_failed };
        send(Some(self.session.clone()), report::Kind::Adopted(adopted)).await;
    }
}

async fn receive_data(
    pieces: &mut Streaming<proto::OutputPiece>,
    len: u64,
    sink: &mut (impl AsyncWriteExt + Unpin),
) -> anyhow::Result<()> {
    let mut received = 0;
    while received < len {
        let Some(output_piece::Kind::Data(data)) = pieces.message().await?.and_then(|piece| piece.kind)
        else {
            bail!("an output has ended early");
        };
        sink.write_all(&data).await?;
        received += data.len() as u64;
    }
    Ok(sink.flush().await?)
}
