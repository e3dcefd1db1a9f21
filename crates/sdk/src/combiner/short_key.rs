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
    let mut serializer = postcard::Serializer { output: Packing { bits: 0, len: 0 } };
    key.serialize(&mut serializer).ok()?;
    serializer.output.finalize().ok()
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

    #[inline(always)]
    fn try_extend(&mut self, piece: &[u8]) -> postcard::Result<()> {
        if piece.len() > MAX_BYTES - self.len {
            return Err(postcard::Error::SerializeBufferFull);
        }
        // Most numbers and lengths are one byte.
        let bits = if let &[byte] = piece { byte.into() } else { number(piece) };
        self.bits |= bits << (8 * self.len);
        self.len += piece.len();
        Ok(())
    }

    #[inline]
    fn finalize(self) -> postcard::Result<u128> {
        Ok(self.bits | (self.len as u128) << (8 * MAX_BYTES))
    }
}

/// Up to 15 bytes as a little-endian number. The reads overlap, since a branch on each length would be mispredicted.
#[inline(always)]
fn number(piece: &[u8]) -> u128 {
    let len = piece.len();
    if len == 0 {
        return 0;
    }
    if len < 4 {
        let byte_at = |index: usize| u32::from(piece[index]) << (8 * index);
        return (byte_at(0) | byte_at(len / 2) | byte_at(len - 1)).into();
    }
    let four_at = |start: usize| {
        let chunk = piece[start..].first_chunk().copied().unwrap_or_default();
        u64::from(u32::from_le_bytes(chunk))
    };
    let second = 4.min(len - 4);
    let low = four_at(0) | four_at(second) << (8 * second);
    // Of the last eight bytes, only those past the first eight are kept.
    let last = four_at(len.saturating_sub(8)) | four_at(len - 4) << 32;
    let high = last.unbounded_shr(8 * (16 - len as u32));
    u128::from(low) | u128::from(high) << 64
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
