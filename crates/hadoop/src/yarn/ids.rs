//! Prints and parses ids in YARN's own formats.

use std::fmt;
use std::str::FromStr;

use crate::proto::{ApplicationId, ContainerId, NodeId};

const EPOCH_SHIFT: u32 = 40;

impl fmt::Display for ApplicationId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "application_{}_{:04}", self.cluster_timestamp, self.number)
    }
}

impl FromStr for ApplicationId {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        parse_application_id(text).ok_or_else(|| {
            format!("`{text}` is not an application id such as `application_1767225600000_0042`")
        })
    }
}

fn parse_application_id(text: &str) -> Option<ApplicationId> {
    let (timestamp, number) = text.strip_prefix("application_")?.split_once('_')?;
    Some(ApplicationId { number: number.parse().ok()?, cluster_timestamp: timestamp.parse().ok()? })
}

impl fmt::Display for ContainerId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let serial = self.number & ((1 << EPOCH_SHIFT) - 1);
        let epoch = self.number >> EPOCH_SHIFT;
        let epoch = if epoch == 0 { String::new() } else { format!("e{epoch:02}_") };
        let ApplicationId { number, cluster_timestamp } = self.attempt.application;
        let attempt = self.attempt.number;
        write!(f, "container_{epoch}{cluster_timestamp}_{number:04}_{attempt:02}_{serial:06}")
    }
}

impl fmt::Display for NodeId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}
