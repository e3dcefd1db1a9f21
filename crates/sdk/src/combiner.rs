//! Reducing by key before the shuffle, within a task's memory.

use std::hash::Hash;
use std::io::{self, Write};

use indexmap::IndexMap;
use postcard::ser_flavors::Flavor;
use rustc_hash::FxBuildHasher;

use crate::codec::{Data, Encoder};

const SAMPLES: usize = 64;
/// The table's hash and index, and its spare room.
const ENTRY_OVERHEAD: usize = 32;
const PIECE_OVERHEAD: usize = 28;

/// Its order is that of arrival, so a rerun gives the same bytes. A value is `None` only while it is reduced.
type Table<K, V> = IndexMap<K, Option<V>, FxBuildHasher>;

/// Writes a key again each time that the table has outgrown `budget`.
pub fn combine<K: Data + Hash + Eq, V: Data>(
    pairs: impl Iterator<Item = (K, V)>,
    reduce: impl Fn(V, V) -> V,
    budget: usize,
    output: &mut dyn Write,
) -> io::Result<()> {
    let (mut table, mut added) = (Table::default(), 0);
    // Values cannot be measured cheaply, so that is done whenever keys or additions have grown by an eighth.
    let mut measured = (0, 0);
    for (key, value) in pairs {
        let slot = table.entry(key).or_insert(None);
        *slot = Some(match slot.take() {
            Some(earlier) => reduce(earlier, value),
            None => value,
        });
        added += 1;
        if table.len() > measured.0 + measured.0 / 8 || added > measured.1 + measured.1 / 8 {
            if estimate_bytes(&table)? > budget {
                drain(&mut table, output)?;
                added = 0;
            }
            measured = (table.len(), added);
        }
    }
    drain(&mut table, output)
}

fn estimate_bytes<K: Data, V: Data>(table: &Table<K, V>) -> io::Result<usize> {
    let sample =
        (0..table.len()).step_by(table.len().div_ceil(SAMPLES)).filter_map(|index| table.get_index(index));
    let weigh = |entry| postcard::serialize_with_flavor(&entry, Weight(0)).map_err(io::Error::other);
    let sizes = sample.map(weigh).collect::<io::Result<Vec<_>>>()?;
    let on_heap = sizes.iter().sum::<usize>() / sizes.len();
    Ok(table.len() * (size_of::<(K, Option<V>)>() + ENTRY_OVERHEAD + on_heap))
}

/// Guesses a value's memory from the pieces of its encoding. Short texts take many times their bytes.
struct Weight(usize);

impl Flavor for Weight {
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

fn drain<K: Data, V: Data>(table: &mut Table<K, V>, output: &mut dyn Write) -> io::Result<()> {
    let mut encoder = Encoder::default();
    let mut pairs = table.drain(..).filter_map(|(key, value)| Some((key, value?)));
    pairs.try_for_each(|(key, value)| encoder.value(&key)?.end_key().value(&value)?.end_line(output))
}

#[cfg(test)]
mod tests {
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
    fn a_growing_value_is_written_out_near_the_budget() {
        let texts = combined((0..10_000).map(|_| (0, "x".repeat(100))), |a, b| a + &b, 50_000);
        assert_eq!(texts.concat().len(), 1_000_000);
        assert!(texts.iter().all(|text| text.len() < 60_000));
        let lists = combined((0..10_000).map(|_| (0, vec!["x".to_owned()])), |a, b| [a, b].concat(), 50_000);
        assert!(lists.iter().all(|list| list.len() * size_of::<String>() < 50_000));
    }
}
