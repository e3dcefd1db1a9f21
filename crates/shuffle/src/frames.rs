//! Shuffle data on disk and on the wire: LZ4 frames that stand alone, so that any run of them can be read.
//!
//! A frame is its stored and its raw length, as two little-endian 32-bit numbers, and then its bytes. If the
//! lengths are equal the bytes are not compressed.

use std::io::{self, BufRead, Read, Write};

pub const FRAME_BYTES: usize = 1 << 16;
const HEADER_BYTES: usize = 8;
/// A shorter frame is not worth compressing.
const MIN_COMPRESSED_BYTES: usize = 256;
/// After a frame that barely shrinks, this many are stored uncompressed, since they are likely no better.
const FRAMES_BETWEEN_TRIES: u32 = 15;

pub struct FrameWriter<W> {
    output: W,
    frame: Vec<u8>,
    /// The bytes that have gone to `output`.
    pub stored: u64,
    /// How many more frames are stored without trying to compress them.
    frames_to_skip: u32,
}

impl<W: Write> FrameWriter<W> {
    pub fn new(output: W) -> Self {
        Self { output, frame: Vec::new(), stored: 0, frames_to_skip: 0 }
    }

    pub fn into_inner(self) -> W {
        self.output
    }
}

/// Each call makes a frame, so small writes need a buffer in front.
impl<W: Write> Write for FrameWriter<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let raw = &bytes[..bytes.len().min(FRAME_BYTES)];
        let mut body = raw;
        if self.frames_to_skip > 0 {
            self.frames_to_skip -= 1;
        } else if raw.len() >= MIN_COMPRESSED_BYTES {
            let max_len = lz4_flex::block::get_maximum_output_size(raw.len());
            self.frame.resize(self.frame.len().max(max_len), 0);
            let len = lz4_flex::block::compress_into(raw, &mut self.frame).map_err(io::Error::other)?;
            if len < raw.len() - raw.len() / 16 {
                body = &self.frame[..len];
            } else {
                self.frames_to_skip = FRAMES_BETWEEN_TRIES;
            }
        }
        let lengths = (raw.len() as u64) << 32 | body.len() as u64;
        self.output.write_all(&lengths.to_le_bytes())?;
        self.output.write_all(body)?;
        self.stored += (HEADER_BYTES + body.len()) as u64;
        Ok(raw.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.output.flush()
    }
}

pub struct FrameReader<R> {
    input: R,
    stored: Vec<u8>,
    raw: Vec<u8>,
    position: usize,
}

impl<R: BufRead> FrameReader<R> {
    pub fn new(input: R) -> Self {
        Self { input, stored: Vec::new(), raw: Vec::new(), position: 0 }
    }

    fn read_frame(&mut self) -> io::Result<()> {
        let damaged = || io::Error::new(io::ErrorKind::InvalidData, "a shuffle file is damaged");
        let mut header = [0; HEADER_BYTES];
        self.input.read_exact(&mut header)?;
        let lengths = u64::from_le_bytes(header);
        let stored = lengths as u32 as usize;
        let raw = (lengths >> 32) as usize;
        if stored > raw || raw > FRAME_BYTES {
            return Err(damaged());
        }
        self.position = 0;
        self.raw.resize(raw, 0);
        if stored == raw {
            return self.input.read_exact(&mut self.raw);
        }
        self.stored.resize(stored, 0);
        self.input.read_exact(&mut self.stored)?;
        let decompressed = lz4_flex::block::decompress_into(&self.stored, &mut self.raw);
        if decompressed.is_ok_and(|len| len == raw) { Ok(()) } else { Err(damaged()) }
    }
}

impl<R: BufRead> BufRead for FrameReader<R> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        while self.position == self.raw.len() && !self.input.fill_buf()?.is_empty() {
            self.read_frame()?;
        }
        Ok(&self.raw[self.position..])
    }

    fn consume(&mut self, amount: usize) {
        self.position += amount;
    }
}

impl<R: BufRead> Read for FrameReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.fill_buf()?.read(buffer)?;
        self.consume(read);
        Ok(read)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_shrinks_and_noise_barely_grows_and_a_cut_is_an_error() {
        let mut random = fastrand::Rng::with_seed(5);
        let noise: Vec<u8> = (0..200_000).map(|_| random.u8(..)).collect();
        for (raw, most) in [(b"one more line\n".repeat(20_000), 3_000), (noise, 200_032)] {
            let mut writer = FrameWriter::new(Vec::new());
            writer.write_all(&raw).unwrap();
            let stored = writer.into_inner();
            let mut read = Vec::new();
            FrameReader::new(&stored[..]).read_to_end(&mut read).unwrap();
            assert!(read == raw && stored.len() <= most, "{} bytes", stored.len());
            assert!(FrameReader::new(&stored[..stored.len() - 1]).read_to_end(&mut read).is_err());
        }
    }
}
