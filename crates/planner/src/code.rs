//! The text that each stage runs, as far as the client has it: its command, and the job's files that it uses.

pub mod mentions;

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};

use launcher_config::{Config, options};
use launcher_model::{Command, DraftPlan, DraftStage, EnvValue, Source, Stage};
use launcher_storage::archive::PackedFile;
use launcher_storage::{at, bundle};

use self::mentions::{JobFile, used_files};

/// What a job takes along to its tasks.
pub struct Shipped {
    /// The digest of each file, by its name in the bundle.
    pub digests: HashMap<PathBuf, String>,
    files: Vec<JobFile>,
    commands: Vec<String>,
}

pub struct Code<'a> {
    /// The stage's command and variables, and the job's `setup`.
    pub own_text: String,
    pub files: Vec<&'a JobFile>,
    /// Whether the stage has a command that runs none of the job's scripts.
    pub runs_only_installed_programs: bool,
    has_image: bool,
}

impl Shipped {
    pub fn read(plan: &DraftPlan, bundle_files: &[PackedFile]) -> io::Result<Self> {
        let mut digests = HashMap::new();
        let mut files = Vec::new();
        for packed in bundle_files.iter().filter(|packed| packed.len.is_some()) {
            let digest = bundle::digest(&packed.source).map_err(at(packed.source.display()))?;
            if let Ok(name) = packed.name.strip_prefix(bundle::files_folder(Path::new(""))) {
                files.push(JobFile::read(&packed.source, name, digest.clone())?);
            }
            digests.insert(packed.name.clone(), digest);
        }
        let commands = plan.stages.iter().map(|stage| words_of(stage.command.as_ref())).collect();
        Ok(Self { digests, files, commands })
    }

    pub fn code_of(&self, plan: &DraftPlan, stage: &DraftStage, config: &Config) -> Code<'_> {
        let command = words_of(stage.command.as_ref());
        let mut lines = vec![words_of(plan.setup.as_ref()), command.clone()];
        for value in stage.env.values() {
            if let EnvValue::Text(value) = value {
                lines.push(value.clone());
            }
        }
        let own_text = lines.join("\n");
        // Parameters and items are no code, but they can name a script.
        lines.extend(plan.params.values().chain(items_of(stage)).cloned());
        let used = if plan.program.is_some() {
            (0..self.files.len()).collect()
        } else {
            used_files(&self.files, &self.commands, lines.join("\n"))
        };
        let files: Vec<_> = used.into_iter().map(|index| &self.files[index]).collect();
        let runs_own_script = files.iter().any(|file| file.is_script() && command.contains(&file.name));
        Code {
            own_text,
            files,
            runs_only_installed_programs: plan.program.is_none()
                && stage.command.is_some()
                && !runs_own_script,
            has_image: stage.needs.image.is_some() || config.is_set(&options::TASK_IMAGE),
        }
    }
}

impl Code<'_> {
    /// Whether `is_in` holds for a text that can be searched.
    pub fn has(&self, is_in: impl Fn(&str) -> bool) -> bool {
        is_in(&self.own_text) || self.files.iter().filter_map(|file| file.text.as_deref()).any(is_in)
    }

    /// A compiled file or a program of the stage's image cannot be searched, and so may have anything.
    pub fn may_have(&self, is_in: impl Fn(&str) -> bool) -> bool {
        (self.has_image && self.runs_only_installed_programs)
            || self.files.iter().any(|file| file.is_opaque_code())
            || self.has(is_in)
    }
}

pub fn items_of<Tasks>(stage: &Stage<Tasks>) -> &[String] {
    if let Source::Items(items) = &stage.source { items } else { &[] }
}

fn words_of(command: Option<&Command>) -> String {
    match command {
        Some(Command::Script(script)) => script.clone(),
        Some(Command::Argv(words) | Command::Steps(words)) => words.join(" "),
        Some(Command::Engine(_)) | None => String::new(),
    }
}
