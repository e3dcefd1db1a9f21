//! Counts of the records and bytes that tasks read and write, and of the memory and processor time that they take.

use std::ops::Add;

use serde::{Deserialize, Serialize};

use crate::serde_helpers::is_default;
use crate::text;

/// What went through a task or a stage. Bytes are counted before compression, and files count as bytes alone.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Usage {
    pub records_in: u64,
    pub bytes_in: u64,
    pub records_out: u64,
    /// This is counted before any `combine`.
    pub bytes_out: u64,
    /// What sorts put on disk for want of memory.
    pub bytes_spilled: u64,
    /// The most bytes that a task's processes had resident together. For a stage, it is that of its largest task.
    #[serde(skip_serializing_if = "is_default")]
    pub peak_memory: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub cpu_micros: u64,
}

impl Usage {
    pub fn input(&self) -> String {
        amount(self.records_in, self.bytes_in)
    }

    pub fn output(&self) -> String {
        amount(self.records_out, self.bytes_out)
    }
}

fn amount(records: u64, bytes: u64) -> String {
    match (records, bytes) {
        (_, 0) => "-".to_owned(),
        (0, _) => text::size(bytes),
        (1, _) => format!("1 record, {}", text::size(bytes)),
        _ => format!("{} records, {}", text::number(records), text::size(bytes)),
    }
}

impl Add for Usage {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            records_in: self.records_in + other.records_in,
            bytes_in: self.bytes_in + other.bytes_in,
            records_out: self.records_out + other.records_out,
            bytes_out: self.bytes_out + other.bytes_out,
            bytes_spilled: self.bytes_spilled + other.bytes_spilled,
            peak_memory: self.peak_memory.max(other.peak_memory),
            cpu_micros: self.cpu_micros + other.cpu_micros,
        }
    }
}
