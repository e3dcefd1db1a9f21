//! Asks a Flink job for a savepoint. The client writes the request into the record, and the JobManager answers there.

use launcher_deployer::Error;
use launcher_deployer::client::{JobClient, Update};
use launcher_model::{ClientFields, Problem, Record};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::job::{FlinkStatus, Savepoint, random_flink_id};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SavepointRequest {
    /// This id has 32 hex digits. Flink takes one savepoint for each id, however often it is asked.
    pub trigger: String,
    pub folder: Option<String>,
    pub format: Option<String>,
    pub stop: bool,
    pub drain: bool,
}

impl SavepointRequest {
    /// Takes the folder and the format as users write them. The job goes on after the savepoint.
    pub fn new(folder: Option<String>, format: Option<String>) -> Self {
        Self {
            trigger: random_flink_id(),
            folder: folder.map(absolute),
            format: format.map(|format| format.to_uppercase()),
            stop: false,
            drain: false,
        }
    }

    fn latest_in(record: &Record) -> Option<Self> {
        Self::deserialize(record.client.engine_request.as_ref()?).ok()
    }

    /// Returns the request that the JobManager has not answered yet, if there is one.
    pub(crate) fn open_in(record: &Record) -> Option<Self> {
        Self::latest_in(record).filter(|request| request.answer_in(record).is_none())
    }

    fn answer_in(&self, record: &Record) -> Option<Savepoint> {
        FlinkStatus::of(&record.status)?.savepoint.filter(|answer| answer.trigger == self.trigger)
    }
}

/// Turns a local path into a URL, because Flink accepts no relative path.
fn absolute(folder: String) -> String {
    match std::path::absolute(&folder) {
        Ok(path) if !folder.contains(":/") => format!("file://{}", path.display()),
        _ => folder,
    }
}

/// Returns the savepoint's path. If the request stops the job, this also waits for the job's end.
pub async fn take_savepoint(client: &JobClient, request: SavepointRequest) -> Result<String, Error> {
    let id = &client.id;
    if FlinkStatus::of(&client.status().await?.status).is_none() {
        let problem = Problem::new(format!("job {id} is not a Flink job, so it has no savepoints"));
        return Err(Error::Usage(problem.hint("`launcher cancel` ends it")));
    }
    let ask = |fields: &mut ClientFields, record: &Record| {
        if !record.has_ended() && SavepointRequest::open_in(record).is_none() {
            fields.engine_request = Some(json!(request));
        }
    };
    let mut record = client.update_client_fields(ask).await?;
    let mut follower = client.follow(record.clone());
    let answer = loop {
        if let Some(answer) = request.answer_in(&record) {
            break answer;
        }
        if record.has_ended() {
            let problem = Problem::new(format!("job {id} is {}, and took no savepoint", record.status.state));
            return Err(Error::Delivery(problem.hint(format!("see `launcher status {id}`"))));
        }
        if SavepointRequest::latest_in(&record).is_none_or(|latest| latest.trigger != request.trigger) {
            let problem = Problem::new(format!("another savepoint of job {id} is under way"));
            return Err(Error::Delivery(problem.hint("try again once `launcher status` shows it")));
        }
        if let Update::Changed(changed) = follower.next().await? {
            record = *changed;
        }
    };
    let Some(path) = answer.path else {
        let problem = Problem::new(format!("the savepoint failed: {}", answer.error.unwrap_or_default()));
        let hint = "it needs a streaming job whose tasks all run, and a folder that they all can write";
        return Err(Error::Delivery(problem.hint(hint)));
    };
    if request.stop {
        // The savepoint exists, so an error while waiting is no failure.
        _ = follower.into_end().await;
    }
    Ok(path)
}
