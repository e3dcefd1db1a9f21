//! Hadoop's framing of snappy and lz4.
//!
//! A block is the length of its content, and then one or more chunks, each after its own length. Lengths are 32 bits,
//! big-endian.

use std::io::{self, BufRead, Cursor, ErrorKind, Read};

/// Hadoop's chunks have 256 KiB by default. This bounds the memory that a damaged length can claim.
const MAX_CHUNK_BYTES: usize = 64 << 20;

/// Returns a chunk's content, which has at most so many bytes.
type Decode = fn(&[u8], usize) -> io::Result<Vec<u8>>;

pub struct HadoopBlocks<R> {
    input: R,
    decode: Decode,
    left_in_block: usize,
    content: Cursor<Vec<u8>>,
}

impl<R: BufRead> HadoopBlocks<R> {
    pub fn new(input: R, decode: Decode) -> Self {
        Self { input, decode, left_in_block: 0, content: Cursor::default() }
    }

    fn read_length(&mut self) -> io::Result<usize> {
        let mut bytes = [0; 4];
        self.input.read_exact(&mut bytes)?;
        Ok(u32::from_be_bytes(bytes) as usize)
    }

    fn read_chunk(&mut self) -> io::Result<()> {
        let len = self.read_length()?;
        if len > MAX_CHUNK_BYTES {
            return Err(too_long());
        }
        let mut chunk = vec![0; len];
        self.input.read_exact(&mut chunk)?;
        let content = (self.decode)(&chunk, self.left_in_block.min(MAX_CHUNK_BYTES))?;
        self.left_in_block -= content.len();
        self.content = Cursor::new(content);
        Ok(())
    }
}

impl<R: BufRead> Read for HadoopBlocks<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.content.fill_buf()?.is_empty() {
            if self.left_in_block > 0 {
                self.read_chunk()?;
            } else if self.input.fill_buf()?.is_empty() {
                return Ok(0);
            } else {
                self.left_in_block = self.read_length()?;
            }
        }
        self.content.read(buffer)
    }
}

pub fn snappy(chunk: &[u8], most: usize) -> io::Result<Vec<u8>> {
    if snap::raw::decompress_len(chunk)? > most {
        return Err(too_long());
    }
    Ok(snap::raw::Decoder::new().decompress_vec(chunk)?)
}

pub fn lz4(chunk: &[u8], most: usize) -> io::Result<Vec<u8>> {
    let mut content = vec![0; most];
    let len = lz4_flex::block::decompress_into(chunk, &mut content).map_err(io::Error::other)?;
    content.truncate(len);
    Ok(content)
}

fn too_long() -> io::Error {
    io::Error::new(ErrorKind::InvalidData, "a chunk's length is impossible")
}
