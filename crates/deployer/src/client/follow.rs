//! Following a job's record until the job ends.

use std::time::Duration;

use futures::stream::{self, BoxStream, StreamExt};
use launcher_model::{Problem, Record};
use tokio::time::Instant;

use super::{JobClient, Observation};
use crate::Error;

const POLL_INTERVAL: Duration = Duration::from_secs(1);

pub enum Update {
    Changed(Box<Record>),
    /// The cluster cannot be reached just now.
    Unreachable(Problem),
}

enum Reading {
    Watched(Record),
    Polled(Result<Option<Observation>, Problem>),
}

/// Follows a job through broken connections. A watch shows changes at once, and polls find whatever it misses.
pub struct Follower {
    client: JobClient,
    latest: Observation,
    heard_at: Instant,
    readings: BoxStream<'static, Reading>,
}

impl Follower {
    pub(super) fn new(client: JobClient, record: Record) -> Self {
        let polls = stream::unfold(client.clone(), async |client| {
            tokio::time::sleep(POLL_INTERVAL).await;
            Some((Reading::Polled(client.observe().await), client))
        });
        let readings = stream::select(client.records.watch().map(Reading::Watched), polls).boxed();
        Self { client, latest: Observation::of(record), heard_at: Instant::now(), readings }
    }

    /// Nothing is lost if the future is dropped.
    pub async fn next(&mut self) -> Result<Update, Error> {
        loop {
            let known = &self.latest.record;
            let observed = match self.readings.next().await {
                // A watch may replay an earlier run under this id; only a poll can say that the run has changed.
                Some(Reading::Watched(record)) if record.run != known.run => continue,
                Some(Reading::Watched(record)) => Observation::of(record),
                // A rerun of the same job serves as well as the run that was followed, but another job does not.
                Some(Reading::Polled(Ok(Some(observed)))) if is_another_job(&observed.record, known) => {
                    return Err(self.unknown_outcome("a different job has taken its id"));
                }
                Some(Reading::Polled(Ok(Some(observed)))) => observed,
                Some(Reading::Polled(Err(problem))) if self.heard_at.elapsed() < self.client.timeout => {
                    return Ok(Update::Unreachable(problem));
                }
                Some(Reading::Polled(Err(problem))) => return Err(self.unknown_outcome(&problem.message)),
                Some(Reading::Polled(Ok(None))) | None => {
                    return Err(self.unknown_outcome("its record was deleted"));
                }
            };
            self.heard_at = Instant::now();
            let is_stale = observed.record.run == known.run && observed.record.revision < known.revision;
            if !is_stale && observed != self.latest {
                self.latest = observed;
                return Ok(Update::Changed(Box::new(self.latest.to_shown())));
            }
        }
    }

    pub async fn into_end(mut self) -> Result<Record, Error> {
        while !self.latest.record.has_ended() {
            self.next().await?;
        }
        Ok(self.latest.record)
    }

    fn unknown_outcome(&self, cause: &str) -> Error {
        let id = &self.client.id;
        let problem = Problem::new(format!("the outcome of job {id} is unknown: {cause}"));
        Error::UnknownOutcome(problem.hint(format!("look again with `launcher status {id} --follow`")))
    }
}

fn is_another_job(one: &Record, other: &Record) -> bool {
    one.digest != other.digest && !one.is_placeholder() && !other.is_placeholder()
}
