//! Encodes a short key straight into a number.
//!
//! Going through a byte buffer is slower, since a processor stalls when one wide load reads several recent stores.

use postcard::ser_flavors::Flavor;
use serde::Serialize;

pub const MAX_BYTES: usize = 15;

/// Puts the key's encoding in the low bytes and its length in the highest byte, with zeros between.
///
/// Returns `None` if the encoding is longer than [`MAX_BYTES`], or if the key cannot be encoded.
#[inline]
pub fn pack(key: &impl Serialize) -> Option<u128> {
    postcard::serialize_with_flavor(key, Packing { bits: 0, len: 0 }).ok()
}

struct Packing {
    bits: u128,
    len: usize,
}

impl Flavor for Packing {
    type Output = u128;

    #[inline]
    fn try_push(&mut self, byte: u8) -> postcard::Result<()> {
        self.try_extend(&[byte])
    }

    #[inline]
    fn try_extend(&mut self, piece: &[u8]) -> postcard::Result<()> {
        if piece.len() > MAX_BYTES - self.len {
            return Err(postcard::Error::SerializeBufferFull);
        }
        self.bits |= number(piece) << (8 * self.len);
        self.len += piece.len();
        Ok(())
    }

    #[inline]
    fn finalize(self) -> postcard::Result<u128> {
        Ok(self.bits | (self.len as u128) << (8 * MAX_BYTES))
    }
}

/// The bytes as a little-endian number. The reads overlap, since a branch on each length would be mispredicted.
#[inline]
fn number(piece: &[u8]) -> u128 {
    if piece.len() >= 4 {
        overlapping::<4>(piece)
    } else if piece.is_empty() {
        0
    } else {
        overlapping::<1>(piece)
    }
}

/// Reads a piece of `N` to `4 * N` bytes as four chunks of `N`, which overlap if the piece is shorter.
#[inline]
fn overlapping<const N: usize>(piece: &[u8]) -> u128 {
    let mut bits = 0;
    for index in 0..4 {
        let start = (index * N).min(piece.len() - N);
        let mut chunk = [0; 4];
        chunk[..N].copy_from_slice(&piece[start..start + N]);
        bits |= u128::from(u32::from_le_bytes(chunk)) << (8 * start);
    }
    bits
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::codec;

    fn assert_packs_as_encoded(key: &impl Serialize) {
        let mut bytes = Vec::new();
        codec::append(key, &mut bytes).unwrap();
        let len = bytes.len();
        bytes.resize(MAX_BYTES, 0);
        bytes.push(len as u8);
        assert_eq!(
            pack(key).map(|packed| packed.to_le_bytes().to_vec()),
            (len <= MAX_BYTES).then_some(bytes)
        );
    }

    #[test]
    fn pieces_of_every_length_and_at_every_offset_give_the_usual_encoding() {
        let letters = "abcdefghijklmnopqrst";
        assert_packs_as_encoded(&());
        for first in (0..letters.len()).map(|len| &letters[..len]) {
            assert_packs_as_encoded(&first);
            assert_packs_as_encoded(&(u32::MAX, first, -1.5_f32));
            for start in 0..letters.len() {
                assert_packs_as_encoded(&(first, &letters[start..]));
            }
        }
    }
}
