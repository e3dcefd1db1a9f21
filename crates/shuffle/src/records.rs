//! Splitting a stream into records, and a record into its key and the rest.

use std::cmp::Ordering;
use std::io;

use launcher_model::{limits, text};

/// Splits a record, given without its line end, into its key and the rest.
pub fn split_key(record: &[u8]) -> (&[u8], &[u8]) {
    record.split_at(memchr::memchr(b'\t', record).unwrap_or(record.len()))
}

/// A key's first eight bytes as a number. If two keys have different prefixes, those compare as the keys do.
pub fn prefix(key: &[u8]) -> u64 {
    let padded = || std::array::from_fn(|index| key.get(index).copied().unwrap_or(0));
    u64::from_be_bytes(key.first_chunk().copied().unwrap_or_else(padded))
}

/// The [`prefix`] of a record's key. A tab after the first eight bytes does not matter to it.
#[inline]
pub fn key_prefix(record: &[u8]) -> u64 {
    match record.first_chunk::<8>() {
        Some(first) if !first.contains(&b'\t') => u64::from_be_bytes(*first),
        _ => prefix(record.split(|&byte| byte == b'\t').next().unwrap_or_default()),
    }
}

/// The order of records: by key, and then by the rest.
pub fn compare(a: &[u8], b: &[u8]) -> Ordering {
    if a == b { Ordering::Equal } else { split_key(a).cmp(&split_key(b)) }
}

/// Cuts a stream of chunks into records, which it passes on without their line ends.
#[derive(Default)]
pub struct RecordSplitter {
    /// The start of a record whose end has not yet arrived.
    partial: Vec<u8>,
    /// How many records have been passed on, so that an error can name the next one.
    passed: u64,
}

impl RecordSplitter {
    pub fn push(&mut self, chunk: &[u8], mut each: impl FnMut(&[u8]) -> io::Result<()>) -> io::Result<()> {
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', chunk) {
            if self.partial.is_empty() && end - start <= limits::RECORD_BYTES {
                each(&chunk[start..end])?;
            } else {
                self.extend(&chunk[start..end])?;
                each(&self.partial)?;
                self.partial.clear();
            }
            self.passed += 1;
            start = end + 1;
        }
        self.extend(&chunk[start..])
    }

    /// A last line without a line end is a record too.
    pub fn finish(&mut self, each: impl FnOnce(&[u8]) -> io::Result<()>) -> io::Result<()> {
        if self.partial.is_empty() { Ok(()) } else { each(&std::mem::take(&mut self.partial)) }
    }

    fn extend(&mut self, bytes: &[u8]) -> io::Result<()> {
        if self.partial.len() + bytes.len() > limits::RECORD_BYTES {
            let limit = text::size(limits::RECORD_BYTES as u64);
            return Err(io::Error::other(format!(
                "record {} is longer than {limit}; end each with a newline, or pass binary data as files",
                self.passed + 1
            )));
        }
        self.partial.extend_from_slice(bytes);
        Ok(())
    }
}
