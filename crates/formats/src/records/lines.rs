//! Copying lines.

use std::io::{self, BufRead, Write};

/// Copies the lines that begin in the next `bytes`, and ends the last. Returns how many bytes that took.
pub fn copy(input: &mut impl BufRead, bytes: u64, output: &mut dyn Write) -> io::Result<u64> {
    let mut taken = 0;
    let mut is_in_line = false;
    while taken < bytes || is_in_line {
        let chunk = input.fill_buf()?;
        if chunk.is_empty() {
            if is_in_line {
                output.write_all(b"\n")?;
            }
            break;
        }
        // A line end within so many bytes is followed by another line that counts.
        let inside = bytes.saturating_sub(taken + 1).min(chunk.len() as u64) as usize;
        let len = memchr::memchr(b'\n', &chunk[inside..]).map_or(chunk.len(), |newline| inside + newline + 1);
        output.write_all(&chunk[..len])?;
        is_in_line = chunk[len - 1] != b'\n';
        input.consume(len);
        taken += len as u64;
    }
    Ok(taken)
}

/// Drops the CR of each CRLF. What is written must end in LF.
pub struct WithoutCr<'a> {
    output: &'a mut dyn Write,
    /// Whether the last chunk ended in a CR, which waits for the next byte to decide on it.
    holds_cr: bool,
    buffer: Vec<u8>,
}

impl<'a> WithoutCr<'a> {
    pub fn new(output: &'a mut dyn Write) -> Self {
        Self { output, holds_cr: false, buffer: Vec::new() }
    }
}

impl Write for WithoutCr<'_> {
    fn write(&mut self, chunk: &[u8]) -> io::Result<usize> {
        let Some(&first) = chunk.first() else { return Ok(0) };
        if self.holds_cr && first != b'\n' {
            self.output.write_all(b"\r")?;
        }
        self.holds_cr = chunk.ends_with(b"\r");
        self.buffer.clear();
        let mut copied = 0;
        for cr in memchr::memchr_iter(b'\r', chunk) {
            if chunk.get(cr + 1).is_none_or(|&next| next == b'\n') {
                self.buffer.extend_from_slice(&chunk[copied..cr]);
                copied = cr + 1;
            }
        }
        if copied == 0 {
            self.output.write_all(chunk)?;
        } else {
            self.buffer.extend_from_slice(&chunk[copied..]);
            self.output.write_all(&self.buffer)?;
        }
        Ok(chunk.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.output.flush()
    }
}
