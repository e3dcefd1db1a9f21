//! Decides when a job's turn has come: within its namespace's limit, and for some schedules after their earlier runs.
//!
//! The order is that of creation. It is worked out afresh from the resources, so a new leader needs nothing from the last.

use std::collections::HashMap;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::api::ListParams;
use launcher_model::text;
use launcher_target_kubernetes::{ApiError, Cluster, JOB_ID_LABEL};
use tokio::time::Instant;

use crate::conditions::ConditionType;
use crate::resources::{LauncherJob, State};
use crate::schedule::SCHEDULE_LABEL;

/// A job with this annotation waits until the earlier jobs of its schedule have ended.
pub const SERIAL_ANNOTATION: &str = "launcher.dev/one-at-a-time";

/// The objects of the operator's jobs have this label, by which a job counts even if it outlives its resource.
pub const OPERATED_LABEL: &str = "launcher.dev/operated";
/// A listing of this age is good enough to go on waiting, though not to start.
const LISTING_AGE: Duration = Duration::from_secs(1);
/// The job at the head looks this often, and each further round of jobs takes at least as long.
const PAUSE_PER_ROUND: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// Whoever finds that a job may start must note that in its status before anyone else gets this.
#[derive(Default)]
pub struct Turns {
    listings: HashMap<String, (Instant, Vec<Contender>)>,
}

#[derive(Debug, PartialEq)]
pub struct Delay {
    pub reason: String,
    pub look_again_in: Duration,
}

/// A job that runs, or would if it could.
struct Contender {
    name: String,
    created: Option<Timestamp>,
    schedule: Option<String>,
    is_serial: bool,
    has_turn: bool,
}

pub fn is_serial(job: &LauncherJob) -> bool {
    job.annotations().contains_key(SERIAL_ANNOTATION)
}

impl Contender {
    fn of(job: &LauncherJob) -> Self {
        Self {
            name: job.name_any(),
            created: job.creation_timestamp().map(|time| time.0),
            schedule: job.labels().get(SCHEDULE_LABEL).cloned(),
            is_serial: is_serial(job),
            has_turn: job.status.as_ref().is_some_and(|status| status.has_turn()),
        }
    }

    fn if_any(job: LauncherJob) -> Option<Self> {
        let contender = Self::of(&job);
        let status = job.status.unwrap_or_default();
        let is_held_up = job.spec.suspend
            || job.spec.cancel
            || status.state == State::Refused
            || status.conditions.is_false(ConditionType::Accepted);
        if status.state.has_ended() || (is_held_up && !contender.has_turn) {
            return None;
        }
        Some(contender)
    }
}

impl Turns {
    /// Returns `None` if the job may start.
    pub async fn delay(
        &mut self,
        cluster: &Cluster,
        job: &LauncherJob,
        limit: Option<u32>,
    ) -> Result<Option<Delay>, ApiError> {
        let own = Contender::of(job);
        self.listings.retain(|_, (listed_at, _)| listed_at.elapsed() < LISTING_AGE);
        if let Some((_, others)) = self.listings.get(cluster.namespace())
            && let Some(delay) = find_delay(&own, others, limit)
        {
            return Ok(Some(delay));
        }
        let all = ListParams::default();
        let mut others =
            cluster.list_through(&cluster.api(), "launcherjobs", &all, Contender::if_any).await?;
        for name in jobs_with_pods(cluster).await? {
            if others.iter().all(|other| other.name != name) {
                others.push(Contender {
                    name,
                    created: None,
                    schedule: None,
                    is_serial: false,
                    has_turn: true,
                });
            }
        }
        others.sort_by(|a, b| (a.created, &a.name).cmp(&(b.created, &b.name)));
        let delay = find_delay(&own, &others, limit);
        self.listings.insert(cluster.namespace().to_owned(), (Instant::now(), others));
        Ok(delay)
    }
}

async fn jobs_with_pods(cluster: &Cluster) -> Result<Vec<String>, ApiError> {
    let params =
        ListParams::default().labels(OPERATED_LABEL).fields("status.phase!=Succeeded,status.phase!=Failed");
    let job_of = |pod: Pod| match pod.metadata.deletion_timestamp {
        Some(_) => None,
        None => pod.labels().get(JOB_ID_LABEL).cloned(),
    };
    cluster.list_through(&cluster.api(), "pods", &params, job_of).await
}

/// `others` are in order, and may include `own`.
fn find_delay(own: &Contender, others: &[Contender], limit: Option<u32>) -> Option<Delay> {
    let others = others.iter().filter(|other| other.name != own.name);
    let running = others.clone().filter(|other| other.has_turn);
    let earlier =
        others.filter(|other| !other.has_turn && (other.created, &other.name) < (own.created, &own.name));
    let mut ahead = 0;
    let mut ahead_in_schedule: HashMap<&str, u32> = HashMap::new();
    for other in running.chain(earlier) {
        let in_schedule =
            other.schedule.as_deref().map(|schedule| ahead_in_schedule.entry(schedule).or_default());
        // One that waits for its own schedule holds up nobody else.
        if other.has_turn || !other.is_serial || in_schedule.as_deref().is_none_or(|&count| count == 0) {
            ahead += 1;
        }
        if let Some(count) = in_schedule {
            *count += 1;
        }
    }
    let delay = |reason, rounds: u32| {
        Some(Delay { reason, look_again_in: (PAUSE_PER_ROUND * rounds).min(LONGEST_PAUSE) })
    };
    if own.is_serial
        && let Some(&runs) = own.schedule.as_deref().and_then(|schedule| ahead_in_schedule.get(schedule))
    {
        return delay(
            "its schedule runs one job at a time, and an earlier one has not ended".to_owned(),
            runs,
        );
    }
    let limit = limit.filter(|&limit| ahead >= limit)?;
    delay(
        format!("it waits its turn, since the namespace runs {} at once", text::count(limit as usize, "job")),
        ahead / limit,
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each word is a job, in order. A capital letter has its turn, and one with `@` is a serial run of one schedule.
    fn may_start(jobs: &str, limit: Option<u32>) -> String {
        let contender = |(word, second): (&str, i64)| Contender {
            name: word.to_owned(),
            created: Timestamp::from_second(second).ok(),
            schedule: word.contains('@').then(|| "nightly".to_owned()),
            is_serial: word.contains('@'),
            has_turn: word.starts_with(char::is_uppercase),
        };
        let all: Vec<_> = jobs.split(' ').zip(0..).map(contender).collect();
        let starting = all.iter().filter(|job| !job.has_turn && find_delay(job, &all, limit).is_none());
        starting.map(|job| job.name.as_str()).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn jobs_start_in_order_within_the_limit() {
        assert_eq!(may_start("z y x", Some(2)), "z y");
        assert_eq!(may_start("a b C", Some(2)), "a");
        assert_eq!(may_start("a B C", Some(2)), "");
    }

    #[test]
    fn serial_runs_wait_for_each_other_and_hold_up_no_other_job() {
        assert_eq!(may_start("a@ b@ c@ d e", Some(2)), "a@ d");
        assert_eq!(may_start("a@ B@ c", None), "c");
    }
}
