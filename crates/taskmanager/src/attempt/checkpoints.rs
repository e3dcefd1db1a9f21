//! Taking a task's output from a checkpoint, in place of running it.

use launcher_model::Outcome;
use launcher_rpc::proto::report;
use launcher_runtime::blocking::block_in_place;
use launcher_shuffle::Bounds;
use launcher_storage::checkpoint::Checkpoint;

use super::output::Produced;
use super::{Attempt, Output};
use crate::feed::CancellableWriter;

impl Attempt {
    pub(super) fn checkpoint(&self) -> Option<Checkpoint> {
        let folder = &self.assignment.spec.settings.checkpoints.as_ref()?.folder;
        let stage = self.stage();
        let (Some(fingerprint), Some(_)) = (&stage.fingerprint, &stage.command) else { return None };
        let inputs = self.locations.iter().map(|locations| locations.digest);
        Some(Checkpoint::new(&self.task_manager.host.stores, folder, fingerprint, self.running.task, inputs))
    }

    /// Takes the job's own checkpoint, or else that of the job which it resumes.
    pub(super) async fn restore_if_saved(&self, own: &Checkpoint) -> Result<Option<Produced>, Outcome> {
        let exists = |checkpoint: &Checkpoint| {
            block_in_place(|| checkpoint.exists()).map_err(self.failed("could not look for its checkpoint"))
        };
        if exists(own)? {
            return self.restore(own, None).await.map(Some);
        }
        let Some(checkpoints) = &self.assignment.spec.settings.checkpoints else { return Ok(None) };
        let Some(resumed_folder) = &checkpoints.resumed else { return Ok(None) };
        // Another job's checkpoint is never removed, so one that is damaged must not be tried a second time.
        let is_retry = self.running.number > 0;
        if is_retry || *resumed_folder == checkpoints.folder {
            return Ok(None);
        }
        let earlier = own.in_folder(resumed_folder);
        if !exists(&earlier)? {
            return Ok(None);
        }
        self.restore(&earlier, Some(own)).await.map(Some)
    }

    /// Restores `checkpoint`, and also stores it as `copy`, so that this job can be resumed in its turn.
    async fn restore(&self, checkpoint: &Checkpoint, copy: Option<&Checkpoint>) -> Result<Produced, Outcome> {
        let restore = || {
            let recording = copy.map(Checkpoint::record).transpose()?;
            let mut stdout = CancellableWriter {
                output: Output::new(self, Bounds::default(), recording),
                cancel: &self.killed,
            };
            self.reads.extend(checkpoint.restore(&mut stdout, &self.output_folder())?);
            stdout.output.finish(self, &self.killed)
        };
        let written = block_in_place(restore).map_err(self.failed("could not restore its checkpoint"))?;
        self.task_manager.report(report::Kind::Restored(self.running.into())).await;
        Ok(written)
    }
}
