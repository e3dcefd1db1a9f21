//! The `range` exchange: tasks sample their keys, and the samples give the first key of each bucket.
//!
//! The keys are first divided into equal *ranges*, and each range into as many *buckets*. A reader can sort one
//! bucket after another, each in memory.

use std::collections::BinaryHeap;
use std::io::{self, BufRead, Write};

use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::records::{key_prefix, prefix, split_key};
use crate::{RecordSplitter, Sorter};

/// With this many sampled keys for each, buckets differ in size by about an eighth.
const KEYS_PER_BUCKET: u64 = 64;
/// With this many in all, a few ranges differ in size by only a few percent.
const MIN_KEYS: u64 = 16_000;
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
    pub fn new(task: u32, tasks: u32, buckets: u32) -> Self {
        let keys = MIN_KEYS.max(KEYS_PER_BUCKET * u64::from(buckets));
        let size = (keys / u64::from(tasks)).clamp(16, 50_000) as usize;
        Self { size, seed: task.into(), records: 0, kept: BinaryHeap::new() }
    }

    #[inline]
    pub fn add(&mut self, record: &[u8]) {
        let priority = xxh3_64_with_seed(&self.records.to_le_bytes(), self.seed);
        self.records += 1;
        if self.kept.len() == self.size {
            if self.kept.peek().is_some_and(|(highest, _)| *highest < priority) {
                return;
            }
            self.kept.pop();
        }
        let key = split_key(record).0;
        self.kept.push((priority, key[..key.len().min(KEY_BYTES)].into()));
    }

    /// Returns a line for each key, with its weight: the number of records that it stands for.
    pub fn into_lines(self) -> Vec<u8> {
        let weight = format!("\t{}\n", self.records as f64 / self.kept.len() as f64);
        self.kept.iter().flat_map(|(_, key)| [key, weight.as_bytes()]).collect::<Vec<_>>().concat()
    }
}

/// Writes the first key of each bucket but the first. A key that outweighs a range gets no more than one.
///
/// `buckets` must be a multiple of `ranges`.
pub fn write_bounds(
    samples: impl BufRead,
    ranges: u32,
    buckets: u32,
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
        buckets_per_range: buckets / ranges,
        bucket: 0,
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
    buckets_per_range: u32,
    /// Which of that range's buckets is being filled.
    bucket: u32,
    previous_key: Vec<u8>,
}

impl<W: Write> BoundsWriter<W> {
    fn add(&mut self, sample: &[u8]) -> io::Result<()> {
        let key = split_key(sample).0;
        if key != self.previous_key {
            self.move_on(key)?;
        }
        key.clone_into(&mut self.previous_key);
        self.filled += weight_of(sample);
        Ok(())
    }

    /// Lets `key` begin each bucket that is due by now. All but the last of those stay empty.
    fn move_on(&mut self, key: &[u8]) -> io::Result<()> {
        let share = self.weight_left / f64::from(self.ranges_left);
        let ends_range = self.filled >= share && self.ranges_left > 1;
        let due = if ends_range {
            self.buckets_per_range
        } else {
            ((self.filled / share * f64::from(self.buckets_per_range)) as u32).min(self.buckets_per_range - 1)
        };
        while self.bucket < due {
            self.output.write_all(&[key, b"\n"].concat())?;
            self.bucket += 1;
        }
        if ends_range {
            self.weight_left -= self.filled;
            self.filled = 0.0;
            self.bucket = 0;
            self.ranges_left -= 1;
        }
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

/// The first key of each bucket but the first. With no bounds, every key is in bucket 0.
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

    #[inline]
    pub(crate) fn bucket_of(&self, record: &[u8]) -> u32 {
        let prefix = key_prefix(record);
        let below = self.prefixes.partition_point(|&bound| bound < prefix);
        if self.prefixes.get(below) != Some(&prefix) {
            return below as u32;
        }
        let key = split_key(record).0;
        (below + self.keys[below..].partition_point(|bound| bound.as_slice() <= key)) as u32
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn range_sizes(tasks: &[Vec<String>], ranges: u32) -> Vec<usize> {
        let sizes = bucket_sizes(tasks, ranges, ranges);
        let of_buckets = bucket_sizes(tasks, ranges, 8 * ranges);
        assert_eq!(of_buckets.chunks(8).map(|range| range.iter().sum()).collect::<Vec<usize>>(), sizes);
        sizes
    }

    fn bucket_sizes(tasks: &[Vec<String>], ranges: u32, buckets: u32) -> Vec<usize> {
        let directory = tempfile::tempdir().unwrap();
        let mut samples = Vec::new();
        for (task, keys) in tasks.iter().enumerate() {
            let mut sampler = Sampler::new(task as u32, tasks.len() as u32, buckets);
            for key in keys {
                sampler.add(key.as_bytes());
            }
            samples.extend(sampler.into_lines());
        }
        let mut bounds = Vec::new();
        let sorter = Sorter::new(directory.path(), 1 << 14, Default::default());
        write_bounds(&samples[..], ranges, buckets, sorter, &mut bounds).unwrap();
        let bounds = Bounds::read(bounds.as_slice()).unwrap();
        let mut sizes = vec![0; buckets as usize];
        for key in tasks.iter().flatten() {
            sizes[bounds.bucket_of(key.as_bytes()) as usize] += 1;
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
    fn the_buckets_of_a_range_are_even_too() {
        let sizes = bucket_sizes(&[keys(0..32_000)], 2, 32);
        assert!(sizes.iter().all(|size| (800..1_200).contains(size)), "{sizes:?}");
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
