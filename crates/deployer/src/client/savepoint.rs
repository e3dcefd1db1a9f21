//! Asking a Flink job for a savepoint, by way of its record.

use launcher_model::{Problem, Record, SavepointRequest};

use super::{JobClient, Update};
use crate::Error;

impl JobClient {
    /// Returns the savepoint's path. If the request stops the job, that has ended by then.
    pub async fn savepoint(&self, request: SavepointRequest) -> Result<String, Error> {
        let (id, is_ours) = (&self.id, |trigger: &String| *trigger == request.trigger);
        if self.status().await?.status.flink.is_none() {
            let problem = Problem::new(format!("job {id} is not a Flink job, so it has no savepoints"));
            return Err(Error::Usage(problem.hint("`launcher cancel` ends it")));
        }
        let ask = |record: &mut Record| {
            if !record.has_ended() && record.open_savepoint_request().is_none() {
                record.client.savepoint_request = Some(request.clone());
            }
        };
        let mut record = self.change(ask).await?;
        let mut follower = self.follow(record.clone());
        let answer = loop {
            let answer = record.status.flink.as_ref().and_then(|flink| flink.savepoint.clone());
            if let Some(answer) = answer.filter(|answer| is_ours(&answer.trigger)) {
                break answer;
            }
            if record.has_ended() {
                let problem =
                    Problem::new(format!("job {id} is {}, and took no savepoint", record.status.state));
                return Err(Error::Delivery(problem.hint(format!("see `launcher status {id}`"))));
            }
            if !record.client.savepoint_request.as_ref().is_some_and(|open| is_ours(&open.trigger)) {
                let problem = Problem::new(format!("another savepoint of job {id} is under way"));
                return Err(Error::Delivery(problem.hint("try again once `launcher status` shows it")));
            }
            if let Update::Changed(changed) = follower.next().await? {
                record = *changed;
            }
        };
        let path = answer.path.ok_or_else(|| {
            let problem = Problem::new(format!("the savepoint failed: {}", answer.error.unwrap_or_default()));
            Error::Delivery(
                problem.hint(
                    "it needs a streaming job whose tasks all run, and a folder that they all can write",
                ),
            )
        })?;
        if request.stop {
            // The savepoint stands, whatever becomes of the wait.
            _ = follower.into_end().await;
        }
        Ok(path)
    }
}
