//! Typed records as the lines that the launcher shuffles: `VALUE` or `KEY<TAB>VALUE`.
//!
//! Tabs and line ends are escaped in a way that preserves byte order, so the launcher can sort by the escaped key.

use std::any::type_name;
use std::io::{self, BufRead, Read, Write};

use postcard::ser_flavors::Flavor;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::task::{Input, fail};

/// What can cross a shuffle, come from the client or go back to it.
///
/// The encoding is compact and holds no field names, so `serde_json::Value` and serde's `flatten`, `tag`, `untagged`
/// and `skip_serializing_if` do not work.
pub trait Data: Serialize + DeserializeOwned + 'static {}

impl<T: Serialize + DeserializeOwned + 'static> Data for T {}

/// Starts an escape. It directly follows tab and newline in ASCII, so an escaped byte keeps its place in the order.
const ESCAPE: u8 = 0x0b;
/// The launcher refuses longer records.
const MAX_LINE_BYTES: usize = 64 << 20;

/// Builds one line after another.
#[derive(Default)]
pub struct Encoder {
    line: Vec<u8>,
    scratch: Vec<u8>,
}

impl Encoder {
    pub fn value<T: Serialize>(&mut self, value: &T) -> io::Result<&mut Self> {
        let mut bytes = std::mem::take(&mut self.scratch);
        bytes.clear();
        append(value, &mut bytes)?;
        self.bytes(&bytes);
        self.scratch = bytes;
        Ok(self)
    }

    pub fn bytes(&mut self, mut bytes: &[u8]) -> &mut Self {
        while let Some(special) = memchr::memchr3(b'\t', b'\n', ESCAPE, bytes) {
            self.line.extend_from_slice(&bytes[..special]);
            self.line.extend([ESCAPE, bytes[special] + b'0']);
            bytes = &bytes[special + 1..];
        }
        self.line.extend_from_slice(bytes);
        self
    }

    pub fn end_key(&mut self) -> &mut Self {
        self.line.push(b'\t');
        self
    }

    pub fn end_line(&mut self, output: &mut dyn Write) -> io::Result<()> {
        if self.line.len() > MAX_LINE_BYTES {
            return Err(too_long());
        }
        self.line.push(b'\n');
        output.write_all(&self.line)?;
        self.line.clear();
        Ok(())
    }
}

/// Appends the value's encoding, without escaping it.
#[inline]
pub fn append<T: Serialize>(value: &T, bytes: &mut Vec<u8>) -> io::Result<()> {
    postcard::serialize_with_flavor(value, Appending(bytes)).map_err(encoding_error::<T>)
}

struct Appending<'a>(&'a mut Vec<u8>);

impl Flavor for Appending<'_> {
    type Output = ();

    #[inline]
    fn try_push(&mut self, byte: u8) -> postcard::Result<()> {
        self.0.push(byte);
        Ok(())
    }

    #[inline]
    fn try_extend(&mut self, piece: &[u8]) -> postcard::Result<()> {
        match piece {
            // Most numbers and lengths are one byte, which is cheaper to push than to copy.
            &[byte] => self.0.push(byte),
            _ => self.0.extend_from_slice(piece),
        }
        Ok(())
    }

    #[inline]
    fn finalize(self) -> postcard::Result<()> {
        Ok(())
    }
}

pub fn decode<T: Data>(escaped: &[u8]) -> io::Result<T> {
    let mut pieces = escaped.split(|&byte| byte == ESCAPE);
    let first = pieces.next().unwrap_or_default();
    if first.len() == escaped.len() {
        return from_bytes(escaped);
    }
    let mut bytes = first.to_vec();
    for (special, rest) in pieces.filter_map(<[u8]>::split_first) {
        bytes.push(special.wrapping_sub(b'0'));
        bytes.extend_from_slice(rest);
    }
    from_bytes(&bytes)
}

pub fn to_bytes<T: Serialize>(value: &T) -> io::Result<Vec<u8>> {
    postcard::to_stdvec(value).map_err(encoding_error::<T>)
}

pub fn from_bytes<T: Data>(bytes: &[u8]) -> io::Result<T> {
    match postcard::take_from_bytes(bytes).map_err(encoding_error::<T>)? {
        (value, []) => Ok(value),
        _ => Err(encoding_error::<T>("bytes are left over")),
    }
}

/// Like [`decode`], but an error fails the running task.
pub fn decode_or_fail<T: Data>(escaped: &[u8]) -> T {
    decode(escaped).unwrap_or_else(|error| fail(error))
}

fn encoding_error<T>(cause: impl ToString) -> io::Error {
    io::Error::other(format!(
        "{} does not survive its encoding ({}); avoid `serde_json::Value`, and serde's `flatten`, `tag`, `untagged` and `skip_serializing_if`",
        type_name::<T>(),
        cause.to_string()
    ))
}

fn too_long() -> io::Error {
    io::Error::other(format!("a record is longer than {} MiB; split it", MAX_LINE_BYTES >> 20))
}

/// Replaces `line` with the next line, without its newline. Returns false at the end of the input.
pub fn read_line(input: &Input, line: &mut Vec<u8>) -> bool {
    line.clear();
    let mut input = input.borrow_mut();
    // Most lines are whole in the buffer, and this is much faster for them than `read_until`.
    let buffered = match input.fill_buf() {
        Ok(buffered) => buffered,
        Err(error) if error.kind() == io::ErrorKind::Interrupted => &[],
        Err(error) => fail(error),
    };
    if let Some(end) = memchr::memchr(b'\n', buffered).filter(|&end| end <= MAX_LINE_BYTES) {
        line.extend_from_slice(&buffered[..end]);
        input.consume(end + 1);
        return true;
    }
    let read = (&mut *input).take(MAX_LINE_BYTES as u64 + 1).read_until(b'\n', line);
    let read = read.unwrap_or_else(|error| fail(error));
    if line.last() == Some(&b'\n') {
        line.pop();
    } else if read > MAX_LINE_BYTES {
        fail(too_long());
    }
    read > 0
}

/// Splits a line into its key and its value. A line without a tab is all value.
pub fn split_key(line: &[u8]) -> (&[u8], &[u8]) {
    match memchr::memchr(b'\t', line) {
        Some(tab) => (&line[..tab], &line[tab + 1..]),
        None => (&[], line),
    }
}

pub fn values<T: Data>(input: Input) -> impl Iterator<Item = T> {
    let mut line = Vec::new();
    std::iter::from_fn(move || {
        if read_line(&input, &mut line) { Some(decode_or_fail(split_key(&line).1)) } else { None }
    })
}

/// Reads lines that are sorted by key, one key at a time.
pub struct Groups {
    input: Input,
    key: Option<Vec<u8>>,
    line: Vec<u8>,
    /// Whether `line` is read, but not yet handed out.
    has_peeked: bool,
}

impl Groups {
    pub fn new(input: Input) -> Self {
        Self { input, key: None, line: Vec::new(), has_peeked: false }
    }

    /// Moves on to the next key. All values of the previous key must have been taken.
    pub fn next_key<K: Data>(&mut self) -> Option<K> {
        if !self.peek() {
            return None;
        }
        let key = self.key.get_or_insert_default();
        split_key(&self.line).0.clone_into(key);
        Some(decode_or_fail(key))
    }

    /// The current key's next value, still escaped.
    pub fn next_value(&mut self) -> Option<&[u8]> {
        if !self.peek() {
            return None;
        }
        let (key, value) = split_key(&self.line);
        if self.key.as_deref() != Some(key) {
            return None;
        }
        self.has_peeked = false;
        Some(value)
    }

    pub fn values<V: Data>(&mut self) -> impl Iterator<Item = V> {
        std::iter::from_fn(|| self.next_value().map(decode_or_fail))
    }

    /// Makes `line` the next line that is not yet handed out. Returns false at the end of the input.
    fn peek(&mut self) -> bool {
        if !self.has_peeked {
            self.has_peeked = read_line(&self.input, &mut self.line);
        }
        self.has_peeked
    }
}
