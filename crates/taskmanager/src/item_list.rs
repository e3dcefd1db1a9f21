//! All items of a stage. A TaskManager fetches them once, and each task takes its own from there.

use std::collections::HashMap;
use std::io::{self, Read};
use std::sync::OnceLock;

use launcher_model::limits;

#[derive(Default)]
pub struct ItemList {
    bytes: Vec<u8>,
    /// Where each item ends. One byte lies between it and the next.
    ends: Vec<u32>,
    repeats: OnceLock<Vec<u32>>,
}

impl ItemList {
    pub fn of(items: &[String]) -> Self {
        let mut list = Self::default();
        for item in items {
            list.bytes.extend_from_slice(item.as_bytes());
            list.ends.push(list.bytes.len() as u32);
            list.bytes.push(b'\n');
        }
        list
    }

    /// Returns `None` if the lines are past the limit.
    pub fn read(lines: impl Read) -> io::Result<Option<Self>> {
        let mut bytes = Vec::new();
        if lines.take(limits::ITEM_LIST_BYTES as u64 + 1).read_to_end(&mut bytes)? > limits::ITEM_LIST_BYTES {
            return Ok(None);
        }
        let ends = memchr::memchr_iter(b'\n', &bytes).map(|end| end as u32).collect();
        Ok(Some(Self { bytes, ends, repeats: OnceLock::new() }))
    }

    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn get(&self, index: usize) -> &[u8] {
        let start = if index == 0 { 0 } else { self.ends[index - 1] + 1 };
        &self.bytes[start as usize..self.ends[index] as usize]
    }

    /// How many equal items come before this one. Each is work of its own, so they must not share a checkpoint.
    pub fn repeat_number(&self, index: usize) -> u32 {
        let count_repeats = || {
            let mut seen = HashMap::new();
            let number = |index| *seen.entry(self.get(index)).and_modify(|count| *count += 1).or_insert(0);
            (0..self.len()).map(number).collect()
        };
        self.repeats.get_or_init(count_repeats)[index]
    }
}
