//! The client's side of the engine, which the planner and the command line call for a Flink job.

use std::path::{Path, PathBuf};

use launcher_config::options::Declaration;
use launcher_config::{Config, options};
use launcher_jobfile::{EngineSection, JobDefinition};
use launcher_model::{EngineData, EngineReport, JobId, JobStatus, Problem};
use launcher_planner::{FleetSize, Frontend, Paths, TargetProfile};

use crate::cli::lines;
use crate::job::{FlinkRole, FlinkStatus, is_flink_id, random_flink_id};
use crate::{NAME, config, job_file, planning};

pub struct Flink;

impl Frontend for Flink {
    fn section(&self) -> Option<EngineSection> {
        Some(EngineSection { key: NAME, read: job_file::read_section })
    }

    fn read_file(
        &self,
        file: &Path,
        entry: Option<&str>,
        arguments: &[String],
    ) -> Option<Result<JobDefinition, Problem>> {
        if !file.extension()?.eq_ignore_ascii_case("jar") {
            return None;
        }
        Some(job_file::of_jar(file, entry, arguments))
    }

    /// Returns the directory that Flink's own client would read.
    fn config_directory(&self) -> Option<PathBuf> {
        planning::config_directory()
    }

    fn default_config(&self) -> Config {
        config::defaults()
    }

    /// The launcher's configuration file may be shared with Flink, whose jobs these options are then meant for.
    fn own_options(&self) -> Vec<&'static Declaration> {
        vec![&options::SHIP_FILES, &options::RESTORE_PATH, &options::YARN_APPLICATION]
    }

    fn adapt_config(&self, layer: &mut Config) -> Result<(), Problem> {
        config::rename_old_keys(layer)
    }

    fn reads_key(&self, key: &str) -> bool {
        !config::is_for_deployment(key)
    }

    fn owns_key(&self, key: &str) -> bool {
        config::is_own_key(key)
    }

    fn check_unused(&self, config: &Config) -> Result<(), Problem> {
        if !config.is_set(&options::RESTORE_PATH) {
            return Ok(());
        }
        let problem = Problem::new("only a Flink job can start from a savepoint");
        Err(config
            .blame(&options::RESTORE_PATH, problem.hint("a job file has `checkpoint.dir` and `--resume`")))
    }

    fn check_resumable(&self) -> Result<(), Problem> {
        Err(Problem::new("`--resume` is not for Flink jobs").hint("start from a savepoint with `-s`"))
    }

    fn check_previewable(&self) -> Result<(), Problem> {
        Err(Problem::new("a Flink job has no stages before its `main` has run")
            .hint("`launcher status` shows them once it runs, and `flink info` without running it"))
    }

    fn size_fleet(
        &self,
        job: &mut JobDefinition,
        config: &Config,
        target: &TargetProfile,
    ) -> Result<FleetSize, Problem> {
        planning::size_fleet(job, config, target)
    }

    fn add_files(
        &self,
        job: &JobDefinition,
        config: &Config,
        target: &TargetProfile,
        paths: &mut Paths<'_>,
    ) -> Result<(), Problem> {
        planning::add_files(job, config, target, paths)
    }

    /// Unless the user chooses an id of another form, the job has the same id in Flink and in the launcher.
    fn identify(&self, chosen: Option<JobId>) -> (Option<JobId>, EngineData) {
        let job_id = match &chosen {
            Some(id) if is_flink_id(id.as_str()) => id.to_string(),
            _ => random_flink_id(),
        };
        let id = chosen.or_else(|| job_id.parse().ok());
        (id, EngineData::new(NAME, &FlinkStatus { job_id, ..FlinkStatus::default() }))
    }

    fn is_own_id(&self, name: &str) -> bool {
        is_flink_id(name)
    }

    fn report(&self, status: &JobStatus) -> Option<EngineReport> {
        let flink = FlinkStatus::of(status)?;
        Some(EngineReport {
            engine: "Flink",
            // Flink logs by process, and not by vertex.
            log_sources: FlinkRole::ALL.map(FlinkRole::name).into(),
            status: status_lines(status, &flink),
            submitted: lines::on_yarn(status) + &lines::submitted(&flink.job_id),
            finished: lines::finished(status, &flink.job_id),
            cancelled: lines::cancelled(&flink.job_id),
            job_id: flink.job_id,
        })
    }
}

fn status_lines(status: &JobStatus, flink: &FlinkStatus) -> String {
    let mut lines = format!("Flink's job: {}\n", flink.job_id);
    if let Some(place) = &flink.web_interface
        && !status.state.has_ended()
    {
        lines += &format!("Flink's web page: on {place}, through `launcher ui {}`\n", status.id);
    }
    if let Some(path) = flink.savepoint.as_ref().and_then(|savepoint| savepoint.path.as_ref()) {
        lines += &format!("Last savepoint: {path}\n");
    }
    lines
}
