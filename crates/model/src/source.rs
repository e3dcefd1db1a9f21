//! What a stage's tasks share among them: files, or a list of items.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::serde_helpers::is_default;
use crate::{Location, text};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Source {
    #[default]
    None,
    Items(Vec<String>),
    Files(FileSource),
    /// The items are the lines of the stage's [`item_parent`](crate::Stage::item_parent), and each task gets so many.
    ParentLines {
        batch: u32,
    },
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FileSource {
    pub files: Vec<InputFile>,
    /// URLs and patterns on the cluster's volumes, which the JobManager lists.
    pub unlisted: Vec<Location>,
    /// Each task's share of `files`, once all are listed.
    pub splits: Vec<Vec<Split>>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub reading: Reading,
    /// Whether a pattern may match nothing.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_optional: bool,
    /// Copies of the files keep their paths below this folder. Without one, they keep their whole URLs.
    #[serde(default, skip_serializing_if = "is_default")]
    pub root: Option<PathBuf>,
}

impl FileSource {
    /// Names the file for people, and the split's bytes if it is only a part.
    pub fn describe(&self, split: &Split) -> String {
        let file = &self.files[split.file];
        if split.end - split.start < file.len {
            format!("{} (bytes {} to {})", file.path, split.start, split.end)
        } else {
            file.path.to_string()
        }
    }
}

/// How files reach a task.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Reading {
    /// The files' records come on stdin.
    Lines {
        header: Option<Header>,
        split: bool,
        /// Without one, the header or each file's name decides.
        #[serde(default, skip_serializing_if = "is_default")]
        format: Option<Format>,
        /// Whether a line break within a record is escaped, as a program can ask.
        #[serde(default, skip_serializing_if = "is_default")]
        escape: bool,
    },
    /// The files come on stdin byte for byte, and are neither split nor decompressed.
    Raw,
    /// The one file holds the records that a program made in memory. Its splits are cut at their ends.
    ProgramRecords,
    /// The files are copied unchanged into `$LAUNCHER_INPUTS`.
    Whole { batch: u32 },
    /// A program is told its splits, and fetches the bytes that it needs, as of a Parquet file.
    Ranges,
}

impl Default for Reading {
    fn default() -> Self {
        Self::Lines { header: None, split: true, format: None, escape: false }
    }
}

/// What a file's records are.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Format {
    Lines,
    Csv,
    /// Lines that keep their CRs, their byte order mark and their encoding.
    Bytes,
}

/// What becomes of each file's first record.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Header {
    Skip,
    /// Each task gets it once, before all other lines.
    Repeat,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct InputFile {
    pub path: Location,
    pub len: u64,
    /// Its number in the job's bundle, if it travels there.
    pub shipped: Option<u32>,
    /// A text that changes with the content: an object's ETag, a time or a digest.
    #[serde(default, skip_serializing_if = "is_default")]
    pub version: Option<String>,
    /// How the file looked when it was listed, if tasks read it in place on a file system.
    #[serde(default, skip_serializing_if = "is_default")]
    pub stamp: Option<Stamp>,
}

impl InputFile {
    pub fn new(path: Location, len: u64) -> Self {
        Self { path, len, shipped: None, version: None, stamp: None }
    }
}

/// What a file system says of a file. No write or replacement leaves all of it as it was.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp {
    pub inode: u64,
    pub modified_ns: i64,
    /// The time of the inode's last change, which no program can set back. HDFS has none.
    pub changed_ns: i64,
    /// A digest of bytes at the file's ends, which appending leaves in place. Without one, any change is refused.
    pub edges: Option<u64>,
}

/// The records of a file that begin in `start..end`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Split {
    pub file: usize,
    pub start: u64,
    pub end: u64,
}

/// How the launcher compresses what it writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Compression {
    Gzip,
    Zstd,
}

impl Compression {
    pub const ALL: [Self; 2] = [Self::Gzip, Self::Zstd];

    pub fn name(self) -> &'static str {
        match self {
            Self::Gzip => "gzip",
            Self::Zstd => "zstd",
        }
    }

    pub fn suffix(self) -> &'static str {
        match self {
            Self::Gzip => ".gz",
            Self::Zstd => ".zst",
        }
    }
}

impl Source {
    pub fn files(&self) -> Option<&FileSource> {
        if let Self::Files(source) = self { Some(source) } else { None }
    }

    /// How many items or splits the tasks share, if the plan has them.
    pub fn item_count(&self) -> Option<usize> {
        match self {
            Self::None | Self::ParentLines { .. } => None,
            Self::Items(items) => Some(items.len()),
            Self::Files(source) => Some(source.splits.iter().map(Vec::len).sum()),
        }
    }

    /// Describes to people the item or the files that a task reads, if the plan has them.
    pub fn describe(&self, task: u32) -> Option<String> {
        match self {
            Self::None | Self::ParentLines { .. } => None,
            // An item is taken as one URL, even if it has blanks or quotes.
            Self::Items(items) => items.get(task as usize).map(|item| text::url_without_credentials(item)),
            Self::Files(source) => {
                let (first, others) = source.splits.get(task as usize)?.split_first()?;
                Some(text::and_more(source.describe(first), others.len()))
            }
        }
    }

    /// Names the files of a task that reads several.
    pub fn inputs(&self, task: u32) -> Option<crate::Inputs> {
        let source = self.files()?;
        let splits = source.splits.get(task as usize)?;
        crate::Inputs::of(splits.len(), splits.iter().map(|split| source.describe(split)))
    }
}
