//! Gives each stage a fingerprint, by which `--resume` knows that its tasks do what they did before.
//!
//! The client hashes the stage's definition and the files that it uses. The JobManager adds what follows from the
//! stage's place in the graph. A task's own input is added by its TaskManager.

mod completion;
mod format_1;
mod mentions;

use std::collections::{BTreeSet, HashMap};
use std::io;
use std::path::{Path, PathBuf};

use launcher_config::{Config, options};
use launcher_jobfile::JobDefinition;
use launcher_model::{Command, DraftPlan, DraftStage, EnvValue, Fingerprint, Source};
use launcher_storage::archive::PackedFile;
use launcher_storage::{at, bundle};
use serde_json::{Value, json};
use xxhash_rust::xxh3::xxh3_128;

pub use self::completion::complete;
use self::mentions::{JobFile, has_word, has_word_beside_flags, may_read_variable, used_files};

/// Hadoop Streaming's variables that hold a task's number begin with one of these.
const HADOOP_TASK_VARIABLES: [&str; 3] = ["mapreduce_task_", "mapred_task_", "mapred_tip_"];

/// The text that a stage runs: its command and variables, the job's `setup`, and the files that it uses.
struct Code<'a> {
    own_text: String,
    files: Vec<&'a JobFile>,
    /// Whether the stage runs a program of its image, which cannot be searched and so may read any variable.
    is_in_image: bool,
}

pub fn add_to(job: &mut JobDefinition, bundle_files: &[PackedFile], config: &Config) -> io::Result<()> {
    let mut digests = HashMap::new();
    let mut files = Vec::new();
    for packed in bundle_files.iter().filter(|packed| packed.len.is_some()) {
        let digest = bundle::digest(&packed.source).map_err(at(packed.source.display()))?;
        if let Ok(name) = packed.name.strip_prefix(bundle::files_folder(Path::new(""))) {
            files.push(JobFile::read(&packed.source, name, digest.clone())?);
        }
        digests.insert(packed.name.clone(), digest);
    }
    let commands: Vec<_> = job.plan.stages.iter().map(|stage| words_of(stage.command.as_ref())).collect();
    let surroundings = json!([
        job.plan.setup,
        job.plan.setup_env,
        config.pairs(&options::TASK_MANAGER_ENV),
        config.find(&options::TASK_IMAGE).map(|image| image.0),
        program_facts(job, &digests),
    ]);
    for id in 0..job.plan.stages.len() {
        let plan = &job.plan;
        let stage = &plan.stages[id];
        let has_image = stage.needs.image.is_some() || config.is_set(&options::TASK_IMAGE);
        let code = Code::of(plan, stage, &files, &commands, has_image);
        let fingerprint = Fingerprint {
            format_1: format_1::of_definition(plan, stage, &code.files, config),
            ..code.fingerprint(plan, stage, &surroundings, &job.leading_params)
        };
        let stage = &mut job.plan.stages[id];
        stage.fingerprint = Some(fingerprint);
        if let Source::Files(source) = &mut stage.source {
            for file in &mut source.files {
                let name = file.shipped.map(|number| bundle::shipped_input(Path::new(""), number));
                file.version = name.and_then(|name| digests.get(&name).cloned());
            }
        }
    }
    Ok(())
}

/// Returns what tells a job from another under its id, if the bundle's own digest cannot, because of its values.
pub fn of_job(plan: &DraftPlan, bundle_files: &[PackedFile]) -> io::Result<Option<String>> {
    if plan.program.as_ref().is_none_or(|program| program.fingerprints.is_empty()) {
        return Ok(None);
    }
    let mut files = Vec::new();
    for packed in bundle_files {
        if packed.len.is_some() && !packed.name.starts_with(bundle::values_folder(Path::new(""))) {
            let digest = bundle::digest(&packed.source).map_err(at(packed.source.display()))?;
            files.push((packed.name.to_string_lossy(), digest));
        }
    }
    Ok(Some(digest_of(&json!([plan, files]))))
}

/// All that a worker is started with.
fn program_facts(job: &JobDefinition, digests: &HashMap<PathBuf, String>) -> Value {
    let (Some(program), Some(files)) = (&job.plan.program, &job.program_files) else { return Value::Null };
    if !program.fingerprints.is_empty() {
        return json!([program.worker, program.counters]);
    }
    let root = Path::new("");
    let values: Vec<_> = files.values.iter().map(|(id, _)| digests.get(&bundle::value(root, *id))).collect();
    let executable = match files.executable {
        Some(_) => json!(digests.get(&bundle::executable(root, &program.file_name))),
        None => json!(program.worker),
    };
    json!([executable, program.arguments, program.entry, program.request, program.counters, values])
}

impl<'a> Code<'a> {
    fn of(
        plan: &DraftPlan,
        stage: &DraftStage,
        files: &'a [JobFile],
        commands: &[String],
        has_image: bool,
    ) -> Self {
        let mut lines = vec![words_of(plan.setup.as_ref()), words_of(stage.command.as_ref())];
        for value in stage.env.values() {
            if let EnvValue::Text(value) = value {
                lines.push(value.clone());
            }
        }
        let own_text = lines.join("\n");
        // Parameters and items are no code, but they can name a script.
        lines.extend(plan.params.values().chain(items_of(stage)).cloned());
        let used = if plan.program.is_some() {
            (0..files.len()).collect()
        } else {
            used_files(files, commands, lines.join("\n"))
        };
        let files: Vec<_> = used.into_iter().map(|index| &files[index]).collect();
        let command = words_of(stage.command.as_ref());
        let runs_own_script = files.iter().any(|file| file.is_script() && command.contains(&file.name));
        let is_in_image = has_image && plan.program.is_none() && stage.command.is_some() && !runs_own_script;
        Self { own_text, files, is_in_image }
    }

    fn may_have(&self, is_in: impl Fn(&str) -> bool) -> bool {
        self.is_in_image
            || is_in(&self.own_text)
            || self.files.iter().any(|file| file.is_opaque_code() || file.text.as_deref().is_some_and(&is_in))
    }

    /// A `leading` parameter names a place or a list, and has its effect there. It counts only if the code may read it too.
    /// One within a name, as in `out-${rate}`, mostly shapes the output.
    fn fingerprint(
        &self,
        plan: &DraftPlan,
        stage: &DraftStage,
        surroundings: &Value,
        leading: &BTreeSet<String>,
    ) -> Fingerprint {
        let counts = |name: &String| {
            !leading.contains(name)
                || has_word_beside_flags(&self.own_text, name)
                || self.may_have(|text| may_read_variable(text, name))
        };
        let params: Vec<_> = plan.params.iter().filter(|(name, _)| counts(name)).collect();
        let DraftStage { name, command, env, sorted, combine, needs, item_variables, .. } = stage;
        let files = names_and_digests(&self.files);
        // Steps name their lines in the source, which an edit elsewhere moves.
        let command = match plan.program.as_ref().and_then(|program| program.fingerprints.get(name)) {
            Some(fingerprint) => json!(fingerprint),
            None => json!(command),
        };
        let facts = json!([
            surroundings,
            params,
            files,
            name,
            command,
            env,
            sorted,
            combine,
            needs.image,
            item_variables
        ]);
        let has_number = |text: &str| {
            has_word(text, "LAUNCHER_TASK") || HADOOP_TASK_VARIABLES.iter().any(|start| text.contains(start))
        };
        // A program's code cannot be searched. The protocol says which of its tasks are known by their items alone.
        let is_numbered_program = plan.program.is_some() && stage.item_parent().is_none();
        let leaves_files = plan.program.is_some() && !stage.sink.write_options().takes_stdout();
        Fingerprint {
            definition: digest_of(&facts),
            reads_task_number: is_numbered_program || leaves_files || self.may_have(has_number),
            reads_task_count: is_numbered_program || self.may_have(|text| has_word(text, "LAUNCHER_TASKS")),
            is_listing: false,
            format_1: None,
        }
    }
}

fn names_and_digests<'a>(files: &[&'a JobFile]) -> Vec<[&'a str; 2]> {
    files.iter().map(|file| [file.name.as_str(), file.digest.as_str()]).collect()
}

fn digest_of(facts: &Value) -> String {
    format!("{:032x}", xxh3_128(facts.to_string().as_bytes()))
}

fn words_of(command: Option<&Command>) -> String {
    match command {
        Some(Command::Script(script)) => script.clone(),
        Some(Command::Argv(words) | Command::Steps(words)) => words.join(" "),
        Some(Command::Engine(_)) | None => String::new(),
    }
}

fn items_of<Tasks>(stage: &launcher_model::Stage<Tasks>) -> &[String] {
    if let Source::Items(items) = &stage.source { items } else { &[] }
}
