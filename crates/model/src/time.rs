//! Measures the time between two timestamps.

use std::time::Duration;

use jiff::Timestamp;

/// The times may come from different machines, so a negative difference counts as zero.
pub fn between(earlier: Timestamp, later: Timestamp) -> Duration {
    Duration::try_from(later.duration_since(earlier)).unwrap_or_default()
}
