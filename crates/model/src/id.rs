//! The ids of jobs, stages and attempts.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// A stage's position in the job file.
pub type StageId = usize;

/// Names one run of one task. The JobManager's epoch is part of it, so no successor reuses one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct AttemptId(pub u64);

impl AttemptId {
    pub fn new(epoch: u32, serial: u32) -> Self {
        Self(u64::from(epoch) << 32 | u64::from(serial))
    }
}

impl fmt::Display for AttemptId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.0 >> 32, self.0 & u64::from(u32::MAX))
    }
}

/// A job's id is valid as a file name, a Kubernetes label and the start of a pod's name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct JobId(String);

impl JobId {
    const MAX_CHARS: usize = 45;

    /// Joins as much of `name` as an id can hold to `suffix`, which is lower-case letters and digits.
    pub fn from_name(name: &str, suffix: &str) -> Self {
        let lower = name.to_ascii_lowercase();
        let words: Vec<_> =
            lower.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
        let mut stem = if words.is_empty() { "job".to_owned() } else { words.join("-") };
        stem.truncate(Self::MAX_CHARS - suffix.len() - 1);
        Self(format!("{}-{suffix}", stem.trim_end_matches('-')))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for JobId {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
        let fits = (1..=Self::MAX_CHARS).contains(&text.len());
        if fits && text.chars().all(allowed) && !text.starts_with('-') && !text.ends_with('-') {
            return Ok(Self(text.to_owned()));
        }
        Err(format!(
            "an id is up to {} lower-case letters, digits and inner dashes, such as `nightly-2026-01-31`",
            Self::MAX_CHARS
        ))
    }
}

impl TryFrom<String> for JobId {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl fmt::Display for JobId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_name_gives_a_valid_id() {
        assert_eq!(JobId::from_name("Word Count_v2", "x7k2p9").as_str(), "word-count-v2-x7k2p9");
        for name in ["", "日本語", "--", "../etc", &"ab-".repeat(40), &format!("{}-b", "a".repeat(37))] {
            let id = JobId::from_name(name, "x7k2p9");
            assert_eq!(id.as_str().parse(), Ok(id.clone()), "{name}");
        }
    }

    #[test]
    fn ids_that_could_escape_a_folder_or_a_selector_are_refused() {
        for text in ["", "..", "a/b", "A", "a,b=c", "-a", "a-", &"a".repeat(46)] {
            assert!(text.parse::<JobId>().is_err(), "{text}");
        }
    }
}
