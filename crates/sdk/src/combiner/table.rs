//! A hash table from encoded keys to reduced values. Most of a lookup's time is a wait for memory, so a short key
//! lies beside its value, and the places of many pairs are fetched at once.

use std::hash::{BuildHasher, Hasher};
use std::io;

use rustc_hash::FxBuildHasher;
use serde::Serialize;

use super::memory::{prefer_huge_pages, prefetch};
use super::short_key;
use crate::codec;

/// So many pairs are gathered before their slots are looked up.
const PENDING_PAIRS: usize = 128;
/// Marks a long key. It takes the highest byte, where a short key has its length.
const LONG: u64 = 0xff << 56;

pub struct Table<V, Reduce> {
    reduce: Reduce,
    /// The table uses linear probing. The number of slots is a power of two.
    slots: Vec<Slot<V>>,
    len: usize,
    /// The keys that do not fit in a slot, one after another, each preceded by its length.
    long_keys: Vec<u8>,
    pending: Vec<ShortPair<V>>,
    scratch: Vec<u8>,
}

struct Slot<V> {
    key: PackedKey,
    value: Option<V>,
}

/// A pair with a short key, on its way into the table.
struct ShortPair<V> {
    key: PackedKey,
    hash: usize,
    value: V,
}

/// A key as a slot holds it.
///
/// For a [short key](short_key::pack), these are its two halves. For a long key, `low` is its hash, and `high` is
/// [`LONG`] plus its offset in `long_keys`.
#[derive(Clone, Copy, Default, PartialEq)]
struct PackedKey {
    low: u64,
    high: u64,
}

impl PackedKey {
    #[inline]
    fn is_long(self) -> bool {
        self.high >= LONG
    }

    #[inline]
    fn hash(self) -> usize {
        let mix = |number: u64| {
            let product = u128::from(number) * 0x9e37_79b9_7f4a_7c15;
            product as u64 ^ (product >> 64) as u64
        };
        // A long key's offset is left out, since a lookup does not know it.
        mix(mix(self.low) ^ self.high.min(LONG)) as usize
    }

    fn long_key(self, long_keys: &[u8]) -> &[u8] {
        let offset = (self.high - LONG) as usize;
        let (len, rest) = long_keys[offset..].split_first_chunk().expect("a length comes first");
        &rest[..usize::from_le_bytes(*len)]
    }
}

impl<V, Reduce: Fn(V, V) -> V> Table<V, Reduce> {
    pub fn new(reduce: Reduce) -> Self {
        Self {
            reduce,
            slots: free_slots(0),
            len: 0,
            long_keys: Vec::new(),
            pending: Vec::new(),
            scratch: Vec::new(),
        }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// The memory that the table will take with an eighth more keys, which is when it is next measured.
    pub fn bytes(&self) -> usize {
        slots_for(self.len + self.len / 8) * size_of::<Slot<V>>() + self.long_keys.capacity()
    }

    pub fn values(&self) -> impl Iterator<Item = &V> {
        self.slots.iter().filter_map(|slot| slot.value.as_ref())
    }

    #[inline]
    pub fn add(&mut self, key: &impl Serialize, value: V) -> io::Result<()> {
        let Some(short) = short_key::pack(key) else {
            let mut encoded = std::mem::take(&mut self.scratch);
            encoded.clear();
            codec::append(key, &mut encoded)?;
            self.add_long(&encoded, value);
            self.scratch = encoded;
            return Ok(());
        };
        let packed = PackedKey { low: short as u64, high: (short >> 64) as u64 };
        let hash = packed.hash();
        // Pending values are not measured, so one that owns memory, and may be large, goes in at once.
        if std::mem::needs_drop::<V>() {
            self.add_short(ShortPair { key: packed, hash, value });
            return Ok(());
        }
        self.pending.push(ShortPair { key: packed, hash, value });
        if self.pending.len() == PENDING_PAIRS {
            self.add_pending();
        }
        Ok(())
    }

    #[inline(never)]
    fn add_pending(&mut self) {
        let mut pending = std::mem::take(&mut self.pending);
        let mask = self.slots.len() - 1;
        for pair in &pending {
            // A slot may lie across two cache lines, and a search may go on to the next slot.
            prefetch(&self.slots[pair.hash & mask]);
            prefetch(&self.slots[pair.hash.wrapping_add(1) & mask]);
        }
        for pair in pending.drain(..) {
            self.add_short(pair);
        }
        self.pending = pending;
    }

    #[inline]
    fn add_short(&mut self, ShortPair { key, hash, value }: ShortPair<V>) {
        let index = find(&self.slots, hash, |other| other == key);
        self.add_at(index, key, value);
    }

    fn add_long(&mut self, key: &[u8], value: V) {
        let mut hasher = FxBuildHasher.build_hasher();
        hasher.write(key);
        let packed = PackedKey { low: hasher.finish(), high: LONG + self.long_keys.len() as u64 };
        let is_same = |other: PackedKey| {
            other.is_long() && other.low == packed.low && other.long_key(&self.long_keys) == key
        };
        let index = find(&self.slots, packed.hash(), is_same);
        if self.slots[index].value.is_none() {
            self.long_keys.extend(key.len().to_le_bytes());
            self.long_keys.extend_from_slice(key);
        }
        self.add_at(index, packed, value);
    }

    #[inline]
    fn add_at(&mut self, index: usize, key: PackedKey, value: V) {
        let slot = &mut self.slots[index];
        match slot.value.take() {
            Some(earlier) => slot.value = Some((self.reduce)(earlier, value)),
            None => {
                *slot = Slot { key, value: Some(value) };
                self.len += 1;
                if slots_for(self.len) > self.slots.len() {
                    self.grow();
                }
            }
        }
    }

    #[cold]
    fn grow(&mut self) {
        let old = std::mem::replace(&mut self.slots, free_slots(self.len));
        for slot in old.into_iter().filter(|slot| slot.value.is_some()) {
            let index = find(&self.slots, slot.key.hash(), |_| false);
            self.slots[index] = slot;
        }
    }

    pub fn drain(&mut self, mut each: impl FnMut(&[u8], V) -> io::Result<()>) -> io::Result<()> {
        self.add_pending();
        let long_keys = std::mem::take(&mut self.long_keys);
        self.len = 0;
        for Slot { key, value } in std::mem::replace(&mut self.slots, free_slots(0)) {
            let short = (u128::from(key.high) << 64 | u128::from(key.low)).to_le_bytes();
            match value {
                Some(value) if key.is_long() => each(key.long_key(&long_keys), value)?,
                Some(value) => each(&short[..usize::from(short[short_key::MAX_BYTES])], value)?,
                None => {}
            }
        }
        Ok(())
    }
}

/// How many slots `len` keys need. At most five in eight are taken, which keeps searches short.
fn slots_for(len: usize) -> usize {
    (len * 8 / 5 + 2).next_power_of_two()
}

fn free_slots<V>(len: usize) -> Vec<Slot<V>> {
    let mut slots = Vec::with_capacity(slots_for(len));
    prefer_huge_pages(slots.spare_capacity_mut());
    slots.resize_with(slots_for(len), || Slot { key: PackedKey::default(), value: None });
    slots
}

/// The key's slot, or else the free one that it would get.
#[inline]
fn find<V>(slots: &[Slot<V>], hash: usize, is_same: impl Fn(PackedKey) -> bool) -> usize {
    let mask = slots.len() - 1;
    let mut index = hash & mask;
    while slots[index].value.is_some() && !is_same(slots[index].key) {
        index = (index + 1) & mask;
    }
    index
}
