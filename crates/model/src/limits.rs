//! Fixed limits. `docs/limits.md` states those that users meet.

const KIB: usize = 1024;
const MIB: usize = 1024 * KIB;

pub const YAML_FILE_BYTES: usize = 4 * MIB;
pub const STAGES: usize = 500;
pub const STAGE_LINKS: usize = 5_000;
pub const POOLS: usize = 16;
pub const COUNTERS: usize = 50;
pub const TASKS: usize = 1_000_000;
pub const INPUT_FILES: usize = 200_000;
pub const NAME_CHARS: usize = 63;
/// Linux refuses to start a process with a longer argument or variable.
pub const ARGUMENT_BYTES: usize = 127 * KIB;
pub const RECORD_BYTES: usize = 64 * MIB;
/// Each TaskManager holds a stage's list of items in memory.
pub const ITEM_LIST_BYTES: usize = 64 * MIB;
pub const SKIPPED_ITEMS: usize = 100_000;
pub const SKIPPED_NAME_BYTES: usize = KIB;
pub const SKIPPED_STDERR_BYTES: usize = 512;
/// A program's own description of one failure.
pub const DETAIL_BYTES: usize = 8 * KIB;
/// Those of all the items that a stage may skip.
pub const SKIPPED_DETAIL_BYTES: usize = 64 * MIB;

/// This many of a listing's newest files on HDFS may be appended to while a job reads them.
pub const GROWING_HDFS_FILES: usize = 256;
/// All the text that a job's parameters expand to.
pub const EXPANDED_BYTES: usize = 4 * YAML_FILE_BYTES;
/// The most that a job can print with no client to take it.
pub const PRINTED_BYTES: u64 = 1 << 30;
pub const LOG_BYTES_PER_ATTEMPT: usize = MIB;
pub const LOG_BYTES_PER_JOB: usize = 256 * MIB;
pub const TRACED_FAILURES: usize = 1_000;
pub const SHOWN_ATTEMPTS: usize = 200_000;
pub const SHOWN_SKIPPED_ITEMS: usize = 1_000;

/// What one Kubernetes object holds.
pub const STORED_RECORD_BYTES: usize = MIB;
// Together, the limits below keep a job's record within that.
pub const KEPT_STAGE_EVENTS: usize = 1_100;
pub const KEPT_OTHER_EVENTS: usize = 150;
pub const KEPT_FAILURES: usize = 10;
/// Only the latest of them keep the names of all their inputs.
pub const KEPT_FAILURES_WITH_INPUTS: usize = 3;
pub const KEPT_SKIPPED_ITEMS: usize = 5;
pub const KEPT_STDERR_BYTES: usize = 4 * KIB;
pub const KEPT_STDOUT_BYTES: usize = KIB;
pub const KEPT_PRINTED_BYTES: usize = 128 * KIB;
pub const KEPT_LOG_BYTES: usize = 32 * KIB;
pub const KEPT_CONFIG_BYTES: usize = 16 * KIB;
/// This holds for a job's parameters, for the names of its outputs, and for the inputs of each failure.
pub const KEPT_LIST_BYTES: usize = 4 * KIB;
/// Fewer are kept if the record has no room for this many.
pub const KEPT_ATTEMPTS: usize = 2_000;
pub const REASON_BYTES: usize = 2 * KIB;
pub const EVENT_TEXT_BYTES: usize = 300;
