//! The client's side of an engine: how its jobs are written, configured, sized and reported.

use std::path::{Path, PathBuf};

use launcher_config::Config;
use launcher_config::options::Declaration;
use launcher_jobfile::{EngineSection, JobDefinition};
use launcher_model::{EngineData, EngineReport, JobId, JobStatus, Problem};

use crate::{FleetSize, Paths, TargetProfile, pools};

/// The client's side of an engine. Each method's default is what the launcher's own engine does.
pub trait Frontend: Send + Sync {
    /// Returns the engine's section of a job file.
    /// Its key is also the name under which the engine keeps its data in a plan.
    fn section(&self) -> Option<EngineSection> {
        None
    }

    /// Reads a job from a file that is named on the command line. Returns `None` if the file is not of its kind.
    fn read_file(
        &self,
        _file: &Path,
        _entry: Option<&str>,
        _arguments: &[String],
    ) -> Option<Result<JobDefinition, Problem>> {
        None
    }

    /// The engine's own configuration directory, whose options lie below the launcher's.
    fn config_directory(&self) -> Option<PathBuf> {
        None
    }

    /// The lowest layer of a job's configuration, where the engine's defaults differ from the launcher's.
    fn default_config(&self) -> Config {
        Config::default()
    }

    /// The options that the configuration file sets for this engine's jobs only.
    fn own_options(&self) -> Vec<&'static Declaration> {
        Vec::new()
    }

    /// Brings one layer of a job's configuration into the launcher's spelling.
    fn adapt_config(&self, _layer: &mut Config) -> Result<(), Problem> {
        Ok(())
    }

    /// Whether the engine reads a key that the launcher does not know.
    fn reads_key(&self, _key: &str) -> bool {
        false
    }

    /// Whether a key is one of the engine's, as far as its name tells. This is for when there is no job.
    fn owns_key(&self, _key: &str) -> bool {
        false
    }

    /// Refuses another engine's job if its configuration asks for what only this engine can do.
    fn check_unused(&self, _config: &Config) -> Result<(), Problem> {
        Ok(())
    }

    /// Fails if the engine's jobs cannot use the launcher's checkpoints.
    fn check_resumable(&self) -> Result<(), Problem> {
        Ok(())
    }

    /// Fails if a job's stages cannot be known before it runs.
    fn check_previewable(&self) -> Result<(), Problem> {
        Ok(())
    }

    /// Gives each stage a pool, and decides how many TaskManagers the job may have.
    fn size_fleet(
        &self,
        job: &mut JobDefinition,
        config: &Config,
        target: &TargetProfile,
    ) -> Result<FleetSize, Problem> {
        pools::size_fleet(job, config, target)
    }

    /// Adds what the engine needs to the job's bundle.
    fn add_files(
        &self,
        _job: &JobDefinition,
        _config: &Config,
        _target: &TargetProfile,
        _paths: &mut Paths<'_>,
    ) -> Result<(), Problem> {
        Ok(())
    }

    /// Takes the id that the user chose, if any. Returns the id to use, if any, and the engine's part of the status.
    fn identify(&self, chosen: Option<JobId>) -> (Option<JobId>, EngineData) {
        (chosen, EngineData::default())
    }

    /// Whether a name that is no job's id could be this engine's own id for a job.
    fn is_own_id(&self, _name: &str) -> bool {
        false
    }

    /// Returns `None` for another engine's job.
    fn report(&self, _status: &JobStatus) -> Option<EngineReport> {
        None
    }
}

/// The launcher's own engine, which schedules the stages of a job file or a program.
struct StageFrontend;

impl Frontend for StageFrontend {}

/// The engines that a binary offers beside its own.
#[derive(Clone, Copy)]
pub struct Engines(pub &'static [&'static dyn Frontend]);

impl Engines {
    pub fn sections(self) -> Vec<EngineSection> {
        self.0.iter().filter_map(|engine| engine.section()).collect()
    }

    pub fn of(self, job: &JobDefinition) -> &'static dyn Frontend {
        self.0.iter().copied().find(|&engine| runs(engine, job)).unwrap_or(&StageFrontend)
    }

    /// Returns the engines that do not run the job.
    pub fn others(self, job: &JobDefinition) -> impl Iterator<Item = &'static dyn Frontend> {
        self.0.iter().copied().filter(|&engine| !runs(engine, job))
    }

    pub fn read_file(
        self,
        file: &Path,
        entry: Option<&str>,
        arguments: &[String],
    ) -> Option<Result<JobDefinition, Problem>> {
        self.0.iter().find_map(|engine| engine.read_file(file, entry, arguments))
    }

    pub fn own_key(self, key: &str) -> bool {
        self.0.iter().any(|engine| engine.owns_key(key))
    }

    pub fn is_own_id(self, name: &str) -> bool {
        self.0.iter().any(|engine| engine.is_own_id(name))
    }

    pub fn report(self, status: &JobStatus) -> Option<EngineReport> {
        self.0.iter().find_map(|engine| engine.report(status))
    }
}

fn runs(engine: &dyn Frontend, job: &JobDefinition) -> bool {
    engine.section().is_some_and(|section| job.plan.engine.owner() == Some(section.key))
}
