//! What the launcher keeps and shows for an engine other than its own, without knowing that engine.

use indexmap::IndexMap;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Data that only one engine understands. It is stored as JSON under that engine's name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct EngineData(IndexMap<String, Value>);

impl EngineData {
    pub fn new(engine: &str, data: &impl Serialize) -> Self {
        Self(IndexMap::from([(engine.to_owned(), serde_json::json!(data))]))
    }

    /// Returns `None` if that engine has stored nothing here.
    pub fn get<T: DeserializeOwned>(&self, engine: &str) -> Option<T> {
        T::deserialize(self.0.get(engine)?).ok()
    }

    /// The name of the engine whose data this is.
    pub fn owner(&self) -> Option<&str> {
        self.0.keys().next().map(String::as_str)
    }
}

/// What an engine has to say about one of its jobs. Each text ends with a line end, if it is not empty.
#[derive(Clone, Debug)]
pub struct EngineReport {
    /// The engine's name, as people write it.
    pub engine: &'static str,
    /// The engine's own id for the job. It leads to the job as the launcher's id does.
    pub job_id: String,
    /// The names under which the job's lines are logged, in place of its stages' names.
    pub log_sources: Vec<&'static str>,
    /// What `status` adds.
    pub status: String,
    /// What the engine's own client prints at these three moments.
    pub submitted: String,
    pub finished: String,
    pub cancelled: String,
}
