//! A job with its files and arguments becomes a submission.

use jiff::Timestamp;
use launcher_config::value::LogFormat;
use launcher_config::{Config, Origin, options};
use launcher_jobfile::Job;
use launcher_model::{
    Checkpoints, ClientFields, FlinkStatus, History, JobId, JobSpec, Location, Plan, Problem, ProblemKind,
    Record, Settings, Side, Sink, Source, StageId, is_flink_id, text,
};
use launcher_storage::archive::Entry;
use launcher_storage::{Stores, bundle, check_output, check_overlap, checkpoint, normalize};
use tempfile::NamedTempFile;

use crate::paths::Paths;
use crate::{FileSystem, Target, fingerprint, flink, settings, shown_config};

/// A job whose paths are resolved for a target, and whose tasks are counted as far as the client can.
pub struct Planned {
    pub job: Job,
    target: Target,
    file_system: FileSystem,
    settings: Settings,
    entries: Vec<Entry>,
    checkpoint_dir: Option<Location>,
    history_dir: Option<Location>,
    resumed: Option<JobId>,
}

pub struct Submission {
    pub spec: JobSpec,
    pub record: Record,
    pub config: Config,
    pub bundle: NamedTempFile,
    planned: Planned,
}

impl Planned {
    pub fn new(mut job: Job, config: &Config, target: Target) -> Result<Self, Problem> {
        match job.plan.flink {
            Some(_) => flink::describe_processes(&mut job, config, target),
            None => flink::check_unused(config)?,
        }
        let settings = settings::for_job(&mut job, config, target)?;
        flink::configure(&mut job, config, target, &settings)?;
        let file_system = target.file_system(config)?;
        let mut paths = Paths::new(&file_system);
        for path in &job.files {
            paths.add_file(path).map_err(|problem| problem.at(path.spot.place()))?;
        }
        for path in config.get(&options::SHIP_FILES) {
            paths.add_by_name(&path).map_err(|problem| config.blame(&options::SHIP_FILES.0, problem))?;
        }
        flink::add_files(&job, config, target, &mut paths)?;
        for (stage, path) in &job.reads {
            if let Source::Files(source) = &mut job.plan.stages[*stage].source {
                paths.add_read(path, source).map_err(|problem| problem.at(path.spot.place()))?;
            }
        }
        for (stage, lines) in &job.records {
            let stage = &mut job.plan.stages[*stage];
            let tasks = stage.parallelism.unwrap_or(settings.default_parallelism);
            stage.source = Source::Files(paths.add_records(lines, tasks).map_err(cannot_package)?);
        }
        if let Some((program, files)) = job.plan.program.as_ref().zip(job.program_files.as_ref()) {
            paths.add_program(program, files).map_err(cannot_package)?;
        }
        for (stage, path) in &job.writes {
            let placed = paths.add_write(path).map_err(|problem| problem.at(path.spot.place()))?;
            if let Sink::Folder { path, side, .. } = &mut job.plan.stages[*stage].sink {
                (*path, *side) = placed;
            }
        }
        // A fix changes all of a program's stages, and Flink has checkpoints of its own.
        let checkpoint_dir = match job.plan.program.is_none() && job.plan.flink.is_none() {
            true => paths.place_lasting(config, &options::CHECKPOINT_DIR, "checkpoints")?,
            false => None,
        };
        let history_dir = paths.place_lasting(config, &options::HISTORY_DIR, "logs")?;
        launcher_storage::resolve(&mut job.plan, settings.split_bytes, settings.default_parallelism, None)
            .map_err(|(stage, problem)| problem.at(job.spots[stage].place()))?;
        let entries = paths.into_entries();
        Ok(Self { job, target, file_system, settings, entries, checkpoint_dir, history_dir, resumed: None })
    }

    /// Lets the job take what an earlier one left in `checkpoint.dir`.
    pub fn resume(&mut self, earlier: JobId) -> Result<(), Problem> {
        if self.job.plan.flink.is_some() {
            return Err(
                Problem::new("`--resume` is not for Flink jobs").hint("start from a savepoint with `-s`")
            );
        }
        if self.checkpoint_dir.is_none() {
            return Err(Problem::new("`--resume` needs `checkpoint.dir`").hint(format!(
                "give the one that {earlier} ran with; without one it left nothing to resume"
            )));
        }
        self.resumed = Some(earlier);
        Ok(())
    }

    pub fn package(mut self, mut config: Config, id: Option<JobId>) -> Result<Submission, Problem> {
        let (attached, lasting_place) = (config.get(&options::ATTACHED), self.file_system.lasting_place());
        if let Some((stage, path)) = self.job.plan.folders(Side::Client).next().filter(|_| !attached) {
            let problem = Problem::new(format!("a detached job cannot bring its output back to {path}"));
            let hint = format!(
                "run it attached, write to {lasting_place}, or leave `write` out to keep a short result with the job's record"
            );
            return Err(self.at_write(stage, problem.hint(hint)));
        }
        let (shipped, limit) = (
            self.entries.iter().filter_map(|entry| entry.len).sum::<u64>(),
            config.get(&options::SHIP_LIMIT).0,
        );
        if shipped > limit {
            let message =
                format!("the job would ship {}, and the limit is {}", text::size(shipped), text::size(limit));
            let remedy = match &self.job.program_files {
                Some(_) => "the program, its records, its values and all that it has collected count; keep large data in files".to_owned(),
                None => format!("read large input from {lasting_place}"),
            };
            return Err(Problem::new(message).hint(format!("{remedy}, or raise `ship.max-size`")));
        }
        let mut write_bundle = || {
            if self.checkpoint_dir.is_some() {
                fingerprint::add_to(&mut self.job.plan, &self.entries, &config)?;
            }
            let file = NamedTempFile::new()?;
            bundle::write(&self.job.plan, &self.entries, file.as_file())?;
            std::io::Result::Ok((bundle::digest(file.path())?, file))
        };
        let (digest, bundle) = write_bundle().map_err(cannot_package)?;

        let flink_id = self.job.plan.flink.as_ref().map(|_| match &id {
            Some(id) if is_flink_id(id.as_str()) => id.to_string(),
            _ => random_flink_id(),
        });
        let id = id.or_else(|| flink_id.as_ref()?.parse().ok());
        let id = id.unwrap_or_else(|| JobId::from_name(&self.job.plan.name, &random_name(6)));
        let folder_of = |all: &Location, job: &JobId| all.join(&format!("{job}.checkpoint"));
        self.settings.checkpoints = self.checkpoint_dir.as_ref().map(|all| Checkpoints {
            folder: folder_of(all, &id),
            resumed: self.resumed.as_ref().map(|earlier| folder_of(all, earlier)),
            keep: config.get(&options::KEEP_CHECKPOINTS),
        });
        let mut record = Record {
            digest: digest.clone(),
            run: random_name(10),
            retention_seconds: config.get(&options::RETENTION).as_secs().max(1),
            client: ClientFields { attached, ..ClientFields::default() },
            config: shown_config::for_record(&config, self.target),
            history: self.history_dir.clone().map(|folder| History { folder, error: None }),
            ..Record::new(id.clone(), self.target.name(), &self.job.plan, Timestamp::now())
        };
        if config.get(&options::LOG_FORMAT) == LogFormat::Json {
            for variables in [&options::JOB_MANAGER_ENV, &options::TASK_MANAGER_ENV] {
                config.set(
                    &format!("{}.{}", variables.0.key, LogFormat::VARIABLE),
                    "json",
                    Origin::Default,
                )?;
            }
        }
        if let Some(job_id) = flink_id {
            record.status.flink = Some(FlinkStatus { job_id, ..FlinkStatus::default() });
            // The user's size has gone to Flink's JobManager.
            config.set(options::JOB_MANAGER_MEMORY.0.key, flink::COORDINATOR_MEMORY, Origin::Default)?;
            config.set(options::JOB_MANAGER_CPU.0.key, flink::COORDINATOR_CORES, Origin::Default)?;
        }
        // Enough for the widest stage from the start, so that no stage waits for a pod.
        let in_first_pool = self.job.plan.stages.iter().filter(|stage| stage.pool == 0);
        let widest = in_first_pool.map(|stage| stage.tasks).max().unwrap_or(1);
        let first_task_managers =
            widest.div_ceil(self.settings.pools[0].slots).clamp(1, self.settings.share_of_task_managers());
        let spec =
            JobSpec { id, bundle_digest: digest, first_task_managers, settings: self.settings.clone() };
        Ok(Submission { spec, record, config, bundle, planned: self })
    }

    fn at_write(&self, stage: StageId, problem: Problem) -> Problem {
        match self.job.writes.iter().find(|(writer, _)| *writer == stage) {
            Some((_, path)) => problem.at(path.spot.place()),
            None => problem,
        }
    }
}

impl Submission {
    pub fn plan(&self) -> &Plan {
        &self.planned.job.plan
    }

    /// Checks the outputs and checkpoints that are on this machine. The JobManager checks the others.
    pub fn check_outputs(&self, stores: &Stores) -> Result<(), Problem> {
        let Planned { job, file_system, entries, .. } = &self.planned;
        let is_here = |path: &Location| matches!(file_system, FileSystem::Shared) && !path.is_url();
        if let Some(Checkpoints { resumed: Some(folder), .. }) = &self.spec.settings.checkpoints
            && is_here(folder)
        {
            checkpoint::check_resumable(stores, folder)?;
        }
        let working_directory = std::env::current_dir().unwrap_or_default();
        for (id, stage) in job.plan.stages.iter().enumerate() {
            let Sink::Folder { path, side, .. } = &stage.sink else { continue };
            if *side == Side::Cluster && !is_here(path) {
                continue;
            }
            let mut own_files = vec![job.spots[id].file().to_owned(), working_directory.clone()];
            own_files.splice(
                ..0,
                entries.iter().filter(|entry| entry.len.is_some()).map(|entry| entry.source.clone()),
            );
            let own_files: Vec<_> = own_files.into_iter().map(Location::Disk).collect();
            let inputs = job.plan.input_files().map(|file| &file.path);
            check_overlap(stores, path, inputs.chain(&own_files))
                .and_then(|()| self.check_outside_own_folders(path))
                .and_then(|()| check_output(stores, path, self.spec.settings.overwrite))
                .map_err(|problem| self.planned.at_write(id, problem))?;
        }
        Ok(())
    }

    /// The launcher removes what is in these when it is due, and replacing them would take other jobs along.
    fn check_outside_own_folders(&self, output: &Location) -> Result<(), Problem> {
        let state = launcher_config::state_directory().ok().map(|folder| normalize(&folder));
        let in_state =
            state.iter().flat_map(|folder| [folder.join("jobs"), folder.join("sites")]).map(Location::Disk);
        let checkpoints = self.spec.settings.checkpoints.iter().map(|it| it.folder.clone());
        match in_state.chain(checkpoints).find(|own| own.overlaps(output)) {
            None => Ok(()),
            Some(own) => {
                let message = format!("the output {output} overlaps {own}, which is the launcher's own");
                Err(Problem::new(message).hint("write to a folder of its own"))
            }
        }
    }

    /// The folders that come back to the client.
    pub fn client_folders(&self) -> impl Iterator<Item = (StageId, &Location)> {
        self.plan().folders(Side::Client)
    }
}

pub fn cannot_package(error: impl std::fmt::Display) -> Problem {
    Problem::new(format!("cannot package the job: {error}"))
        .kind(ProblemKind::MachineFault)
        .hint("check the file, and the free space in $TMPDIR")
}

pub fn random_flink_id() -> String {
    format!("{:032x}", fastrand::u128(..))
}

fn random_name(length: usize) -> String {
    // No vowels, so that no word appears by chance.
    let alphabet = b"bcdfghjkmnpqrstvwxz23456789";
    (0..length).map(|_| char::from(alphabet[fastrand::usize(..alphabet.len())])).collect()
}
