//! Partition, sort, spill, merge. A record is a line, and its key is what precedes the first tab.

mod layout;
mod records;
mod segments;
mod sorter;
mod writer;

pub use layout::Layout;
pub use records::RecordSplitter;
pub use segments::{Segment, SegmentReader};
pub use sorter::Sorter;
pub use writer::{Index, Writer, Written};
