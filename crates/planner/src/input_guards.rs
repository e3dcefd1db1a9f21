//! Finds the stages whose command might expect its parents' data on stdin, while that data is in files.
//!
//! Such a command would miss the data and succeed. Its TaskManager watches it, and fails it if it does.

use std::io;
use std::path::Path;

use launcher_config::Config;
use launcher_model::{DraftPlan, DraftStage, Exchange, InputGuard, Source};
use launcher_storage::archive::PackedFile;
use launcher_storage::bundle;

use crate::code::mentions::{has_file_name, has_word};
use crate::code::{Code, Shipped};

pub fn add_to(plan: &mut DraftPlan, bundle_files: &[PackedFile], config: &Config) -> io::Result<()> {
    if plan.program.is_some() || plan.stages.iter().all(|stage| possible_guard(stage).is_none()) {
        return Ok(());
    }
    // The shipped input can be large, and is no code.
    let folder = bundle::files_folder(Path::new(""));
    let files: Vec<_> = bundle_files.iter().filter(|file| file.name.starts_with(&folder)).cloned().collect();
    let shipped = Shipped::read(plan, &files)?;
    for id in 0..plan.stages.len() {
        let stage = &plan.stages[id];
        let Some(guard) = possible_guard(stage) else { continue };
        if !names_its_inputs(&shipped.code_of(plan, stage, config), plan, stage) {
            plan.stages[id].input_guard = Some(guard);
        }
    }
    Ok(())
}

/// Returns the guard that suits a stage whose command gets its parents' data in files.
fn possible_guard(stage: &DraftStage) -> Option<InputGuard> {
    stage.command.as_ref()?;
    let has_own_stdin = !matches!(stage.source, Source::None | Source::Items(_));
    let mut exchanges = stage.inputs.iter().map(|input| input.exchange);
    if has_own_stdin {
        let gets_records = exchanges.any(|exchange| !matches!(exchange, Exchange::Items | Exchange::Files));
        return gets_records.then_some(InputGuard::ParentFiles);
    }
    let has_parents_in_files =
        stage.inputs.len() > 1 || exchanges.any(|exchange| exchange == Exchange::Files);
    has_parents_in_files.then_some(InputGuard::Stdin)
}

/// Code that finds its inputs may read stdin for other reasons, as `ssh` and `ffmpeg` do, or open a file only at need.
fn names_its_inputs(code: &Code<'_>, plan: &DraftPlan, stage: &DraftStage) -> bool {
    let in_files = stage.inputs.iter().filter(|input| input.exchange != Exchange::Items);
    let parents: Vec<_> = in_files.map(|input| &plan.stages[input.parent].name).collect();
    let named = parents.iter().filter(|name| code.has(|text| has_file_name(text, name))).count();
    // If it names the folder and no parent, it goes through the whole folder.
    code.has(|text| has_word(text, "LAUNCHER_INPUTS")) && (named == 0 || named == parents.len())
}
