//! Telling from a file's first bytes and its name whether it is compressed, or holds no lines at all.

use std::io;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Codec {
    Gzip,
    Zstd,
    Bzip2,
    Xz,
    Lz4,
    Zlib,
    /// A deflate stream without zlib's header.
    RawDeflate,
    Snappy,
    /// Hadoop puts snappy's and lz4's blocks in a framing of its own.
    HadoopSnappy,
    HadoopLz4,
}

/// A suffix gives the codec only if the content has no signature. So some name the variant that has none.
const SUFFIXES: [(&str, Codec); 16] = [
    ("gz", Codec::Gzip),
    ("gzip", Codec::Gzip),
    ("bgz", Codec::Gzip),
    ("zst", Codec::Zstd),
    ("zstd", Codec::Zstd),
    ("bz2", Codec::Bzip2),
    ("bzip2", Codec::Bzip2),
    ("xz", Codec::Xz),
    ("lzma", Codec::Xz),
    ("lz", Codec::Xz),
    ("lz4", Codec::HadoopLz4),
    ("deflate", Codec::RawDeflate),
    ("zlib", Codec::Zlib),
    ("zz", Codec::Zlib),
    ("snappy", Codec::HadoopSnappy),
    ("sz", Codec::Snappy),
];

/// Text may have these too, as `000001.SZ` does. Text in a `.gz` file is more likely a failed download's error page.
const AMBIGUOUS_SUFFIXES: [&str; 3] = ["lz", "sz", "zz"];

const SIGNATURES: [(&[u8], Codec); 8] = [
    (b"\x1f\x8b\x08", Codec::Gzip),
    (b"\x28\xb5\x2f\xfd", Codec::Zstd),
    (b"\xfd7zXZ\0", Codec::Xz),
    (b"LZIP\x01", Codec::Xz),
    (b"\x5d\0\0\x80\0", Codec::Xz),
    (b"\x04\x22\x4d\x18", Codec::Lz4),
    (b"\x02\x21\x4c\x18", Codec::Lz4),
    (b"\xff\x06\0\0sNaPpY", Codec::Snappy),
];

/// Each has the offset of its signature. A signature counts only in a file that is not text.
const WITHOUT_LINES: [(usize, &[u8], &str); 20] = [
    (0, b"PAR1", "a Parquet file"),
    (0, b"PARE", "a Parquet file"),
    (0, b"ORC", "an ORC file"),
    (0, b"Obj\x01", "an Avro file"),
    (0, b"ARROW1", "an Arrow file"),
    (0, b"SEQ\x06", "a Hadoop SequenceFile"),
    (0, b"SQLite format 3\0", "an SQLite database"),
    (0, b"\x89HDF\r\n", "an HDF5 file"),
    (0, b"\x93NUMPY", "a NumPy array"),
    (0, b"%PDF-", "a PDF document"),
    (0, b"\xd0\xcf\x11\xe0", "an Office document, such as an .xls workbook"),
    (0, b"PK\x03\x04", "a zip archive, or an .xlsx workbook"),
    (0, b"PK\x05\x06", "a zip archive"),
    (0, b"7z\xbc\xaf\x27\x1c", "a 7z archive"),
    (0, b"Rar!\x1a\x07", "a RAR archive"),
    (257, b"ustar", "a tar archive"),
    (0, b"\x1f\x9d", "compressed with `compress`"),
    (0, b"\x89LZO\0", "compressed with LZO"),
    (0, b"\xff\xfe\0\0", "text in UTF-32"),
    (0, b"\0\0\xfe\xff", "text in UTF-32"),
];

/// These compressions have no signature, and the launcher cannot undo them.
const UNREADABLE_SUFFIXES: [(&str, &str); 2] =
    [("br", "compressed with Brotli"), ("lzo_deflate", "compressed with LZO")];

impl Codec {
    pub fn name(self) -> &'static str {
        match self {
            Self::Gzip => "gzip",
            Self::Zstd => "zstd",
            Self::Bzip2 => "bzip2",
            Self::Xz => "xz",
            Self::Lz4 | Self::HadoopLz4 => "lz4",
            Self::Zlib | Self::RawDeflate => "deflate",
            Self::Snappy | Self::HadoopSnappy => "snappy",
        }
    }

    pub fn of_name(file: &str) -> Option<Self> {
        SUFFIXES.into_iter().find(|(suffix, _)| has_suffix(file, suffix)).map(|(_, codec)| codec)
    }

    /// The content counts for more than the name, since files get renamed.
    pub(crate) fn of(file: &str, head: &[u8]) -> Option<Self> {
        let named = Self::of_name(file);
        if let Some(&(_, codec)) = SIGNATURES.iter().find(|(signature, _)| head.starts_with(signature)) {
            return Some(codec);
        }
        match head {
            // The block's mark is the digits of pi, and that of an empty stream the square root of pi.
            [b'B', b'Z', b'h', b'1'..=b'9', mark @ ..]
                if mark.starts_with(b"1AY&SY") || mark.starts_with(b"\x17rE8P\x90") =>
            {
                Some(Self::Bzip2)
            }
            // Both of these codecs may begin with a frame that readers skip.
            [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] if named == Some(Self::HadoopLz4) => Some(Self::Lz4),
            [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Some(Self::Zstd),
            _ if named == Some(Self::RawDeflate) && has_zlib_header(head) => Some(Self::Zlib),
            [0x78, 0x01 | 0x5e | 0x9c | 0xda, ..] if named.is_none() && !is_text(head) => Some(Self::Zlib),
            _ if is_text(head) && AMBIGUOUS_SUFFIXES.iter().any(|suffix| has_suffix(file, suffix)) => None,
            _ => named.or_else(|| hadoop_codec(head)),
        }
    }
}

pub(crate) fn has_suffix(file: &str, suffix: &str) -> bool {
    file.rsplit_once('.').is_some_and(|(_, own)| own.eq_ignore_ascii_case(suffix))
}

/// Fails for a file whose bytes would be nonsense as lines.
pub(crate) fn check_holds_lines(file: &str, head: &[u8]) -> io::Result<()> {
    let has_signature =
        |offset: usize, signature| head.get(offset..).is_some_and(|it| it.starts_with(signature));
    let by_content = WITHOUT_LINES.iter().find(|&&(offset, signature, _)| has_signature(offset, signature));
    let by_name = UNREADABLE_SUFFIXES.iter().find(|(suffix, _)| has_suffix(file, suffix));
    match (by_content, by_name) {
        (Some((.., what)), _) | (None, Some((_, what))) if !is_text(head) => Err(io::Error::other(format!(
            "it is {what}, which cannot be read as lines; take it whole, with `each: {{glob: …}}` or `raw: true`"
        ))),
        _ => Ok(()),
    }
}

/// Text in any encoding but UTF-16 has none of these control characters, and binary data is full of them.
/// The others serve as separators, as in Hive's files.
fn is_text(head: &[u8]) -> bool {
    !head.iter().any(|byte| matches!(byte, 0 | 4..=8 | 14..=26))
}

/// Dropping a CR from such data would only damage it.
pub(crate) fn is_binary(head: &[u8]) -> bool {
    // The head may end within a character.
    head.contains(&0) && std::str::from_utf8(head).is_err_and(|error| error.error_len().is_some())
}

fn has_zlib_header(head: &[u8]) -> bool {
    let [method, flags, ..] = *head else { return false };
    method & 0x8f == 8 && u16::from_be_bytes([method, flags]) % 31 == 0
}

/// Hadoop begins with two lengths: of a block's content, which fits its buffer of 256 KiB, and of its compressed form.
fn hadoop_codec(head: &[u8]) -> Option<Codec> {
    let (content_len, rest) = head.split_first_chunk()?;
    let (stored_len, block) = rest.split_first_chunk()?;
    let content_len = u32::from_be_bytes(*content_len);
    let stored_len = u32::from_be_bytes(*stored_len);
    if !(1..=256 << 10).contains(&content_len) {
        return None;
    }
    let possible_lens = content_len / 255 + 2..=content_len + content_len / 6 + 32;
    if !possible_lens.contains(&stored_len) {
        return None;
    }
    // Snappy repeats the first length, seven bits to a byte.
    let mut spelled = Vec::new();
    let mut rest = content_len;
    while rest >= 0x80 {
        spelled.push(rest as u8 | 0x80);
        rest >>= 7;
    }
    spelled.push(rest as u8);
    Some(if block.starts_with(&spelled) { Codec::HadoopSnappy } else { Codec::HadoopLz4 })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_that_begins_like_a_signature_is_text() {
        for text in [
            "PAR1,PAR2\n",
            "ORCID\tname\n",
            "BZh9 is a word\n",
            "x^2 + 1\n",
            "x\u{690}\n",
            "ARROW1\n",
            "ORCL\x01a\n",
            "x\x01y\n",
        ] {
            assert_eq!(Codec::of("000001.SZ", text.as_bytes()), None, "{text}");
            check_holds_lines("a.com.br", text.as_bytes()).unwrap();
        }
    }

    #[test]
    fn content_counts_for_more_than_a_name() {
        assert_eq!(Codec::of("a.txt", b"\x1f\x8b\x08\0"), Some(Codec::Gzip));
        assert_eq!(Codec::of("a.gz", b"\x28\xb5\x2f\xfd"), Some(Codec::Zstd));
        assert_eq!(Codec::of("A.GZ", b"damaged"), Some(Codec::Gzip));
        assert_eq!(Codec::of("a", b"\0\0\x01\0\0\0\0\x20\x80\x02"), Some(Codec::HadoopSnappy));
        let refusal = check_holds_lines("a.txt", b"PAR1\x15\x04").unwrap_err();
        assert!(refusal.to_string().starts_with("it is a Parquet file"));
    }
}
