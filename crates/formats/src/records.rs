//! Reading the records that begin within a range of a file, whatever its compression, encoding and line ends.
//!
//! Each record comes out with a final LF. Ranges that cover a file give each of its records once.

mod csv;
mod csv_position;
mod lines;
#[cfg(test)]
mod tests;

use std::io::{self, BufRead, BufReader, Cursor, Read, Write};
use std::ops::Range;

use encoding_rs_io::DecodeReaderBytes;

use self::csv::CsvScanner;
pub use self::csv::{ESCAPED_LINE_BREAK, LineBreaks};
use crate::Codec;
use crate::content::{check_holds_lines, has_suffix, is_binary};

const HEADER_BYTES: usize = 1 << 20;
/// So much of a file's start tells what it holds.
const HEAD_BYTES: usize = 4 << 10;
const BUFFER_BYTES: u64 = 64 << 10;
/// Data that is compressed more often than this is more likely a trap than a mistake.
const MAX_COMPRESSIONS: usize = 3;
const UTF8_MARK: &[u8] = b"\xef\xbb\xbf";
const UTF16_MARKS: [&[u8]; 2] = [b"\xff\xfe", b"\xfe\xff"];

/// A file in some store.
pub trait StoredFile {
    fn name(&self) -> &str;

    fn size(&self) -> u64;

    /// Reads from the start of `wanted` to the file's end. Little past `wanted` will be read, as a rule.
    fn open(&self, wanted: Range<u64>) -> io::Result<Box<dyn Read>>;

    fn decompress(&self, input: Box<dyn Read>, codec: Codec) -> io::Result<Box<dyn Read>>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Syntax {
    /// Lines of text. A byte order mark and the CR of a CRLF are dropped, and UTF-16 becomes UTF-8.
    Lines,
    /// Text in which a line break within quotes does not end a record.
    Csv,
    /// Lines whose bytes all stay.
    Bytes,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Rules {
    /// Without one, a header or the file's name decides.
    pub syntax: Option<Syntax>,
    pub has_header: bool,
    pub line_breaks: LineBreaks,
}

impl Rules {
    pub fn syntax_of(&self, file: &str) -> Syntax {
        let is_csv = self.has_header || has_suffix(without_codec_suffix(file), "csv");
        self.syntax.unwrap_or(if is_csv { Syntax::Csv } else { Syntax::Lines })
    }
}

fn without_codec_suffix(file: &str) -> &str {
    match file.rsplit_once('.') {
        Some((stem, _)) if Codec::of_name(file).is_some() => stem,
        _ => file,
    }
}

/// A file whose start has been read.
pub struct Records<'a> {
    file: &'a dyn StoredFile,
    input: BufReader<Box<dyn Read>>,
    /// How far `input` has come.
    position: u64,
    /// Whether `input` gives the file's own bytes. Otherwise it can be read only from its start.
    is_splittable: bool,
    scanner: Scanner,
    line_breaks: LineBreaks,
    header: Vec<u8>,
}

enum Scanner {
    Lines { drops_cr: bool },
    Csv(CsvScanner),
}

impl<'a> Records<'a> {
    /// `from_start` reads the file from its first byte.
    pub fn open(file: &'a dyn StoredFile, from_start: Box<dyn Read>, rules: Rules) -> io::Result<Self> {
        let mut syntax = rules.syntax_of(file.name());
        let (mut content, is_compressed) = decompress(file, from_start)?;
        let mut is_splittable = !is_compressed;
        let mut position = 0;
        if syntax != Syntax::Bytes {
            if UTF16_MARKS.iter().any(|mark| content.head.starts_with(mark)) {
                if !is_compressed && file.size() % 2 == 1 {
                    return Err(io::Error::other(
                        "it is UTF-16, and ends within a character; replace it with a whole copy",
                    ));
                }
                content = Content::read(Box::new(DecodeReaderBytes::new(content.into_reader())))?;
                is_splittable = false;
            }
            if content.head.starts_with(UTF8_MARK) {
                content.head.drain(..UTF8_MARK.len());
                position = UTF8_MARK.len() as u64;
            }
        }
        if rules.syntax.is_none() && syntax == Syntax::Lines && position == 0 && is_binary(&content.head) {
            syntax = Syntax::Bytes;
        }
        if syntax == Syntax::Csv && 3 * memchr::memchr_iter(0, &content.head).count() > content.head.len() {
            return Err(io::Error::other(
                "it is full of NULs, as UTF-16 without its mark is; save it as UTF-8",
            ));
        }
        let scanner = match syntax {
            Syntax::Csv => Scanner::Csv(CsvScanner::new(&content.head)),
            Syntax::Lines | Syntax::Bytes => Scanner::Lines { drops_cr: syntax == Syntax::Lines },
        };
        let buffer_bytes = if is_splittable { file.size().clamp(1, BUFFER_BYTES) } else { BUFFER_BYTES };
        let input = BufReader::with_capacity(buffer_bytes as usize, content.into_reader());
        let line_breaks = rules.line_breaks;
        let mut records =
            Self { file, input, position, is_splittable, scanner, line_breaks, header: Vec::new() };
        if rules.has_header {
            records.read_header()?;
        }
        Ok(records)
    }

    /// The header with its LF. It is empty if the file has none.
    pub fn header(&self) -> &[u8] {
        &self.header
    }

    fn read_header(&mut self) -> io::Result<()> {
        let mut input = (&mut self.input).take(HEADER_BYTES as u64 + 1);
        loop {
            self.header.clear();
            self.position += self.scanner.copy(&mut input, 1, LineBreaks::Keep, &mut self.header)?;
            if input.limit() == 0 {
                return Err(io::Error::other(format!(
                    "the header is longer than {} MiB; check that lines end in a newline, and that quotes are closed",
                    HEADER_BYTES >> 20
                )));
            }
            let is_csv = matches!(self.scanner, Scanner::Csv(_));
            if !(is_csv && csv::precedes_header(&self.header)) {
                return Ok(());
            }
        }
    }

    /// Copies the records that begin within `range`. If the file cannot be split, they all begin at 0.
    ///
    /// Returns how many of the LFs that it wrote are within a record.
    pub fn copy(mut self, mut range: Range<u64>, output: &mut dyn Write) -> io::Result<u64> {
        if !self.is_splittable {
            if range.start > 0 {
                return Ok(0);
            }
            range.end = u64::MAX;
        }
        if let Scanner::Csv(scanner) = &mut self.scanner {
            scanner.limits_fields = range.start > 0 || range.end < self.file.size();
        }
        if range.start > self.position {
            self.skip_to_first_record(&range)?;
        }
        let kept_before = self.scanner.kept_line_breaks();
        if self.position < range.end {
            self.scanner.copy(&mut self.input, range.end - self.position, self.line_breaks, output)?;
        }
        Ok(self.scanner.kept_line_breaks() - kept_before)
    }

    /// Starting a byte early tells whether a record begins right at the range's start.
    fn skip_to_first_record(&mut self, range: &Range<u64>) -> io::Result<()> {
        let before = range.start - 1;
        let rest = match &mut self.scanner {
            Scanner::Lines { .. } => self.file.open(before..range.end)?,
            Scanner::Csv(scanner) => {
                csv_position::advance(scanner, self.file, self.position, before..range.end)?
            }
        };
        self.input = BufReader::with_capacity(self.input.capacity(), rest);
        let mut within_range = (&mut self.input).take(range.end - before);
        let skipped = match &mut self.scanner {
            Scanner::Lines { .. } => within_range.skip_until(b'\n')? as u64,
            Scanner::Csv(scanner) => scanner.skip_record(&mut within_range)?,
        };
        self.position = before + skipped;
        Ok(())
    }
}

impl Scanner {
    fn kept_line_breaks(&self) -> u64 {
        match self {
            Self::Lines { .. } => 0,
            Self::Csv(scanner) => scanner.kept_line_breaks,
        }
    }

    /// Copies the records that begin in the next `bytes`. Returns how many bytes that took.
    fn copy(
        &mut self,
        input: &mut impl BufRead,
        bytes: u64,
        line_breaks: LineBreaks,
        output: &mut dyn Write,
    ) -> io::Result<u64> {
        match self {
            Self::Lines { drops_cr: true } => lines::copy(input, bytes, &mut lines::WithoutCr::new(output)),
            Self::Lines { drops_cr: false } => lines::copy(input, bytes, output),
            Self::Csv(scanner) => scanner.copy(input, bytes, line_breaks, output),
        }
    }
}

/// A stream whose first bytes can be looked at.
struct Content {
    head: Vec<u8>,
    rest: Box<dyn Read>,
}

impl Content {
    fn read(mut input: Box<dyn Read>) -> io::Result<Self> {
        let mut head = Vec::with_capacity(HEAD_BYTES);
        (&mut input).take(HEAD_BYTES as u64).read_to_end(&mut head)?;
        Ok(Self { head, rest: input })
    }

    fn into_reader(self) -> Box<dyn Read> {
        Box::new(Cursor::new(self.head).chain(self.rest))
    }
}

/// Returns the file's content, and whether that was compressed.
fn decompress(file: &dyn StoredFile, input: Box<dyn Read>) -> io::Result<(Content, bool)> {
    let mut content = Content::read(input)?;
    let mut name = file.name();
    for compressions in 0..=MAX_COMPRESSIONS {
        check_holds_lines(name, &content.head)?;
        let Some(codec) = Codec::of(name, &content.head) else { return Ok((content, compressions > 0)) };
        content = Content::read(file.decompress(content.into_reader(), codec)?)?;
        name = without_codec_suffix(name);
    }
    Err(io::Error::other(format!(
        "it is compressed more than {MAX_COMPRESSIONS} times over; decompress it first"
    )))
}
