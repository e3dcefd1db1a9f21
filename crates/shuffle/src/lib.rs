//! Partitions, stores and sorts the data that passes from one stage to the next.
//!
//! A *record* is a line, and its *key* is what precedes the first tab. A [`Writer`] divides a task's output into
//! *blocks*, which the [`Layout`] assigns to the tasks that read it. A block is stored as one or more [`Segment`]s,
//! each a sequence of compressed *frames*.

mod blocks;
mod combine;
mod cores;
mod frames;
mod layout;
mod number;
mod range;
mod records;
mod segments;
mod sorter;
mod writer;

pub use blocks::{Index, IndexEntry};
pub use combine::Totals;
pub use cores::Cores;
pub use layout::Layout;
pub use range::{Bounds, write_bounds};
use records::RecordSplitter;
pub use segments::{Data, Segment, SegmentReader, read_segments};
pub use sorter::Sorter;
pub use writer::{Writer, Written};
