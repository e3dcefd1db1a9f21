//! Lists the jobs of one site or of many.

use std::collections::BTreeMap;

use futures::stream::{self, StreamExt};
use jiff::Timestamp;
use launcher_config::{Config, options};
use launcher_deployer::client::JobClient;
use launcher_deployer::{Error, Site};
use launcher_model::Record;

use crate::lookup::{Lookup, connect};
use crate::sites;

const SITES_AT_ONCE: usize = 8;
const JOBS_AT_ONCE: usize = 16;

#[derive(Clone, Copy, Default)]
pub struct Selection<'a> {
    pub all_namespaces: bool,
    pub labels: Option<&'a str>,
}

pub struct ListedJob {
    pub record: Record,
    /// Where on its target the job is.
    pub place: Option<String>,
}

/// Returns the configured target's jobs, oldest first, and a warning for each other site that cannot be read.
///
/// Without any option, it includes the jobs of every site to which this user has submitted one.
pub async fn jobs(lookup: &Lookup, selection: Selection<'_>) -> Result<(Vec<ListedJob>, Vec<String>), Error> {
    let own = lookup.config_at(&Config::default());
    let others: Vec<Config> = if selection.all_namespaces {
        let with_site = |site: &Site| {
            let mut config = own.clone();
            config.overlay(&sites::to_config(site));
            config
        };
        connect(&own).await?.sites_with_jobs().await.map_err(Error::Cluster)?.iter().map(with_site).collect()
    } else if lookup.has_options() {
        Vec::new()
    } else {
        sites::all().iter().map(|site| lookup.config_at(&sites::to_config(site))).collect()
    };
    let labels = selection.labels.map(str::to_owned);
    let of_own = async {
        // It is among the others, if it has any job.
        if selection.all_namespaces { Ok(Vec::new()) } else { jobs_at(own.clone(), labels.clone()).await }
    };
    let listings: Vec<_> = others.into_iter().map(|config| jobs_at(config, labels.clone())).collect();
    let (jobs, others) =
        tokio::join!(of_own, stream::iter(listings).buffered(SITES_AT_ONCE).collect::<Vec<_>>());
    let mut jobs = jobs?;
    let mut warnings = Vec::new();
    for other in others {
        match other {
            Ok(listed) => jobs.extend(listed),
            Err(error) if selection.all_namespaces => return Err(error),
            Err(error) => warnings.push(error.problem().message.clone()),
        }
    }
    // Two sites may lead to the same cluster. The map drops the duplicates, and sorts the rest.
    let key = |job: &ListedJob| {
        let namespace = if selection.all_namespaces { job.place.clone() } else { None };
        (job.record.status.submitted_at, job.record.status.id.clone(), namespace)
    };
    let jobs: BTreeMap<_, _> = jobs.into_iter().map(|job| (key(&job), job)).collect();
    Ok((jobs.into_values().collect(), warnings))
}

async fn jobs_at(config: Config, labels: Option<String>) -> Result<Vec<ListedJob>, Error> {
    let deployer = connect(&config).await?;
    let records = match &labels {
        Some(selector) => deployer.list_labelled(selector).await,
        None => deployer.list().await,
    };
    // The record of a job whose JobManager is gone says RUNNING until someone looks.
    let up_to_date = |record: Record| {
        let client =
            JobClient::new(deployer.clone(), record.status.id.clone(), config.get(&options::CLIENT_TIMEOUT));
        async move {
            let is_settled = record.has_ended() || record.is_placeholder();
            let record = if is_settled { record } else { client.status().await.unwrap_or(record) };
            let place = client.deployer.place().or_else(|| record.status.application_id.clone());
            ListedJob { record, place }
        }
    };
    let kept =
        records.map_err(Error::Cluster)?.into_iter().filter(|record| !record.has_expired(Timestamp::now()));
    let jobs: Vec<_> = kept.map(up_to_date).collect();
    Ok(stream::iter(jobs).buffer_unordered(JOBS_AT_ONCE).collect().await)
}
