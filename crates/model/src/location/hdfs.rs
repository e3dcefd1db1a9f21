//! Parses and prints `hdfs://` and `viewfs://` URLs.

use std::fmt;

use serde::{Deserialize, Serialize};

/// As in Hadoop, the path is literal: nothing in it is percent-encoded.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct HdfsUrl {
    /// The NameNode or name service. It is empty for the default file system.
    pub authority: String,
    /// The path is absolute, and has no empty, `.` or `..` part.
    pub path: String,
    /// Whether the authority names a mount table, which says where on HDFS the path is.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_view: bool,
}

impl HdfsUrl {
    pub fn parse(text: &str) -> Option<Self> {
        let (scheme, rest) = text.split_once(':')?;
        let is_view = scheme.eq_ignore_ascii_case("viewfs");
        if !(is_view || scheme.eq_ignore_ascii_case("hdfs")) || !rest.starts_with('/') {
            return None;
        }
        let (authority, path) = match rest.strip_prefix("//") {
            Some(rest) => rest.split_once('/').unwrap_or((rest, "")),
            None => ("", rest),
        };
        Some(Self { authority: authority.to_owned(), path: "/".to_owned(), is_view }.join(path))
    }

    pub fn on_default(path: &str) -> Self {
        Self { authority: String::new(), path: String::new(), is_view: false }.join(path)
    }

    pub fn join(&self, relative: &str) -> Self {
        let mut parts = Vec::new();
        for part in self.path.split('/').chain(relative.split('/')) {
            match part {
                "" | "." => {}
                ".." => _ = parts.pop(),
                name => parts.push(name),
            }
        }
        Self {
            authority: self.authority.clone(),
            path: format!("/{}", parts.join("/")),
            is_view: self.is_view,
        }
    }
}

impl fmt::Display for HdfsUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scheme = if self.is_view { "viewfs" } else { "hdfs" };
        write!(f, "{scheme}://{}{}", self.authority, self.path)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn urls_are_read_as_hadoop_reads_them() {
        let read = |text| HdfsUrl::parse(text).map(|url| url.to_string());
        assert_eq!(read("HDFS://nn:1//a/./b/../c d%20/").unwrap(), "hdfs://nn:1/a/c d%20");
        assert_eq!(
            [read("hdfs:/a"), read("hdfs:///a"), read("hdfs://nn")].map(Option::unwrap),
            ["hdfs:///a", "hdfs:///a", "hdfs://nn/"]
        );
        assert_eq!(read("ViewFS://c/a/").unwrap(), "viewfs://c/a");
        assert_eq!([read("hdfs:a"), read("/hdfs://a"), read("s3://a")], [None, None, None]);
    }
}
