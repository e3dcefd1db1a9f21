//! Where a file or a folder is: on a disk, on HDFS or in a bucket.

mod hdfs;
mod object;

use std::fmt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

pub use self::hdfs::HdfsUrl;
pub use self::object::{Cloud, ObjectUrl};

/// A location is stored and shown as a path or a URL. Text is parsed once, where it enters the launcher.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Location {
    /// The path is on a disk or a mounted volume of whichever machine uses it.
    Disk(PathBuf),
    Hdfs(HdfsUrl),
    Object(ObjectUrl),
}

impl Location {
    /// Anything but a URL of a known store is a path on a disk.
    pub fn parse(text: impl AsRef<Path>) -> Self {
        let path = text.as_ref();
        if let Some(url) = path.to_str().and_then(HdfsUrl::parse) {
            Self::Hdfs(url)
        } else if let Some(url) = path.to_str().and_then(ObjectUrl::parse) {
            Self::Object(url)
        } else {
            Self::Disk(path.to_owned())
        }
    }

    pub fn is_url(&self) -> bool {
        self.on_disk().is_none()
    }

    pub fn on_disk(&self) -> Option<&Path> {
        match self {
            Self::Disk(path) => Some(path),
            Self::Hdfs(_) | Self::Object(_) => None,
        }
    }

    pub fn on_hdfs(&self) -> Option<&HdfsUrl> {
        match self {
            Self::Hdfs(url) => Some(url),
            Self::Disk(_) | Self::Object(_) => None,
        }
    }

    /// The path within its disk, file system or bucket.
    pub fn path(&self) -> &Path {
        match self {
            Self::Disk(path) => path,
            Self::Hdfs(url) => Path::new(&url.path),
            Self::Object(url) => Path::new(&url.key),
        }
    }

    pub fn join(&self, relative: &str) -> Self {
        match self {
            Self::Disk(path) => Self::Disk(path.join(relative)),
            Self::Hdfs(url) => Self::Hdfs(url.join(relative)),
            Self::Object(url) => Self::Object(url.join(relative)),
        }
    }

    /// The folder that holds it. The top of a store is its own parent.
    pub fn parent(&self) -> Self {
        let parent = self.path().parent().unwrap_or(self.path());
        match self {
            Self::Disk(_) => Self::Disk(parent.to_owned()),
            Self::Hdfs(url) => Self::Hdfs(url.join("..")),
            Self::Object(url) => Self::Object(url.with_key(&parent.to_string_lossy())),
        }
    }

    /// The last part of the path. It is empty at the top of a store, and for a name that is not UTF-8.
    pub fn name(&self) -> &str {
        self.path().file_name().and_then(|name| name.to_str()).unwrap_or_default()
    }

    /// Whether this is `folder` itself, or lies in it. Links are not followed.
    pub fn is_within(&self, folder: &Self) -> bool {
        let is_same_store = match (self, folder) {
            (Self::Disk(_), Self::Disk(_)) => true,
            (Self::Hdfs(own), Self::Hdfs(other)) => {
                own.authority == other.authority && own.is_view == other.is_view
            }
            (Self::Object(own), Self::Object(other)) => {
                own.cloud == other.cloud && own.bucket == other.bucket
            }
            _ => false,
        };
        is_same_store && self.path().starts_with(folder.path())
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        self.is_within(other) || other.is_within(self)
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Disk(path) => path.display().fmt(f),
            Self::Hdfs(url) => url.fmt(f),
            Self::Object(url) => url.fmt(f),
        }
    }
}

impl Serialize for Location {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            // This fails for a path that is not UTF-8, which `Display` would turn into another path.
            Self::Disk(path) => path.serialize(serializer),
            Self::Hdfs(_) | Self::Object(_) => serializer.collect_str(self),
        }
    }
}

impl<'de> Deserialize<'de> for Location {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer).map(Self::parse)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_store_has_the_same_rules_for_names_and_parents() {
        for top in ["/", "hdfs://nn:8020/", "s3://bucket/"] {
            let file = Location::parse(top).join("a b").join("c/d.gz");
            assert_eq!(file.to_string(), format!("{top}a b/c/d.gz"));
            assert_eq!(file.name(), "d.gz");
            assert_eq!(file.parent().parent().parent().parent().to_string(), top);
            assert_eq!(serde_json::from_value::<Location>(serde_json::json!(file)).unwrap(), file);
        }
    }

    #[test]
    fn a_location_is_within_a_folder_only_by_whole_names_in_one_store() {
        let is_within = |file, folder| Location::parse(file).is_within(&Location::parse(folder));
        assert!(is_within("s3a://b/out/x", "s3://b/out") && is_within("/out", "/out"));
        assert!(!is_within("s3://b/out2", "s3://b/out"));
        assert!(!is_within("s3://c/out", "s3://b/out") && !is_within("gs://b/out", "s3://b/out"));
        assert!(!is_within("hdfs:///out", "/out") && !is_within("hdfs://a/out", "hdfs://b/out"));
    }
}
