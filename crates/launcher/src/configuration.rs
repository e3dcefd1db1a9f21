//! The layers of configuration, from the file to the flags.

use std::path::{Path, PathBuf};

use launcher_config::yaml::Spot;
use launcher_config::{Config, Origin, options};
use launcher_deployer::Target;
use launcher_jobfile::{JobDefinition, JobPath};
use launcher_model::{Location, Problem};
use launcher_planner::PlannedJob;

use crate::arguments::{JobCall, Options};
use crate::output::warn_all;
use crate::registry::ENGINES;

/// A file that is not in the legacy format at all would give a warning for each of its lines.
const MAX_LINE_WARNINGS: usize = 20;

/// Finds the configuration directory and loads it.
pub fn load() -> Result<Config, Problem> {
    load_from(launcher_config::find_directory()?.as_deref())
}

fn load_from(directory: Option<&Path>) -> Result<Config, Problem> {
    let config = Config::load(directory)?;
    warn_all(config.skipped_lines.iter().take(MAX_LINE_WARNINGS));
    Ok(config)
}

/// Loads the launcher's file on top of the engine's own, without the options that are meant for other engines.
fn load_for(job: &JobDefinition) -> Result<Config, Problem> {
    let engine = ENGINES.of(job);
    let mut directories = Vec::from_iter(engine.config_directory());
    directories.extend(launcher_config::find_directory()?);
    directories.dedup();
    let mut config = engine.default_config();
    for directory in directories {
        let mut layer = load_from(Some(&directory))?;
        engine.adapt_config(&mut layer)?;
        config.overlay(&layer);
    }
    for option in ENGINES.others(job).flat_map(|other| other.own_options()) {
        config.unset(option);
    }
    Ok(config)
}

/// Returns the options that `-D` sets, with those that flags set on top.
pub fn from_command_line(options: &Options, file: &Config) -> Result<Config, Problem> {
    let mut config = Config::default();
    for assignment in options.defines.iter().chain(&options.flink.yarn_defines) {
        config.define(assignment)?;
    }
    warn_all(options.flink.apply(options.target.as_deref(), file, &mut config)?);
    options.kubernetes.apply(&mut config)?;
    Ok(config)
}

/// The layers, from low to high, are the file, `between` and the command line.
pub fn merge(mut file: Config, between: &Config, command_line: &Config) -> Config {
    file.overlay(between);
    file.overlay(command_line);
    file
}

/// Reads an option that holds a URL, or a path on this machine.
pub fn location(config: &Config, option: &options::Optional<PathBuf>) -> Option<Location> {
    let location = Location::parse(config.find(option)?);
    if location.is_url() { Some(location) } else { config.path(option).map(Location::Disk) }
}

/// The file may be shared with another engine, whose keys are no mistake.
pub fn warn_of_unknown_keys(config: &Config) {
    warn_all(config.warnings_where(|key| !ENGINES.own_key(key)));
}

/// Merges the file and the command line. A program starts with this, since its job is not known yet.
pub fn without_job(options: &Options) -> Result<Config, Problem> {
    let file = load()?;
    let command_line = from_command_line(options, &file)?;
    Ok(merge(file, &Config::default(), &command_line))
}

/// Returns the options that a program's job would have. The warnings wait for the job itself.
pub fn for_program(options: &Options, call: &JobCall, own: &Config) -> Result<Config, Problem> {
    let file = load()?;
    let mut command_line = from_command_line(options, &file)?;
    set_parallelism(call, &mut command_line)?;
    Ok(merge(file, own, &command_line))
}

fn set_parallelism(call: &JobCall, command_line: &mut Config) -> Result<(), Problem> {
    match &call.parallelism {
        // Scripts that were written for Flink give -1 for the default.
        Some(parallelism) if parallelism != "-1" => {
            command_line.set(options::PARALLELISM.key, parallelism, Origin::Argument("--parallelism"))
        }
        _ => Ok(()),
    }
}

/// Returns the configuration that is effective for a job. Also adds the files of `-C` to the job.
pub fn for_job(options: &Options, call: &JobCall, job: &mut JobDefinition) -> Result<Config, Problem> {
    let engine = ENGINES.of(job);
    let file = load_for(job)?;
    let mut command_line = from_command_line(options, &file)?;
    engine.adapt_config(&mut job.config)?;
    engine.adapt_config(&mut command_line)?;
    set_parallelism(call, &mut command_line)?;
    for path in &call.dependencies {
        job.files.push(JobPath {
            text: path.clone(),
            base: call.dependency_base.clone(),
            spot: Spot::named("-C"),
        });
    }
    let config = merge(file, &job.config, &command_line);
    warn_all(config.warnings_where(|key| !engine.reads_key(key)));
    Ok(config)
}

/// Plans a job for its target, and warns if a stage asks for what the target cannot give.
pub fn plan(job: JobDefinition, config: &Config, target: &dyn Target) -> Result<PlannedJob, Problem> {
    let profile = target.profile(config)?;
    warn_all(profile.warnings(&job));
    PlannedJob::new(job, config, profile, ENGINES)
}
