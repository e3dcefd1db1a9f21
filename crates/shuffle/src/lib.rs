//! Partition, sort, spill, merge. A record is a line, and its key is what precedes the first tab.

mod blocks;
mod combine;
mod frames;
mod layout;
mod number;
mod range;
mod records;
mod segments;
mod sorter;
mod writer;

pub use blocks::Index;
pub use combine::Totals;
pub use layout::Layout;
pub use range::{Bounds, write_bounds};
pub use records::RecordSplitter;
pub use segments::{Data, Segment, SegmentReader, read_segments};
pub use sorter::Sorter;
pub use writer::{Writer, Written};
