//! The job that a program asks for: a job file whose stages name the program's steps, and no commands.

use std::path::{Path, PathBuf};

use launcher_config::yaml::{Document, Node, Spot};
use launcher_model::{Command, Problem, Program, StageId, limits};

use crate::fields::Fields;
use crate::params::Params;
use crate::{JobDefinition, JobPath};

const JOB_KEYS: [&str; 6] = ["name", "config", "files", "env", "setup", "stages"];

const STAGE_KEYS: [&str; 18] = [
    "steps",
    "read",
    "records",
    "each",
    "from",
    "concurrency",
    "backoff",
    "no-retry",
    "tolerate",
    "after",
    "sorted",
    "parallelism",
    "min-parallelism",
    "write",
    "retries",
    "timeout",
    "image",
    "resources",
];

/// A program's own files, on this machine.
#[derive(Clone, Debug, Default)]
pub struct ProgramFiles {
    /// The file that workers run, unless the program names a command for them.
    pub executable: Option<PathBuf>,
    /// The values that the program has computed for its workers, each with its id.
    pub values: Vec<(u32, PathBuf)>,
    /// The records that the program has handed over as input, each file with its id.
    pub records: Vec<(u32, PathBuf)>,
}

impl JobDefinition {
    pub fn of_program(document: &Document, program: Program, files: ProgramFiles) -> Result<Self, Problem> {
        check_counters(&program.counters)?;
        let root = document.root();
        let fields = Fields::of(&root, &JOB_KEYS)?;
        let stem = Path::new(&program.file_name).file_stem().unwrap_or_default().to_string_lossy();
        let mut job = Self::with_name_and_config(&fields, program.entry.as_deref().unwrap_or(&stem))?;
        if let Some(option) = job.config.set_options().find(|option| option.key.starts_with("program.")) {
            return Err(Problem::new(format!("a program cannot set `{}` for itself", option.key))
                .hint("give it with `-D`"));
        }
        let stages = fields.get("stages").ok_or_else(|| root.problem("the job has no `stages`"))?;
        job.read_setup_and_files(&fields, &Params::none())?;
        job.read_env_and_stages(&fields, stages, &Params::none(), &STAGE_KEYS)?;
        for (id, node) in stages.as_map().unwrap_or_default().values().enumerate() {
            job.add_records(id, node, &files)?;
        }
        job.point_at_steps();
        job.plan.program = Some(program);
        job.program_files = Some(files);
        Ok(job)
    }

    fn add_records(&mut self, stage: StageId, node: &Node<'_>, files: &ProgramFiles) -> Result<(), Problem> {
        let Some(wanted) = Fields::of(node, &STAGE_KEYS)?.parse::<u32>("records")? else { return Ok(()) };
        let (_, file) = files.records.iter().find(|(id, _)| *id == wanted).ok_or_else(|| {
            node.problem(format!("the program has sent no records {wanted}")).hint("send them before the job")
        })?;
        self.records.push((stage, file.clone()));
        Ok(())
    }

    /// Makes errors point at steps, which name their place in the program's source.
    /// The user never sees the document.
    fn point_at_steps(&mut self) {
        let steps_of = |stage: StageId| match &self.plan.stages[stage].command {
            Some(Command::Steps(steps)) => &steps[..],
            _ => &[],
        };
        let point = |spot: &mut Spot, step: Option<&String>| {
            if let Some(step) = step {
                *spot = Spot::named(step);
            }
        };
        for (stage, spot) in self.spots.iter_mut().enumerate() {
            point(spot, steps_of(stage).first());
        }
        for (stage, JobPath { spot, .. }) in &mut self.reads {
            point(spot, steps_of(*stage).first());
        }
        for (stage, output) in &mut self.writes {
            point(&mut output.path.spot, steps_of(*stage).last());
        }
    }
}

fn check_counters(names: &[String]) -> Result<(), Problem> {
    let fits = |name: &String| name.len() <= limits::NAME_CHARS && !name.contains(char::is_control);
    if names.len() <= limits::COUNTERS && names.iter().all(fits) {
        return Ok(());
    }
    Err(Problem::new("the program has too many counters, or one with an unfit name").hint(format!(
        "use up to {}, each named by a line of up to {} bytes",
        limits::COUNTERS,
        limits::NAME_CHARS
    )))
}
