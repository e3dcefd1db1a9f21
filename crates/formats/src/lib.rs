//! The rules of users' files: globs, compression, text, CSV and partitions.
//!
//! This crate opens no file. The stores and the SDK's own engine both use it, so a program reads alike in either.

mod content;
pub mod glob;
pub mod mounts;
mod names;
mod records;

pub use crate::content::Codec;
pub use crate::names::{is_hidden_input, is_partition_folder, outer_folders, partition_of, partitions_of};
pub use crate::records::{ESCAPED_LINE_BREAK, LineBreaks, Records, Rules, StoredFile, Syntax};
