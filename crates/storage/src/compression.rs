//! gzip and zstd, for what a job reads and writes.

use std::io::{self, ErrorKind, Read};

use flate2::read::MultiGzDecoder;
use flate2::write::GzEncoder;
use launcher_model::Compression;

use crate::NewFile;

pub fn decompressed(input: Box<dyn Read>, compression: Compression) -> io::Result<Box<dyn Read>> {
    let decoder: Box<dyn Read> = match compression {
        Compression::Gzip => Box::new(MultiGzDecoder::new(input)),
        Compression::Zstd => Box::new(zstd::Decoder::new(input)?),
    };
    Ok(Box::new(Explained { decoder, compression, position: 0 }))
}

/// A decoder whose errors say how far it got, and what the user can do.
struct Explained {
    decoder: Box<dyn Read>,
    compression: Compression,
    position: u64,
}

impl Read for Explained {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let name = self.compression.name();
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
