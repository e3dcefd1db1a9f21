use std::fmt;
use std::path::Path;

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
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ObjectUrl {
    pub(super) cloud: Cloud,
    pub bucket: String,
    /// With no empty or `.` part.
    pub key: String,
}

impl ObjectUrl {
    pub fn of(path: &Path) -> Option<Self> {
        let (scheme, rest) = path.to_str()?.split_once("://")?;
        let (_, cloud) = SCHEMES.into_iter().find(|(known, _)| known.eq_ignore_ascii_case(scheme))?;
        let (bucket, key) = rest.split_once('/').unwrap_or((rest, ""));
        let parts: Vec<_> = key.split('/').filter(|part| !["", "."].contains(part)).collect();
        Some(Self { cloud, bucket: bucket.to_owned(), key: parts.join("/") })
    }

    pub(super) fn with_key(&self, key: &str) -> Self {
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
        let read = |text| ObjectUrl::of(Path::new(text)).map(|url| url.to_string());
        assert_eq!(read("S3A://b//x/./a b%20?/").unwrap(), "s3://b/x/a b%20?");
        assert_eq!(read("abfss://c@a.dfs.core.windows.net").unwrap(), "az://c@a.dfs.core.windows.net/");
        assert_eq!([read("s3:/b"), read("/s3://b"), read("ftp://b")], [None, None, None]);
    }
}
