//! The layers of configuration, from the file to the flags.

use std::path::PathBuf;

use launcher_config::yaml::Spot;
use launcher_config::{Config, Origin, options};
use launcher_deployer::Target;
use launcher_jobfile::{Job, JobPath};
use launcher_model::Problem;

use crate::arguments::{JobCall, Options};
use crate::output::note;

/// Finds the configuration directory and loads it.
pub fn load() -> Result<Config, Problem> {
    load_from(launcher_config::find_directory()?)
}

fn load_from(directory: Option<PathBuf>) -> Result<Config, Problem> {
    let config = Config::load(directory.as_deref())?;
    config.skipped_lines.iter().take(20).for_each(|warning| note(format!("warning: {warning}")));
    Ok(config)
}

/// The launcher's file, on top of the one that Flink's own client would read.
fn load_for_flink() -> Result<Config, Problem> {
    let variable = |name| std::env::var_os(name).filter(|path| !path.is_empty()).map(PathBuf::from);
    let flink_s = variable("FLINK_CONF_DIR").or_else(|| Some(variable("FLINK_HOME")?.join("conf")));
    let ours = launcher_config::find_directory()?.filter(|ours| Some(ours) != flink_s.as_ref());
    let (mut lower, mut higher) = (load_from(flink_s)?, load_from(ours)?);
    [&mut lower, &mut higher].into_iter().try_for_each(Config::rename_flink_s_keys)?;
    lower.overlay(&higher);
    Ok(lower)
}

/// The file may be shared with Flink, whose jobs these options are then meant for.
fn load_for_others() -> Result<Config, Problem> {
    let mut config = load()?;
    [&options::SHIP_FILES.0, &options::RESTORE_PATH.0, &options::YARN_APPLICATION.0]
        .into_iter()
        .for_each(|option| config.unset(option));
    Ok(config)
}

/// `-D`, and the flags on top.
pub fn from_command_line(options: &Options, file: &Config) -> Result<Config, Problem> {
    let mut config = Config::default();
    options
        .defines
        .iter()
        .chain(&options.flink.yarn_defines)
        .try_for_each(|assignment| config.define(assignment))?;
    options.flink.apply(options.target.as_ref(), file, &mut config)?;
    Ok(config)
}

/// Low to high: the file, `between`, the command line.
pub fn merge(mut file: Config, between: &Config, command_line: &Config) -> Config {
    file.overlay(between);
    file.overlay(command_line);
    file
}

pub fn warn_of_unknown_keys(config: &Config) {
    config.warnings().iter().for_each(|warning| note(format!("warning: {warning}")));
}

/// Also all that is known before a program has said what its job is.
pub fn without_job(options: &Options) -> Result<Config, Problem> {
    let file = load()?;
    let command_line = from_command_line(options, &file)?;
    Ok(merge(file, &Config::default(), &command_line))
}

/// A job file or a jar.
pub fn read_job(call: &JobCall) -> Result<Job, Problem> {
    if call.has_suffix("jar") {
        let text = call.file().to_string_lossy().into_owned();
        let jar = JobPath { spot: Spot::named(&text), text, base: PathBuf::new() };
        return Job::of_jar(jar, call.entry.clone(), call.arguments().to_vec());
    }
    if call.entry.is_some() {
        return Err(Problem::new("a job file has no entry points")
            .hint("leave `-c` out; it is for programs and jars"));
    }
    Job::read(call.file(), call.arguments())
}

/// The configuration that is effective for a job. Also adds the files of `-C` to the job.
pub fn for_job(options: &Options, call: &JobCall, job: &mut Job) -> Result<Config, Problem> {
    let is_flink = job.plan.flink.is_some();
    let file = if is_flink { load_for_flink() } else { load_for_others() }?;
    let mut command_line = from_command_line(options, &file)?;
    if is_flink {
        [&mut job.config, &mut command_line].into_iter().try_for_each(Config::rename_flink_s_keys)?;
    }
    // To Flink, -1 is the default.
    if let Some(parallelism) = call.parallelism.as_ref().filter(|&number| number != "-1") {
        command_line.set(options::PARALLELISM.0.key, parallelism, Origin::Argument("--parallelism"))?;
    }
    let dependency =
        |text: &String| JobPath { text: text.clone(), base: PathBuf::new(), spot: Spot::named("-C") };
    job.files.extend(call.dependencies.iter().map(dependency));
    let config = merge(file, &job.config, &command_line);
    let warnings = if is_flink { config.warnings_for_flink() } else { config.warnings() };
    for warning in warnings.into_iter().chain(Target::choose(&config)?.warnings(job)) {
        note(format!("warning: {warning}"));
    }
    Ok(config)
}
