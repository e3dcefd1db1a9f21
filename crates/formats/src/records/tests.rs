//! Seeded tests that any cut of a file gives the records of the whole.

use std::cell::Cell;

use fastrand::Rng;

use super::csv::MULTILINE_FIELD_BYTES;
use super::*;

struct InMemory {
    name: &'static str,
    bytes: Vec<u8>,
    /// The most that one read returns, which puts the edges of chunks everywhere.
    read_bytes: usize,
    lowest_offset: Cell<u64>,
}

struct ShortReads(Cursor<Vec<u8>>, usize);

impl Read for ShortReads {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = buffer.len().min(self.1);
        self.0.read(&mut buffer[..len])
    }
}

impl StoredFile for InMemory {
    fn name(&self) -> &str {
        self.name
    }

    fn size(&self) -> u64 {
        self.bytes.len() as u64
    }

    fn open(&self, wanted: Range<u64>) -> io::Result<Box<dyn Read>> {
        self.lowest_offset.set(self.lowest_offset.get().min(wanted.start));
        Ok(self.reader_at(wanted.start))
    }

    fn decompress(&self, _: Box<dyn Read>, codec: Codec) -> io::Result<Box<dyn Read>> {
        Err(io::Error::other(format!("it was taken for {}", codec.name())))
    }
}

impl InMemory {
    fn new(name: &'static str, bytes: impl Into<Vec<u8>>) -> Self {
        Self { name, bytes: bytes.into(), read_bytes: usize::MAX, lowest_offset: Cell::new(u64::MAX) }
    }

    fn reader_at(&self, offset: u64) -> Box<dyn Read> {
        Box::new(ShortReads(Cursor::new(self.bytes[offset as usize..].to_vec()), self.read_bytes))
    }

    fn read(&self, rules: Rules, range: Range<u64>) -> io::Result<Vec<u8>> {
        let mut output = Vec::new();
        Records::open(self, self.reader_at(0), rules)?.copy(range, &mut output)?;
        Ok(output)
    }

    fn splits(&self, rules: Rules, split_bytes: u64) -> io::Result<Vec<Vec<u8>>> {
        let starts = (0..self.size()).step_by(split_bytes as usize);
        starts.map(|start| self.read(rules, start..self.size().min(start + split_bytes))).collect()
    }

    fn whole(&self, rules: Rules) -> String {
        String::from_utf8_lossy(&self.read(rules, 0..self.size()).unwrap()).into_owned()
    }

    fn header(&self) -> String {
        String::from_utf8_lossy(Records::open(self, self.reader_at(0), WITH_HEADER).unwrap().header()).into()
    }
}

const WITH_HEADER: Rules = Rules { syntax: None, has_header: true, line_breaks: LineBreaks::Keep };

fn rows(bytes: &[u8], separator: u8, has_header: bool) -> Vec<::csv::ByteRecord> {
    let mut builder = ::csv::ReaderBuilder::new();
    let reader = builder.delimiter(separator).has_headers(has_header).flexible(true).from_reader(bytes);
    reader.into_byte_records().map(Result::unwrap).collect()
}

fn random_text(rng: &mut Rng, alphabet: &[&str], most: usize) -> String {
    (0..rng.usize(..=most)).map(|_| *rng.choice(alphabet).unwrap()).collect()
}

/// Fields hold whatever looks like structure. Some that are not quoted hold stray quotes.
fn random_csv(rng: &mut Rng, separator: char, records: usize) -> String {
    let separator = separator.to_string();
    let line_ends = *rng.choice(&[&["\n"][..], &["\r\n"], &["\r"], &["\n", "\r\n", "\r", "\n\n"]]).unwrap();
    let has_stray_quotes = USUAL.contains(&separator) && rng.bool();
    let quoted_share = *rng.choice(&[0.0, 0.01, 0.5, 1.0]).unwrap();
    let mut text = format!("{}id{separator}\"no\nte\"", if rng.bool() { "\u{feff}" } else { "" });
    for _ in 0..records {
        text += rng.choice(line_ends).unwrap();
        let field = |rng: &mut Rng| {
            if rng.f64() < quoted_share {
                format!(
                    "\"{}\"",
                    random_text(rng, &["a", "é", "\"\"", "\n", "\r\n", "\r", &separator, ";"], 6)
                )
            } else if has_stray_quotes {
                format!("b{}", random_text(rng, &["b", "\"", " "], 4))
            } else {
                random_text(rng, &["c", "1"], 5)
            }
        };
        text += &(0..rng.usize(1..4)).map(|_| field(rng)).collect::<Vec<_>>().join(&separator);
    }
    text + if rng.bool() { line_ends[0] } else { "" }
}

const USUAL: &str = ",;\t|";

fn check_random_csv(seed: u64, records: Range<usize>, split_bytes: Range<u64>) {
    let mut rng = Rng::with_seed(seed);
    let separator = rng.choice(",;\t|^: \u{1}".chars().collect::<Vec<_>>()).unwrap();
    let records = rng.usize(records);
    let mut file = InMemory::new("a.csv", random_csv(&mut rng, separator, records));
    file.read_bytes = *rng.choice(&[1, 7, 1 << 16]).unwrap();
    let has_header = rng.bool();
    let split_bytes = rng.u64(split_bytes);

    let splits = file.splits(Rules { has_header, ..Rules::default() }, split_bytes).unwrap();
    // Each split is parsed on its own, as a task would do it.
    let read: Vec<_> = splits.iter().flat_map(|split| rows(split, separator as u8, false)).collect();
    let content = file.bytes.strip_prefix(UTF8_MARK).unwrap_or(&file.bytes);
    assert!(read == rows(content, separator as u8, has_header), "seed {seed}, splits of {split_bytes} bytes");
}

#[test]
fn a_small_csv_file_cut_anywhere_gives_the_rows_that_a_library_reads_from_the_whole() {
    for seed in 0..1_500 {
        check_random_csv(seed, 0..12, 1..30);
    }
}

#[test]
fn so_does_a_file_whose_splits_cannot_look_back_to_its_start() {
    for seed in 0..25 {
        check_random_csv(seed, 6_000..9_000, 3_000..30_000);
    }
}

#[test]
fn a_file_that_reads_as_well_with_its_quotes_inverted_is_still_cut_rightly() {
    let file = InMemory::new("a.csv", "\"\n".repeat(40_000));
    for split in file.splits(Rules::default(), 9_999).unwrap() {
        assert!(rows(&split, b',', false).iter().all(|row| row == vec!["\n"]));
        assert_eq!(split.len() % 4, 0);
    }
}

#[test]
fn a_split_of_a_large_file_looks_back_only_a_little() {
    let start = 3 * MULTILINE_FIELD_BYTES;
    for (row, most) in [("1,\"a\nb\"\n", 32 << 10), ("1,plain\n", MULTILINE_FIELD_BYTES + (32 << 10))] {
        let file = InMemory::new("a.csv", row.repeat(start as usize / row.len() + 10));
        assert_eq!(file.read(Rules::default(), start + 1..start + 17).unwrap(), row.repeat(2).as_bytes());
        assert!(start - file.lowest_offset.get() < most);
    }
}

#[test]
fn a_field_past_the_limit_fails_a_split_file_unless_it_is_one_line() {
    let long = |text: &str| {
        InMemory::new("a.csv", format!("1,\"{}\"\n2,b\n", text.repeat(MULTILINE_FIELD_BYTES as usize / 90)))
    };
    let lines = long(&("x".repeat(99) + "\n"));
    let error = lines.splits(Rules::default(), 1 << 20).unwrap_err();
    assert!(error.to_string().contains("longer than 2 MiB; set `split: false`"), "{error}");
    assert!(lines.whole(Rules::default()).as_bytes() == lines.bytes);

    let one_line = long(&"x".repeat(100));
    assert!(one_line.splits(Rules::default(), 1 << 20).unwrap().concat() == one_line.bytes);
}

#[test]
fn lines_cut_anywhere_are_those_of_the_whole_without_the_mark_and_crlf() {
    for seed in 0..2_000 {
        let mut rng = Rng::with_seed(seed);
        let text = random_text(&mut rng, &["a", "\"", "\n", "\r\n", "\r", "é"], 20);
        let ended = if text.is_empty() || text.ends_with('\n') { text.clone() } else { format!("{text}\n") };
        let mark = if rng.bool() { "\u{feff}" } else { "" };
        let mut file = InMemory::new("a.txt", format!("{mark}{text}"));
        file.read_bytes = rng.usize(1..5);
        let split_bytes = rng.u64(1..12);
        let read = file.splits(Rules::default(), split_bytes).unwrap().concat();
        assert_eq!(String::from_utf8(read).unwrap(), ended.replace("\r\n", "\n"), "seed {seed}");

        let bytes = Rules { syntax: Some(Syntax::Bytes), ..Rules::default() };
        assert!(file.splits(bytes, split_bytes).unwrap().concat().starts_with(&file.bytes), "seed {seed}");
    }
}

#[test]
fn utf_16_arrives_as_utf_8_from_the_first_split() {
    let units = || "\u{feff}key\tnäme\r\n1\t\"日\r\n本\"\r\n".encode_utf16();
    for bytes in
        [units().flat_map(u16::to_le_bytes).collect::<Vec<_>>(), units().flat_map(u16::to_be_bytes).collect()]
    {
        let file = InMemory::new("export.txt", bytes);
        assert_eq!(file.header(), "key\tnäme\n");
        assert_eq!(file.splits(WITH_HEADER, 5).unwrap().concat(), "1\t\"日\r\n本\"\n".as_bytes());
    }
}

#[test]
fn the_header_is_the_first_real_record() {
    for text in ["a;b\n1;2\n", "\u{feff}a;b\r1;2", "\r\n\na;b\r\n1;2\r\n", "sep=;\r\na;b\r\n1;2\r\n"] {
        let file = InMemory::new("a", text);
        assert_eq!(file.header(), "a;b\n", "{text:?}");
        assert_eq!(file.splits(WITH_HEADER, 2).unwrap().concat(), b"1;2\n", "{text:?}");
    }
    assert_eq!(InMemory::new("a", "").header(), "");
}

#[test]
fn a_line_break_in_a_field_is_kept_escaped_or_refused() {
    let file = InMemory::new("A.CSV", "\"a\r\nb\"\r\n");
    let read = |line_breaks| file.read(Rules { line_breaks, ..Rules::default() }, 0..file.size());
    assert_eq!(read(LineBreaks::Keep).unwrap(), b"\"a\r\nb\"\n");
    assert_eq!(read(LineBreaks::Escape).unwrap(), b"\"a\r\xc0\x8ab\"\n");
    assert!(read(LineBreaks::Refuse).unwrap_err().to_string().contains("holds a line break"));
}

#[test]
fn a_quote_that_is_never_closed_fails_csv_and_not_lines() {
    let file = InMemory::new("a.csv", "1,\"cut\n2,b\n");
    assert!(file.read(Rules::default(), 0..file.size()).unwrap_err().to_string().contains("never closed"));
    assert_eq!(file.whole(Rules { syntax: Some(Syntax::Lines), ..Rules::default() }), "1,\"cut\n2,b\n");
}

#[test]
fn an_unusual_first_record_still_tells_the_separator() {
    for (header, separator) in [
        ("id§note", "§"),
        ("id^name, first", "^"),
        ("size 5\";note", ";"),
        ("Report", "|"),
        ("Sales, March", ";"),
    ] {
        let file = InMemory::new("a", format!("{header}\n1{separator}\"a,\nb\"\n"));
        let escaping = Rules { line_breaks: LineBreaks::Escape, ..WITH_HEADER };
        assert_eq!(file.whole(escaping).lines().count(), 1, "{header}");
    }
}

#[test]
fn binary_data_keeps_its_crs_and_text_with_a_nul_does_not() {
    let binary = InMemory::new("a", b"\x89PNG\r\n\0\n");
    assert_eq!(binary.read(Rules::default(), 0..binary.size()).unwrap(), binary.bytes);
    assert_eq!(InMemory::new("a", "é\0\r\n").whole(Rules::default()), "é\0\n");
}

#[test]
fn utf_16_that_is_cut_or_is_csv_without_its_mark_is_refused() {
    let bytes: Vec<_> = "\u{feff}id,n\r\n1,12345\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let cause =
        |bytes: &[u8]| InMemory::new("a.csv", bytes).read(Rules::default(), 0..99).unwrap_err().to_string();
    assert!(cause(&bytes[..bytes.len() - 7]).contains("ends within a character"));
    assert!(cause(&bytes[2..]).contains("UTF-16 without its mark"));
}
