//! The layers of configuration, from the file to the flags.

use std::path::PathBuf;

use launcher_config::yaml::Spot;
use launcher_config::{Config, Origin, options};
use launcher_deployer::client::JobClient;
use launcher_deployer::{Error, Target};
use launcher_jobfile::{Job, JobPath};
use launcher_model::Problem;

use crate::arguments::{JobCall, JobName, Options};
use crate::output::note;
use crate::sites;

/// Finds the configuration directory and loads it.
pub fn load() -> Result<Config, Problem> {
    Config::load(launcher_config::find_directory()?.as_deref())
}

/// `-D`, and the flags on top.
pub fn from_command_line(options: &Options) -> Result<Config, Problem> {
    let mut config = Config::default();
    options.defines.iter().try_for_each(|assignment| config.define(assignment))?;
    if let Some(target) = &options.target {
        config.set(options::TARGET.0.key, target, Origin::Argument("--target"))?;
    }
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

/// What is known before a program has said what its job is.
pub fn without_job(options: &Options) -> Result<Config, Problem> {
    Ok(merge(load()?, &Config::default(), &from_command_line(options)?))
}

pub fn read_job_file(call: &JobCall) -> Result<Job, Problem> {
    if call.entry.is_some() {
        return Err(Problem::new("a job file has no entry points").hint("leave `-c` out; it is for programs"));
    }
    Job::read(call.file(), call.arguments())
}

/// The configuration that is effective for a job. Also adds the files of `-C` to the job.
pub fn for_job(options: &Options, call: &JobCall, job: &mut Job) -> Result<Config, Problem> {
    let mut command_line = from_command_line(options)?;
    if let Some(parallelism) = &call.parallelism {
        command_line.set(options::PARALLELISM.0.key, parallelism, Origin::Argument("--parallelism"))?;
    }
    let dependency =
        |text: &String| JobPath { text: text.clone(), base: PathBuf::new(), spot: Spot::named("-C") };
    job.files.extend(call.dependencies.iter().map(dependency));
    let config = merge(load()?, &job.config, &command_line);
    warn_of_unknown_keys(&config);
    Target::choose(&config)?.warnings(job).iter().for_each(|warning| note(format!("warning: {warning}")));
    Ok(config)
}

/// Looks where this user submitted the job, unless the command line says otherwise.
pub async fn find_job(name: JobName, options: &Options) -> Result<JobClient, Error> {
    let command_line = from_command_line(options).map_err(Error::Usage)?;
    warn_of_unknown_keys(&command_line);
    let mut site = sites::recall(name.as_str());
    if matches!(name, JobName::Application(_)) {
        site.insert(options::TARGET.0.key.to_owned(), Target::Yarn.name().to_owned());
    }
    // A remembered context belongs to the remembered kubeconfig.
    if command_line.is_set(&options::KUBE_CONFIG.0) {
        site.retain(|key, _| key != options::KUBE_CONTEXT.0.key);
    }
    let config = merge(load().map_err(Error::Usage)?, &sites::to_config(&site), &command_line);
    let deployer =
        Target::choose(&config).map_err(Error::Usage)?.connect(&config).await.map_err(Error::Usage)?;
    let patience = config.get(&options::CLIENT_TIMEOUT);
    match name {
        JobName::Id(id) => Ok(JobClient::new(deployer, id, patience)),
        JobName::Application(name) => JobClient::of_application(deployer, &name, patience).await,
    }
}
