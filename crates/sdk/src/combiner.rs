//! Reducing by key before the shuffle, within a task's memory.

mod memory;
mod short_key;
mod table;

use std::io::{self, Write};
use std::marker::PhantomData;

use postcard::ser_flavors::Flavor;

use serde::Serialize;

use self::table::Table;
use crate::codec::{Data, Encoder};
use crate::task::fail;

/// How many values are measured to estimate the size of all.
const SAMPLES: usize = 64;
/// A guess at the bytes that each piece of an encoding, such as a string, takes in memory beside its content.
const PIECE_OVERHEAD: usize = 28;

/// Takes the pairs of [`flat_reduce_by_key`](crate::Dataset::flat_reduce_by_key), and reduces them as they come.
pub struct Pairs<'a, K, V, Reduce> {
    table: Table<V, Reduce>,
    /// The table is written out whenever it outgrows this, so a key may be written more than once.
    budget: usize,
    output: &'a mut dyn Write,
    added: usize,
    /// Measuring the values is costly, so it waits until the keys or the additions have grown past these.
    keys_to_measure: usize,
    added_to_measure: usize,
    key: PhantomData<K>,
}

impl<'a, K, V: Data, Reduce: Fn(V, V) -> V> Pairs<'a, K, V, Reduce> {
    pub(crate) fn new(reduce: Reduce, budget: usize, output: &'a mut dyn Write) -> Self {
        Self {
            table: Table::new(reduce),
            budget,
            output,
            added: 0,
            keys_to_measure: 0,
            added_to_measure: 0,
            key: PhantomData,
        }
    }

    /// Adds a pair. The key is only borrowed, such as a `&str` for a `String`, so no memory is allocated for it.
    #[inline]
    pub fn add<Borrowed>(&mut self, key: &Borrowed, value: V)
    where
        Borrowed: ToOwned<Owned = K> + Serialize + ?Sized,
    {
        if let Err(error) = self.try_add(&key, value) {
            fail(error);
        }
    }

    #[inline]
    fn try_add(&mut self, key: &impl Serialize, value: V) -> io::Result<()> {
        self.table.add(key, value)?;
        self.added += 1;
        if self.table.len() > self.keys_to_measure || self.added > self.added_to_measure {
            self.keep_within_budget()?;
        }
        Ok(())
    }

    #[cold]
    fn keep_within_budget(&mut self) -> io::Result<()> {
        if self.table.bytes() + estimate_heap_bytes(&self.table)? > self.budget {
            self.drain()?;
        }
        self.keys_to_measure = self.table.len() + self.table.len() / 8;
        self.added_to_measure = self.added + self.added / 8;
        Ok(())
    }

    /// Writes a line for each key. The same pairs always give the same bytes.
    pub(crate) fn drain(&mut self) -> io::Result<()> {
        self.added = 0;
        let mut encoder = Encoder::default();
        self.table.drain(|key, value| encoder.bytes(key).end_key().value(&value)?.end_line(self.output))
    }
}

/// Reduces the values of each key, and writes a line for it.
pub fn combine<K: Data, V: Data>(
    pairs: impl Iterator<Item = (K, V)>,
    reduce: impl Fn(V, V) -> V,
    budget: usize,
    output: &mut dyn Write,
) -> io::Result<()> {
    let mut reduced = Pairs::<K, V, _>::new(reduce, budget, output);
    for (key, value) in pairs {
        reduced.try_add(&key, value)?;
    }
    reduced.drain()
}

fn estimate_heap_bytes<V: Data>(table: &Table<V, impl Fn(V, V) -> V>) -> io::Result<usize> {
    if !std::mem::needs_drop::<V>() {
        return Ok(0);
    }
    // The table is in hash order, so its first values are a fair sample.
    let weigh = |value| postcard::serialize_with_flavor(value, SizeEstimate(0)).map_err(io::Error::other);
    let sizes = table.values().take(SAMPLES).map(weigh).collect::<io::Result<Vec<_>>>()?;
    Ok(table.len() * sizes.iter().sum::<usize>() / sizes.len())
}

/// Guesses a value's memory from the pieces of its encoding. Short texts take many times their bytes.
struct SizeEstimate(usize);

impl Flavor for SizeEstimate {
    type Output = usize;

    fn try_push(&mut self, _: u8) -> postcard::Result<()> {
        self.0 += 1;
        Ok(())
    }

    fn try_extend(&mut self, piece: &[u8]) -> postcard::Result<()> {
        self.0 += piece.len() + PIECE_OVERHEAD;
        Ok(())
    }

    fn finalize(self) -> postcard::Result<usize> {
        Ok(self.0)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;
    use crate::codec::{decode, split_key};

    fn combined<V: Data>(
        pairs: impl Iterator<Item = (u32, V)>,
        reduce: fn(V, V) -> V,
        budget: usize,
    ) -> Vec<V> {
        let mut lines = Vec::new();
        combine(pairs, reduce, budget, &mut lines).unwrap();
        lines.pop();
        lines.split(|&byte| byte == b'\n').map(|line| decode(split_key(line).1).unwrap()).collect()
    }

    #[test]
    fn keys_that_fit_are_written_once_and_others_lose_nothing() {
        let sums = |budget| combined((0..30_000).map(|n| (n % 1_000, 1)), |a: u32, b| a + b, budget);
        assert_eq!(sums(1 << 20), [30; 1_000]);
        assert_eq!(sums(10_000), [1; 30_000]);
    }

    #[test]
    fn keys_of_any_length_are_told_apart() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut key =
            || (0..random.usize(..40)).map(|_| if random.u8(..20) == 0 { b'\t' } else { 0 }).collect();
        let keys: Vec<Vec<u8>> = (0..20_000).map(|_| key()).collect();
        let mut expected = BTreeMap::<_, u32>::new();
        for key in &keys {
            *expected.entry(key.clone()).or_default() += 1;
        }

        let mut lines = Vec::new();
        combine(keys.into_iter().map(|key| (key, 1)), |a: u32, b| a + b, 1 << 24, &mut lines).unwrap();
        let pairs = lines[..lines.len() - 1].split(|&byte| byte == b'\n').map(split_key);
        let mut pairs: Vec<(Vec<u8>, u32)> =
            pairs.map(|(key, n)| (decode(key).unwrap(), decode(n).unwrap())).collect();
        pairs.sort();
        assert_eq!(pairs, Vec::from_iter(expected));
    }

    #[test]
    fn a_growing_value_is_written_out_near_the_budget() {
        let texts = combined((0..10_000).map(|_| (0, "x".repeat(100))), |a, b| a + &b, 50_000);
        assert_eq!(texts.concat().len(), 1_000_000);
        assert!(texts.iter().all(|text| text.len() < 60_000));
        let lists = combined((0..10_000).map(|_| (0, vec!["x".to_owned()])), |a, b| [a, b].concat(), 50_000);
        assert!(lists.iter().all(|list| list.len() * size_of::<String>() < 50_000));
    }
}
