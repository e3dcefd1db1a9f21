//! Writing messages, and the data between them, to a socket.

use std::io::{self, Write};
use std::os::unix::net::UnixStream;

use crate::Message;

const CHUNK_BYTES: usize = 1 << 16;

/// Sends messages. As a writer, it buffers bytes and sends them as `data` messages.
pub struct Sender<Socket = UnixStream> {
    socket: Socket,
    data: Vec<u8>,
    /// Buffered data and the next message are joined here and sent in one write, since each write may wake the peer.
    outgoing: Vec<u8>,
}

impl<Socket: Write> Sender<Socket> {
    pub fn new(socket: Socket) -> Self {
        Self { socket, data: Vec::new(), outgoing: Vec::new() }
    }

    pub fn socket(&mut self) -> &mut Socket {
        &mut self.socket
    }

    pub fn send(&mut self, message: &Message) -> io::Result<()> {
        self.send_after_data(Some(message))
    }

    fn send_after_data(&mut self, message: Option<&Message>) -> io::Result<()> {
        self.outgoing.clear();
        if !self.data.is_empty() {
            self.add_line(&Message::Data { bytes: self.data.len() as u64 })?;
            self.outgoing.append(&mut self.data);
        }
        if let Some(message) = message {
            self.add_line(message)?;
        }
        self.socket.write_all(&self.outgoing)
    }

    fn add_line(&mut self, message: &Message) -> io::Result<()> {
        serde_json::to_writer(&mut self.outgoing, message)?;
        self.outgoing.write_all(b"\n")
    }
}

impl<Socket: Write> Write for Sender<Socket> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.data.len() == CHUNK_BYTES {
            self.flush()?;
        }
        let taken = bytes.len().min(CHUNK_BYTES - self.data.len());
        self.data.extend_from_slice(&bytes[..taken]);
        Ok(taken)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.send_after_data(None)
    }
}
