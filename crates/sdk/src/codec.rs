//! Typed records as the lines that the launcher shuffles: `VALUE` or `KEY<TAB>VALUE`.
//!
//! Tabs and line ends are escaped so that the order of bytes stays, which lets the launcher sort by a key.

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

/// The byte after tab and line end.
const ESCAPE: u8 = 0x0b;
/// The launcher's limit.
const LINE_BYTES: usize = 64 << 20;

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
        if self.line.len() > LINE_BYTES {
            return Err(too_long());
        }
        self.line.push(b'\n');
        output.write_all(&self.line)?;
        self.line.clear();
        Ok(())
    }
}

/// Encodes, without escapes.
#[inline]
pub fn append<T: Serialize>(value: &T, bytes: &mut Vec<u8>) -> io::Result<()> {
    postcard::serialize_with_flavor(value, Appending(bytes)).map_err(unfit::<T>)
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
            // Most numbers and lengths, which are not worth a call to copy.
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
    postcard::to_stdvec(value).map_err(unfit::<T>)
}

pub fn from_bytes<T: Data>(bytes: &[u8]) -> io::Result<T> {
    match postcard::take_from_bytes(bytes).map_err(unfit::<T>)? {
        (value, []) => Ok(value),
        _ => Err(unfit::<T>("bytes are left over")),
    }
}

/// For use within a task.
pub fn decoded<T: Data>(escaped: &[u8]) -> T {
    decode(escaped).unwrap_or_else(|error| fail(error))
}

fn unfit<T>(cause: impl ToString) -> io::Error {
    io::Error::other(format!(
        "{} does not survive its encoding ({}); avoid `serde_json::Value`, and serde's `flatten`, `tag`, `untagged` and `skip_serializing_if`",
        type_name::<T>(),
        cause.to_string()
    ))
}

fn too_long() -> io::Error {
    io::Error::other(format!("a record is longer than {} MiB; split it", LINE_BYTES >> 20))
}

/// Replaces `line`, and leaves out its end. False when there are no more.
pub fn read_line(input: &Input, line: &mut Vec<u8>) -> bool {
    line.clear();
    let read = (&mut *input.borrow_mut()).take(LINE_BYTES as u64 + 1).read_until(b'\n', line);
    let read = read.unwrap_or_else(|error| fail(error));
    if line.pop_if(|last| *last == b'\n').is_none() && read > LINE_BYTES {
        fail(too_long());
    }
    read > 0
}

/// Without a tab, a line is all value.
pub fn split_key(line: &[u8]) -> (&[u8], &[u8]) {
    memchr::memchr(b'\t', line).map_or((&[], line), |tab| (&line[..tab], &line[tab + 1..]))
}

pub fn values<T: Data>(input: Input) -> impl Iterator<Item = T> {
    let mut line = Vec::new();
    std::iter::from_fn(move || read_line(&input, &mut line).then(|| decoded(split_key(&line).1)))
}

/// Lines that are sorted by key, one key at a time.
pub struct Groups {
    input: Input,
    key: Option<Vec<u8>>,
    line: Vec<u8>,
    /// Whether `line` is read, but not yet handed out.
    is_waiting: bool,
}

impl Groups {
    pub fn new(input: Input) -> Self {
        Self { input, key: None, line: Vec::new(), is_waiting: false }
    }

    /// The values of the key before it must all have been taken.
    pub fn next_key<K: Data>(&mut self) -> Option<K> {
        self.peek()?;
        let key = self.key.get_or_insert_default();
        split_key(&self.line).0.clone_into(key);
        Some(decoded(key))
    }

    pub fn next_value(&mut self) -> Option<&[u8]> {
        self.peek()?;
        let (key, value) = split_key(&self.line);
        self.is_waiting = self.key.as_deref() != Some(key);
        (!self.is_waiting).then_some(value)
    }

    pub fn values<V: Data>(&mut self) -> impl Iterator<Item = V> {
        std::iter::from_fn(|| self.next_value().map(decoded))
    }

    fn peek(&mut self) -> Option<()> {
        self.is_waiting = self.is_waiting || read_line(&self.input, &mut self.line);
        self.is_waiting.then_some(())
    }
}
