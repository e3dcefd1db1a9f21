use std::collections::BTreeMap;

use futures::future::join_all;
use futures::stream::{self, StreamExt};
use jiff::Timestamp;
use launcher_config::{Config, options};
use launcher_deployer::client::JobClient;
use launcher_deployer::{Error, Target};
use launcher_model::{JobState, JobStatus, Record, StageState};

use crate::arguments::List;
use crate::output::{note, print, print_json, table};
use crate::{Exit, configuration, flink_lines, report, sites};

/// The configured target's jobs. With no `-t` or `-D`, also those wherever else this user has submitted one.
pub async fn list(arguments: List) -> Result<Exit, Error> {
    let file = configuration::load().map_err(Error::Usage)?;
    let command_line = configuration::from_command_line(&arguments.options, &file).map_err(Error::Usage)?;
    configuration::warn_of_unknown_keys(&command_line);
    let is_directed = command_line.set_options().next().is_some();
    let remembered =
        if is_directed { Vec::new() } else { sites::all().iter().map(sites::to_config).collect() };
    let at = |site: &Config| jobs_at(configuration::merge(file.clone(), site, &command_line));

    let (own, others) = tokio::join!(at(&Config::default()), join_all(remembered.iter().map(at)));
    let mut jobs = own?;
    for other in others {
        jobs.extend(
            other
                .inspect_err(|error| note(format!("warning: {}", error.problem().message)))
                .unwrap_or_default(),
        );
    }
    let jobs: BTreeMap<_, _> =
        jobs.into_iter().map(|job| ((job.submitted_at, job.id.clone()), job)).collect();

    if arguments.format.is_json() {
        print_json(&jobs.values().collect::<Vec<_>>())?;
    } else if arguments.running || arguments.scheduled || arguments.all {
        print(flink_lines::list(jobs.values(), |state| match state {
            JobState::Running => arguments.running || arguments.all,
            JobState::Created => arguments.scheduled || arguments.all,
            _ => arguments.all,
        }))?;
    } else if jobs.is_empty() {
        note("No jobs.");
    } else {
        print(table(["ID", "TARGET", "STATE", "STAGES", "SUBMITTED", "DURATION"], jobs.values().map(row)))?;
    }
    Ok(Exit::Success)
}

async fn jobs_at(config: Config) -> Result<Vec<JobStatus>, Error> {
    let deployer =
        Target::choose(&config).map_err(Error::Usage)?.connect(&config).await.map_err(Error::Usage)?;
    let records = deployer.list().await.map_err(Error::Cluster)?;
    // The record of a job whose JobManager is gone says RUNNING until someone looks.
    let up_to_date = async |record: Record| {
        let client =
            JobClient::new(deployer.clone(), record.status.id.clone(), config.get(&options::CLIENT_TIMEOUT));
        if record.has_ended() { record.status } else { client.status().await.unwrap_or(record).status }
    };
    let kept = records.into_iter().filter(|record| !record.has_expired(Timestamp::now()));
    Ok(stream::iter(kept).map(up_to_date).buffer_unordered(16).collect().await)
}

fn row(job: &JobStatus) -> [String; 6] {
    let finished = job.stages.iter().filter(|stage| stage.state == StageState::Finished).count();
    let (stages, submitted) = (
        format!("{finished}/{}", job.stages.len()),
        report::local_time(job.submitted_at, "%Y-%m-%d %H:%M:%S"),
    );
    [job.id.to_string(), job.target.clone(), job.state.to_string(), stages, submitted, report::duration(job)]
}
