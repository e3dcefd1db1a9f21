//! The codecs for what a job reads and writes.

mod hadoop;
mod members;
#[cfg(test)]
mod tests;

use std::io::{self, BufReader, ErrorKind, Read};

use flate2::write::GzEncoder;
use launcher_formats::Codec;
use launcher_model::Compression;
use liblzma::bufread::XzDecoder;

use self::hadoop::HadoopBlocks;
use self::members::Members;
use crate::NewFile;

const BUFFER_BYTES: usize = 64 << 10;
/// The largest window that `zstd --long` can use. A frame takes only as much memory as it declares.
const ZSTD_WINDOW_BITS: u32 = 31;

pub fn decompressed(input: Box<dyn Read>, codec: Codec) -> io::Result<Box<dyn Read>> {
    let input = BufReader::with_capacity(BUFFER_BYTES, input);
    let decoder: Box<dyn Read> = match codec {
        Codec::Gzip => Box::new(Members::new(input, members::gzip)),
        Codec::Bzip2 => Box::new(Members::new(input, members::bzip2)),
        Codec::Zlib => Box::new(Members::new(input, members::zlib)),
        Codec::RawDeflate => Box::new(Members::new(input, members::raw_deflate)),
        Codec::Lz4 => Box::new(Members::new(input, members::lz4)),
        Codec::Zstd => {
            let mut decoder = zstd::Decoder::with_buffer(input)?;
            decoder.window_log_max(ZSTD_WINDOW_BITS)?;
            Box::new(decoder)
        }
        Codec::Xz => {
            let stream = liblzma::stream::Stream::new_auto_decoder(u64::MAX, liblzma::stream::CONCATENATED)?;
            Box::new(XzDecoder::new_stream(input, stream))
        }
        Codec::Snappy => Box::new(snap::read::FrameDecoder::new(input)),
        Codec::HadoopSnappy => Box::new(HadoopBlocks::new(input, hadoop::snappy)),
        Codec::HadoopLz4 => Box::new(HadoopBlocks::new(input, hadoop::lz4)),
    };
    Ok(Box::new(Explained { decoder, codec, position: 0 }))
}

/// A decoder whose errors say how far it got, and what the user can do.
struct Explained {
    decoder: Box<dyn Read>,
    codec: Codec,
    position: u64,
}

impl Read for Explained {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let name = self.codec.name();
        let position = self.position;
        let read = self.decoder.read(buffer).map_err(|error| {
            io::Error::other(match error.kind() {
                ErrorKind::UnexpectedEof => format!(
                    "the {name} file is truncated after {position} bytes of content; replace it with a whole copy"
                ),
                _ => format!("cannot decompress it as {name} past {position} bytes of content: {error}; check that it is {name} to its end"),
            })
        })?;
        self.position += read as u64;
        Ok(read)
    }
}

pub fn compressed(file: Box<dyn NewFile>, compression: Option<Compression>) -> io::Result<Box<dyn NewFile>> {
    Ok(match compression {
        None => file,
        Some(Compression::Gzip) => Box::new(GzEncoder::new(file, flate2::Compression::default())),
        Some(Compression::Zstd) => {
            let mut encoder = zstd::Encoder::new(file, zstd::DEFAULT_COMPRESSION_LEVEL)?;
            encoder.include_checksum(true)?;
            Box::new(encoder)
        }
    })
}

impl NewFile for GzEncoder<Box<dyn NewFile>> {
    fn finish(self: Box<Self>) -> io::Result<()> {
        GzEncoder::finish(*self)?.finish()
    }
}

impl NewFile for zstd::Encoder<'static, Box<dyn NewFile>> {
    fn finish(self: Box<Self>) -> io::Result<()> {
        zstd::Encoder::finish(*self)?.finish()
    }
}
