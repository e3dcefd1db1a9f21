//! The job and its arguments, with the flags that go with them.

use std::path::{Path, PathBuf};

use clap::{Args, ValueHint};
use launcher_config::yaml::Document;
use launcher_jobfile::{JobDefinition, Params};
use launcher_model::{Problem, text};
use serde::{Deserialize, Serialize};

use crate::output::table;
use crate::registry::ENGINES;

#[derive(Clone, Debug, Args, Serialize, Deserialize)]
pub struct JobCall {
    /// Tasks of a stage that nothing else decides
    #[arg(short, long, value_name = "N", allow_negative_numbers = true)]
    pub parallelism: Option<String>,
    /// A program's entry point [default: its first], or a jar's main class
    #[arg(short = 'c', long = "class", value_name = "NAME")]
    pub entry: Option<String>,
    /// A file, folder or glob to ship to the tasks' working directory; repeat it for more
    #[arg(short = 'C', long = "classpath", value_name = "PATH", value_parser = local_path, value_hint = ValueHint::AnyPath)]
    pub dependencies: Vec<String>,
    /// Where the `dependencies` start from. It is empty for the present folder.
    #[arg(skip)]
    #[serde(skip)]
    pub dependency_base: PathBuf,
    /// A job file, then its parameters as `--name value`; or a Python script, a program or a Flink jar, then its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "JOB", value_hint = ValueHint::FilePath)]
    words: Vec<String>,
}

/// Flink spells a dependency as a URL.
fn local_path(text: &str) -> Result<String, &'static str> {
    let path = text.strip_prefix("file://").unwrap_or(text);
    if path.is_empty() { Err("name a file or a folder") } else { Ok(path.to_owned()) }
}

impl JobCall {
    /// Reads a job file, or a file that another engine runs.
    ///
    /// Returns `None` for a program, which has to run to say what its job is.
    pub fn read_job(&self) -> Option<Result<JobDefinition, Problem>> {
        if let Some(job) = ENGINES.read_file(self.file(), self.entry.as_deref(), self.arguments()) {
            return Some(job);
        }
        if !self.is_yaml() {
            return None;
        }
        if self.entry.is_some() {
            return Some(Err(Problem::new("a job file has no entry points")
                .hint("leave `-c` out; it is for programs and jars")));
        }
        Some(JobDefinition::read(self.file(), self.arguments(), &ENGINES.sections()))
    }

    pub fn is_yaml(&self) -> bool {
        let suffix = self.file().extension().unwrap_or_default();
        suffix.eq_ignore_ascii_case("yaml") || suffix.eq_ignore_ascii_case("yml")
    }

    /// Describes a job file's parameters, if its arguments ask for that. A program answers `--help` itself.
    pub fn help(&self) -> Result<Option<String>, Problem> {
        let mut words = self.arguments().iter();
        let asked = loop {
            match words.next().map(String::as_str) {
                Some(word @ ("--help" | "-h")) if self.is_yaml() => break word,
                Some(word) if !word.contains('=') => _ = words.next(),
                Some(_) => {}
                None => return Ok(None),
            }
        };
        let params = Params::declared(&Document::read(self.file())?)?;
        if asked == "--help" && params.contains_key("help") {
            return Ok(None);
        }
        let usage = format!("Usage: launcher run [OPTIONS] {}", self.file().display());
        let options = "`launcher run --help` lists the options, which go before the job.";
        if params.is_empty() {
            return Ok(Some(format!("{usage}\n\nThe job has no parameters.\n{options}\n")));
        }
        let row = |(name, default): (String, Option<String>)| {
            [
                format!("--{name}"),
                default.map_or("(required)".to_owned(), |default| text::printable(&default)),
            ]
        };
        let params = table(["PARAMETER", "DEFAULT"], params.into_iter().map(row));
        Ok(Some(format!("{usage} [--PARAMETER VALUE]...\n\n{params}\n{options}\n")))
    }

    /// Only `replay` can do without a job.
    pub fn is_given(&self) -> bool {
        !self.words.is_empty()
    }

    pub fn file(&self) -> &Path {
        Path::new(&self.words[0])
    }

    pub fn arguments(&self) -> &[String] {
        &self.words[1..]
    }
}
