//! `launcher list` prints one line for each job.

use launcher_deployer::Error;
use launcher_model::{JobState, text};
use serde_json::Value;

use crate::arguments::List;
use crate::exit::Exit;
use crate::listing::{self, ListedJob, Selection};
use crate::lookup::Lookup;
use crate::output::{note, print, table, warn_all};
use crate::{document, report};

pub async fn list(arguments: List) -> Result<Exit, Error> {
    let mut lookup = Lookup::new(&arguments.options)?;
    let selection =
        Selection { all_namespaces: arguments.all_namespaces, labels: arguments.selector.as_deref() };
    if selection.all_namespaces || selection.labels.is_some() {
        lookup.imply_kubernetes()?;
    }
    let (jobs, warnings) = listing::jobs(&lookup, selection).await?;
    warn_all(warnings);
    if arguments.format.is_document() {
        arguments.format.print(jobs.iter().map(item).collect())?;
    } else if arguments.running || arguments.scheduled || arguments.all {
        let statuses: Vec<_> = jobs.into_iter().map(|job| job.record.status).collect();
        print(launcher_flink::cli::lines::list(&statuses, |state| match state {
            JobState::Running => arguments.running || arguments.all,
            JobState::Created => arguments.scheduled || arguments.all,
            _ => arguments.all,
        }))?;
    } else if jobs.is_empty() {
        note("No jobs.");
    } else {
        let header = ["ID", "TARGET", "STATE", "STAGES", "SUBMITTED", "DURATION", "PLACE", "NAME"];
        print(table(header, jobs.iter().map(row)))?;
    }
    Ok(Exit::Success)
}

fn item(job: &ListedJob) -> Value {
    let mut item = document::status(&job.record);
    item["place"] = job.place.clone().into();
    item
}

fn row(ListedJob { record, place }: &ListedJob) -> [String; 8] {
    let job = &record.status;
    [
        job.id.to_string(),
        job.target.clone(),
        job.state.to_string(),
        format!("{}/{}", job.finished_stages(), job.stages.len()),
        text::local_time(job.submitted_at, "%Y-%m-%d %H:%M:%S"),
        report::duration(job),
        place.clone().unwrap_or_else(|| "-".to_owned()),
        text::printable(&job.name),
    ]
}
