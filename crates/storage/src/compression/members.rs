//! Files that are several compressed streams in a row, as `cat`, `pigz` and `pbzip2` make them.

use std::io::{self, BufRead, BufReader, ErrorKind, Read};

use bzip2::bufread::BzDecoder;
use flate2::bufread::{DeflateDecoder, GzDecoder, ZlibDecoder};
use lz4_flex::frame::FrameDecoder;

type Input = BufReader<Box<dyn Read>>;
type Start = fn(Input) -> Box<dyn Member>;

/// A decoder of one stream, which leaves what follows unread.
pub trait Member: Read {
    fn into_input(self: Box<Self>) -> Input;
}

pub struct Members {
    /// This is `None` after the last one.
    current: Option<Box<dyn Member>>,
    start: Start,
}

impl Members {
    pub fn new(input: Input, start: Start) -> Self {
        Self { current: Some(start(input)), start }
    }
}

impl Read for Members {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(member) = &mut self.current {
            let len = member.read(buffer)?;
            if len > 0 || buffer.is_empty() {
                return Ok(len);
            }
            let Some(ended) = self.current.take() else { break };
            let mut input = ended.into_input();
            if skip_padding(&mut input)? {
                self.current = Some((self.start)(input));
            }
        }
        Ok(0)
    }
}

/// Tapes and block devices leave zeros, which `gzip` ignores too. Returns whether anything follows them.
fn skip_padding(input: &mut Input) -> io::Result<bool> {
    loop {
        let chunk = input.fill_buf()?;
        let zeros = chunk.iter().take_while(|&&byte| byte == 0).count();
        if zeros == 0 {
            return Ok(!chunk.is_empty());
        }
        input.consume(zeros);
    }
}

macro_rules! member {
    ($start:ident, $decoder:ident) => {
        pub fn $start(input: Input) -> Box<dyn Member> {
            Box::new($decoder::new(input))
        }

        impl Member for $decoder<Input> {
            fn into_input(self: Box<Self>) -> Input {
                self.into_inner()
            }
        }
    };
}

member!(gzip, GzDecoder);
member!(bzip2, BzDecoder);
member!(zlib, ZlibDecoder);
member!(raw_deflate, DeflateDecoder);

pub fn lz4(input: Input) -> Box<dyn Member> {
    Box::new(Lz4Frame(FrameDecoder::new(Lz4Input { input, start: Vec::new() })))
}

/// The library neither skips the frames that are meant to be skipped, nor notices a cut between two blocks.
struct Lz4Frame(FrameDecoder<Lz4Input>);

struct Lz4Input {
    input: Input,
    /// The frame's first bytes: its magic number, and the length if it is to be skipped.
    start: Vec<u8>,
}

const LZ4_START_BYTES: usize = 8;
/// A frame of the legacy format has no end mark.
const LZ4_LEGACY: &[u8] = b"\x02\x21\x4c\x18";

impl Read for Lz4Input {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.input.read(buffer)?;
        if len == 0 && !buffer.is_empty() && !self.start.starts_with(LZ4_LEGACY) {
            return Err(io::Error::new(ErrorKind::InvalidData, "the file is truncated"));
        }
        self.start.extend(buffer[..len].iter().take(LZ4_START_BYTES - self.start.len()));
        Ok(len)
    }
}

impl Read for Lz4Frame {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.0.read(buffer);
        let frame = self.0.get_mut();
        if read.is_ok() || !matches!(frame.start[..], [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..]) {
            return read;
        }
        frame.read_exact(&mut vec![0; LZ4_START_BYTES - frame.start.len()])?;
        let len = u32::from_le_bytes([frame.start[4], frame.start[5], frame.start[6], frame.start[7]]);
        io::copy(&mut frame.take(len.into()), &mut io::sink())?;
        Ok(0)
    }
}

impl Member for Lz4Frame {
    fn into_input(self: Box<Self>) -> Input {
        self.0.into_inner().input
    }
}
