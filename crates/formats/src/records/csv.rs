//! Finding where CSV records end.
//!
//! The rules are those of the `csv` crate and of Python: a quote counts only at a field's start, and CR, LF or CRLF
//! ends a record. A library's parser would not do, since it drops the quotes and cannot start in mid-file.

use std::io::{self, BufRead, Write};

/// The longest quoted field with a line break in a file that is split. It bounds how far a split must look back.
pub const MULTILINE_FIELD_BYTES: u64 = 2 << 20;

/// This overlong spelling of LF is not UTF-8, so it cannot be mistaken for text.
pub const ESCAPED_LINE_BREAK: &[u8] = b"\xc0\x8a";

const USUAL_SEPARATORS: &[u8] = b",;\t|";

/// What becomes of an LF within a field.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum LineBreaks {
    #[default]
    Keep,
    /// It becomes [`ESCAPED_LINE_BREAK`], so that each record is one line.
    Escape,
    /// It is an error, since the records go on to something that takes each line for a record.
    Refuse,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    RecordStart,
    /// A CR has ended a record, and an LF would belong to it.
    AfterCr,
    FieldStart,
    Unquoted,
    Quoted,
    /// A quote has ended the quoted text, unless another follows.
    AfterQuote,
}

#[derive(Clone)]
pub struct CsvScanner {
    pub state: State,
    /// Whether a field past [`MULTILINE_FIELD_BYTES`] is an error.
    pub limits_fields: bool,
    /// How many LFs within fields it has passed on as they are.
    pub kept_line_breaks: u64,
    separators: Vec<u8>,
    /// How much of the current quoted field has been seen, and whether that had a line break.
    quoted_bytes: u64,
    is_multiline: bool,
}

/// Blank lines may come before the header, and so may the `sep=;` by which a file tells Excel its separator.
pub fn precedes_header(record: &[u8]) -> bool {
    matches!(record, [b'\n'] | [b's', b'e', b'p', b'=', _, b'\n'])
}

/// Returns the bytes after which a quote opens a field.
///
/// Too many do no harm in a file that quotes all its quotes, whereas a missing one would let a split cut a field. The first
/// record may be only a title, so the usual separators all count, unless it shows a format that seldom quotes anything.
fn separators_in(head: &[u8]) -> Vec<u8> {
    let mut found = punctuation_of_first_record(head);
    let is_for_machines = |byte: &u8| byte.is_ascii_control() || b"|^~".contains(byte);
    let is_for_spreadsheets = |byte: &u8| b",;".contains(byte);
    if found.iter().any(is_for_machines) {
        found.retain(|byte| is_for_machines(byte) || is_for_spreadsheets(byte));
    } else if found.iter().any(is_for_spreadsheets) {
        found = USUAL_SEPARATORS.to_vec();
    } else {
        found.extend(USUAL_SEPARATORS);
    }
    found.sort_unstable();
    found.dedup();
    found
}

/// Returns the bytes outside quotes that are no ASCII letters or digits.
fn punctuation_of_first_record(head: &[u8]) -> Vec<u8> {
    let mut found = Vec::new();
    let mut is_quoted = false;
    let mut previous = b'\n';
    for &byte in head.iter().skip_while(|byte| b"\r\n".contains(byte)) {
        match byte {
            b'"' => is_quoted = !is_quoted && !previous.is_ascii_alphanumeric(),
            _ if is_quoted || byte.is_ascii_alphanumeric() => {}
            b'\r' | b'\n' => break,
            _ => found.push(byte),
        }
        previous = byte;
    }
    found
}

impl CsvScanner {
    /// `head` is the start of the file.
    pub fn new(head: &[u8]) -> Self {
        Self {
            state: State::RecordStart,
            limits_fields: false,
            kept_line_breaks: 0,
            separators: separators_in(head),
            quoted_bytes: 0,
            is_multiline: false,
        }
    }

    /// A scanner for the same file, which supposes that it is in `state`.
    pub fn supposing(&self, state: State) -> Self {
        Self { state, quoted_bytes: 0, is_multiline: false, ..self.clone() }
    }

    /// Stands for `other` too from now on, which is in the same state. A field is too long only if it is so for both.
    pub fn merge(&mut self, other: &Self) {
        self.quoted_bytes = self.quoted_bytes.min(other.quoted_bytes);
        self.is_multiline &= other.is_multiline;
    }

    /// Copies the records that begin in the next `bytes`. Returns how many bytes that took.
    pub fn copy(
        &mut self,
        input: &mut impl BufRead,
        bytes: u64,
        line_breaks: LineBreaks,
        output: &mut dyn Write,
    ) -> io::Result<u64> {
        let taken = self.scan_through(input, bytes, line_breaks, output)?;
        match self.state {
            State::RecordStart | State::AfterCr => {}
            State::Quoted => {
                return Err(io::Error::other(
                    "a quoted field is never closed; replace the file with a whole copy, or set `format: lines` if its quotes are not CSV's",
                ));
            }
            State::FieldStart | State::Unquoted | State::AfterQuote => {
                output.write_all(b"\n")?;
                self.state = State::RecordStart;
            }
        }
        Ok(taken)
    }

    /// Skips the rest of the current record, or all of the input. Returns how many bytes that took.
    pub fn skip_record(&mut self, input: &mut impl BufRead) -> io::Result<u64> {
        self.scan_through(input, 1, LineBreaks::Keep, &mut io::sink())
    }

    /// Follows the records through the chunk. `scratch` only saves an allocation.
    pub fn skip(&mut self, chunk: &[u8], scratch: &mut Vec<u8>) -> io::Result<()> {
        scratch.clear();
        self.scan(chunk, u64::MAX, LineBreaks::Keep, scratch).map(drop)
    }

    fn scan_through(
        &mut self,
        input: &mut impl BufRead,
        bytes: u64,
        line_breaks: LineBreaks,
        output: &mut dyn Write,
    ) -> io::Result<u64> {
        let mut taken = 0;
        let mut text = Vec::new();
        loop {
            let chunk = input.fill_buf()?;
            text.clear();
            let end = self.scan(chunk, bytes.saturating_sub(taken), line_breaks, &mut text)?;
            output.write_all(&text)?;
            let len = end.unwrap_or(chunk.len());
            input.consume(len);
            taken += len as u64;
            if end.is_some() || len == 0 {
                return Ok(taken);
            }
        }
    }

    /// Adds the chunk to `text`, with an LF at each record's end. It stops at the first such end that makes `bytes` or
    /// more, and returns that length.
    fn scan(
        &mut self,
        chunk: &[u8],
        bytes: u64,
        line_breaks: LineBreaks,
        text: &mut Vec<u8>,
    ) -> io::Result<Option<usize>> {
        let mut offset = 0;
        while offset < chunk.len() {
            let rest = &chunk[offset..];
            if self.state == State::Quoted {
                offset += self.scan_quoted(rest, line_breaks, text)?;
                continue;
            }
            let plain = &rest[..memchr::memchr3(b'"', b'\r', b'\n', rest).unwrap_or(rest.len())];
            if let Some(last) = plain.last() {
                text.extend_from_slice(plain);
                self.state = if self.separators.contains(last) { State::FieldStart } else { State::Unquoted };
            }
            let Some(&special) = rest.get(plain.len()) else { break };
            offset += plain.len() + 1;
            if special == b'"' {
                text.push(special);
                self.on_quote();
            } else if special == b'\n' && self.state == State::AfterCr {
                self.state = State::RecordStart;
            } else {
                text.push(b'\n');
                self.state = if special == b'\r' { State::AfterCr } else { State::RecordStart };
                if offset as u64 >= bytes {
                    return Ok(Some(offset));
                }
            }
        }
        Ok(None)
    }

    fn on_quote(&mut self) {
        match self.state {
            State::RecordStart | State::AfterCr | State::FieldStart => {
                self.state = State::Quoted;
                self.quoted_bytes = 0;
                self.is_multiline = false;
            }
            State::AfterQuote => self.state = State::Quoted,
            // A quote within a field is text, as in `5" disk`.
            State::Unquoted | State::Quoted => {}
        }
    }

    /// Takes quoted text through its next quote or line break. Returns the length.
    fn scan_quoted(&mut self, rest: &[u8], line_breaks: LineBreaks, text: &mut Vec<u8>) -> io::Result<usize> {
        let special = memchr::memchr3(b'"', b'\r', b'\n', rest);
        let taken = &rest[..special.map_or(rest.len(), |offset| offset + 1)];
        match (taken, line_breaks) {
            ([.., b'\n'], LineBreaks::Refuse) => {
                return Err(io::Error::other(
                    "a field holds a line break, but a sort or an exchange takes each line for a record; read it in a stage whose `run` prints one line for each row, and sort or exchange those",
                ));
            }
            ([before @ .., b'\n'], LineBreaks::Escape) => text.extend([before, ESCAPED_LINE_BREAK].concat()),
            ([.., b'\n'], LineBreaks::Keep) => {
                text.extend_from_slice(taken);
                self.kept_line_breaks += 1;
            }
            _ => text.extend_from_slice(taken),
        }
        match taken {
            [.., b'"'] => self.state = State::AfterQuote,
            [.., b'\r' | b'\n'] => self.is_multiline = true,
            _ => {}
        }
        self.quoted_bytes += taken.len() as u64;
        if self.limits_fields && self.is_multiline && self.quoted_bytes > MULTILINE_FIELD_BYTES {
            return Err(io::Error::other(format!(
                "a quoted field with line breaks is longer than {} MiB; set `split: false`, or `format: lines` if the file's quotes are not CSV's",
                MULTILINE_FIELD_BYTES >> 20
            )));
        }
        Ok(taken.len())
    }
}
