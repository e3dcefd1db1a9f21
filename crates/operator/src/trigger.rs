//! Creates a schedule's jobs by hand. The schedule does not own them, so its limits on history remove none.

use jiff::Timestamp;
use kube::ResourceExt;
use launcher_config::Config;
use launcher_deployer::Error;
use launcher_model::Problem;
use launcher_target_kubernetes::Cluster;

use crate::conditions::whole_seconds;
use crate::resources::{LauncherJob, ScheduledLauncherJob};
use crate::schedule::job_at;
use crate::timetable::Timetable;

/// Without `from`, it stands for one run, now.
pub struct Trigger<'a> {
    pub schedule: &'a str,
    pub from: Option<&'a str>,
    pub to: Option<&'a str>,
}

/// Each has a job's name.
pub enum Triggered {
    Created(String),
    Exists(String),
}

impl Trigger<'_> {
    pub async fn run(
        &self,
        config: &Config,
        report: impl Fn(Triggered) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let (cluster, _) = Cluster::from_config(config).await.map_err(Error::Usage)?;
        let found = cluster.retry(|| cluster.get::<ScheduledLauncherJob>(self.schedule)).await;
        let schedule = found.map_err(|error| Error::Cluster(error.problem))?.ok_or_else(|| {
            let message = format!(
                "there is no schedule `{}` in the namespace `{}`",
                self.schedule,
                cluster.namespace()
            );
            Error::Cluster(Problem::new(message).hint("`kubectl get scheduledlauncherjobs` lists them"))
        })?;
        for job in self.jobs(&schedule, whole_seconds(Timestamp::now())).map_err(Error::Usage)? {
            let created = cluster.create(&job).await.map_err(|error| Error::Cluster(error.problem))?;
            report(if created.is_some() {
                Triggered::Created(job.name_any())
            } else {
                Triggered::Exists(job.name_any())
            })?;
        }
        Ok(())
    }

    fn jobs(&self, schedule: &ScheduledLauncherJob, now: Timestamp) -> Result<Vec<LauncherJob>, Problem> {
        let timetable = Timetable::new(&schedule.spec)?;
        let Some(from) = self.from else {
            let mut job = job_at(schedule, now, &timetable)?;
            // The schedule's own run of this minute has the usual name.
            job.metadata.name = Some(format!("{}-{:08x}", self.schedule, now.as_second()));
            return Ok(vec![job]);
        };
        let mut times = timetable.past_times(from, self.to, now)?;
        // The operator is about to create these itself.
        let awaited = schedule.status.as_ref().and_then(|status| status.next_schedule_time);
        times.retain(|&time| awaited.is_none_or(|awaited| time < awaited));
        if times.is_empty() {
            return Err(
                Problem::new("the schedule has no past time in that range").hint("check `--from` and `--to`")
            );
        }
        times.into_iter().map(|time| job_at(schedule, time, &timetable)).collect()
    }
}
