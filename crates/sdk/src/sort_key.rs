//! Encodes sort keys as bytes in the same order, since the launcher sorts only bytes.

use std::cmp::Reverse;

/// What [`sort_by_key`](crate::Dataset::sort_by_key) can order by: numbers, text, and tuples, lists, options and
/// [`Reverse`]s of those. Floats are in the order of [`f64::total_cmp`].
pub trait SortKey {
    /// Appends bytes that compare as the keys do, and are never the start of another key's.
    ///
    /// To implement it, call it on each field in turn.
    fn append_to(&self, bytes: &mut Vec<u8>);
}

macro_rules! integers {
    ($($type:ty)*) => {$(
        impl SortKey for $type {
            fn append_to(&self, bytes: &mut Vec<u8>) {
                // This flips the sign bit of a signed type, so that negative numbers come first.
                bytes.extend((self ^ <$type>::MIN).to_be_bytes());
            }
        }
    )*};
}
integers!(u8 u16 u32 u64 u128 usize i8 i16 i32 i64 i128 isize);

/// Implements the trait by converting the key to a type that already has it.
macro_rules! by_conversion {
    ($($type:ty: |$key:ident| $other:expr;)*) => {$(
        impl SortKey for $type {
            fn append_to(&self, bytes: &mut Vec<u8>) {
                let $key = self;
                $other.append_to(bytes);
            }
        }
    )*};
}
by_conversion! {
    bool: |key| u8::from(*key);
    char: |key| u32::from(*key);
    f64: |key| if key.is_sign_negative() { !key.to_bits() } else { key.to_bits() | 1 << 63 };
    f32: |key| if key.is_sign_negative() { !key.to_bits() } else { key.to_bits() | 1 << 31 };
    String: |key| key.as_str();
    std::time::Duration: |key| key.as_nanos();
}

macro_rules! tuples {
    ($(($($part:ident $index:tt),+))*) => {$(
        impl<$($part: SortKey),+> SortKey for ($($part,)+) {
            fn append_to(&self, bytes: &mut Vec<u8>) {
                $(self.$index.append_to(bytes);)+
            }
        }
    )*};
}
tuples!((A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3) (A 0, B 1, C 2, D 3, E 4));

impl SortKey for str {
    fn append_to(&self, bytes: &mut Vec<u8>) {
        // UTF-8 never has the byte 255, so adding 1 to each byte frees 0 to mark the end.
        bytes.extend(self.bytes().map(|byte| byte + 1).chain([0]));
    }
}

impl<K: SortKey> SortKey for [K] {
    fn append_to(&self, bytes: &mut Vec<u8>) {
        for item in self {
            bytes.push(1);
            item.append_to(bytes);
        }
        bytes.push(0);
    }
}

impl<K: SortKey> SortKey for Vec<K> {
    fn append_to(&self, bytes: &mut Vec<u8>) {
        self.as_slice().append_to(bytes);
    }
}

impl<K: SortKey> SortKey for Option<K> {
    fn append_to(&self, bytes: &mut Vec<u8>) {
        self.as_slice().append_to(bytes);
    }
}

impl<K: SortKey + ?Sized> SortKey for &K {
    fn append_to(&self, bytes: &mut Vec<u8>) {
        K::append_to(self, bytes);
    }
}

impl<K: SortKey> SortKey for Reverse<K> {
    fn append_to(&self, bytes: &mut Vec<u8>) {
        let start = bytes.len();
        self.0.append_to(bytes);
        for byte in &mut bytes[start..] {
            *byte = !*byte;
        }
    }
}
