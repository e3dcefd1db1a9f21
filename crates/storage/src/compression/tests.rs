//! Each codec, on whole files, joined ones and cut ones.

use std::io::{Cursor, Write};

use super::*;

fn encode(codec: Codec, content: &[u8]) -> Vec<u8> {
    let level = flate2::Compression::fast();
    let mut encoder: Box<dyn Read> = match codec {
        Codec::Gzip => Box::new(flate2::read::GzEncoder::new(content, level)),
        Codec::Zlib => Box::new(flate2::read::ZlibEncoder::new(content, level)),
        Codec::RawDeflate => Box::new(flate2::read::DeflateEncoder::new(content, level)),
        Codec::Zstd => Box::new(zstd::stream::read::Encoder::new(content, 1).unwrap()),
        Codec::Bzip2 => Box::new(bzip2::read::BzEncoder::new(content, bzip2::Compression::fast())),
        Codec::Xz => Box::new(liblzma::read::XzEncoder::new(content, 0)),
        Codec::Snappy => Box::new(snap::read::FrameEncoder::new(content)),
        Codec::Lz4 => {
            let mut encoder = lz4_flex::frame::FrameEncoder::new(Vec::new());
            encoder.write_all(content).unwrap();
            return encoder.finish().unwrap();
        }
        Codec::HadoopSnappy => {
            return hadoop_block(content, |chunk| snap::raw::Encoder::new().compress_vec(chunk).unwrap());
        }
        Codec::HadoopLz4 => return hadoop_block(content, lz4_flex::block::compress),
    };
    let mut bytes = Vec::new();
    encoder.read_to_end(&mut bytes).unwrap();
    bytes
}

fn hadoop_block(content: &[u8], compress: fn(&[u8]) -> Vec<u8>) -> Vec<u8> {
    let mut block = (content.len() as u32).to_be_bytes().to_vec();
    for chunk in content.chunks(100).map(compress) {
        block.extend((chunk.len() as u32).to_be_bytes());
        block.extend(chunk);
    }
    block
}

fn decode(codec: Codec, bytes: &[u8]) -> io::Result<Vec<u8>> {
    let mut content = Vec::new();
    decompressed(Box::new(Cursor::new(bytes.to_vec())), codec)?.read_to_end(&mut content)?;
    Ok(content)
}

const ALL: [Codec; 10] = {
    use Codec::*;
    [Gzip, Zstd, Bzip2, Xz, Lz4, Zlib, RawDeflate, Snappy, HadoopSnappy, HadoopLz4]
};

fn numbers() -> Vec<u8> {
    (0..100).map(|number| format!("{number}\n")).collect::<String>().into()
}

#[test]
fn joined_files_are_read_to_their_end() {
    for codec in ALL {
        let joined = [&numbers()[..], b"", b"last\n"].map(|content| encode(codec, content)).concat();
        assert_eq!(decode(codec, &joined).unwrap(), [&numbers()[..], b"last\n"].concat(), "{codec:?}");
    }
}

#[test]
fn a_file_that_is_cut_anywhere_or_followed_by_other_data_fails() {
    for codec in ALL {
        let whole = encode(codec, &numbers());
        // Snappy's frames have no end mark, and its first ten bytes are a whole empty file.
        for len in (1..whole.len()).filter(|&len| (codec, len) != (Codec::Snappy, 10)) {
            assert!(decode(codec, &whole[..len]).is_err(), "{codec:?}, cut to {len} bytes");
        }
        assert!(decode(codec, &[&whole, &b"plain text at the end\n"[..]].concat()).is_err(), "{codec:?}");
    }
}

#[test]
fn padding_and_skippable_frames_are_ignored_as_by_the_tools() {
    for codec in [Codec::Gzip, Codec::Bzip2, Codec::Xz] {
        assert_eq!(
            decode(codec, &[encode(codec, b"a\n"), vec![0; 512]].concat()).unwrap(),
            b"a\n",
            "{codec:?}"
        );
    }
    let skippable = b"\x50\x2a\x4d\x18\x03\0\0\0abc";
    for codec in [Codec::Zstd, Codec::Lz4] {
        let bytes = [skippable, &encode(codec, b"a\n")[..], skippable].concat();
        assert_eq!(decode(codec, &bytes).unwrap(), b"a\n", "{codec:?}");
    }
}
