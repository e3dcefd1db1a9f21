//! Turns a job file and its arguments, or a program's request, into a draft plan.
//!
//! This crate reads only the job file. The planner looks at the paths that the job names.

mod data;
mod each;
mod env;
mod failures;
pub mod fields;
mod item;
mod needs;
mod parallelism;
mod params;
mod program;
mod schema;
mod stage;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use launcher_config::Config;
use launcher_config::yaml::{Document, Node, Spot};
use launcher_model::{DraftPlan, EnvValue, Exchange, Location, Problem, Sink, StageId, WriteOptions, limits};

use crate::fields::Fields;
pub use crate::params::Params;
pub use crate::program::ProgramFiles;
pub use crate::schema::schema;
use crate::stage::StageReader;

/// A job file may also have the key of an [`EngineSection`].
const JOB_KEYS: [&str; 7] = ["name", "params", "files", "config", "env", "setup", "stages"];

/// A key of a job file that stands in place of `stages`, and hands the job to another engine.
#[derive(Clone, Copy)]
pub struct EngineSection {
    pub key: &'static str,
    pub read: fn(&mut JobDefinition, &Node<'_>, &Params) -> Result<(), Problem>,
}

/// A job whose paths have not been looked at yet.
#[derive(Debug, Default)]
pub struct JobDefinition {
    /// The planner adds the files of `reads` to it, and the folders of `writes`.
    pub plan: DraftPlan,
    pub config: Config,
    /// The parameters that the job file uses only as a whole value, or as the start of one.
    pub leading_params: BTreeSet<String>,
    pub files: Vec<JobPath>,
    pub reads: Vec<(StageId, JobPath)>,
    pub writes: Vec<(StageId, OutputPath)>,
    /// Where each stage is defined.
    pub spots: Vec<Spot>,
    /// The files that another engine runs, such as a jar.
    pub engine_files: Vec<JobPath>,
    /// What another engine reads in stores. A cluster may have to grant access to those file systems.
    pub engine_urls: Vec<Location>,
    /// Whether the job's author does not own the configuration.
    /// Such a job must not see the JobManager's variables.
    pub is_untrusted: bool,
    pub program_files: Option<ProgramFiles>,
    /// The stages that read a program's own records, each with its file of lines.
    pub records: Vec<(StageId, PathBuf)>,
}

/// A path or glob as the user gave it.
#[derive(Clone, Debug)]
pub struct JobPath {
    pub text: String,
    /// A relative path starts from here, which is the job file's folder or the working directory.
    pub base: PathBuf,
    pub spot: Spot,
}

/// A stage's `write`.
#[derive(Clone, Debug)]
pub struct OutputPath {
    pub path: JobPath,
    pub options: WriteOptions,
}

impl JobDefinition {
    pub fn read(file: &Path, arguments: &[String], engines: &[EngineSection]) -> Result<Self, Problem> {
        Self::from_document(&Document::read(file)?, arguments, engines)
    }

    pub fn from_document(
        document: &Document,
        arguments: &[String],
        engines: &[EngineSection],
    ) -> Result<Self, Problem> {
        let root = document.root();
        let keys: Vec<_> = JOB_KEYS.into_iter().chain(engines.iter().map(|engine| engine.key)).collect();
        let fields = Fields::of(&root, &keys)?;
        let file = root.spot.file();
        let params = Params::resolve(fields.get("params"), arguments, file)?;
        let mut job =
            Self::with_name_and_config(&fields, &file.file_stem().unwrap_or_default().to_string_lossy())?;
        job.plan.params = params.values();
        job.read_setup_and_files(&fields, &params)?;
        for engine in engines {
            let Some(section) = fields.get(engine.key) else { continue };
            if let Some(other) = fields.get("stages").or(fields.get("setup")) {
                let message = format!("a job with `{}` has no `stages` or `setup`", engine.key);
                return Err(other.problem(message).hint("keep one of them"));
            }
            if let Some(env) = fields.get("env") {
                let message = format!("a job with `{}` has no `env`", engine.key);
                return Err(env
                    .problem(message)
                    .hint("set `containerized.taskmanager.env.NAME` under `config`"));
            }
            (engine.read)(&mut job, section, &params)?;
            return Ok(job);
        }
        let stages = fields.get("stages").ok_or_else(|| {
            root.problem("the job has no `stages`").hint("`launcher init` writes an example to start from")
        })?;
        job.read_env_and_stages(&fields, stages, &params, &stage::KEYS)?;
        job.leading_params = params.into_leading();
        Ok(job)
    }

    fn read_setup_and_files(&mut self, fields: &Fields<'_>, params: &Params) -> Result<(), Problem> {
        self.plan.setup = fields.get("setup").map(stage::command).transpose()?;
        for item in fields.get("files").map(fields::one_or_many).unwrap_or_default() {
            let text = fields::path(&item)?.to_owned();
            self.files.push(JobPath { text, base: params.job_folder().to_owned(), spot: item.spot });
        }
        Ok(())
    }

    fn read_env_and_stages(
        &mut self,
        fields: &Fields<'_>,
        stages: &Node<'_>,
        params: &Params,
        keys: &[&str],
    ) -> Result<(), Problem> {
        let shared_env = env::read(fields, params)?;
        self.read_stages(stages, params, &shared_env, keys)?;
        if self.plan.setup.is_some() {
            self.plan.setup_env = shared_env;
        }
        Ok(())
    }

    /// Starts a job that has only its name and its `config`.
    fn with_name_and_config(fields: &Fields<'_>, default_name: &str) -> Result<Self, Problem> {
        let mut job = Self::default();
        job.plan.name = match fields.get("name") {
            Some(name) => fields::job_name(name)?,
            None => default_name.to_owned(),
        };
        if let Some(config) = fields.get("config") {
            job.config.merge_yaml(config)?;
        }
        Ok(job)
    }

    fn read_stages(
        &mut self,
        node: &Node<'_>,
        params: &Params,
        shared_env: &IndexMap<String, EnvValue>,
        keys: &[&str],
    ) -> Result<(), Problem> {
        let stages = node.as_map().filter(|stages| !stages.is_empty()).ok_or_else(|| {
            node.expected("a mapping of one or more stages")
                .hint("write each as `name:`, with its keys below")
        })?;
        if stages.len() > limits::STAGES {
            let message = format!("the job has {} stages, and the limit is {}", stages.len(), limits::STAGES);
            return Err(node
                .problem(message)
                .hint("split the job, or use `each` for stages that differ in one value"));
        }
        if stages.len() * env::bytes(shared_env) > limits::EXPANDED_BYTES {
            return Err(node
                .problem("the job's `env` is too large to give to so many stages")
                .hint("move long values to one of `files`"));
        }
        let reader = StageReader { stages: &stages, params, shared_env, keys };
        for (id, (name, node)) in stages.iter().enumerate() {
            let parsed = reader.read(name, node)?;
            self.plan.stages.push(parsed.stage);
            self.reads.extend(parsed.reads.into_iter().map(|path| (id, path)));
            if let Some(path) = parsed.write {
                self.writes.push((id, path));
            }
            self.spots.push(node.spot.clone());
        }
        if self.plan.stages.iter().map(|stage| stage.parents().len()).sum::<usize>() > limits::STAGE_LINKS {
            let message = format!("the stages have more than {} parents in all", limits::STAGE_LINKS);
            return Err(node.problem(message).hint("drop `after` entries that others imply"));
        }
        self.plan.order().map_err(|cycle| self.cycle_problem(&cycle))?;
        for id in 0..self.plan.stages.len() {
            let writes = self.writes.iter().any(|(writer, _)| *writer == id);
            if self.plan.is_last(id) && !writes {
                self.plan.stages[id].sink = Sink::Print;
            }
            self.check_file_exchanges(id)?;
        }
        Ok(())
    }

    fn check_file_exchanges(&self, id: StageId) -> Result<(), Problem> {
        let stages = &self.plan.stages;
        for input in stages[id].inputs.iter().filter(|input| input.exchange == Exchange::Files) {
            for end in [input.parent, id] {
                if stages[end].command.is_none() {
                    let message =
                        format!("the stage `{}` exchanges `files`, but runs nothing", stages[end].name);
                    return Err(Problem::new(message)
                        .at(self.spots[end].place())
                        .hint("give it `run`; only records pass through"));
                }
            }
        }
        Ok(())
    }

    fn cycle_problem(&self, cycle: &[StageId]) -> Problem {
        let names: Vec<_> =
            cycle.iter().chain(&cycle[..1]).map(|&id| self.plan.stages[id].name.as_str()).collect();
        Problem::new(format!("the stages form a cycle: {}", names.join(" needs ")))
            .at(self.spots[cycle[0]].place())
            .hint("remove one of these `from` or `after` entries")
    }
}
