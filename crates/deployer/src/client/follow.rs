use std::time::Duration;

use futures::stream::{self, BoxStream, StreamExt};
use launcher_model::{Problem, Record};
use tokio::time::Instant;

use super::{JobClient, with_obstacle};
use crate::Error;

const POLL_INTERVAL: Duration = Duration::from_secs(1);

pub enum Update {
    Changed(Box<Record>),
    /// The cluster cannot be reached just now.
    Trouble(Problem),
}

enum News {
    Watched(Record),
    Polled(Result<Option<(Record, Option<String>)>, Problem>),
}

/// Follows a job through broken connections. A watch makes it quick; polls make it certain.
pub struct Follower {
    client: JobClient,
    record: Record,
    obstacle: Option<String>,
    heard: Instant,
    news: BoxStream<'static, News>,
}

impl Follower {
    pub(super) fn new(client: JobClient, record: Record) -> Self {
        let polls = stream::unfold(client.clone(), async |client| {
            tokio::time::sleep(POLL_INTERVAL).await;
            Some((News::Polled(client.observe().await), client))
        });
        let news = stream::select(client.records.watch().map(News::Watched), polls).boxed();
        Self { client, record, obstacle: None, heard: Instant::now(), news }
    }

    /// Nothing is lost if the future is dropped.
    pub async fn next(&mut self) -> Result<Update, Error> {
        loop {
            let (record, obstacle) = match self.news.next().await {
                // A watch may replay an earlier run under this id; only a poll can say that the run has changed.
                Some(News::Watched(record)) if record.run != self.record.run => continue,
                Some(News::Watched(record)) => (record, None),
                // A rerun of the same job serves as well as the run that was followed, but another job does not.
                Some(News::Polled(Ok(Some((record, _))))) if record.digest != self.record.digest => {
                    return Err(self.unknown_outcome("a different job has taken its id"));
                }
                Some(News::Polled(Ok(Some(observed)))) => observed,
                Some(News::Polled(Err(problem))) if self.heard.elapsed() < self.client.timeout => {
                    return Ok(Update::Trouble(problem));
                }
                Some(News::Polled(Err(problem))) => return Err(self.unknown_outcome(&problem.message)),
                Some(News::Polled(Ok(None))) | None => {
                    return Err(self.unknown_outcome("its record was deleted"));
                }
            };
            self.heard = Instant::now();
            let is_stale = record.run == self.record.run && record.revision < self.record.revision;
            if !is_stale && (record != self.record || obstacle != self.obstacle) {
                (self.record, self.obstacle) = (record, obstacle);
                return Ok(Update::Changed(Box::new(with_obstacle(
                    self.record.clone(),
                    self.obstacle.clone(),
                ))));
            }
        }
    }

    pub async fn into_end(mut self) -> Result<Record, Error> {
        while !self.record.has_ended() {
            self.next().await?;
        }
        Ok(self.record)
    }

    fn unknown_outcome(&self, cause: &str) -> Error {
        let id = &self.client.id;
        let problem = Problem::new(format!("the outcome of job {id} is unknown: {cause}"));
        Error::UnknownOutcome(problem.hint(format!("look again with `launcher status {id} --follow`")))
    }
}
