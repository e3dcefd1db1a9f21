//! Parses and prints the URLs of S3, Google Cloud Storage and Azure Blob Storage.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Cloud {
    Aws,
    Google,
    Azure,
}

/// The first of a cloud's schemes is ours; the others are Hadoop's.
const SCHEMES: [(&str, Cloud); 6] = [
    ("s3", Cloud::Aws),
    ("s3a", Cloud::Aws),
    ("gs", Cloud::Google),
    ("az", Cloud::Azure),
    ("abfs", Cloud::Azure),
    ("abfss", Cloud::Azure),
];

/// As for the stores' own tools, the key is literal: nothing in it is percent-encoded.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ObjectUrl {
    pub cloud: Cloud,
    pub bucket: String,
    /// The key has no empty or `.` part.
    pub key: String,
}

impl ObjectUrl {
    pub fn parse(text: &str) -> Option<Self> {
        let (scheme, rest) = text.split_once("://")?;
        let (_, cloud) = SCHEMES.into_iter().find(|(known, _)| known.eq_ignore_ascii_case(scheme))?;
        let (bucket, key) = rest.split_once('/').unwrap_or((rest, ""));
        Some(Self { cloud, bucket: bucket.to_owned(), key: String::new() }.join(key))
    }

    pub fn join(&self, relative: &str) -> Self {
        let parts: Vec<_> =
            self.key.split('/').chain(relative.split('/')).filter(|part| !["", "."].contains(part)).collect();
        self.with_key(&parts.join("/"))
    }

    pub fn with_key(&self, key: &str) -> Self {
        Self { key: key.to_owned(), ..self.clone() }
    }
}

impl fmt::Display for ObjectUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (scheme, _) = SCHEMES.into_iter().find(|&(_, cloud)| cloud == self.cloud).ok_or(fmt::Error)?;
        write!(f, "{scheme}://{}/{}", self.bucket, self.key)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_has_one_spelling() {
        let read = |text| ObjectUrl::parse(text).map(|url| url.to_string());
        assert_eq!(read("S3A://b//x/./a b%20?/").unwrap(), "s3://b/x/a b%20?");
        assert_eq!(read("abfss://c@a.dfs.core.windows.net").unwrap(), "az://c@a.dfs.core.windows.net/");
        assert_eq!([read("s3:/b"), read("/s3://b"), read("ftp://b")], [None, None, None]);
    }
}
