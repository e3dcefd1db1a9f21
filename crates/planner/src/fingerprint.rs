//! Gives each stage a fingerprint, by which `--resume` knows that its tasks do what they did before.
//!
//! The client hashes the stage's definition and the files that it uses. The JobManager adds what follows from the
//! stage's place in the graph. A task's own input is added by its TaskManager.

mod completion;
mod format_1;

use std::collections::{BTreeSet, HashMap};
use std::io;
use std::path::{Path, PathBuf};

use launcher_config::{Config, options};
use launcher_jobfile::JobDefinition;
use launcher_model::{DraftPlan, DraftStage, Fingerprint, Source};
use launcher_storage::archive::PackedFile;
use launcher_storage::{at, bundle};
use serde_json::{Value, json};
use xxhash_rust::xxh3::xxh3_128;

pub use self::completion::complete;
use crate::code::mentions::{JobFile, has_word, has_word_beside_flags, may_read_variable};
use crate::code::{Code, Shipped};

/// Hadoop Streaming's variables that hold a task's number begin with one of these.
const HADOOP_TASK_VARIABLES: [&str; 3] = ["mapreduce_task_", "mapred_task_", "mapred_tip_"];

pub fn add_to(job: &mut JobDefinition, bundle_files: &[PackedFile], config: &Config) -> io::Result<()> {
    let shipped = Shipped::read(&job.plan, bundle_files)?;
    let surroundings = json!([
        job.plan.setup,
        job.plan.setup_env,
        config.pairs(&options::TASK_MANAGER_ENV),
        config.find(&options::TASK_IMAGE).map(|image| image.0),
        program_facts(job, &shipped.digests),
    ]);
    for id in 0..job.plan.stages.len() {
        let plan = &job.plan;
        let stage = &plan.stages[id];
        let code = shipped.code_of(plan, stage, config);
        let fingerprint = Fingerprint {
            format_1: format_1::of_definition(plan, stage, &code.files, config),
            ..of_definition(&code, plan, stage, &surroundings, &job.leading_params)
        };
        let stage = &mut job.plan.stages[id];
        stage.fingerprint = Some(fingerprint);
        if let Source::Files(source) = &mut stage.source {
            for file in &mut source.files {
                let name = file.shipped.map(|number| bundle::shipped_input(Path::new(""), number));
                file.version = name.and_then(|name| shipped.digests.get(&name).cloned());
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

/// A `leading` parameter names a place or a list, and has its effect there. It counts only if the code may read it too.
/// One within a name, as in `out-${rate}`, mostly shapes the output.
fn of_definition(
    code: &Code<'_>,
    plan: &DraftPlan,
    stage: &DraftStage,
    surroundings: &Value,
    leading: &BTreeSet<String>,
) -> Fingerprint {
    let counts = |name: &String| {
        // Installed programs and libraries cannot be searched, and their variables have names in capitals.
        let suits_a_library = name.contains(char::is_uppercase);
        !leading.contains(name)
            || suits_a_library
            || (plan.setup.is_some() && code.runs_only_installed_programs)
            || has_word_beside_flags(&code.own_text, name)
            || code.may_have(|text| may_read_variable(text, name))
    };
    let params: Vec<_> = plan.params.iter().filter(|(name, _)| counts(name)).collect();
    let DraftStage { name, command, env, sorted, combine, needs, item_variables, .. } = stage;
    let files = names_and_digests(&code.files);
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
        reads_task_number: is_numbered_program || leaves_files || code.may_have(has_number),
        reads_task_count: is_numbered_program || code.may_have(|text| has_word(text, "LAUNCHER_TASKS")),
        is_listing: false,
        format_1: None,
    }
}

fn names_and_digests<'a>(files: &[&'a JobFile]) -> Vec<[&'a str; 2]> {
    files.iter().map(|file| [file.name.as_str(), file.digest.as_str()]).collect()
}

fn digest_of(facts: &Value) -> String {
    format!("{:032x}", xxh3_128(facts.to_string().as_bytes()))
}
