//! The client's part of planning: a job's paths are placed, and then it is packed into a submission.

use std::{fmt, io};

use jiff::Timestamp;
use launcher_config::{Config, options};
use launcher_jobfile::JobDefinition;
use launcher_model::{
    Checkpoints, ClientFields, DraftPlan, DraftStage, JobId, JobSpec, Location, Problem, ProblemKind,
    Reading, Record, Settings, Side, Sink, Source, StageId, text,
};
use launcher_storage::archive::PackedFile;
use launcher_storage::bundle;
use tempfile::NamedTempFile;

use crate::{
    Engines, Frontend, Paths, ProcessSize, Submission, TargetProfile, auto, counting, fingerprint,
    input_guards, input_root, settings, shown_config, splits,
};

/// A job whose paths are placed for a target, and whose tasks are counted as far as the client can.
pub struct PlannedJob {
    pub job: JobDefinition,
    /// The plan with the sizes that the JobManager will give its stages, as far as the client can know them. The plan
    /// that is submitted leaves those out, so that a job is the same job on any fleet.
    pub preview: DraftPlan,
    pub(crate) target: TargetProfile,
    engine: &'static dyn Frontend,
    settings: Settings,
    job_manager_size: Option<ProcessSize>,
    pub(crate) bundle_files: Vec<PackedFile>,
    checkpoint_dir: Option<Location>,
    history_dir: Option<Location>,
    resumed: Option<Resumption>,
}

/// The earlier job whose checkpoints a job starts from.
#[derive(Clone)]
pub struct Resumption {
    pub id: JobId,
    /// Whether it is no error if that job has left nothing.
    pub may_be_first: bool,
}

impl PlannedJob {
    pub fn new(
        mut job: JobDefinition,
        config: &Config,
        target: TargetProfile,
        engines: Engines,
    ) -> Result<Self, Problem> {
        for other in engines.others(&job) {
            other.check_unused(config)?;
        }
        let engine = engines.of(&job);
        let fleet = engine.size_fleet(&mut job, config, &target)?;
        let settings = settings::for_job(config, &target, &fleet)?;

        let mut paths = Paths::new(&target.file_system);
        add_shipped_files(&job, config, &mut paths)?;
        engine.add_files(&job, config, &target, &mut paths)?;
        let default_tasks = settings.default_parallelism.unwrap_or(1);
        add_input(&mut job, default_tasks, &mut paths)?;
        if let (Some(program), Some(files)) = (&job.plan.program, &job.program_files) {
            paths.add_program(program, files).map_err(cannot_package)?;
        }
        add_outputs(&mut job, &mut paths)?;
        let checkpoint_dir = if engine.check_resumable().is_ok() {
            paths.place_lasting(config, &options::CHECKPOINT_DIR, "checkpoints")?
        } else {
            None
        };
        let history_dir = paths.place_lasting(config, &options::HISTORY_DIR, "logs")?;

        let at_stage = |(stage, problem): (StageId, Problem)| problem.at(job.spots[stage].place());
        splits::cut_listed_input(&mut job.plan, settings.split_bytes).map_err(at_stage)?;
        counting::count_tasks(&mut job.plan, default_tasks).map_err(at_stage)?;
        let mut preview = job.plan.clone();
        auto::apply(&mut preview, &settings, checkpoint_dir.is_some());
        counting::count_tasks(&mut preview, default_tasks).map_err(at_stage)?;
        let bundle_files = paths.into_bundle_files();
        Ok(Self {
            job,
            preview,
            target,
            engine,
            settings,
            job_manager_size: fleet.job_manager,
            bundle_files,
            checkpoint_dir,
            history_dir,
            resumed: None,
        })
    }

    /// Lets the job take what an earlier one left in `checkpoint.dir`.
    pub fn resume(&mut self, earlier: Resumption) -> Result<(), Problem> {
        self.engine.check_resumable()?;
        if self.checkpoint_dir.is_none() {
            let hint =
                format!("give the one that {} ran with; without one it left nothing to resume", earlier.id);
            return Err(Problem::new("`--resume` needs `checkpoint.dir`").hint(hint));
        }
        self.resumed = Some(earlier);
        Ok(())
    }

    /// Writes the bundle and the first record. Without an `id`, the job gets a new one.
    pub fn package(mut self, config: Config, id: Option<JobId>) -> Result<Submission, Problem> {
        let attached = config.get(&options::ATTACHED);
        if !attached {
            self.check_needs_no_client()?;
        }
        self.check_shipped_size(config.get(&options::SHIP_LIMIT).0)?;
        let bundle = self.write_bundle(&config).map_err(cannot_package)?;
        let bundle_digest = bundle::digest(bundle.path()).map_err(cannot_package)?;
        let digest = fingerprint::of_job(&self.job.plan, &self.bundle_files).map_err(cannot_package)?;

        let plan = &self.job.plan;
        let (id, engine_status) = self.engine.identify(id);
        let id = id.unwrap_or_else(|| JobId::from_name(&plan.name, &random_name(6)));
        let mut record = Record {
            digest: digest.unwrap_or_else(|| bundle_digest.clone()),
            run: random_name(10),
            retention_seconds: config.get(&options::RETENTION).as_secs().max(1),
            client: ClientFields { attached, ..ClientFields::default() },
            config: shown_config::for_record(&config, &self.target),
            params: shown_config::params(plan),
            outputs: shown_config::outputs(plan),
            history: self.history_dir.clone().map(|folder| launcher_model::History { folder, error: None }),
            undivided_stages: auto::undivided_stages(&self.preview, &self.settings),
            ..Record::new(id.clone(), self.target.name, &self.preview, Timestamp::now())
        };
        record.status.engine = engine_status;
        let spec = JobSpec {
            engine: plan.engine.owner().map(str::to_owned),
            bundle_digest,
            first_task_managers: self.first_task_managers(),
            settings: Settings { checkpoints: self.checkpoints(&id, &config), ..self.settings.clone() },
            id,
        };
        Ok(Submission {
            spec,
            record,
            config,
            bundle,
            job_manager_size: self.job_manager_size,
            planned: self,
        })
    }

    fn check_needs_no_client(&self) -> Result<(), Problem> {
        let Some((stage, path)) = self.job.plan.folders(Side::Client).next() else { return Ok(()) };
        let problem = Problem::new(format!("a detached job cannot bring its output back to {path}"));
        let hint = format!(
            "run it attached, write to {}, or leave `write` out to keep a short result with the job's record",
            self.target.file_system.durable_storage
        );
        Err(self.at_write(stage, problem.hint(hint)))
    }

    fn check_shipped_size(&self, limit: u64) -> Result<(), Problem> {
        let shipped: u64 = self.bundle_files.iter().filter_map(|file| file.len).sum();
        if shipped <= limit {
            return Ok(());
        }
        let message =
            format!("the job would ship {}, and the limit is {}", text::size(shipped), text::size(limit));
        let remedy = match &self.job.program_files {
            Some(_) => "the program, its records, its values and all that it has collected count; keep large data in files".to_owned(),
            None => format!("read large input from {}", self.target.file_system.durable_storage),
        };
        Err(Problem::new(message).hint(format!("{remedy}, or raise `ship.max-size`")))
    }

    fn write_bundle(&mut self, config: &Config) -> io::Result<NamedTempFile> {
        input_guards::add_to(&mut self.job.plan, &self.bundle_files, config)?;
        if self.checkpoint_dir.is_some() {
            fingerprint::add_to(&mut self.job, &self.bundle_files, config)?;
        }
        let file = NamedTempFile::new()?;
        bundle::write(&self.job.plan, &self.bundle_files, file.as_file())?;
        Ok(file)
    }

    fn checkpoints(&self, id: &JobId, config: &Config) -> Option<Checkpoints> {
        let all = self.checkpoint_dir.as_ref()?;
        let folder_of = |job: &JobId| all.join(&format!("{job}.checkpoint"));
        Some(Checkpoints {
            folder: folder_of(id),
            resumed: self.resumed.as_ref().map(|earlier| folder_of(&earlier.id)),
            may_be_first: self.resumed.as_ref().is_some_and(|earlier| earlier.may_be_first),
            keep: config.get(&options::KEEP_CHECKPOINTS),
        })
    }

    /// A job starts with enough for its widest stage, so that no stage waits for a TaskManager.
    fn first_task_managers(&self) -> u32 {
        let in_first_pool = self.preview.stages.iter().filter(|stage| stage.pool == 0);
        let width = |stage: &DraftStage| {
            let tasks = stage.tasks.known().or(stage.auto.map(|auto| auto.min_tasks.max(1)))?;
            Some(tasks.min(stage.concurrency.unwrap_or(u32::MAX)))
        };
        let widest = in_first_pool.filter_map(width).max().unwrap_or(1);
        let leaving_larger = self.settings.max_task_managers.saturating_sub(self.settings.larger_pools());
        let most = self.settings.share_of_task_managers().min(leaving_larger);
        widest.div_ceil(self.settings.pools[0].slots).min(most).max(1)
    }

    /// Points a problem at the stage's `write`.
    pub(crate) fn at_write(&self, stage: StageId, problem: Problem) -> Problem {
        match self.job.writes.iter().find(|(writer, _)| *writer == stage) {
            Some((_, output)) => problem.at(output.path.spot.place()),
            None => problem,
        }
    }
}

fn add_shipped_files(job: &JobDefinition, config: &Config, paths: &mut Paths<'_>) -> Result<(), Problem> {
    for path in &job.files {
        paths.add_file(path).map_err(|problem| problem.at(path.spot.place()))?;
    }
    for path in config.get(&options::SHIP_FILES) {
        let is_fetched_by_engine = job.engine_urls.contains(&Location::parse(&path));
        if is_fetched_by_engine {
            continue;
        }
        paths.add_by_name(&path).map_err(|problem| config.blame(&options::SHIP_FILES, problem))?;
    }
    Ok(())
}

fn add_input(
    job: &mut JobDefinition,
    default_parallelism: u32,
    paths: &mut Paths<'_>,
) -> Result<(), Problem> {
    for (stage, path) in &job.reads {
        if let Source::Files(source) = &mut job.plan.stages[*stage].source {
            paths.add_read(path, source).map_err(|problem| problem.at(path.spot.place()))?;
        }
    }
    for (id, stage) in job.plan.stages.iter_mut().enumerate() {
        if let Source::Files(source) = &mut stage.source
            && matches!(source.reading, Reading::Whole { .. } | Reading::Ranges)
        {
            let patterns = job.reads.iter().filter(|(reader, _)| *reader == id).map(|(_, pattern)| pattern);
            source.root = input_root::of(patterns);
        }
    }
    for (stage, lines) in &job.records {
        let stage = &mut job.plan.stages[*stage];
        let tasks = stage.parallelism.unwrap_or(default_parallelism);
        stage.source = Source::Files(paths.add_records(lines, tasks).map_err(cannot_package)?);
    }
    Ok(())
}

fn add_outputs(job: &mut JobDefinition, paths: &mut Paths<'_>) -> Result<(), Problem> {
    for (stage, output) in &job.writes {
        let (path, side) =
            paths.add_write(&output.path).map_err(|problem| problem.at(output.path.spot.place()))?;
        job.plan.stages[*stage].sink = Sink::Folder { path, side, options: output.options };
    }
    Ok(())
}

/// The problem for a fault of this machine, as opposed to one of the job.
pub fn cannot_package(error: impl fmt::Display) -> Problem {
    Problem::new(format!("cannot package the job: {error}"))
        .kind(ProblemKind::MachineFault)
        .hint("check the file, and the free space in $TMPDIR")
}

fn random_name(length: usize) -> String {
    // There are no vowels, so that no word appears by chance.
    let alphabet = b"bcdfghjkmnpqrstvwxz23456789";
    (0..length).map(|_| char::from(alphabet[fastrand::usize(..alphabet.len())])).collect()
}
