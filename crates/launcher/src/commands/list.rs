//! `launcher list` prints one line for each job.

use launcher_deployer::Error;
use launcher_model::{JobState, JobStatus, text};

use crate::arguments::List;
use crate::exit::Exit;
use crate::lookup::Lookup;
use crate::output::{note, print, print_json, table, warn_all};
use crate::report;

pub async fn list(arguments: List) -> Result<Exit, Error> {
    let (jobs, warnings) = Lookup::new(&arguments.options)?.jobs().await?;
    warn_all(warnings);
    if arguments.format.is_json() {
        print_json(&jobs)?;
    } else if arguments.running || arguments.scheduled || arguments.all {
        print(launcher_flink::cli::lines::list(&jobs, |state| match state {
            JobState::Running => arguments.running || arguments.all,
            JobState::Created => arguments.scheduled || arguments.all,
            _ => arguments.all,
        }))?;
    } else if jobs.is_empty() {
        note("No jobs.");
    } else {
        print(table(["ID", "TARGET", "STATE", "STAGES", "SUBMITTED", "DURATION"], jobs.iter().map(row)))?;
    }
    Ok(Exit::Success)
}

fn row(job: &JobStatus) -> [String; 6] {
    let stages = format!("{}/{}", job.finished_stages(), job.stages.len());
    let submitted = text::local_time(job.submitted_at, "%Y-%m-%d %H:%M:%S");
    [job.id.to_string(), job.target.clone(), job.state.to_string(), stages, submitted, report::duration(job)]
}
