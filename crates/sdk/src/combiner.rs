//! Reducing by key before the shuffle, within a task's memory.

mod memory;
mod short_key;
mod table;

use std::io::{self, Write};

use postcard::ser_flavors::Flavor;

use self::table::Table;
use crate::codec::{Data, Encoder};

/// How many values are measured to estimate the size of all.
const SAMPLES: usize = 64;
/// A guess at the bytes that each piece of an encoding, such as a string, takes in memory beside its content.
const PIECE_OVERHEAD: usize = 28;

/// Reduces the values of each key, and writes a line for it. The same pairs always give the same bytes.
///
/// The table is written out whenever it outgrows `budget`, so a key may be written more than once.
pub fn combine<K: Data, V: Data>(
    pairs: impl Iterator<Item = (K, V)>,
    reduce: impl Fn(V, V) -> V,
    budget: usize,
    output: &mut dyn Write,
) -> io::Result<()> {
    let mut table = Table::new(reduce);
    let mut added = 0;
    // Measuring the values is costly, so it is done only when the keys or the additions have grown by an eighth.
    let mut measured_keys = 0;
    let mut measured_added = 0;
    for (key, value) in pairs {
        table.add(&key, value)?;
        added += 1;
        if table.len() > measured_keys + measured_keys / 8 || added > measured_added + measured_added / 8 {
            if table.bytes() + estimate_heap_bytes(&table)? > budget {
                drain(&mut table, output)?;
                added = 0;
            }
            measured_keys = table.len();
            measured_added = added;
        }
    }
    drain(&mut table, output)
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

fn drain<V: Data>(table: &mut Table<V, impl Fn(V, V) -> V>, output: &mut dyn Write) -> io::Result<()> {
    let mut encoder = Encoder::default();
    table.drain(|key, value| encoder.bytes(key).end_key().value(&value)?.end_line(output))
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
