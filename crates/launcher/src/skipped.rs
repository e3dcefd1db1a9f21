//! Finds the whole list of the items that a finished job has skipped.

use std::io::BufReader;

use launcher_deployer::Error;
use launcher_deployer::client::JobClient;
use launcher_history::Archive;
use launcher_model::{JobState, Problem, Record, SkippedItem};

use crate::printed;

pub async fn fetch(
    record: &Record,
    client: Option<&JobClient>,
    history: Option<&Archive>,
) -> Result<Vec<SkippedItem>, Error> {
    let id = &record.status.id;
    if record.status.state != JobState::Finished {
        let state = record.status.state;
        let problem = Problem::new(format!(
            "job {id} is {state}, and only one that is FINISHED has a list of skipped items"
        ));
        return Err(Error::Delivery(
            problem.hint("`status` shows its latest failure, and `logs` what each failed item wrote"),
        ));
    }
    if record.skipped.first.len() == record.status.skipped_items() {
        return Ok(record.skipped.first.clone());
    }
    let not_kept = Problem::new(format!("the items that job {id} skipped are not listed here"))
        .hint("see `_SKIPPED.jsonl` in its output");
    let file = printed::fetch_copy(record, record.skipped.copy.as_ref(), client, history, not_kept)
        .await
        .map_err(Error::Delivery)?;
    let damaged = |error: &dyn ToString| {
        Error::Delivery(Problem::new(format!("the list of skipped items is damaged: {}", error.to_string())))
    };
    let lines = BufReader::new(zstd::Decoder::new(file).map_err(|error| damaged(&error))?);
    serde_json::Deserializer::from_reader(lines)
        .into_iter()
        .collect::<Result<_, _>>()
        .map_err(|error| damaged(&error))
}
