//! The `range` exchange: tasks sample their keys, and the samples give the first key of each range.

use std::collections::BinaryHeap;
use std::io::{self, BufRead, Write};

use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::records::{prefix, split_key};
use crate::{RecordSplitter, Sorter};

/// With this many sampled keys for each range, the ranges differ in size by only a few percent.
const KEYS_PER_RANGE: u64 = 1_000;
/// Sampled keys are cut to this length. Any prefix of a key is a valid bound, so the order stays correct.
const KEY_BYTES: usize = 256;

/// A uniform sample of keys. The same records give the same sample, so a rerun gives the same bounds.
pub struct Sampler {
    size: usize,
    seed: u64,
    records: u64,
    /// Each key gets a pseudo-random priority, and the sample is the keys with the lowest.
    kept: BinaryHeap<(u64, Box<[u8]>)>,
}

impl Sampler {
    /// Samples one task's output. The stage's `tasks` tasks each contribute an equal part of the whole sample.
    pub fn new(task: u32, tasks: u32, ranges: u32) -> Self {
        let size = (KEYS_PER_RANGE * u64::from(ranges) / u64::from(tasks)).clamp(16, 50_000) as usize;
        Self { size, seed: task.into(), records: 0, kept: BinaryHeap::new() }
    }

    pub fn add(&mut self, key: &[u8]) {
        let priority = xxh3_64_with_seed(&self.records.to_le_bytes(), self.seed);
        self.records += 1;
        if self.kept.len() == self.size {
            if self.kept.peek().is_some_and(|(highest, _)| *highest < priority) {
                return;
            }
            self.kept.pop();
        }
        self.kept.push((priority, key[..key.len().min(KEY_BYTES)].into()));
    }

    /// Returns a line for each key, with its weight: the number of records that it stands for.
    pub fn into_lines(self) -> Vec<u8> {
        let weight = format!("\t{}\n", self.records as f64 / self.kept.len() as f64);
        self.kept.iter().flat_map(|(_, key)| [key, weight.as_bytes()]).collect::<Vec<_>>().concat()
    }
}

/// Writes the first key of each range but the first. A key that outweighs a range gets no more than one.
pub fn write_bounds(
    samples: impl BufRead,
    ranges: u32,
    mut sorter: Sorter,
    output: impl Write,
) -> io::Result<()> {
    let mut weight_left = 0.0;
    for line in samples.split(b'\n') {
        let line = line?;
        weight_left += weight_of(&line);
        sorter.write_all(&[&line[..], b"\n"].concat())?;
    }
    sorter.finish(BoundsWriter {
        output,
        splitter: RecordSplitter::default(),
        ranges_left: ranges,
        weight_left,
        filled: 0.0,
        previous_key: Vec::new(),
    })
}

fn weight_of(sample: &[u8]) -> f64 {
    let (_, weight) = split_key(sample);
    str::from_utf8(weight.trim_ascii()).ok().and_then(|text| text.parse().ok()).unwrap_or(1.0)
}

/// Takes samples in order, and gives each range an equal share of what the earlier ones left.
struct BoundsWriter<W> {
    output: W,
    splitter: RecordSplitter,
    /// This and `weight_left` include the range that is being filled.
    ranges_left: u32,
    weight_left: f64,
    /// The weight of the range that is being filled.
    filled: f64,
    previous_key: Vec<u8>,
}

impl<W: Write> BoundsWriter<W> {
    fn add(&mut self, sample: &[u8]) -> io::Result<()> {
        let key = split_key(sample).0;
        let is_full = self.filled >= self.weight_left / f64::from(self.ranges_left);
        if is_full && self.ranges_left > 1 && key != self.previous_key {
            self.output.write_all(&[key, b"\n"].concat())?;
            self.weight_left -= self.filled;
            self.filled = 0.0;
            self.ranges_left -= 1;
        }
        key.clone_into(&mut self.previous_key);
        self.filled += weight_of(sample);
        Ok(())
    }
}

impl<W: Write> Write for BoundsWriter<W> {
    fn write(&mut self, chunk: &[u8]) -> io::Result<usize> {
        let mut splitter = std::mem::take(&mut self.splitter);
        splitter.push(chunk, |sample| self.add(sample))?;
        self.splitter = splitter;
        Ok(chunk.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.output.flush()
    }
}

/// The first key of each range but the first. With no bounds, every key is in range 0.
#[derive(Default)]
pub struct Bounds {
    keys: Vec<Vec<u8>>,
    /// The [`prefix`] of each key, which settles most lookups without comparing keys.
    prefixes: Vec<u64>,
}

impl Bounds {
    pub fn read(input: impl BufRead) -> io::Result<Self> {
        let keys = input.split(b'\n').collect::<io::Result<Vec<_>>>()?;
        Ok(Self { prefixes: keys.iter().map(|key| prefix(key)).collect(), keys })
    }

    pub(crate) fn digest(&self) -> u64 {
        self.keys.iter().fold(0, |digest, bound| xxh3_64_with_seed(bound, digest))
    }

    pub(crate) fn range_of(&self, key: &[u8]) -> u32 {
        let prefix = prefix(key);
        let below = self.prefixes.partition_point(|&bound| bound < prefix);
        if self.prefixes.get(below) != Some(&prefix) {
            return below as u32;
        }
        (below + self.keys[below..].partition_point(|bound| bound.as_slice() <= key)) as u32
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn range_sizes(tasks: &[Vec<String>], ranges: u32) -> Vec<usize> {
        let directory = tempfile::tempdir().unwrap();
        let mut samples = Vec::new();
        for (task, keys) in tasks.iter().enumerate() {
            let mut sampler = Sampler::new(task as u32, tasks.len() as u32, ranges);
            for key in keys {
                sampler.add(key.as_bytes());
            }
            samples.extend(sampler.into_lines());
        }
        let mut bounds = Vec::new();
        write_bounds(&samples[..], ranges, Sorter::new(directory.path(), 1 << 14), &mut bounds).unwrap();
        let bounds = Bounds::read(bounds.as_slice()).unwrap();
        let mut sizes = vec![0; ranges as usize];
        for key in tasks.iter().flatten() {
            sizes[bounds.range_of(key.as_bytes()) as usize] += 1;
        }
        sizes
    }

    fn keys(numbers: std::ops::Range<u32>) -> Vec<String> {
        numbers.map(|number| format!("{number:06}")).collect()
    }

    #[test]
    fn ranges_are_even_although_tasks_differ_in_size_and_in_keys() {
        let sizes = range_sizes(&[keys(0..3_000), Vec::new(), keys(3_000..80_000)], 4);
        assert!(sizes.iter().all(|size| (17_000..23_000).contains(size)), "{sizes:?}");
    }

    #[test]
    fn a_hot_key_takes_one_range_and_the_others_share_the_rest() {
        let sizes = range_sizes(&[vec![String::new(); 50_000], keys(0..9_000)], 4);
        assert!(
            sizes[0] < 50_100 && sizes[1..].iter().all(|size| (2_500..3_500).contains(size)),
            "{sizes:?}"
        );
        assert_eq!(range_sizes(&[Vec::new()], 3), [0, 0, 0]);
    }
}
