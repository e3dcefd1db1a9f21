//! What clients and the JobManager ask of each other through the record.

use serde::{Deserialize, Serialize};

use crate::serde_helpers::is_default;

/// The part of the record that only clients write. A JobManager's write carries it over unchanged.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ClientFields {
    /// Whether a client waits for the job's end.
    pub attached: bool,
    /// Whether the attached clients all leave the printed result alone, as with `-o json`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ignores_printed: bool,
    pub cancel_requested: bool,
    /// The last request to the job's engine, in that engine's own terms. Record format 1 has it under this key.
    #[serde(rename = "savepointRequest", default, skip_serializing_if = "is_default")]
    pub engine_request: Option<serde_json::Value>,
    /// Whether a client has put the folders that it collected in place.
    pub delivered: bool,
}

impl ClientFields {
    /// Whether a client waits to hand the printed result to its user.
    pub fn has_reader(&self) -> bool {
        self.attached && !self.ignores_printed
    }
}

/// What the JobManager needs from an attached client.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "camelCase")]
pub enum ClientRequest {
    SendFiles { epoch: u32 },
    CollectResults { ticket: String },
}
