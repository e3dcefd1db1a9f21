//! What the engine and the runner tell each other, within the launcher's own messages.

use serde::{Deserialize, Serialize};

/// This comes with the order to start one of Flink's processes.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct FlinkLaunch {
    pub job_id: String,
    /// The host and port of Flink's JobManager. It is empty until they are known.
    pub job_manager: String,
}

/// A REST call to Flink's JobManager, which the TaskManager that holds it passes on.
#[derive(Debug, Serialize, Deserialize)]
pub struct FlinkRequest {
    pub method: String,
    pub path: String,
    pub body: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct FlinkReply {
    /// This is the HTTP status, or 0 if Flink does not answer.
    pub status: u32,
    pub content_type: String,
    pub body: Vec<u8>,
    pub rpc_port: u32,
    pub rest_port: u32,
}
