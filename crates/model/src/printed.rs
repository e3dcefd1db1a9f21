//! What a job's record says of the result that the job printed.

use serde::{Deserialize, Serialize};

use crate::serde_helpers::{as_base64, is_default};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Printed {
    /// The start of the result, unchanged.
    #[serde(with = "as_base64")]
    pub bytes: Vec<u8>,
    /// Whether there is more than `bytes`.
    pub truncated: bool,
    /// Whether it is a program's result, in that program's own encoding.
    #[serde(default, skip_serializing_if = "is_default")]
    pub encoded: bool,
    /// If the result holds a secret, `bytes` is empty, since more people can read a record than the job's secrets.
    #[serde(default, skip_serializing_if = "is_default")]
    pub holds_secret: bool,
    /// The whole of a truncated result. Without one, only an attached client got it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub copy: Option<PrintedCopy>,
}

/// Describes the zstd file that holds a whole printed result.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PrintedCopy {
    pub len: u64,
    /// The file's digest is part of its name, so a JobManager that was replaced cannot overwrite the file.
    pub digest: String,
    /// Whether the target keeps it with the record.
    pub on_target: bool,
    pub in_history: bool,
}

impl Printed {
    /// Whether whoever can read the record can get all of it from the target.
    pub fn is_on_target(&self) -> bool {
        !self.truncated || self.copy.as_ref().is_some_and(|copy| copy.on_target)
    }
}

impl PrintedCopy {
    pub fn file_name(&self) -> String {
        format!("printed-{}.zst", self.digest)
    }
}
