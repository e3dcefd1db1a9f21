use std::io::{self, Write};
use std::os::unix::net::UnixStream;

use crate::Message;

const CHUNK_BYTES: usize = 1 << 16;

/// Sends messages, and as `data` all that is written to it.
pub struct Sender {
    socket: UnixStream,
    data: Vec<u8>,
}

impl Sender {
    pub fn new(socket: UnixStream) -> Self {
        Self { socket, data: Vec::new() }
    }

    pub fn send(&mut self, message: &Message) -> io::Result<()> {
        self.flush()?;
        self.socket.write_all(&line(message)?)
    }
}

fn line(message: &Message) -> io::Result<Vec<u8>> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    Ok(line)
}

impl Write for Sender {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.data.len() == CHUNK_BYTES {
            self.flush()?;
        }
        let taken = bytes.len().min(CHUNK_BYTES - self.data.len());
        self.data.extend_from_slice(&bytes[..taken]);
        Ok(taken)
    }

    fn flush(&mut self) -> io::Result<()> {
        if !self.data.is_empty() {
            self.socket.write_all(&line(&Message::Data { bytes: self.data.len() as u64 })?)?;
            self.socket.write_all(&self.data)?;
            self.data.clear();
        }
        Ok(())
    }
}
