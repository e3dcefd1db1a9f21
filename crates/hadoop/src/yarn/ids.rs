//! Ids as YARN prints them.

use std::fmt;
use std::str::FromStr;

use crate::proto::{ApplicationId, AttemptId, ContainerId, NodeId};

const EPOCH_SHIFT: u32 = 40;

impl fmt::Display for ApplicationId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "application_{}_{:04}", self.cluster_timestamp, self.number)
    }
}

impl FromStr for ApplicationId {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parse = || {
            let (timestamp, number) = text.strip_prefix("application_")?.split_once('_')?;
            Some(Self { number: number.parse().ok()?, cluster_timestamp: timestamp.parse().ok()? })
        };
        parse().ok_or_else(|| {
            format!("`{text}` is not an application id such as `application_1767225600000_0042`")
        })
    }
}

impl fmt::Display for ContainerId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (epoch, serial) = (self.number >> EPOCH_SHIFT, self.number & ((1 << EPOCH_SHIFT) - 1));
        let epoch = if epoch == 0 { String::new() } else { format!("e{epoch:02}_") };
        let AttemptId { application: ApplicationId { number, cluster_timestamp }, number: attempt } =
            self.attempt;
        write!(f, "container_{epoch}{cluster_timestamp}_{number:04}_{attempt:02}_{serial:06}")
    }
}

impl fmt::Display for NodeId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}
