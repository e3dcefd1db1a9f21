//! Finds the stages whose command might wait for its parents' data on stdin, while that data is in files.
//!
//! Such a command would find no input and succeed. Its TaskManager fails it instead, if it does read stdin.

use std::io;
use std::path::Path;

use launcher_config::Config;
use launcher_model::{DraftPlan, DraftStage, Exchange, Source};
use launcher_storage::archive::PackedFile;
use launcher_storage::bundle;

use crate::code::mentions::{has_file_name, has_word};
use crate::code::{Code, Shipped};

pub fn add_to(plan: &mut DraftPlan, bundle_files: &[PackedFile], config: &Config) -> io::Result<()> {
    let candidates: Vec<_> = (0..plan.stages.len()).filter(|&id| has_only_files(&plan.stages[id])).collect();
    if plan.program.is_some() || candidates.is_empty() {
        return Ok(());
    }
    // The shipped input can be large, and is no code.
    let folder = bundle::files_folder(Path::new(""));
    let files: Vec<_> = bundle_files.iter().filter(|file| file.name.starts_with(&folder)).cloned().collect();
    let shipped = Shipped::read(plan, &files)?;
    for id in candidates {
        let stage = &plan.stages[id];
        plan.stages[id].guards_stdin = !names_its_inputs(&shipped.code_of(plan, stage, config), plan, stage);
    }
    Ok(())
}

/// Whether the stage's command gets all of its parents' data in files, and nothing on stdin.
fn has_only_files(stage: &DraftStage) -> bool {
    let has_own_stdin = !matches!(stage.source, Source::None | Source::Items(_));
    let has_parents_in_files =
        stage.inputs.len() > 1 || stage.inputs.iter().any(|input| input.exchange == Exchange::Files);
    stage.command.is_some() && has_parents_in_files && !has_own_stdin
}

/// Code that finds its inputs may read stdin for other reasons, as `ssh` and `ffmpeg` do.
fn names_its_inputs(code: &Code<'_>, plan: &DraftPlan, stage: &DraftStage) -> bool {
    let parents = stage.inputs.iter().map(|input| &plan.stages[input.parent].name);
    let named = parents.filter(|name| code.has(|text| has_file_name(text, name))).count();
    // If it names the folder and no parent, it goes through the whole folder.
    code.has(|text| has_word(text, "LAUNCHER_INPUTS")) && (named == 0 || named == stage.inputs.len())
}
