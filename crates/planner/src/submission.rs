//! A job that is ready to be deployed, and the checks of its outputs that a client can make.

use launcher_config::Config;
use launcher_model::{Checkpoints, DraftPlan, JobSpec, Location, Problem, Record, Side, Sink, StageId};
use launcher_storage::{Stores, check_output, check_overlap, checkpoint, normalize};
use tempfile::NamedTempFile;

use crate::{PlannedJob, ProcessSize};

pub struct Submission {
    pub spec: JobSpec,
    /// The job's first record.
    pub record: Record,
    pub config: Config,
    pub bundle: NamedTempFile,
    /// If this is set, it overrides the JobManager's options.
    pub job_manager_size: Option<ProcessSize>,
    pub(crate) planned: PlannedJob,
}

impl Submission {
    pub fn plan(&self) -> &DraftPlan {
        &self.planned.job.plan
    }

    pub fn engine_urls(&self) -> &[Location] {
        &self.planned.job.engine_urls
    }

    /// The output folders that come back to the client.
    pub fn client_folders(&self) -> impl Iterator<Item = (StageId, &Location)> {
        self.plan().folders(Side::Client)
    }

    /// Checks the outputs and checkpoints that are on this machine. The JobManager checks the others.
    pub fn check_outputs(&self, stores: &Stores) -> Result<(), Problem> {
        if let Some(Checkpoints { resumed: Some(folder), may_be_first: false, .. }) =
            &self.spec.settings.checkpoints
            && self.is_on_this_machine(folder)
        {
            checkpoint::check_resumable(stores, folder)?;
        }
        for (id, stage) in self.plan().stages.iter().enumerate() {
            if let Sink::Folder { path, side, .. } = &stage.sink
                && (*side == Side::Client || self.is_on_this_machine(path))
            {
                self.check_output(stores, id, path).map_err(|problem| self.planned.at_write(id, problem))?;
            }
        }
        Ok(())
    }

    fn is_on_this_machine(&self, on_cluster: &Location) -> bool {
        self.planned.target.file_system.is_shared_with_client && !on_cluster.is_url()
    }

    fn check_output(&self, stores: &Stores, stage: StageId, output: &Location) -> Result<(), Problem> {
        let options = self.plan().stages[stage].sink.write_options();
        let shipped =
            self.planned.bundle_files.iter().filter(|file| file.len.is_some() && file.listed.is_none());
        let mut used: Vec<_> = shipped.map(|file| Location::Disk(file.source.clone())).collect();
        used.push(Location::Disk(self.planned.job.spots[stage].file().to_owned()));
        used.push(Location::Disk(std::env::current_dir().unwrap_or_default()));
        // Which partitions a job replaces is known only at its end, and they are checked against its input then.
        if !options.replaces_partitions() {
            check_overlap(stores, output, self.plan().input_files().map(|file| &file.path))?;
        }
        check_overlap(stores, output, &used)?;
        self.check_outside_own_folders(output)?;
        check_output(stores, output, options, self.spec.settings.overwrite)
    }

    /// The launcher cleans its own folders up, and an output that replaced one would delete other jobs' state.
    fn check_outside_own_folders(&self, output: &Location) -> Result<(), Problem> {
        let mut own_folders = Vec::new();
        if let Ok(state) = launcher_config::state_directory() {
            let state = Location::Disk(normalize(&state));
            own_folders.extend([state.join("jobs"), state.join("sites")]);
        }
        if let Some(checkpoints) = &self.spec.settings.checkpoints {
            own_folders.push(checkpoints.folder.clone());
        }
        let Some(own) = own_folders.iter().find(|own| own.overlaps(output)) else { return Ok(()) };
        let message = format!("the output {output} overlaps {own}, which is the launcher's own");
        Err(Problem::new(message).hint("write to a folder of its own"))
    }
}
